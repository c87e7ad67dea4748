// Turns the JSON lines that agents print into what they said, the tools they called, and results.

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

function* claudeCode(event) {
  if (event.subtype === "api_retry") yield problem(`Retrying: ${event.error}`);
  for (const block of event.message?.content ?? []) {
    if (block.type === "text" && event.type === "assistant") yield said(block.text);
    if (block.type === "tool_use") yield tool(block.name, block.input);
    if (block.type === "tool_result") yield result(block.content);
  }
}

function* codex({ type, item, message }) {
  if (type === "error" || item?.type === "error") yield problem(message ?? item.message);
  if (type === "item.started" && (item.command ?? item.tool)) yield tool(item.command ?? item.tool);
  if (type !== "item.completed") return;
  if (item.type === "agent_message") yield said(item.text);
  if (item.type === "command_execution") yield result(item.aggregated_output);
  for (const change of item.changes ?? []) yield tool(change.kind, change);
}

function* geminiCli(event) {
  if (event.role === "assistant") yield said(event.content, event.delta);
  if (event.type === "tool_use") yield tool(event.tool_name, event.parameters);
  if (event.type === "tool_result") yield result(event.output);
  if (event.error || event.type === "error") yield problem(event.error?.message ?? event.message);
}

function* copilot({ type, data }) {
  if (type === "assistant.message") yield said(data.content);
  if (type === "tool.execution_start") yield tool(data.toolName, data.arguments);
  if (type === "tool.execution_complete") yield result(data.result?.content ?? data.error?.message);
  if (type === "session.error") yield problem(data.message);
}

function* acp({ params, error }) {
  const { sessionUpdate, content, title } = params?.update ?? {};
  if (sessionUpdate === "agent_message_chunk") yield said(content.text, true);
  if (sessionUpdate === "tool_call") yield tool(title);
  if (error) yield problem(error.message);
}

const READERS = new Map(
  Object.entries({ "claude-code": claudeCode, codex, "gemini-cli": geminiCli, copilot }),
);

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
    const isHalfAnEvent = isUnfinished && READERS.has(agent) && line.text.startsWith("{");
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
    const reader = event.jsonrpc ? acp : READERS.get(agent);
    return reader ? [...reader(event)].filter((entry) => entry.text) : null;
  } catch {
    return null;
  }
}
