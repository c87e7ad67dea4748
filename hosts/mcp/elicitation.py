"""Puts a question to the person, in the dialog that MCP gives a server."""

from typing import Any

import mcp_types as mcp
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from creche.protocol.base.values import as_text
from creche.protocol.host.prompts import question_text
from creche.protocol.journal.tasks import Answer
from creche.protocol.present.views import PendingEffect

_STATELESS_SINCE = "2026-07-28"  # From this version a server asks by replying, and is called again.
# What the smallest dialog shows, in a terminal of 80 columns.
_DIALOG_LINES = 3
_DIALOG_COLUMNS = 70
_HOW = "Declining this form leaves the question open."


def is_possible(call: ServerRequestContext[Any, Any]) -> bool:
    capabilities = call.session.client_capabilities
    return bool(capabilities and capabilities.elicitation)


def shows_whole(question: PendingEffect) -> bool:
    lines = question_text(question).splitlines()
    return len(lines) <= _DIALOG_LINES and all(len(line) <= _DIALOG_COLUMNS for line in lines)


async def put(
    call: ServerRequestContext[Any, Any], question: PendingEffect, state: str
) -> mcp.ElicitResult | mcp.InputRequiredResult | None:
    """Ask, and give the reply, or the request that the host must answer by calling again."""
    schema = _form_schema(question)
    message = question_text(question)
    if call.protocol_version >= _STATELESS_SINCE:
        form = mcp.ElicitRequestFormParams(message=message, requested_schema=schema)
        requests: Any = {question.effect_id: mcp.ElicitRequest(params=form)}
        return mcp.InputRequiredResult(input_requests=requests, request_state=state)
    try:
        return await call.session.elicit_form(message, schema, call.request_id)
    except MCPError:
        return None


def answer_in(said: object) -> Answer | str | None:
    """The person's answer. None if they declined or dismissed the dialog."""
    if not isinstance(said, mcp.ElicitResult) or said.action != "accept":
        return None
    form: dict[str, Any] = said.content or {}
    if form.get("answer"):
        return str(form["answer"])
    decision, _, option = str(form.get("decision")).partition(": ")
    if decision not in ("approve", "reject"):
        return None
    return Answer(decision == "approve", option or None, form.get("feedback") or None)


def _form_schema(question: PendingEffect) -> dict[str, Any]:
    """The form. Nothing has a default, since a host with nobody at it may accept it as it is."""
    if question.kind == "question":
        shape = f" It must fit: {as_text(question.schema)}" if question.schema else ""
        answer = {"type": "string", "description": _HOW + shape}
        return {"type": "object", "properties": {"answer": answer}, "required": ["answer"]}
    # The options are part of the one choice, so that no approval can lack its option.
    approvals = [f"approve: {option}" for option in question.options] or ["approve"]
    fields = {
        "decision": {"type": "string", "enum": [*approvals, "reject"], "description": _HOW},
        "feedback": {"type": "string"},
    }
    return {"type": "object", "properties": fields, "required": ["decision"]}
