"""An ACP agent's messages, as a transcript."""

from creche.hosts.agents.acp import messages as acp
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.protocol.present.transcript import Entry, tool_call, tool_result


def transcribe(line: bytes) -> list[Entry] | None:
    if not (message := decoded(line, acp.Message)):
        return None
    if message.error:
        return [Entry("problem", message.error.message)]
    update = (decoded(message.params, acp.Params) or acp.Params()).update
    entries = [tool_call(update.title or "a tool")] * (update.session_update == "tool_call")
    match update.session_update, update.content, update.status:
        case "agent_message_chunk", {"text": str(text)}, _:
            entries.append(Entry("said", text, is_partial=True))
        case _, [*blocks], "completed" | "failed":
            texts = [block.get("content") for block in blocks if isinstance(block, dict)]
            entries.append(tool_result(texts, is_failure=update.status == "failed"))
        case _, _, "failed":
            entries.append(tool_result("", is_failure=True))
    return entries
