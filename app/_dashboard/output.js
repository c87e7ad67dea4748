// The end of a dispatch's output, as it is written.

import { complain } from "./dialogs.js";
import { $, following, oncePerFrame, setTexts } from "./dom.js";
import { isPassing, connection } from "./connection.js";
import { plainLines, transcript } from "./transcript.js";

const TAIL = 2 ** 18;
const MOST_LINES = 400;

const [lines, raw] = [$("#lines"), $("#raw")];
let log = null;

export function showOutput(node) {
  const hasOutput = node?.launchedAt || node?.kind === "service";
  const effectId = hasOutput ? node.effectId : undefined;
  if (effectId !== log?.node.effectId) {
    log?.reading.abort();
    log = effectId && { node, text: "", offset: -TAIL, reading: new AbortController() };
    lines.replaceChildren();
    if (log) follow(log);
  } else if (log) {
    const isSame = log.node.by === node.by;
    log.node = node;
    if (isSame) return;
  }
  draw();
}

function follow(own) {
  const onItem = ({ text, offset }) => {
    const startsLate = own.offset < 0 && offset > new Blob([text]).size;
    own.text += text;
    if (startsLate || own.text.length > TAIL) {
      own.text = own.text.slice(-TAIL).replace(/^.*\n(?=.)/, ""); // That line lost its beginning.
      own.isCut = true;
    }
    own.offset = offset;
    drawSoon();
  };
  const request = { effectId: own.node.effectId, offset: own.offset, follow: true };
  connection
    .call("logs", request, { onItem, signal: own.reading.signal })
    .catch((error) => isPassing(error) || complain(error));
}

function draw() {
  $("#output").hidden = !log?.text;
  if (!log) return;
  const { node, text } = log;
  raw.parentElement.hidden = node.kind !== "agent";
  const all = node.kind === "agent" && !raw.checked ? transcript(text, node.by) : plainLines(text);
  const entries = all.slice(-MOST_LINES);
  if (log.isCut || all.length > MOST_LINES) {
    entries.unshift({ kind: "note", text: `For earlier output: creche logs ${node.effectId}` });
  }
  following(lines, () => {
    setTexts(lines, "div", entries.map((entry) => entry.text));
    entries.forEach(({ kind }, i) => (lines.children[i].className = kind));
  });
}

const drawSoon = oncePerFrame(draw);
raw.onchange = draw;
connection.onLive(() => log && follow(log));
