"""Sets a session's mode, model and effort, by its config options or in the older ways."""

from collections.abc import Generator, Sequence
from typing import Any

from msgspec.structs import replace

from creche.actors.adapter.interface import AgentJob
from creche.hosts.agents.acp import messages as acp
from creche.protocol.journal.tasks import Access

# Yields each request's method and parameters, and is sent its result.
Script = Generator[tuple[str, dict[str, Any]], acp.Result, None]

_STANDARD = "https://agentclientprotocol.com/protocol/session-modes#agent"
# The protocol gives modes no meaning. These are agents' names for those that ask or are confined,
# from the best. `plan` comes last, since it also changes what the model is told.
_MODES: dict[Access, tuple[str, ...]] = {
    "read": ("read-only", "default", _STANDARD, "ask", "plan"),
    "edit": ("default", _STANDARD, "workspace-write", "agent", "ask"),
    "full": (),
}
_READ_ONLY = ("read-only", "ask", "plan")


class NotOffered(Exception):
    """The job asks for a choice that the agent does not have."""


def choose(job: AgentJob, session: acp.Result, here: dict[str, str]) -> Script:
    """`here` names the session. Raises NotOffered."""
    modes = session.modes or acp.Modes()
    if option := session.option("mode"):
        if mode := _better_mode(job, option.current_value, option.values):
            session = yield from _set(option, mode, session, here)
    elif mode := _better_mode(job, modes.current_mode_id, [m.id for m in modes.available_modes]):
        yield "session/set_mode", here | {"modeId": mode}
    if job.model:
        if option := session.option("model"):
            session = yield from _set(option, job.model, session, here)
        elif session.models:
            yield "session/set_model", here | {"modelId": job.model}
        else:
            raise NotOffered("it offers no choice of `model` over ACP")
    if job.effort:  # After the model, which decides what is on offer.
        if not (option := session.option("thought_level")):
            raise NotOffered("it offers no choice of `effort` over ACP")
        if job.effort not in option.values:
            raise NotOffered(f"it has no effort `{job.effort}`, only {', '.join(option.values)}")
        yield from _set(option, job.effort, session, here)


def has_guarding_mode(access: Access, session: acp.Result) -> bool:
    """`plan` is none: it tells the model to change nothing, and may leave it a shell."""
    option, modes = session.option("mode"), session.modes or acp.Modes()
    offered = option.values if option else [mode.id for mode in modes.available_modes]
    return any(mode in offered for mode in _MODES[access] if mode != "plan")


def _better_mode(job: AgentJob, current: object, offered: Sequence[str]) -> str | None:
    fitting = [mode for mode in _MODES[job.access] if mode in offered]
    if job.thread and job.access != "read" and current in _READ_ONLY:
        # An earlier task at `read` may have left it so.
        fitting += [m for m in (*_MODES["edit"], *offered) if m in offered and m not in _READ_ONLY]
    return fitting[0] if fitting and fitting[0] != current else None


def _set(
    option: acp.Option, value: str, session: acp.Result, here: dict[str, str]
) -> Generator[tuple[str, dict[str, Any]], acp.Result, acp.Result]:
    """Gives the session's options as they then are."""
    result = yield "session/set_config_option", here | {"configId": option.id, "value": value}
    return replace(session, config_options=result.config_options or session.config_options)
