// Hooks a program that runs a package's scripts, so that one which sets NODE_OPTIONS keeps ours.
"use strict";

const { ChildProcess } = require("child_process");
const { existsSync } = require("fs");
const { join } = require("path");
const { PRELOAD, safely } = require("./run.cjs");

const SHIMS = join(process.env.CRECHE_RESULTS, "../shims");

module.exports = function hook() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    safely(keepPreload)(options);
    return spawn.call(this, options);
  };
};

function keepPreload(options) {
  options.envPairs = options.envPairs.map((pair) => {
    if (pair.startsWith("NODE_OPTIONS=") && !pair.includes(PRELOAD)) {
      return `${pair} ${PRELOAD}`;
    }
    // The shim that started this process has left PATH. A script may need it again.
    if (pair.startsWith("PATH=") && !pair.includes(SHIMS) && existsSync(`${SHIMS}/node`)) {
      return `PATH=${SHIMS}:${pair.slice("PATH=".length)}`;
    }
    return pair;
  });
}

//# sourceURL=creche:scripts.cjs
