export const hue = 260;

export function* read(event, { said, tool, result, problem }) {
  if (event.role === "assistant") yield said(event.content, event.delta);
  if (event.type === "tool_use") yield tool(event.tool_name, event.parameters);
  if (event.type === "tool_result") yield result(event.output);
  if (event.error || event.type === "error") yield problem(event.error?.message ?? event.message);
}
