// The end of a dispatch's output, as it is written: an agent's as a transcript, unless it is raw.

import { complainUnlessPassing } from "./dialogs.js";
import { $, isAtEnd, oncePerFrame, setTexts } from "./dom.js";
import { connection } from "./connection.js";

const TAIL_BYTES = 2 ** 18;
const MOST_LINES = 400;
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)/g;

const lines = $("#lines");
const raw = $("#raw");
let log = null; // The output in view, and how far it has been read.

/** Whether the person has scrolled up in it. Nothing in it moves until they are back at its end. */
export const isBeingRead = () => !isAtEnd(lines);

/** Follows the output of `node`, if it has any. `span` has the `after` and `before` of one attempt. */
export function showOutput(node, span = {}) {
  const effectId = node?.launchedAt || node?.kind === "service" ? node.effectId : undefined;
  const type = node?.kind === "agent" && !raw.checked ? "transcript" : "logs";
  const isInView = log
    ? effectId === log.node.effectId && type === log.type && span.after === log.span.after
    : !effectId;
  if (isInView) return;
  log?.reading.abort();
  log = null;
  lines.replaceChildren();
  if (effectId) {
    log = { node, type, span, entries: [], place: { offset: -TAIL_BYTES }, reading: new AbortController() };
    follow(log);
  }
  draw();
}

function follow(own) {
  const onItem = ({ text, entries = linesOf(text), ...place }) => {
    own.isCut ||= own.place.offset < 0 && place.offset > TAIL_BYTES && !entries[0]?.isBeginning;
    own.place = place;
    for (const entry of entries) {
      const last = own.entries.at(-1);
      if (last?.isPartial && last.kind === entry.kind) entry.text = own.entries.pop().text + entry.text;
      own.entries.push(entry);
    }
    own.isCut ||= own.entries.length > MOST_LINES;
    own.entries = own.entries.slice(-MOST_LINES);
    drawSoon();
  };
  const request = {
    effectId: own.node.effectId,
    ...(own.type === "logs" ? {} : own.span),
    ...own.place,
    follow: true,
  };
  connection.call(own.type, request, { onItem, signal: own.reading.signal }).catch(complainUnlessPassing);
}

function linesOf(text) {
  const entries = text.split("\n").map((line) => ({ kind: "plain", text: line }));
  const last = entries.pop();
  return last.text ? [...entries, { ...last, isPartial: true }] : entries;
}

/** An entry as a terminal would leave it: no colour codes, and only the last state of a progress bar. */
function textOf({ kind, text }) {
  const bare = text.replace(ESCAPES, "");
  return kind === "plain" ? (bare.split("\r").findLast(Boolean) ?? "").slice(-TAIL_BYTES) : bare;
}

function draw() {
  $("#output").hidden = !log?.entries.length;
  $("#newer").hidden = !isBeingRead();
  if (!log || isBeingRead()) return;
  raw.parentElement.hidden = log.node.kind !== "agent";
  const earlier = { kind: "note", text: `For earlier output: creche logs ${log.node.effectId}` };
  const entries = log.isCut ? [earlier, ...log.entries] : log.entries;
  setTexts(lines, "div", entries.map(textOf));
  entries.forEach(({ kind, isSubagent, isFailure }, i) => {
    lines.children[i].className = [kind, isSubagent && "subagent", isFailure && "failure"]
      .filter(Boolean)
      .join(" ");
  });
  lines.scrollTop = lines.scrollHeight;
}

const drawSoon = oncePerFrame(draw);
raw.onchange = () => showOutput(log?.node, log?.span);
lines.onscroll = () => {
  if (!$("#newer").hidden && isAtEnd(lines)) drawSoon();
};
$("#newer").onclick = () => (lines.scrollTop = lines.scrollHeight);
connection.onLive(() => {
  if (log) follow(log);
});
