"""How one host speaks: what its hooks and MCP calls mean, and which answers it accepts."""

import json
import math
from collections.abc import Mapping
from typing import Any, ClassVar

from creche.protocol.base.errors import CrecheError
from creche.protocol.host.sessions import Moment, Verdict
from creche.protocol.journal.parties import Host, HostBehaviour, HostTool
from creche.protocol.wire import Caller

Env = Mapping[str, str]
Json = dict[str, Any]

_TEXT_FIELDS = {"prompt": "prompt", "session-start": "source", "session-end": "reason"}


class Payload:
    """What a host wrote to a hook's stdin. Raises CrecheError where it is malformed."""

    def __init__(self, data: bytes) -> None:
        # Not msgspec, which refuses the lone surrogates that JavaScript leaves in cut-off text.
        try:
            fields = json.loads(data) if data.strip() else {}
        except (ValueError, RecursionError) as error:
            raise _malformed(f"is not JSON ({error})") from None
        if not isinstance(fields, dict):
            raise _malformed("is not a JSON object")
        self.fields: Json = fields

    def __contains__(self, name: str) -> bool:
        return self.fields.get(name) is not None

    def text(self, name: str) -> str:
        """The text in a field, which is empty where the field is absent."""
        value = self.fields[name] if name in self else ""
        if not isinstance(value, str):
            raise _malformed(f"has a `{name}` that is not text")
        return value.encode(errors="replace").decode()


def _malformed(fault: str) -> CrecheError:
    return CrecheError(f"The hook's input {fault}. `creche doctor` checks the installation.")


class Dialect:
    """One agent's conventions, with those that most share as defaults. It does no I/O."""

    host: ClassVar[Host]
    default_behaviour: ClassVar[HostBehaviour]
    events: ClassVar[Mapping[Moment, str]]  # The host's name for each moment that it reports.
    max_hold_s: ClassVar[float] = math.inf  # For a host that ignores a stop hook's timeout.
    is_host: ClassVar[bool] = True  # Otherwise it only takes tasks, and has no behaviour or events.
    alias: ClassVar[str | None] = None  # A shorter name for the command line.
    hue: ClassVar[int | None] = None  # Its colour in the dashboard, in degrees.
    mcp_client: ClassVar[str | None] = None  # What its MCP client calls itself.
    session_variable: ClassVar[str | None] = None  # Holds the session's id, in its shell.
    shell_marks: tuple[str, ...] = ()  # Variables that show a shell to be its own.
    marks: tuple[str, ...] = ()  # Its other variables that a dispatch must not inherit.
    dispatched_mark: ClassVar[str] = "CRECHE_DISPATCHED"  # A variable that reaches its hooks.
    allow_all_variable: ClassVar[str | None] = None  # With it set, it asks for no permission.
    configuration: ClassVar[tuple[str, ...]] = ()  # Paths in a project that say what it runs.
    acp_name: ClassVar[str | None] = None  # What it calls itself over ACP,
    acp_notices: ClassVar[tuple[str, ...]] = ()  # and how messages begin that are not the model's.

    def behaviour(self, env: Env) -> HostBehaviour:
        """The host's behaviour, as its environment may have changed it."""
        return self.default_behaviour

    def moment(self, payload: Payload, given: Moment | None) -> Moment | None:
        """The moment that is `given`, or else the payload's. None if it means nothing to us."""
        if given:
            return given
        event = payload.text("hook_event_name")
        if not event:
            return "stop"
        return next((moment for moment, name in self.events.items() if name == event), None)

    def ignores(self, moment: Moment, payload: Payload, env: Env) -> bool:
        """Whether this call of a hook is none of the session's own doing."""
        # A subagent reports its parent's session, for which it may still call our tools.
        return "agent_id" in payload and moment != "tool"

    def session_id(self, payload: Payload, env: Env) -> str:
        return payload.text("session_id")

    def workspace(self, payload: Payload, env: Env) -> str:
        return payload.text("cwd")

    def ticket(self, payload: Payload, env: Env) -> str | None:
        """What will tie the coming MCP call to this hook, if the call names no session."""
        return None

    def text(self, moment: Moment, payload: Payload) -> str:
        """The prompt, the error of a failure, or why a session starts or ends."""
        field = _TEXT_FIELDS.get(moment)
        return payload.text(field) if field else ""

    def is_busy(self, payload: Payload) -> bool:
        """Whether its own background tasks still run."""
        return False

    def reply(self, moment: Moment, payload: Payload, verdict: Verdict) -> list[Json]:
        """The lines to print. A key that a host does not know can lose the whole answer."""
        answer: Json = {}
        if verdict.reason and moment == "stop":
            answer |= {"decision": "block", "reason": verdict.reason}
        if verdict.context and moment in ("prompt", "session-start") and moment in self.events:
            answer["hookSpecificOutput"] = {
                "hookEventName": self.events[moment],
                "additionalContext": verdict.context,
            }
        if verdict.message:
            answer["systemMessage"] = verdict.message
        return [answer]

    def mcp_caller(self, meta: Mapping[str, Any], arguments: Mapping[str, Any], env: Env) -> Caller:
        """The caller of a tool, with whatever ties it to the "tool" hook that came before."""
        return Caller("mcp")

    def wake_command(self, session_id: str, text: str) -> list[str] | None:
        """A command that starts a turn in an idle session."""
        return None


def host_tools(
    rows: list[tuple[str, str, str]], conditional: tuple[str, ...]
) -> tuple[HostTool, ...]:
    """Tools from rows of name, category and description. A session may lack `conditional` ones."""
    return tuple(
        HostTool(
            name=name,
            category=category,
            description=description,
            availability="conditional" if name in conditional else "built-in",
        )
        for name, category, description in rows
    )


def text_or_none(value: object) -> str | None:
    return value if isinstance(value, str) and value else None
