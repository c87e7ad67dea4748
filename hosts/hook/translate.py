"""A host's hook: its payload becomes a signal, and the verdict becomes what that host accepts.

The same code serves both ways in. The daemon runs it on a frame from the installed relay, and
`creche hook` runs it locally and sends the signal.
"""

import json
import logging
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import get_args

import trio
from msgspec.structs import replace

from creche.actors.home import Home
from creche.hosts.agents.base.host.dialect import Dialect, Env, Payload
from creche.hosts.agents.base.install.launcher import HOLD_TIMEOUT_S
from creche.hosts.agents.identity import describe, is_dispatched, is_utf8, not_utf8, without_marks
from creche.hosts.agents.registry import GENERIC, dialect_named
from creche.hosts.hook import relay
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, first_cause
from creche.protocol.base.limits import MAX_SESSION_ID_BYTES
from creche.protocol.host.sessions import Moment, Signal, Verdict
from creche.protocol.present.phrases import one_line

log = logging.getLogger(__name__)

Ask = Callable[[Signal], Awaitable[Verdict]]

MOMENTS: tuple[Moment, ...] = get_args(Moment)
_STOP_WAIT_S = 1800
_MAX_STOP_WAIT_S = 40_000  # A stop is held a second time if the daemon restarts under it.
_MAX_WAKE_WAIT_S = HOLD_TIMEOUT_S - 400
_CONNECT_S = 15  # Enough to start a daemon on a busy machine.
_CONNECT_REMOTE_S = 3
_ANSWER_S = 30


@dataclass(frozen=True)
class HookCall:
    """All that a host gave to one call of its hook."""

    host: str
    moment: str | None
    payload: bytes
    env: Env
    cwd: str


@dataclass(frozen=True)
class HookReply:
    """What the hook prints for the host."""

    text: str
    wakes: bool = False  # Then the text goes to stderr, with exit status 2.


async def answer(frame: bytes, ask: Ask) -> bytes:
    """Serve the relay. An empty answer sends it to `creche hook` instead."""
    head, _, payload = frame.partition(b"\0\0")
    match os.fsdecode(head).split("\0"):
        case [relay.VERSION, host, moment, cwd, *variables]:
            assignments = (variable.partition("=") for variable in variables)
            env = {name: value for name, _, value in assignments}
            output = await respond(HookCall(host, moment, payload, env, cwd), ask)
            return (relay.WAKE if output.wakes else relay.PRINT) + output.text.encode()
    return b""


async def respond(call: HookCall, ask: Ask) -> HookReply:
    """The reply to one call. Whatever goes wrong, the host may stop, and the person is told why."""
    dialect: Dialect = GENERIC
    moment: Moment | None = "stop"
    payload = Payload(b"")
    try:
        dialect = dialect_named(call.host)
        moment = moment_named(call.moment)  # It shapes the reply, if the payload is malformed.
        payload = Payload(call.payload)
        moment = dialect.moment(payload, moment)
        signal = read_signal(dialect, moment, payload, call.env, call.cwd) if moment else None
        verdict = await ask(signal) if signal else Verdict()
    except* CrecheError as errors:
        verdict = _trouble(str(first_cause(errors)))
    except* Exception as errors:
        log.exception("a hook of %s failed", call.host)
        verdict = _trouble(f"{first_cause(errors)!r}. `creche doctor` checks the installation.")
    return render(dialect, moment or "stop", payload, verdict)


def read_signal(
    dialect: Dialect, moment: Moment, payload: Payload, env: Env, cwd: str
) -> Signal | None:
    """What a hook's payload means, or None if the supervisor need not hear of it."""
    if is_dispatched(env) or dialect.ignores(moment, payload, env):
        return None
    if not (session_id := dialect.session_id(payload, env)):
        return None
    if len(session_id.encode()) > MAX_SESSION_ID_BYTES:
        raise CrecheError(f"A session id may have at most {MAX_SESSION_ID_BYTES} bytes.")
    workspace = os.path.normpath(os.path.join(cwd, dialect.workspace(payload, env)))
    if not is_utf8(workspace):
        raise not_utf8(workspace)
    hold_s = min(_stop_wait_s(env), dialect.max_hold_s)
    host, behaviour = describe(dialect, env)
    return Signal(
        moment=moment,
        session_id=session_id,
        workspace=workspace,
        host=host,
        behaviour=behaviour,
        env=None if moment == "status" else without_marks(env),
        ticket=dialect.ticket(payload, env) if moment == "tool" else None,
        text=dialect.text(moment, payload),
        first_stop=payload.fields.get("stop_hook_active") is False,
        background=dialect.is_busy(payload),
        wait_s=_MAX_WAKE_WAIT_S if moment == "wake" else hold_s,
    )


def render(dialect: Dialect, moment: Moment, payload: Payload, verdict: Verdict) -> HookReply:
    """The verdict, in the form that this host accepts."""
    if moment == "wake" and verdict.reason:
        return HookReply(verdict.reason, wakes=True)
    if moment == "status":
        return HookReply(f"{one_line(verdict.message)}\n" if verdict.message else "")
    lines = dialect.reply(moment, payload, verdict)
    return HookReply("".join(json.dumps(line) + "\n" for line in lines))


async def ask_supervisor(home: Home, env: Env, signal: Signal) -> Verdict:
    """Ask over a connection, which starts the daemon if it is needed."""
    from creche.hosts.client.connection import open_connection

    connect_s = _CONNECT_S
    if env.get("CRECHE_URL"):
        signal = replace(signal, env=None)
        connect_s = _CONNECT_REMOTE_S
    elif not relay.matters(str(home.path), signal.moment, signal.session_id.encode()):
        return Verdict()
    held_s = signal.wait_s if signal.moment in ("stop", "wake") else 0
    with trio.move_on_after(connect_s) as waiting:
        async with open_connection(home, env, start=signal.moment != "status") as connection:
            await connection.connect()
            waiting.deadline = trio.current_time() + held_s + _ANSWER_S
            verdict: Verdict = await connection.ask(wire.Hook(signal))
            return verdict
    raise CrecheError("The supervisor does not answer. See `creche status`.", "unavailable")


def moment_named(name: str | None) -> Moment | None:
    if name is not None and name not in MOMENTS:
        raise CrecheError(f"There is no moment {name!r}. Choose one of: {', '.join(MOMENTS)}.")
    return name


def _stop_wait_s(env: Env) -> float:
    given = env.get("CRECHE_STOP_WAIT") or _STOP_WAIT_S
    try:
        if float(given) >= 0:
            return min(float(given), _MAX_STOP_WAIT_S)
    except ValueError:
        pass
    raise CrecheError(f"CRECHE_STOP_WAIT is {given!r}. Set it to a number of seconds.")


def _trouble(cause: str) -> Verdict:
    return Verdict(message=f"[creche] This session is not being held to any run. {cause}")
