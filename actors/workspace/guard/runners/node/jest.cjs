// Hooks Jest where it totals a run: it makes one empty total, and adds each file's result to it.
"use strict";

const { Run, isForgiven, safely } = require("./run.cjs");

const REPORTERS = /\/@jest\/reporters\/build\/index\.js$/;

module.exports = function hook(testResultModule) {
  const original = testResultModule.exports;
  const runs = new WeakMap();

  const begin = safely((total) => {
    const run = Run.begin("jest");
    if (!run) return;
    runs.set(total, run);
    // Jest exits on the spot to bail, and adds nothing if it has no files to run.
    process.on("exit", (code) => {
      if (!runs.has(total)) return;
      const hasBailed = code !== 0 && total.numFailedTests > 0;
      if (hasBailed || total.numTotalTestSuites === 0) run.end({ hasRunAll: !hasBailed });
    });
  });

  const add = safely((total, result) => {
    const run = runs.get(total);
    if (!run) return;
    report(run, result);
    if (total.testResults.length === total.numTotalTestSuites) {
      runs.delete(total);
      run.end({ hasRunAll: true });
      if (isForgiven()) forgive(total);
    }
  });

  testResultModule.exports = {
    __esModule: true,
    ...original,
    makeEmptyAggregatedTestResult() {
      const total = original.makeEmptyAggregatedTestResult();
      begin(total);
      return total;
    },
    addResult(total, result) {
      original.addResult(total, result);
      add(total, result);
    },
  };
};

/** Have a total count as a success, unless Jest finds more wrong with it than failed tests. */
function forgive(total) {
  // A reporter keeps its error to itself. That is how a coverage threshold fails.
  const reporters = Object.values(require.cache).find(({ id }) => REPORTERS.test(id));
  const { prototype } = reporters.exports.BaseReporter;
  const setError = prototype._setError;
  let hasError = false;
  prototype._setError = function (error) {
    hasError = true;
    return setError.call(this, error);
  };
  const hasStaleSnapshots = ({ failure, unchecked, filesRemoved }) =>
    failure && Boolean(unchecked || filesRemoved);
  Object.defineProperty(total, "success", {
    get: () => !hasError && !hasStaleSnapshots(total.snapshot),
    set() {},
  });
}

/** Write down the tests of one file. */
function report(run, result) {
  const file = result.testFilePath;
  const fileError = result.testExecError; // From an import, or else from an `afterAll`.
  if (fileError && result.testResults.length === 0) {
    run.unloaded(file, fileError);
  }
  const project = result.displayName ? [`[${result.displayName.name}]`] : [];
  for (const test of result.testResults) {
    const name = run.name(file, [...project, ...test.ancestorTitles, test.title]);
    const error = test.failureMessages[0] || fileError;
    run.test({ name, file, outcome: outcomeOf(test, fileError), error });
  }
}

function outcomeOf(test, fileError) {
  if (test.status === "failed") return "failed";
  if (test.status !== "passed" || test.failing) return "skipped";
  return fileError ? "failed" : "passed";
}

//# sourceURL=creche:jest.cjs
