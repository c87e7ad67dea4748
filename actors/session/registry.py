"""The hosts' conversations: who they are, and what each is engaged in."""

import math

import trio
from msgspec.structs import replace

from creche.actors.home import Home
from creche.actors.kernel.mailbox import Mailbox
from creche.actors.session.markers import Markers
from creche.actors.session.presence import Presence
from creche.actors.store.actor import RETRY_S, Journal
from creche.actors.store.sql import Remember
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.limits import MAX_SESSION_ID_BYTES
from creche.protocol.base.record import Message
from creche.protocol.host.sessions import Change, Session, Signal, changed
from creche.protocol.wire import Caller

_REMEMBERED = 10_000  # Of tickets, and of sessions that are not engaged.
_NO_HOOK = (
    "Creche's hook did not run before this call, so nothing would hold this session to a run. "
    "Try once more. If this comes back, ask the person to run `creche doctor`: the hooks must be "
    "installed, and trusted in the host."
)


class _Flush(Message[None], frozen=True):
    """Answered once every change so far is durable."""


class Sessions:
    """The only writer of sessions. Its actor stores each change, and retries until it has."""

    def __init__(self, home: Home, journal: Journal) -> None:
        self._markers = Markers(home, journal.store.shared)
        self._journal = journal
        self._mailbox = Mailbox[_Flush]()
        self._engaged: dict[str, Session] = {}
        self._unstored: dict[str, Session | None] = {}  # None is to be deleted.
        self._presences: dict[str, Presence] = {}
        self._tickets: dict[str, str] = {}  # The session that each MCP call's ticket stands for.

    def get(self, session_id: str) -> Session:
        """The session as it is now. One that is engaged in nothing has only its id and host."""
        stored = self._engaged.get(session_id) or Session(session_id, "generic")
        return self.presence(session_id).complete_session(stored)

    def engaged(self) -> list[Session]:
        return list(self._engaged.values())

    def presence(self, session_id: str) -> Presence:
        """The session's presence, made at first use. The oldest that is not engaged makes room."""
        if session_id not in self._presences:
            _require_valid_id(session_id)
            if len(self._presences) >= _REMEMBERED + len(self._engaged):
                oldest = next(known for known in self._presences if known not in self._engaged)
                del self._presences[oldest]
            self._presences[session_id] = Presence()
        return self._presences[session_id]

    async def change(self, session_id: str, *changes: Change) -> Session:
        """Apply `changes`, and give the result. They count at once, and are durable on return."""
        session = self.get(session_id)
        for change in changes:
            session = changed(session, change)
        kept = session if session.engaged else None
        if kept != self._engaged.get(session_id):
            self._keep(session_id, kept)
            self._unstored[session_id] = kept
            self.presence(session_id).count_revision()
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
        was_stored = session_id not in self._unstored
        revision = presence.revision
        found = await self._journal.call(self._journal.store.sessions, session_id)
        if was_stored and presence.revision == revision:
            self._keep(session_id, found[0] if found else None)

    def note(self, signal: Signal) -> Presence:
        """Remember what a hook says of its session."""
        self._markers.mend()
        presence = self.presence(signal.session_id)
        if signal.moment == "status":
            return presence
        presence.learn_from_hook(signal)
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
        presence = self.presence(session_id)
        presence.learn_from_caller(caller)
        return presence.complete_caller(replace(caller, session_id=session_id))

    async def _flush(self) -> None:
        if written := dict(self._unstored):
            await self._journal.write(Remember(written))
            for session_id, session in written.items():
                if self._unstored[session_id] is session:  # It has not changed again meanwhile.
                    del self._unstored[session_id]

    def _keep(self, session_id: str, session: Session | None) -> None:
        if session and session_id not in self._engaged:
            self._markers.add(session_id)
        if session:
            self._engaged[session_id] = session
        elif self._engaged.pop(session_id, None):
            self._markers.remove(session_id)
            self.presence(session_id).dismiss_wake_hook()  # Nothing is left to wake it for.


def require_hooks(caller: Caller) -> None:
    """Refuse an MCP call that no hook has tied to a session."""
    if caller.channel == "mcp" and not (caller.session_id and caller.workspace):
        raise CrecheError(_NO_HOOK, "forbidden")


def _require_valid_id(session_id: str) -> None:
    if not (session_id.isprintable() and 0 < len(session_id.encode()) <= MAX_SESSION_ID_BYTES):
        raise CrecheError(
            f"A session id is printable text of at most {MAX_SESSION_ID_BYTES} bytes."
        )
