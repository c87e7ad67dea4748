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
_DIALOG_LINES, _DIALOG_COLUMNS = 3, 70  # What the smallest dialog shows, in 80 columns.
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
    # Nothing has a default, since a host with nobody at it may accept a form as it stands.
    # The options are part of the one choice, so that no approval can lack its option.
    approvals = [f"approve: {option}" for option in question.options] or ["approve"]
    fields = {
        "decision": {"type": "string", "enum": [*approvals, "reject"], "description": _HOW},
        "feedback": {"type": "string"},
    }
    if question.kind == "question":
        shape = f" It must fit: {as_text(question.schema)}" if question.schema else ""
        fields = {"answer": {"type": "string", "description": _HOW + shape}}
    schema = {"type": "object", "properties": fields, "required": [*fields][:1]}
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
    """A dialog that was declined or dismissed is no answer: the question stays open."""
    accepted = isinstance(said, mcp.ElicitResult) and said.action == "accept"
    form: dict[str, Any] = (getattr(said, "content", None) or {}) if accepted else {}
    if form.get("answer"):
        return str(form["answer"])
    decision, _, option = str(form.get("decision")).partition(": ")
    if decision not in ("approve", "reject"):
        return None
    return Answer(decision == "approve", option or None, form.get("feedback") or None)
