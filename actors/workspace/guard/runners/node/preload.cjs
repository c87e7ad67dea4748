// Node loads this before every program of a check. It hooks a test runner if one turns up.
//
// No runner is given a reporter by flag or by config, since that would displace the project's own.
// Each file here ends with a `sourceURL` that is no path, so that coverage does not count it.
"use strict";

const fs = require("fs");
const Module = require("module");
const { isMainThread } = require("worker_threads");

// Jest and Mocha are known by a module of theirs, so that any program may start them.
const MODULE_HOOKS = [
  { path: /\/@jest\/test-result\/build\/index\.js$/, hook: "./jest.cjs" },
  { path: /\/mocha\/lib\/mocha\.c?js$/, hook: "./mocha.cjs" },
];
const SCRIPT_RUNNER = /\/(npm|npx|pnpm|yarn|cross-env|concurrently)[^/]*$/;

/** Have each module of `MODULE_HOOKS` hooked as soon as it has loaded. */
function hookModules() {
  // A wrapper around `require` would show in stack traces. A setter of `module.loaded` does not.
  const onLoaded = (module, set) =>
    Object.defineProperty(module, "loaded", { set, configurable: true });
  const plain = { writable: true, enumerable: true, configurable: true };
  const settle = (module, value) => Object.defineProperty(module, "loaded", { ...plain, value });

  onLoaded(Module.prototype, function (initial) {
    const wanted = MODULE_HOOKS.find(({ path }) => path.test(this.id));
    if (!wanted) {
      settle(this, initial);
      return;
    }
    onLoaded(this, (isLoaded) => {
      settle(this, isLoaded);
      attempt(() => require(wanted.hook)(this));
    });
  });
}

/** Hook the program that this process runs, if it is Vitest, uses `node:test` or runs scripts. */
function hookProgram() {
  if (process.execArgv.includes("--test") && !process.env.NODE_TEST_CONTEXT) {
    require("./node_test.cjs")();
    return;
  }
  const program = fs.realpathSync(process.argv[1]);
  if (program.endsWith("/vitest/vitest.mjs")) {
    require("./vitest.cjs")(program);
  } else if (process.env.NODE_TEST_CONTEXT || mentionsNodeTest(program)) {
    require("./node_test.cjs")(program);
  } else if (SCRIPT_RUNNER.test(program)) {
    require("./scripts.cjs")();
  }
}

function mentionsNodeTest(program) {
  const isOwnFile = !program.includes("/node_modules/") && fs.statSync(program).isFile();
  return isOwnFile && fs.readFileSync(program).includes("node:test");
}

function attempt(hook) {
  try {
    hook();
  } catch {
    // With no results, the check goes by its exit code.
  }
}

if (process.env.CRECHE_RESULTS && isMainThread) {
  attempt(hookModules);
  attempt(hookProgram);
}

//# sourceURL=creche:preload.cjs
