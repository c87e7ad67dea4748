// One effect in full: what was asked, its output as it comes, and its result.

import { addressOf } from "./address.js";
import { complain, confirmed } from "./dialogs.js";
import { $, setBlock, setText, setTexts } from "./dom.js";
import { asText, dollars, plural, tokens } from "./format.js";
import { isPassing, connection } from "./connection.js";
import { showOutput } from "./output.js";

let shown = null;
let reading = new AbortController();
let read = new Set(); // The events that have been asked for, by their numbers.

export function showEffect(item) {
  if (item?.key !== shown?.key) {
    reading.abort();
    [reading, read] = [new AbortController(), new Set()];
    $("#request").hidden = true;
  }
  shown = item;
  $("#detail").hidden = !item;
  showOutput(item?.node);
  if (!item) return;

  const { node } = item;
  const by = node.by === "creche" ? "" : node.by;
  const facts = [node.kind, node.status, by, node.model, dollars(node.cost), tokens(node.cost)];
  setText($("#detail-title"), node.title);
  setTexts($("#detail-facts"), "span", [...facts, node.effectId].filter(Boolean));
  $("#cancel-effect").hidden = Boolean(node.endedAt) || !["agent", "shell"].includes(node.kind);
  $("#open-child").hidden = !item.hasChildren;
  $("#open-child").href = addressOf(node.childRunId);
  if (!read.has(node.endSeq)) {
    setBlock($("#result"), node.result, node.endedAt ? "Result" : "Last attempt");
  }
  // The tree has only shortened texts.
  withEvent(node.seq, ({ request }) => setBlock($("#request"), ...described(request)));
  withEvent(node.endSeq, (event) => setBlock($("#result"), ...outcome(node, event)));
}

function withEvent(seq, show) {
  const [asked, heard] = [read, new AbortController()];
  if (!seq || asked.has(seq)) return;
  asked.add(seq);
  const onItem = ([event]) => {
    heard.abort();
    show(event);
  };
  const signal = AbortSignal.any([reading.signal, heard.signal]);
  connection.call("events", { runId: shown.runId, after: seq - 1 }, { onItem, signal }).catch((error) => {
    if (error.code === "offline") asked.delete(seq);
    if (!isPassing(error)) complain(error);
  });
}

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

function outcome(node, { type, value, error, reason, denied = [], leftRunning }) {
  if (type === "effect_cancelled") return [reason, "Cancelled"];
  if (error) return [error.message ?? error, "Error"];
  let parts = [asText(value ?? "")];
  if (node.kind === "breakpoint") {
    parts = [value.approved ? "Approved" : "Rejected", value.option, value.feedback];
  } else if (node.kind === "checkpoint" || node.kind === "changes") {
    parts = [node.result, value?.diff];
  } else if (node.kind === "shell") {
    // What a dispatch printed is in its output already.
    parts = [`exit ${value.exitCode}`, ...(node.by === "creche" ? [] : [value.stdout, value.stderr])];
    if (value.weakened) parts.unshift(`Weakened. Protected files changed: ${value.protected.join(", ")}`);
  }
  parts.push(...denied.map((action) => `Denied: ${action}`));
  if (leftRunning) parts.push(`Ended ${plural(leftRunning, "program")} that it left running.`);
  return [parts.filter(Boolean).join("\n"), "Result"];
}

$("#cancel-effect").onclick = async () => {
  const { effectId, title } = shown.node;
  const consequence = "The process sees TaskCancelled. Unless it catches that, the run fails.";
  if (!(await confirmed(`Cancel “${title}”?`, consequence))) return;
  const reason = "it was cancelled from the dashboard";
  connection.call("cancelEffect", { effectId, reason }).catch(complain);
};
