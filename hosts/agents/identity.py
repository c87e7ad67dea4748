"""Who is calling: a person, an agent's shell or a host's MCP client, and in which session."""

import os
import re
import secrets
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from creche.hosts.agents.base.host.dialect import Dialect, Env
from creche.hosts.agents.base.host.generic import Declaration
from creche.hosts.agents.registry import DIALECTS, DISPATCHED, GENERIC, dialect_named, find_dialect
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import shorten
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller

# Every host's, since one that was started from another passes the outer one's marks on.
_MARKS = frozenset(mark for dialect in DIALECTS for mark in dialect.shell_marks + dialect.marks)

# For an MCP client that names no session, the life of its server is one.
_UNNAMED_SESSION = f"mcp-{secrets.token_hex(8)}"


def is_dispatched(env: Env) -> bool:
    """Whether Creche itself started this agent, to do a task."""
    return any(map(env.get, DISPATCHED))


def without_marks(env: Env) -> dict[str, str]:
    """The environment for a dispatch: without the hosts' own variables, and only UTF-8."""
    return {
        name: value for name, value in env.items() if name not in _MARKS and is_utf8(name + value)
    }


def not_utf8(text: str) -> CrecheError:
    """The refusal of text that holds undecodable bytes, such as a Latin-1 file name."""
    shown = re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) & 0xFF:x}", text)
    shown = shorten(shown, 200).encode(errors="backslashreplace").decode()
    return CrecheError(
        f"`{shown}` is not UTF-8, and Creche keeps only UTF-8 text. "
        "Rename that file or folder, or convert the text."
    )


def describe(dialect: Dialect, env: Env) -> tuple[Host, HostBehaviour]:
    """What the host's wrapper declares, and otherwise what was observed of that host."""
    declaration = Declaration.read(env)
    known = dialect.host
    if dialect is GENERIC and (name := declaration.host_name):
        wrapped = find_dialect(name)
        known = wrapped.host if wrapped else Host(name=name, label=name)
    behaviour = dialect.behaviour(env)
    if declaration.supports_block is False:
        behaviour = replace(behaviour, supports_block=False)
    return declaration.applied_to(known), behaviour


def caller_from_shell(
    env: Env, cwd: str, session_id: str | None = None, host: str | None = None
) -> Caller:
    """Who runs a command. `session_id` and `host` are its flags, and outrank the environment."""
    shells = [dialect for dialect in DIALECTS if _is_in_shell_of(dialect, env)]
    caller = Caller(
        "agent-shell" if shells or is_dispatched(env) else "cli",
        workspace=cwd,
        env=without_marks(env),
    )
    if is_dispatched(env):  # Its work is part of a run, so it has no session to bind.
        env = {}
        shells = []
    dialect = dialect_named(host) if host else _enclosing(shells, env)
    if session_id is None and dialect:
        session_id = _session_in_shell_of(dialect, env) or env.get("AGENT_SESSION_ID")
    if not (dialect or session_id or env.get("AGENT_CAPABILITIES_JSON")):
        return caller
    described, behaviour = describe(dialect or GENERIC, env)
    return replace(caller, session_id=session_id or None, host=described, behaviour=behaviour)


def require_one_session(env: Env) -> None:
    """Refuse an AGENT_SESSION_ID that an outer shell left behind: it would hold no session."""
    declared_name = Declaration.read(env).host_name
    given = env.get("AGENT_SESSION_ID")
    if is_dispatched(env) or not given:
        return
    sessions = {
        dialect: session_id
        for dialect in DIALECTS
        if dialect is not GENERIC and (session_id := _session_in_shell_of(dialect, env))
    }
    if not sessions or given in sessions.values():
        return
    if declared_name and find_dialect(declared_name) not in sessions:
        return  # A wrapper has started another host from that session.
    host = next(iter(sessions)).host
    raise CrecheError(
        f"AGENT_SESSION_ID is {given!r}, but this shell is also in another session, of "
        f"{host.label}. To use that one, unset the variable or add `--host {host.name}`. "
        "Or name a session with `--session`."
    )


def doubt_about_session(env: Env) -> str | None:
    """A warning about AGENT_SESSION_ID, where the host names no session to compare it with."""
    given = env.get("AGENT_SESSION_ID")
    if not given or env.get("AGENT_CAPABILITIES_JSON") or is_dispatched(env):
        return None
    for dialect in DIALECTS:
        if not dialect.session_variable and _is_in_shell_of(dialect, env):
            return (
                f"The session is {given!r}, from AGENT_SESSION_ID. If an older shell left that "
                f"behind, {dialect.host.label} is not held to the run: call run_resume over MCP."
            )
    return None


def _is_in_shell_of(dialect: Dialect, env: Env) -> bool:
    return any(env.get(mark) for mark in dialect.shell_marks)


def _session_in_shell_of(dialect: Dialect, env: Env) -> str | None:
    return env.get(dialect.session_variable) if dialect.session_variable else None


def _enclosing(shells: list[Dialect], env: Env) -> Dialect | None:
    """The host whose shell this is. None inside two, since either could be the inner one."""
    if env.get("AGENT_SESSION_ID"):
        return GENERIC
    known = [dialect for dialect in shells if dialect is not GENERIC]
    return known[0] if len(known) == 1 else None


def caller_from_mcp(
    client_name: str | None,
    meta: Mapping[str, Any] | None,
    arguments: Mapping[str, Any] | None,
    env: Env,
    cwd: str,
) -> Caller:
    """Who calls a tool. For a known host, the supervisor completes this from its hooks."""
    if is_dispatched(env):
        return Caller("mcp")
    for dialect in DIALECTS:
        if client_name and client_name == dialect.mcp_client:
            return dialect.mcp_caller(meta or {}, arguments or {}, env)
    host, behaviour = describe(GENERIC, env)
    if not (session_id := env.get("AGENT_SESSION_ID")):
        session_id = _UNNAMED_SESSION
        behaviour = replace(behaviour, supports_block=False)  # No hook will ever name it.
    workspace = os.path.join(cwd, env.get("AGENT_WORKSPACE_ROOT", ""))
    return Caller(
        channel="mcp",
        session_id=session_id,
        workspace=os.path.normpath(workspace),
        env=without_marks(env),
        host=host,
        behaviour=behaviour,
    )


def is_utf8(value: str) -> bool:
    return value.isascii() or value.encode(errors="ignore").decode() == value
