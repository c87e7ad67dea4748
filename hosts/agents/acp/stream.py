"""Decodes the JSON-RPC messages that an ACP agent prints."""

from collections.abc import Iterator

import msgspec

from creche.hosts.agents.acp import messages as acp
from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.facts import AgentEvent, Fact
from creche.hosts.agents.base.dispatch.lines import decoded

_ENDINGS = ("completed", "failed")


class RpcResult(Fact, frozen=True):
    """It has done what a request of ours asked."""

    request_id: int | str | None
    result: acp.Result


class RpcError(Fact, frozen=True):
    """A request of ours has failed."""

    request_id: int | str | None
    error: acp.Error


class ToolState(Fact, frozen=True, kw_only=True):
    """What it says of a tool call. A later message about a call carries only what has changed."""

    call_id: str
    title: str | None
    kind: str | None
    paths: list[str]
    is_update: bool  # It cannot be the start of another call that uses the id again.
    has_ended: bool
    has_succeeded: bool


class AsksPermission(Fact, frozen=True, kw_only=True):
    """It waits for us to pick one of `options` for a tool call."""

    request_id: int | str
    session_id: str
    call: ToolState
    options: tuple[acp.PermissionOption, ...]


class UnknownRequest(Fact, frozen=True):
    """It asks for something that we never offered, such as a file."""

    request_id: int | str


class SessionDollars(Fact, frozen=True):
    """What the whole session has cost, earlier launches included."""

    usd: float


class AcpEvent(AgentEvent, frozen=True):
    """A request, a notification or a response."""

    id: int | str | None = None
    method: str | None = None
    params: msgspec.Raw = msgspec.Raw(b"{}")
    result: msgspec.Raw = msgspec.Raw(b"{}")
    error: acp.Error | None = None

    def facts(self) -> Iterator[Fact]:
        if self.method is None:
            yield from self._response_facts()
            return
        params = decoded(self.params, acp.Params) or acp.Params()
        if self.id is None:
            if self.method == "session/update":
                yield from _update_facts(params.update)
        elif self.method == "session/request_permission":
            yield AsksPermission(
                request_id=self.id,
                session_id=params.session_id,
                call=_tool_state(params.tool_call),
                options=params.options,
            )
        else:
            yield UnknownRequest(self.id)

    def _response_facts(self) -> Iterator[Fact]:
        if self.error:
            yield facts.ErrorMessage(self.error.message)
            yield RpcError(self.id, self.error)
        else:
            yield RpcResult(self.id, decoded(self.result, acp.Result) or acp.Result())


def _update_facts(update: acp.SessionUpdate) -> Iterator[Fact]:
    match update.session_update, update.content, update.cost:
        case "agent_message_chunk", {"text": str(text)}, _:
            yield facts.Said(text, update.message_id, is_chunk=True)
        case "usage_update", _, {"currency": "USD", "amount": float(usd) | int(usd)}:
            yield SessionDollars(usd)
        case "tool_call" | "tool_call_update", _, _:
            state = _tool_state(update)
            yield state
            if update.session_update == "tool_call":
                yield facts.ToolCall(None, update.title or "a tool")
            if state.has_ended:
                output = [block.get("content") for block in update.blocks]
                yield facts.ToolResult(state.call_id, output, is_failure=not state.has_succeeded)


def _tool_state(update: acp.SessionUpdate) -> ToolState:
    has_ended = update.status in _ENDINGS
    return ToolState(
        call_id=update.tool_call_id,
        title=update.title,
        kind=update.kind,
        paths=update.paths,
        is_update=has_ended or update.session_update == "tool_call_update",
        has_ended=has_ended,
        has_succeeded=update.status == "completed",
    )
