export const hue = 45;

export function* read(event, { said, tool, result, problem }) {
  if (event.subtype === "api_retry") yield problem(`Retrying: ${event.error}`);
  for (const block of event.message?.content ?? []) {
    if (block.type === "text" && event.type === "assistant") yield said(block.text);
    if (block.type === "tool_use") yield tool(block.name, block.input);
    if (block.type === "tool_result") yield result(block.content);
  }
}
