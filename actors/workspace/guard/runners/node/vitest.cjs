// Hooks Vitest where it tells its reporters of an event.
"use strict";

const fs = require("fs");
const path = require("path");
const { pathToFileURL } = require("url");
const { Run, isForgiven, safely } = require("./run.cjs");

module.exports = function hook(program) {
  // The class `Vitest` is not public, but a chunk of the package leads to it.
  const dist = path.join(path.dirname(program), "dist");
  const folder = ["chunks", "vendor"].map((name) => path.join(dist, name)).find(hasChunk);
  const chunk = pathToFileURL(path.join(folder, fs.readdirSync(folder).find(isChunk)));
  // By the next turn Node's loaders are in place, and Vitest is still far from its first event.
  setImmediate(() => import(chunk.href).then(listen).catch(() => {}));
};

const isChunk = (name) => name.startsWith("cli-api.");
const hasChunk = (folder) => fs.existsSync(folder) && fs.readdirSync(folder).some(isChunk);

function vitestPrototype(chunk) {
  const exported = (name) => Object.values(chunk).find((value) => value && value.name === name);
  if (exported("Vitest")) return exported("Vitest").prototype;

  // Before Vitest 3, have its plugin begin to make one, and stop that at the first assignment.
  let prototype;
  Object.defineProperty(Object.prototype, "mode", {
    configurable: true,
    set() {
      prototype = Object.getPrototypeOf(this);
      throw new Error("Only the class is wanted.");
    },
  });
  try {
    exported("VitestPlugin")().catch(() => {});
  } finally {
    delete Object.prototype.mode;
  }
  return prototype;
}

function listen(chunk) {
  const prototype = vitestPrototype(chunk);
  const tellReporters = prototype.report;
  let run;

  const observe = safely((vitest, event) => {
    if (event === "onInit") {
      vitest.config.watch = false; // Older versions watch even with no terminal, and never end.
      run = run || Run.begin("vitest");
    } else if (run && (event === "onTestRunEnd" || event === "onFinished")) {
      const ended = run;
      run = undefined; // Vitest 3 sends both events.
      report(ended, vitest);
      if (isForgiven()) process.exitCode = undefined; // What fails later will set it again.
    }
  });

  prototype.report = function (event, ...args) {
    observe(this, event);
    return tellReporters.call(this, event, ...args);
  };
}

function report(run, { state, config }) {
  let failures = 0;

  function visit(task, { file, titles, suiteError }) {
    const error = errorOf(task) || suiteError;
    if (task.type !== "suite") {
      const outcome = outcomeOf(task, suiteError);
      if (outcome === "failed") failures += 1;
      run.test({ name: run.name(file, titles), file, outcome, error });
    } else if (task.tasks.length > 0) {
      for (const child of task.tasks) {
        visit(child, { file, titles: [...titles, child.name], suiteError: error });
      }
    } else if (errorOf(task) && task.filepath) {
      run.unloaded(file, error);
    } else if (errorOf(task)) {
      run.test({ name: run.name(file, titles), file, outcome: "failed", error });
    }
  }

  for (const task of state.getFiles()) {
    visit(task, { file: task.filepath, titles: task.projectName ? [`[${task.projectName}]`] : [] });
  }
  const [error] = state.getUnhandledErrors();
  if (error) run.unloaded(undefined, error, "Unhandled errors in Vitest");
  run.end({ hasRunAll: !(config.bail && failures >= config.bail) });
}

function errorOf({ result }) {
  return result && result.state === "fail" && result.errors ? result.errors[0] : undefined;
}

/** How a test ended. A suite has an error of its own when one of its hooks failed. */
function outcomeOf(test, suiteError) {
  const state = test.result && test.result.state;
  if (state === "fail") return "failed";
  if (suiteError && (state || test.mode === "run") && test.mode !== "todo") return "failed";
  return state === "pass" && !test.fails ? "passed" : "skipped";
}

//# sourceURL=creche:vitest.cjs
