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
from creche.protocol.base.values import shorten
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller

# Every host's, since one that was started from another passes the outer one's marks on.
_MARKS = frozenset(mark for dialect in DIALECTS for mark in dialect.shell_marks + dialect.marks)

# For an MCP client that names no session, the life of its server is one.
_UNNAMED_SESSION = f"mcp-{secrets.token_hex(8)}"


def is_dispatched(env: Env) -> bool:
    return any(map(env.get, DISPATCHED))


def without_marks(env: Env) -> dict[str, str]:
    """The environment for a dispatch. What is not UTF-8 cannot cross the wire."""
    return {k: v for k, v in env.items() if k not in _MARKS and is_utf8(k + v)}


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
    if dialect is GENERIC and (name := declaration.host_agent_name or declaration.name):
        wrapped = find_dialect(name)
        known = wrapped.host if wrapped else Host(name, name)
    behaviour = dialect.behaviour(env)
    if declaration.supports_block is False:
        behaviour = replace(behaviour, supports_block=False)
    return declaration.over(known), behaviour


def caller_from_shell(
    env: Env, cwd: str, session_id: str | None = None, host: str | None = None
) -> Caller:
    """`session_id` and `host` are what the command line says, and outrank the environment."""
    shells = [d for d in DIALECTS if any(env.get(mark) for mark in d.shell_marks)]
    caller = Caller(
        "agent-shell" if shells or is_dispatched(env) else "cli",
        workspace=cwd,
        env=without_marks(env),
    )
    if is_dispatched(env):
        env, shells = {}, []  # Its work is part of a run, so it has no session to bind.
    dialect = dialect_named(host) if host else _enclosing(shells, env)
    if session_id is None and dialect:
        session_id = env.get(dialect.session_variable or "") or env.get("AGENT_SESSION_ID")
    if not (dialect or session_id or env.get("AGENT_CAPABILITIES_JSON")):
        return caller
    described, behaviour = describe(dialect or GENERIC, env)
    return replace(caller, session_id=session_id or None, host=described, behaviour=behaviour)


def require_one_session(env: Env) -> None:
    """A run bound to an id that an older shell left behind would never hold anything."""
    declaration = Declaration.read(env)
    wrapped = declaration.host_agent_name or declaration.name
    if is_dispatched(env) or not (given := env.get("AGENT_SESSION_ID")):
        return
    own = {
        d: id_ for d in DIALECTS if d is not GENERIC and (id_ := env.get(d.session_variable or ""))
    }
    if not own or given in own.values() or (wrapped and find_dialect(wrapped) not in own):
        return
    host = next(iter(own)).host
    raise CrecheError(
        f"AGENT_SESSION_ID is {given!r}, but this shell is also in another session, of "
        f"{host.label}. To use that one, unset the variable or add `--host {host.name}`. "
        "Or name a session with `--session`."
    )


def doubt_about_session(env: Env) -> str | None:
    """For a host whose shell names no session, against which to check AGENT_SESSION_ID."""
    given, is_wrapped = env.get("AGENT_SESSION_ID"), env.get("AGENT_CAPABILITIES_JSON")
    for dialect in DIALECTS if given and not (is_wrapped or is_dispatched(env)) else ():
        if not dialect.session_variable and any(map(env.get, dialect.shell_marks)):
            return (
                f"The session is {given!r}, from AGENT_SESSION_ID. If an older shell left that "
                f"behind, {dialect.host.label} is not held to the run: call run_resume over MCP."
            )
    return None


def _enclosing(shells: list[Dialect], env: Env) -> Dialect | None:
    """None inside two hosts at once: their marks do not say which is the inner one."""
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
        "mcp", session_id, None, os.path.normpath(workspace), without_marks(env), host, behaviour
    )


def is_utf8(value: str) -> bool:
    return value.isascii() or value.encode(errors="ignore").decode() == value
