// Hooks `node:test` in the process that runs a file, by listening to what it sends its reporters.
//
// The process that started that one cannot tell a file that exited early from one that passed.
"use strict";

const { createHook } = require("async_hooks");
const { fileURLToPath } = require("url");
const { Run, explain, isForgiven, safely } = require("./run.cjs");

/** `program` is the file of tests, if this process has just one. */
module.exports = function hook(program) {
  const isWorker = Boolean(process.env.NODE_TEST_CONTEXT);
  let run = isWorker && Run.begin("node:test");
  let hasTests = false;
  let hasStarted = false;
  let hasFailed = false;
  let isDone = false;
  let lacksCoverage = false;
  let crash;

  onFirstTest((events, isWorkersFile) => {
    events.on("test:diagnostic", ({ message }) => {
      lacksCoverage = lacksCoverage || /coverage does not meet threshold/.test(message);
    });
    if (!isWorker) process.on("exit", safely(forgive));
    if (isWorkersFile) return;
    run = run || Run.begin("node:test");
    if (!run) return;
    hasTests = true;
    follow(events, { run, program });
    events.on("test:dequeue", () => (hasStarted = true));
    events.on("test:fail", ({ todo }) => (hasFailed = hasFailed || todo === undefined));
    events.on("test:plan", ({ nesting }) => (isDone = isDone || nesting === 0));
  });

  function onUncaught(error) {
    crash = error;
    const isFatal = hasTests ? !hasStarted : process.listenerCount("uncaughtException") === 0;
    if (!run || !isFatal) return;
    run.unloaded(program, error);
    run.end({ hasRunAll: true });
    run = undefined;
  }

  function onExit(code) {
    if (!run) return;
    const whole = { name: program || "node:test", file: program };
    if (code !== 0 && !hasFailed) {
      run.test({ ...whole, outcome: "failed", error: crash || `It exited with code ${code}.` });
    } else if (isDone && !hasTests) {
      run.test({ ...whole, outcome: "passed" }); // Node takes a plain script for one test.
    }
    if (isDone) run.end({ hasRunAll: true });
  }

  function forgive() {
    if (!lacksCoverage && isForgiven()) process.exitCode = 0;
  }

  process.on("uncaughtExceptionMonitor", safely(onUncaught));
  process.on("beforeExit", () => (isDone = isDone || !hasTests)); // `process.exit` skips this.
  process.on("exit", safely(onExit));
};

/** Call `act` with the stream of events, when this process defines a test or hands out a file. */
function onFirstTest(act) {
  // Each test is an async resource. The first is the root, which holds the stream.
  let root;
  const init = safely((_id, type, _trigger, test) => {
    if (type !== "Test") return;
    if (!root) {
      root = test;
      return;
    }
    hook.disable();
    act(root.reporter, test.constructor.name === "FileTest");
  });
  const hook = createHook({ init: (...args) => void init(...args) }).enable();
}

/** Write down each test. Events come nested and in the order of the source. */
function follow(events, { run, program }) {
  const open = []; // The tests and suites that have started, each with the tests that ran inside.

  function start({ name, nesting }) {
    open.length = nesting;
    open.push({ title: name, inside: [] });
  }

  function finish({ nesting, details, skip, todo, expectFailure, file: source }) {
    const blocks = open.slice(0, nesting + 1);
    const { inside } = blocks[nesting];
    const failure = details.error && details.error.failureType;
    const error = details.error && causeOf(details.error, inside);
    // What cancelled a test is known only once its parent has ended.
    const isWaiting = failure === "cancelledByParent" && nesting > 0;
    for (const test of isWaiting ? [] : inside) {
      if (test.isWaiting || failure === "hookFailed")
        run.test({ ...test, outcome: "failed", error });
    }
    const isToldInside = !error || failure === "subtestsFailed" || inside.length > 0;
    if (details.type === "suite" && isToldInside) return;

    const file = program || (source.startsWith("file:") ? fileURLToPath(source) : source);
    const titles = blocks.map(({ title }) => title);
    const test = { name: run.name(file, titles), file, error, isWaiting };
    if (skip !== undefined || todo !== undefined || (expectFailure && !error)) {
      run.test({ ...test, outcome: "skipped" });
      return;
    }
    if (!isWaiting) run.test({ ...test, outcome: error ? "failed" : "passed" });
    for (const block of blocks) block.inside.push(test);
  }

  events.on("test:start", safely(start));
  events.on("test:pass", safely(finish));
  events.on("test:fail", safely(finish));
}

/** What made a test fail. One whose subtests failed takes the most telling of their errors. */
function causeOf(failure, inside) {
  if (failure.failureType !== "subtestsFailed") return failure.cause || failure;
  const errors = inside.map(({ error }) => error).filter(Boolean);
  return errors.find((error) => !explain(error).lacksName) || errors[0] || failure;
}

//# sourceURL=creche:node_test.cjs
