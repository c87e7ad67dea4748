// One effect in full: what was asked, its output as it comes, and its result.

import { addressOf } from "./address.js";
import { complain, complainUnlessPassing, confirmed } from "./dialogs.js";
import { $, h, setBlock, setText, setTexts, whenChanged } from "./dom.js";
import { asText, dollars, plural, tokens } from "./format.js";
import { connection } from "./connection.js";
import { markdown } from "./markdown.js";
import { showOutput } from "./output.js";
import { showSteering } from "./steering.js";
import { laidOut } from "./values.js";

let shown = null;
let span = {}; // The attempt whose output is chosen. With none, it is that of all.
let reading = new AbortController();
let read = new Set(); // The events that have been asked for, by their numbers.

export function showEffect(item) {
  if (item?.key !== shown?.key) {
    reading.abort();
    reading = new AbortController();
    read = new Set();
    span = {};
    $("#request").hidden = true;
  }
  shown = item;
  $("#detail").hidden = !item;
  showOutput(item?.node, span);
  showSteering(item?.node);
  if (!item) return;

  const { node } = item;
  const by = node.by === "creche" ? "" : node.by;
  const facts = [
    node.kind,
    node.status,
    by,
    node.model,
    dollars(node.cost, node.isCostPartial),
    tokens(node.cost),
  ];
  setText($("#detail-title"), node.title);
  setTexts($("#detail-facts"), "span", [...facts, node.effectId].filter(Boolean));
  $("#cancel-effect").hidden = Boolean(node.endedAt) || !["agent", "shell"].includes(node.kind);
  $("#open-child").hidden = !item.hasChildren;
  $("#open-child").href = addressOf(node.childRunId);
  drawAttempts(node);
  if (!read.has(node.endSeq)) showResult(!node.resumesAt && node.result, node.endedAt ? "Result" : "Now");
  // The tree has only shortened texts.
  withEvent(node.seq, ({ request }) => setBlock($("#request"), ...described(request)));
  withEvent(node.endSeq, (event) => showResult(...outcome(node, event)));
}

/** Shows `content`, which is text or an element, and hides the section if there is none. */
function showResult(content, heading) {
  $("#result").hidden = !content;
  setText($("#result h3"), heading);
  if (typeof content === "string" && content === $("#result div").textContent) return;
  $("#result div").replaceChildren(typeof content === "string" ? laidOut(content) : content || "");
  $("#result div").classList.toggle("printed", typeof content === "string");
}

function drawAttempts({ attempts = [], status }) {
  const section = $("#attempts");
  section.hidden = attempts.length < 2;
  const item = ({ by, seq, cost, problem, endedAt, hasGap, isRunning, wasTurnedAway }, i) => {
    const isChosen = span.after === seq - 1;
    const onclick = () => {
      span = isChosen ? {} : { after: seq - 1, before: attempts[i + 1]?.seq };
      showEffect(shown);
    };
    const isFree = wasTurnedAway && !hasGap;
    const price = dollars(cost, hasGap || isRunning) || (isFree ? "" : "cost unknown");
    const facts = [price, tokens(cost), problem || (endedAt ? "done" : status)].filter(Boolean).join(" · ");
    return h(
      "li",
      {},
      h("button", { onclick, "aria-pressed": isChosen, title: "Show only its output" }, by),
      h("small", {}, facts),
    );
  };
  whenChanged(section, [attempts, span, status], () =>
    $("ol", section).replaceChildren(...attempts.map(item)),
  );
}

/** Fetches one event of the effect in view for `show`, unless that has been done. */
function withEvent(seq, show) {
  if (!seq || read.has(seq)) return;
  const asked = read; // Another effect may be in view by the time that this fails.
  asked.add(seq);
  const heard = new AbortController();
  const onItem = ([event]) => {
    heard.abort();
    show(event);
  };
  const signal = AbortSignal.any([reading.signal, heard.signal]);
  connection.call("events", { runId: shown.runId, after: seq - 1 }, { onItem, signal }).catch((error) => {
    if (error.code === "offline") asked.delete(seq);
    complainUnlessPassing(error);
  });
}

/** The text of a request, and its heading. */
function described(request) {
  const line = ({ command }) => [command].flat().join(" ");
  switch (request?.kind) {
    case "agent":
      return [request.prompt, "Prompt"];
    case "breakpoint":
    case "question":
      return [request.question, "Question"];
    case "shell":
      return [line(request), "Command"];
    case "service":
      return [line(request.program), "Command"];
    case "subprocess":
      return [asText(request.inputs ?? ""), "Inputs"];
    case "step": {
      const given = { ...request.arguments, ...request.keywords };
      return [Object.keys(given).length ? asText(given) : "", "Arguments"];
    }
    default:
      return [""];
  }
}

/** The whole of an effect's outcome, as text or an element, and its heading. */
function outcome(node, { type, value, error, reason, denied = [], leftRunning }) {
  if (type === "effect_cancelled") return [reason, "Cancelled"];
  if (error) return [error.message ?? error, "Error"];
  const lines = linesOfResult(node, value);
  const notes = denied.map((action) => `Denied: ${action}`);
  if (leftRunning) notes.push(`Ended ${plural(leftRunning, "program")} that it left running.`);
  const text = [...(lines ?? []), ...notes].filter(Boolean).join("\n");
  if (lines || value === null) return [text, "Result"];
  const body = node.kind === "agent" && typeof value === "string" ? markdown(value) : laidOut(value);
  return [h("div", { class: "parts" }, body, text && laidOut(text)), "Result"];
}

/** The node's own words, with the texts that it cuts. Null for a value that is laid out instead. */
function linesOfResult(node, value) {
  switch (node.kind) {
    case "breakpoint":
      return [node.outcome, value.feedback];
    case "shell":
      // What a dispatch printed is in its output already. A check's feedback says why it did not pass.
      return node.by === "creche" ? [node.outcome, value.feedback] : [node.outcome, value.stdout, value.stderr];
    case "checkpoint":
    case "changes":
      return [node.result, value?.diff];
    case "worktree":
      return [node.result];
    default:
      return null;
  }
}

$("#cancel-effect").onclick = async () => {
  const { effectId, title } = shown.node;
  const consequence = "The process sees TaskCancelled. Unless it catches that, the run fails.";
  if (!(await confirmed(`Cancel “${title}”?`, consequence))) return;
  const reason = "it was cancelled from the dashboard";
  connection.call("cancelEffect", { effectId, reason }).catch(complain);
};
