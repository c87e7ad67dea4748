// The run in view: keeps its tree fresh, and shows its head and what can be done to it.

import { addressOf } from "./address.js";
import { board, isOver } from "./board.js";
import { drawCosts } from "./costs.js";
import { showEffect } from "./detail.js";
import { complain, confirmed } from "./dialogs.js";
import { $, following, h, setBlock, setText, setTexts, withCode } from "./dom.js";
import { asText, date, duration, folder, now, tone } from "./format.js";
import { isPassing, connection } from "./connection.js";
import { drawTimeline, resetTimeline } from "./timeline.js";

const REST = 4; // Between two readings, as a multiple of the time that the last one took.

let runId = null;
let tree = null;
let refresh = () => {};
let reading = new AbortController();

export function showRun(wanted) {
  if (wanted === runId) return;
  [runId, tree] = [wanted, null];
  reading.abort();
  reading = new AbortController();
  $("#run").hidden = $("#missing").hidden = true;
  resetTimeline();
  showEffect(null);
  if (runId) keepFresh(reading.signal);
}

/** One reading at a time, paced so that a huge, busy run burdens neither the daemon nor the page. */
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
    await new Promise((resolve) => setTimeout(resolve, REST * (performance.now() - began)));
    await stale;
  }
}

function showProblem(error) {
  tree = null;
  [$("#run").hidden, $("#missing").hidden] = [true, false];
  setText($("#missing p"), error.message);
  if (error.code === "not_found") board.forget(runId);
}

function draw() {
  const { run, summary } = tree;
  [$("#run").hidden, $("#missing").hidden] = [false, true];
  setText($("#run-name"), run.process);
  setText($("#run-status"), run.status);
  $("#run-status").dataset.tone = $("#outcome").dataset.tone = tone(run.status);
  $("#pause").hidden = isOver(run.status) || run.status === "paused";
  $("#resume").hidden = run.status !== "paused";
  $("#cancel").hidden = isOver(run.status);
  const heading = { completed: "Output", cancelled: "Reason" }[run.status] ?? "Error";
  setBlock($("#outcome"), run.error ?? asText(run.output ?? ""), heading);
  setBlock($("#inputs"), tree.inputs);
  const log = tree.log.map(({ at, text }) => `${duration(at - summary.startedAt)}  ${text}`);
  following($("#log pre"), () => setBlock($("#log"), log.join("\n")));
  drawAwaited(run.waitingFor);
  drawCosts(tree);
  drawClocked();
}

function drawAwaited(lines) {
  const list = h("ul", { tabindex: 0 }, ...lines.map((line) => h("li", {}, ...withCode(line))));
  $("#awaited").hidden = !lines.length;
  if (!list.isEqualNode($("#awaited ul"))) $("#awaited ul").replaceWith(list);
}

/** What changes as time passes. */
function drawClocked() {
  const { run, summary } = tree;
  const end = isOver(run.status) ? summary.updatedAt : Math.max(now(), summary.updatedAt);
  const facts = $("#run-facts");
  setTexts(facts, "span", [
    folder(summary.workspace),
    run.runId,
    date(summary.startedAt),
    duration(end - summary.startedAt),
  ]);
  facts.firstChild.title = summary.workspace;
  $("#parent").hidden = !summary.parentId;
  $("#parent").href = addressOf(summary.parentId);
  drawTimeline(tree, end);
}

board.addEventListener("news", ({ detail }) => {
  // Only root runs are reported, so any of them may be news of a child run.
  const concerns = ({ after }) => after.run.runId === tree?.run.runId;
  const isUnsure = !tree || (tree.summary.parentId && !isOver(tree.run.status));
  if (isUnsure || detail.some(concerns)) refresh();
});
connection.onLive(() => refresh());
setInterval(() => tree && !isOver(tree.run.status) && !document.hidden && drawClocked(), 1000);

const steer = (type, fields) => connection.call(type, fields).catch(complain);
$("#pause").onclick = () => steer("pause", { runId, reason: "it was paused from the dashboard" });
$("#resume").onclick = () => steer("resume", { runId });
$("#cancel").onclick = async () => {
  const request = { runId, reason: "it was cancelled from the dashboard" };
  const consequence = "Its agents and child runs are stopped, and its cleanups run.";
  if (await confirmed(`Cancel ${tree.run.process}?`, consequence)) steer("cancel", request);
};
