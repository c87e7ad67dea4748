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
_SANDBOXED = {"read": "read-only", "edit": "workspace-write"}


class NotOffered(Exception):
    """The job asks for a choice that the agent does not have."""


def choose(job: AgentJob, session: acp.Result, session_id: str) -> Script:
    """The requests that fit a session to the job. Raises NotOffered."""
    if mode := _better_mode(job, session.mode, session.offered_modes):
        if option := session.option("mode"):
            session = yield from _set(option, mode, session, session_id)
        else:
            yield "session/set_mode", {"sessionId": session_id, "modeId": mode}
    if job.model:
        if option := session.option("model"):
            session = yield from _set(option, job.model, session, session_id)
        elif session.models:
            yield "session/set_model", {"sessionId": session_id, "modelId": job.model}
        else:
            raise NotOffered("it offers no choice of `model` over ACP")
    if job.effort:  # After the model, which decides what is on offer.
        if not (option := session.option("thought_level")):
            raise NotOffered("it offers no choice of `effort` over ACP")
        if job.effort not in option.values:
            raise NotOffered(f"it has no effort `{job.effort}`, only {', '.join(option.values)}")
        yield from _set(option, job.effort, session, session_id)


def has_guarding_mode(access: Access, session: acp.Result) -> bool:
    """Whether the session offers a mode that holds it to `access`.

    `plan` is none: it tells the model to change nothing, and may leave it a shell.
    """
    return any(mode in session.offered_modes for mode in _MODES[access] if mode != "plan")


def has_own_sandbox(access: Access, session: acp.Result) -> bool:
    """Whether the session offers a mode in which the agent's own sandbox holds it to `access`."""
    return _SANDBOXED.get(access) in session.offered_modes


def _better_mode(job: AgentJob, current: object, offered: Sequence[str]) -> str | None:
    """The mode that best fits the job, unless the session is in it already."""
    wanted = list(_MODES[job.access])
    if job.thread and job.access != "read" and current in _READ_ONLY:
        # An earlier task at `read` may have left it so.
        wanted += [mode for mode in (*_MODES["edit"], *offered) if mode not in _READ_ONLY]
    best = next((mode for mode in wanted if mode in offered), None)
    return None if best == current else best


def _set(
    option: acp.Option, value: str, session: acp.Result, session_id: str
) -> Generator[tuple[str, dict[str, Any]], acp.Result, acp.Result]:
    """Set an option, and give the session with its options as they then are."""
    params = {"sessionId": session_id, "configId": option.id, "value": value}
    result = yield "session/set_config_option", params
    return replace(session, config_options=result.config_options or session.config_options)
