export const hue = 175;

export function* read({ type, item, message }, { said, tool, result, problem }) {
  if (type === "error" || item?.type === "error") yield problem(message ?? item.message);
  if (type === "item.started" && (item.command ?? item.tool)) yield tool(item.command ?? item.tool);
  if (type !== "item.completed") return;
  if (item.type === "agent_message") yield said(item.text);
  if (item.type === "command_execution") yield result(item.aggregated_output);
  for (const change of item.changes ?? []) yield tool(change.kind, change);
}
