export const hue = 315;

export function* read({ type, data }, { said, tool, result, problem }) {
  if (type === "assistant.message") yield said(data.content);
  if (type === "tool.execution_start") yield tool(data.toolName, data.arguments);
  if (type === "tool.execution_complete") yield result(data.result?.content ?? data.error?.message);
  if (type === "session.error") yield problem(data.message);
}
