// The run in view: keeps its tree fresh, and shows its head and what can be done to it.

import { addressOf } from "./address.js";
import { board, isOver, standing } from "./board.js";
import { drawCosts } from "./costs.js";
import { showEffect } from "./detail.js";
import { complain, confirmed } from "./dialogs.js";
import { $, following, h, setBlock, setText, setTexts, whenChanged, withCode } from "./dom.js";
import { date, duration, folder, now, processName, runName } from "./format.js";
import { isPassing, connection } from "./connection.js";
import { drawOutcome } from "./outcome.js";
import { drawTimeline, resetTimeline } from "./timeline.js";
import { laidOut } from "./values.js";
import { drawViews } from "./views.js";

const REST = 4; // Between two readings, as a multiple of the time that the last one took.
const MOST_REST_MS = 2000;

let runId = null;
let tree = null;
let refresh = () => {};
let reading = new AbortController();

export function showRun(wanted) {
  if (wanted === runId) {
    if (tree) drawViews(tree);
    return;
  }
  runId = wanted;
  tree = null;
  reading.abort();
  reading = new AbortController();
  $("#run").hidden = true;
  $("#missing").hidden = true;
  resetTimeline();
  showEffect(null);
  if (runId) keepFresh(reading.signal);
}

/** Reads the tree whenever it is stale, paced so that a huge, busy run burdens neither daemon nor page. */
async function keepFresh(signal) {
  while (!signal.aborted) {
    const stale = new Promise((resolve) => (refresh = resolve));
    const began = performance.now();
    try {
      tree = await connection.call("tree", { runId }, { signal });
      draw();
    } catch (error) {
      if (!isPassing(error)) showProblem(error);
    }
    const rest = Math.min(REST * (performance.now() - began), MOST_REST_MS);
    await new Promise((resolve) => setTimeout(resolve, rest));
    await stale;
  }
}

function showProblem(error) {
  tree = null;
  $("#run").hidden = true;
  $("#missing").hidden = false;
  setText($("#missing p"), error.message);
  if (error.code === "not_found") board.forget(runId);
}

function draw() {
  const { run, summary } = tree;
  $("#run").hidden = false;
  $("#missing").hidden = true;
  drawHead();
  $("#inputs").hidden = !tree.inputs;
  whenChanged($("#inputs"), tree.inputs, () =>
    $("#inputs div").replaceChildren(laidOut(parsed(tree.inputs))),
  );
  const log = tree.log.map(({ at, text }) => `${duration(at - summary.startedAt)}  ${text}`);
  following($("#log pre"), () => setBlock($("#log"), log.join("\n")));
  drawAwaited(run.waitingFor);
  drawCosts(tree);
  drawViews(tree);
  drawOutcome(tree, drawClocked());
}

/** Draws the name, status and buttons from the list's entry, so that a slow tree cannot hold them back. */
function drawHead() {
  const entry = board.entries.get(tree.run.runId);
  const summary = {
    ...(entry?.run ?? tree.summary),
    isDeclined: tree.summary.isDeclined || entry?.run.isDeclined,
  };
  const { word, tone } = standing(summary);
  setText($("#run-name"), runName(tree.summary));
  setText($("#run-status"), word);
  $("#run-status").dataset.tone = tone;
  const isEnding = isOver(summary.status) || Boolean(summary.ending);
  $("#pause").hidden = isEnding || summary.status === "paused";
  $("#resume").hidden = summary.status !== "paused" || entry?.hasEnvironment === false;
  $("#cancel").hidden = isEnding;
}

/** The inputs as a value. Those that were too long are cut, and so stay text. */
function parsed(inputs) {
  try {
    return JSON.parse(inputs);
  } catch {
    return inputs;
  }
}

function drawAwaited(lines) {
  const list = h("ul", { tabindex: 0 }, ...lines.map((line) => h("li", {}, ...withCode(line))));
  $("#awaited").hidden = !lines.length;
  if (!list.isEqualNode($("#awaited ul"))) $("#awaited ul").replaceWith(list);
}

/** Draws what changes as time passes. Gives the timeline's item that ended the run, if one did. */
function drawClocked() {
  const { run, summary } = tree;
  const end = isOver(run.status) ? summary.updatedAt : Math.max(now(), summary.updatedAt);
  const facts = $("#run-facts");
  setTexts(facts, "span", [
    folder(summary.workspace),
    ...(summary.goal ? [processName(summary)] : []),
    run.runId,
    date(summary.startedAt),
    duration(end - summary.startedAt),
  ]);
  facts.firstChild.title = summary.workspace;
  $("#parent").hidden = !summary.parentId;
  $("#parent").href = addressOf(summary.parentId);
  return drawTimeline(tree, end);
}

board.addEventListener("news", ({ detail }) => {
  // Only root runs are reported, so any of them may be news of a child run.
  const concerns = ({ after }) => after.run.runId === tree?.run.runId;
  const isUnsure = !tree || (tree.summary.parentId && !isOver(tree.run.status));
  if (tree) drawHead();
  if (isUnsure || detail.some(concerns)) refresh();
});
connection.onLive(() => refresh());
setInterval(() => {
  if (tree && !isOver(tree.run.status) && !document.hidden) drawClocked();
}, 1000);

const steer = (type, fields) => connection.call(type, fields).catch(complain);
$("#pause").onclick = () => steer("pause", { runId, reason: "it was paused from the dashboard" });
$("#resume").onclick = () => steer("resume", { runId });
$("#cancel").onclick = async () => {
  const request = { runId, reason: "it was cancelled from the dashboard" };
  const consequence = "Its agents and child runs are stopped, and its cleanups run.";
  if (await confirmed(`Cancel “${runName(tree.summary)}”?`, consequence)) steer("cancel", request);
};
