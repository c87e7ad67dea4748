// Hooks a program that runs a package's scripts, so that one which sets NODE_OPTIONS keeps ours.
"use strict";

const { ChildProcess } = require("child_process");
const { PRELOAD, safely } = require("./run.cjs");

const PRELOAD_FOR_SHELL = `'${PRELOAD.replace(/'/g, `'\\''`)} '`;
// Either text in quotes, which is left alone, or an assignment that the shell itself makes.
const ASSIGNMENT =
  /\\.|'[^']*'|"(?:\\.|[^"\\])*"|((?:^|[;&|(])\s*(?:(?:export|env|\w+=[^\s'"]*)\s+)*NODE_OPTIONS=)/g;

module.exports = function hook() {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    safely(keepPreload)(options);
    return spawn.call(this, options);
  };
};

function keepPreload(options) {
  const lacksPreload = (pair) => pair.startsWith("NODE_OPTIONS=") && !pair.includes(PRELOAD);
  options.envPairs = options.envPairs.map((pair) =>
    lacksPreload(pair) ? `${pair} ${PRELOAD}` : pair,
  );
  const [shell, flag, script, ...rest] = options.args;
  if (shell.endsWith("sh") && flag === "-c") {
    const keep = (text, assignment) => (assignment ? text + PRELOAD_FOR_SHELL : text);
    options.args = [shell, flag, script.replace(ASSIGNMENT, keep), ...rest];
  }
}

//# sourceURL=creche:scripts.cjs
