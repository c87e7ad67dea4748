// Turns the JSON lines that agents print into what they said, the tools they called, and results.

import { AGENTS } from "./agents.js";

const RESULT_LINES = 6;
const RESULT_CHARS = 600;
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)/g;

const said = (text, continues = false) => ({ kind: "said", text, continues });
const problem = (text) => ({ kind: "problem", text });

function tool(name, given) {
  const target = given?.command ?? given?.file_path ?? given?.path ?? given?.pattern ?? "";
  return { kind: "tool", text: `${name} ${target}`.trim() };
}

function result(content = "") {
  const whole = (Array.isArray(content) ? content.map((b) => b.text).join("\n") : content).trim();
  const text = whole.split("\n", RESULT_LINES).join("\n").slice(0, RESULT_CHARS);
  return { kind: "result", text: text === whole ? text : `${text} …` };
}

function* acp({ params, error }) {
  const { sessionUpdate, content, title } = params?.update ?? {};
  if (sessionUpdate === "agent_message_chunk") yield said(content.text, true);
  if (sessionUpdate === "tool_call") yield tool(title);
  if (error) yield problem(error.message);
}

/** As a terminal would leave them: no colour codes, and only the last state of a progress bar. */
export function plainLines(text) {
  const lines = text.replace(ESCAPES, "").replace(/\n$/, "").split("\n");
  return lines.map((line) => ({ kind: "plain", text: line.split("\r").findLast(Boolean) ?? "" }));
}

export function transcript(text, agent) {
  const lines = plainLines(text);
  const entries = [];
  for (const line of lines) {
    const isUnfinished = line === lines.at(-1) && !text.endsWith("\n");
    const isHalfAnEvent = isUnfinished && AGENTS.has(agent) && line.text.startsWith("{");
    for (const entry of read(line.text, agent) ?? (isHalfAnEvent ? [] : [line])) {
      if (entry.continues && entries.at(-1)?.continues) entries.at(-1).text += entry.text;
      else entries.push(entry);
    }
  }
  return entries;
}

/** Null for a line that is not an event as we know them, which is then shown as it is. */
function read(line, agent) {
  if (!line.startsWith("{")) return null;
  try {
    const event = JSON.parse(line);
    const reader = event.jsonrpc ? acp : AGENTS.get(agent)?.read;
    const entries = reader?.(event, { said, tool, result, problem });
    return entries ? [...entries].filter((entry) => entry.text) : null;
  } catch {
    return null;
  }
}
