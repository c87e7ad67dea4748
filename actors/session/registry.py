"""The hosts' conversations: who they are, and what each is engaged in."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import trio
from msgspec.structs import replace

from creche.actors.home import Home
from creche.actors.kernel.mailbox import Mailbox, Promise
from creche.actors.session.markers import Markers
from creche.actors.store.actor import RETRY_S, Journal
from creche.actors.store.sql import Remember
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.limits import MAX_SESSION_ID_BYTES
from creche.protocol.base.record import Message
from creche.protocol.host.sessions import Change, Session, Signal, Streak, changed
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller

_REMEMBERED = 10_000  # Of tickets, and of sessions that are not engaged.
_UNHOOKED = (
    "Creche's hook did not run before this call, so nothing would hold this session to a run. "
    "Try once more. If this comes back, ask the person to run `creche doctor`: the hooks must be "
    "installed, and trusted in the host."
)


@dataclass
class Presence:
    """What is known of a session only while this supervisor lives."""

    workspace: str | None = None
    env: Mapping[str, str] | None = None
    host: Host | None = None
    behaviour: HostBehaviour | None = None
    hooked: bool = False  # The hook before our tools has fired.
    streak: Streak = field(default_factory=Streak)
    waker: Promise[str | None] | None = None  # A hook that waits to start a turn.
    missed_wake: str | None = None
    waits: int = 0  # The calls of `run_next` in a row that have brought no work.
    changes: int = 0
    starting: trio.Lock = field(default_factory=trio.Lock)


class _Flush(Message[None], frozen=True):
    """Answered once every change so far is durable."""


class Sessions:
    """The only writer of sessions. Its actor stores each change, and retries until it has."""

    def __init__(self, home: Home, journal: Journal) -> None:
        self._markers = Markers(home, journal.store.shared)
        self._journal = journal
        self._mailbox = Mailbox[_Flush]()
        self._engaged: dict[str, Session] = {}
        self._unstored: dict[str, Session | None] = {}
        self._present: dict[str, Presence] = {}
        self._tickets: dict[str, str] = {}

    def get(self, session_id: str) -> Session:
        presence = self.presence(session_id)
        session = self._engaged.get(session_id) or Session(session_id, "generic")
        if presence.host and presence.behaviour:
            known = {"host": presence.host.name, "capabilities": presence.host.capabilities}
            session = replace(session, behaviour=presence.behaviour, **known)
        return session

    def engaged(self) -> list[Session]:
        return list(self._engaged.values())

    def presence(self, session_id: str) -> Presence:
        if session_id not in self._present:
            if not (
                session_id.isprintable() and 0 < len(session_id.encode()) <= MAX_SESSION_ID_BYTES
            ):
                raise CrecheError(
                    f"A session id is printable text of at most {MAX_SESSION_ID_BYTES} bytes."
                )
            if len(self._present) >= _REMEMBERED + len(self._engaged):
                del self._present[next(i for i in self._present if i not in self._engaged)]
            self._present[session_id] = Presence()
        return self._present[session_id]

    async def change(self, session_id: str, *changes: Change) -> Session:
        """They count at once, and are durable on return."""
        session = self.get(session_id)
        for change in changes:
            session = changed(session, change)
        kept = session if session.engaged else None
        if kept != self._engaged.get(session_id):
            self._keep(session_id, kept)
            self._unstored[session_id] = kept
            self.presence(session_id).changes += 1
        if session_id in self._unstored:
            await self._mailbox.ask(_Flush())
        return session

    async def serve(self) -> None:
        with self._mailbox.serving():
            while True:
                retry_at = trio.current_time() + RETRY_S if self._unstored else math.inf
                batch = await self._mailbox.take(retry_at)
                try:
                    await self._flush()
                except CrecheError as trouble:
                    for _, reply in batch:
                        reply.fail(trouble)
                for _, reply in batch:
                    reply.keep(None)

    async def load(self) -> None:
        stored = await self._journal.call(self._journal.store.sessions)
        self._engaged |= {session.id: session for session in stored}
        self._markers.load(self._engaged)

    async def refresh(self, session_id: str) -> None:
        """Take in what other supervisors have stored, unless this one knows better."""
        presence = self.presence(session_id)
        before = None if session_id in self._unstored else presence.changes
        found = await self._journal.call(self._journal.store.sessions, session_id)
        if presence.changes == before:
            self._keep(session_id, found[0] if found else None)

    def note(self, signal: Signal) -> Presence:
        """Remember what a hook says of its session."""
        self._markers.mend()
        presence = self.presence(signal.session_id)
        if signal.moment == "status":
            return presence
        presence.host, presence.behaviour = signal.host, signal.behaviour
        if signal.moment == "tool" or not presence.hooked:  # That hook knows most.
            presence.workspace, presence.env = signal.workspace, signal.env or presence.env
        presence.hooked |= signal.moment == "tool"
        if signal.ticket:
            self._tickets[signal.ticket] = signal.session_id
            if len(self._tickets) > _REMEMBERED:
                del self._tickets[next(iter(self._tickets))]
        return presence

    def identify(self, caller: Caller) -> Caller:
        """`caller`, with what its hooks have said of it."""
        session_id = self._tickets.get(caller.ticket or "") or caller.session_id
        if not session_id:
            return replace(caller, session_id=None)
        known = self.presence(session_id)
        if caller.host and not known.host:
            known.host, known.behaviour = caller.host, caller.behaviour
        if caller.workspace or not known.hooked:
            return replace(caller, session_id=session_id)
        env = None if known.env is None else dict(known.env)
        return Caller(
            caller.channel, session_id, None, known.workspace, env, known.host, known.behaviour
        )

    async def _flush(self) -> None:
        if written := dict(self._unstored):
            await self._journal.write(Remember(written))
            for session_id in [i for i in written if self._unstored[i] is written[i]]:
                del self._unstored[session_id]

    def _keep(self, session_id: str, session: Session | None) -> None:
        if session and session_id not in self._engaged:
            self._markers.add(session_id)
        if session:
            self._engaged[session_id] = session
        elif self._engaged.pop(session_id, None):
            self._markers.remove(session_id)
            if waker := self.presence(session_id).waker:
                waker.keep(None)  # Nothing is left to wake it for.


def require_hooks(caller: Caller) -> None:
    if caller.channel == "mcp" and not (caller.session_id and caller.workspace):
        raise CrecheError(_UNHOOKED, "forbidden")
