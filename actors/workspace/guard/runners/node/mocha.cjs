// Hooks Mocha where it loads files and where it runs them. With --parallel, each worker reports.
"use strict";

const { Run, isForgiven, safely } = require("./run.cjs");

module.exports = function hook({ exports: Mocha }) {
  const { loadFilesAsync, run } = Mocha.prototype;
  const observers = new WeakMap();

  /** The observer of this instance, unless it only hands files to workers or a test made it. */
  const observerOf = safely((mocha) => {
    if (!observers.has(mocha) && mocha._runnerClass === Mocha.Runner) {
      const run = Run.begin("mocha");
      observers.set(mocha, run && new Observer(run, mocha));
    }
    return observers.get(mocha);
  });
  const tell = safely((observer, method, value) => observer && observer[method](value));

  Mocha.prototype.loadFilesAsync = async function (...args) {
    const observer = observerOf(this);
    try {
      return await loadFilesAsync.apply(this, args);
    } catch (error) {
      tell(observer, "failToLoad", error);
      throw error;
    }
  };

  Mocha.prototype.run = function (done, ...rest) {
    const observer = observerOf(this);
    observers.delete(this); // An instance can run again.
    const isOutermost = !this.isWorker && Boolean(observer || process.env.CRECHE_RESULTS);
    const leniently = (failures) => done(isForgiven() ? 0 : failures);
    try {
      const runner = run.call(this, done && isOutermost ? leniently : done, ...rest);
      tell(observer, "follow", runner);
      return runner;
    } catch (error) {
      tell(observer, "failToLoad", error);
      throw error;
    }
  };
};

/** Turns the events of one instance of Mocha into a run. */
class Observer {
  constructor(run, mocha) {
    this.run = run;
    this.mocha = mocha;
    this.names = new Map(); // Of the tests that have been reported.
    mocha.suite.on("pre-require", (_, file) => (this.loading = file));
  }

  failToLoad(error) {
    if (this.loading) this.run.unloaded(this.loading, error);
    this.run.end({ hasRunAll: Boolean(this.mocha.isWorker) }); // Other workers go on.
  }

  follow(runner) {
    const on = (event, listener) => runner.prependListener(event, safely(listener));
    on("pass", (test) => this.report(test, "passed"));
    on("pending", (test) => this.report(test, "skipped"));
    on("fail", (failed, error) => {
      const tests = failed.type === "hook" ? this.testsOf(failed, runner) : [failed];
      for (const test of tests) this.report(test, "failed", error);
    });
    on("end", () => {
      const hasBailed = this.mocha.suite.bail() && runner.failures > 0;
      this.run.end({ hasRunAll: !hasBailed });
    });
  }

  /** The tests that a failing hook was for, or that will not run because of it. */
  testsOf(hook, runner) {
    const isAfterAll = hook.parent._afterAll.includes(hook);
    const current = firstTry(hook.ctx.currentTest);
    const tests = [];
    hook.parent.eachTest((test) => {
      const isChosen = runner._grep.test(test.fullTitle()) !== Boolean(runner._invert);
      const isAffected =
        isAfterAll || firstTry(test) === current || !this.names.has(firstTry(test));
      if (isChosen && isAffected && !test.isPending()) tests.push(test);
    });
    return tests;
  }

  report(test, outcome, error) {
    const key = firstTry(test);
    const file = test.file || test.parent.file;
    if (!this.names.has(key)) this.names.set(key, this.run.name(file, test.titlePath()));
    this.run.test({ name: this.names.get(key), file, outcome, error });
  }
}

/** Mocha retries a test on a clone. */
function firstTry(test) {
  return (test && test._retriedTest) || test;
}

//# sourceURL=creche:mocha.cjs
