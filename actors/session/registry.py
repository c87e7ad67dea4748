"""The hosts' conversations: who they are, and what each is engaged in."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import trio
from msgspec.structs import replace

from creche.actors.home import Home
from creche.actors.kernel.old_mailbox import Promise
from creche.actors.store.actor import Journal
from creche.actors.store.sql import Remember
from creche.protocol.errors import CrecheError
from creche.protocol.limits import MAX_SESSION_ID_BYTES
from creche.protocol.parties import Host, Manners
from creche.protocol.sessions import Session, Signal, Streak
from creche.protocol.wire import Caller

_REMEMBERED = 10_000  # Of tickets, and of sessions that are not engaged.
_UNHOOKED = (
    "Creche's hook did not run before this call, so nothing would hold this session to a run. "
    "Try once more. If this comes back, ask the person to run `creche doctor`: the hooks must be "
    "installed, and trusted in the host."
)


@dataclass
class Seat:
    """What is known of a session only while this supervisor lives."""

    workspace: str | None = None
    env: Mapping[str, str] | None = None
    host: Host | None = None
    manners: Manners | None = None
    hooked: bool = False  # The hook before our tools has fired.
    streak: Streak = field(default_factory=Streak)
    waker: Promise | None = None  # A hook that waits to start a turn.
    missed_wake: str | None = None
    puts: int = 0
    stored: int = 0  # Those of them that have reached the store.
    starting: trio.Lock = field(default_factory=trio.Lock)


class Sessions:
    def __init__(self, home: Home, journal: Journal) -> None:
        self._home = home
        self._journal = journal
        self._engaged: dict[str, Session] = {}
        self._seats: dict[str, Seat] = {}
        self._tickets: dict[str, str] = {}

    def get(self, session_id: str) -> Session:
        seat = self.seat(session_id)
        session = self._engaged.get(session_id) or Session(session_id, "generic")
        if seat.host and seat.manners:
            known = {"host": seat.host.name, "capabilities": seat.host.capabilities}
            session = replace(session, manners=seat.manners, **known)
        return session

    def engaged(self) -> list[Session]:
        return list(self._engaged.values())

    def seat(self, session_id: str) -> Seat:
        if session_id not in self._seats:
            if (
                not session_id.isprintable()
                or not 0 < len(session_id.encode()) <= MAX_SESSION_ID_BYTES
            ):
                raise CrecheError(
                    f"A session id is printable text of at most {MAX_SESSION_ID_BYTES} bytes."
                )
            if len(self._seats) >= _REMEMBERED + len(self._engaged):
                del self._seats[next(i for i in self._seats if i not in self._engaged)]
            self._seats[session_id] = Seat()
        return self._seats[session_id]

    async def put(self, session: Session) -> None:
        """It counts at once, and is durable on return."""
        kept = session if session.engaged else None
        if kept != self._engaged.get(session.id):
            self.recall(session.id, kept)
            seat = self.seat(session.id)
            seat.puts += 1
            try:
                await self._journal.write(Remember(session.id, kept))
            finally:
                seat.stored += 1

    async def refresh(self, session_id: str) -> None:
        """Take in what other supervisors have stored, unless this one knows better."""
        seat = self.seat(session_id)
        stored_before = seat.stored
        found = await self._journal.call(self._journal.store.sessions, session_id)
        if seat.puts == stored_before:
            self.recall(session_id, found[0] if found else None)

    def recall(self, session_id: str, session: Session | None) -> None:
        was_engaged = self._engaged.pop(session_id, None)
        if session:
            self._engaged[session_id] = session
        marker = self._home.bound / session_id.encode().hex()
        if session and not was_engaged:
            try:
                marker.touch(0o600)
            except OSError as error:
                problem = f"Cannot write in {self._home.bound}: {error.strerror}. Free some space."
                raise CrecheError(problem, "unavailable") from None
        elif was_engaged and not session:
            marker.unlink(missing_ok=True)
            if waker := self.seat(session_id).waker:
                waker.keep(None)  # Nothing is left to wake it for.

    async def load(self) -> None:
        stored = await self._journal.call(self._journal.store.sessions)
        for name in set(os.listdir(self._home.bound)) - {s.id.encode().hex() for s in stored}:
            with contextlib.suppress(OSError):
                (self._home.bound / name).unlink()
        for session in stored:
            self.recall(session.id, session)
        if self._journal.store.shared:
            self._home.any_bound.touch(0o600)

    def hear(self, signal: Signal) -> Seat:
        seat = self.seat(signal.session_id)
        seat.host, seat.manners = signal.host, signal.manners
        if signal.moment == "tool" or not seat.hooked:  # That hook knows most.
            seat.workspace, seat.env = signal.workspace, signal.env or seat.env
        seat.hooked |= signal.moment == "tool"
        if signal.ticket:
            self._tickets[signal.ticket] = signal.session_id
            if len(self._tickets) > _REMEMBERED:
                del self._tickets[next(iter(self._tickets))]
        return seat

    def identify(self, caller: Caller) -> Caller:
        """`caller`, with what its hooks have said of it."""
        session_id = self._tickets.get(caller.ticket or "") or caller.session_id
        if not session_id:
            return replace(caller, session_id=None)
        seat = self.seat(session_id)
        if caller.host and not seat.host:
            seat.host, seat.manners = caller.host, caller.manners
        if caller.workspace or not seat.hooked:
            return replace(caller, session_id=session_id)
        env = None if seat.env is None else dict(seat.env)
        return Caller(
            caller.channel, session_id, None, seat.workspace, env, seat.host, seat.manners
        )


def require_hooks(caller: Caller) -> None:
    if caller.channel == "mcp" and not (caller.session_id and caller.workspace):
        raise CrecheError(_UNHOOKED, "forbidden")
