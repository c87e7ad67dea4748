// Writes down one run of a test runner, as the lines that events.py describes.
"use strict";

// Taken now, because tests replace such things with mocks.
const { appendFileSync, existsSync, readFileSync, readdirSync } = require("fs");
const { parse, stringify } = JSON;
const { env } = process;
const FOLDER = env.CRECHE_RESULTS;
const RECORD = `${FOLDER}/node-${process.ppid}-${process.pid}-${process.hrtime.bigint()}.jsonl`;
const IS_LENIENT = existsSync(`${FOLDER}/lenient`);
const PRELOAD = `--require ${stringify(require.resolve("./preload.cjs"))}`;

/** A function that does what `act` does, and never throws: observing must not break a check. */
function safely(act) {
  return function (...args) {
    try {
      return act.apply(this, args);
    } catch {
      return undefined;
    }
  };
}

// A string may hold half of a character, which the reader would refuse.
const wellFormed = (_, value) => (typeof value === "string" ? `${Buffer.from(value)}` : value);
const write = safely((line) => appendFileSync(RECORD, `${stringify(line, wellFormed)}\n`));

/** Whether to exit with 0: the check is lenient, and only tests failed, here or in a worker. */
const isForgiven = safely(() => {
  if (!IS_LENIENT) return false;
  const lines = readdirSync(FOLDER)
    .filter((name) => name.startsWith("node-") && name.includes(`-${process.pid}-`))
    .flatMap((name) => readFileSync(`${FOLDER}/${name}`, "utf8").trim().split("\n"))
    .map((line) => parse(line));
  const count = (key, value) => lines.filter((line) => line[key] === value).length;
  const hasRunAll = count("event", "begin") === count("hasRunAll", true);
  return hasRunAll && count("event", "unloaded") === 0 && count("outcome", "failed") > 0;
});

/** Take our variables from the tests and what they start. Gives a function to put them back. */
function hideHooks() {
  const { CRECHE_RESULTS, NODE_OPTIONS = "" } = env;
  delete env.CRECHE_RESULTS;
  env.NODE_OPTIONS = NODE_OPTIONS.split(PRELOAD).join("").trim();
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS;
  return () => Object.assign(env, { CRECHE_RESULTS, NODE_OPTIONS });
}

class Run {
  /** Begin a run. Gives nothing inside another run, since only the outermost counts. */
  static begin(runner) {
    return env.CRECHE_RESULTS ? new Run(runner) : undefined;
  }

  constructor(runner) {
    this.counts = new Map();
    this.showHooks = hideHooks();
    write({ event: "begin", runner });
  }

  /** A test's name: its file, its blocks and its title, which is numbered if it is a repeat. */
  name(file, titles) {
    const key = stringify([file, titles.join(" > ")]);
    const count = (this.counts.get(key) || 0) + 1;
    this.counts.set(key, count);
    const title = titles[titles.length - 1];
    const parts = [file, ...titles.slice(0, -1), count > 1 ? `(${count}) ${title}` : title];
    return parts.filter(Boolean).join(" > ");
  }

  test({ name, file, outcome, error }) {
    write({ event: "test", name, file, outcome, ...(outcome === "failed" && explain(error)) });
  }

  /** A failure that is no test's own, and so leaves no result once it is mended. */
  unloaded(file, error, name = file) {
    write({ event: "unloaded", name, file, ...explain(error) });
  }

  end({ hasRunAll }) {
    write({ event: "end", hasRunAll });
    this.showHooks();
  }
}

const MISSING_NAME = new RegExp(
  [
    "Cannot find (module|package)",
    "Could not locate module", // Jest, through a moduleNameMapper.
    "Failed to (load url|resolve import)", // Vite.
    "does not provide an export named",
    "Named export .* not found",
    "is not (defined|exported|a function|a constructor)",
    "Class extends value undefined",
  ].join("|"),
);
// What TypeScript says of a missing name, module, export, property or parameter.
const MISSING_NAME_CODES = /^(2304|2305|2307|2339|2353|2551|2552|2554|2561|2614|2694|2724)$/;
const ASSERTION = /^(\w*AssertionError|(Error: )?expect\()/;
const COLOURS = /\x1b\[[\d;]*m/g;
const MESSAGE_LENGTH = 2000; // The reader shortens it, once the paths in it are short.

/** Why a test failed, from what it threw or from a runner's text about that. */
function explain(error) {
  const whole = (safely(describe)(error) || "").replace(COLOURS, "").trim();
  const [text] = whole.split(/\n\s*(?:at |Require stack:)/);
  const message = text.slice(0, MESSAGE_LENGTH).replace(/\s+/g, " ");
  return { message, lacksName: lacksName(text) };
}

function describe(error) {
  if (!error.message) return String(error.stack || error);
  return error.name ? `${error.name}: ${error.message}` : String(error.message);
}

function lacksName(text) {
  if (ASSERTION.test(text)) return false;
  const codes = text.match(/(?<=\bTS)\d+(?=:)/g);
  if (codes) return codes.every((code) => MISSING_NAME_CODES.test(code));
  return MISSING_NAME.test(text.split("\n")[0]);
}

module.exports = { PRELOAD, Run, explain, isForgiven, safely };

//# sourceURL=creche:run.cjs
