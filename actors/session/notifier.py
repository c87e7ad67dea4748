"""Notices when a run needs somebody, and wakes its session or tells the person."""

import logging
from collections.abc import Awaitable, Callable, Mapping

import trio

from creche.actors.run.facilities import Facilities
from creche.actors.session.registry import Sessions
from creche.actors.system.spawner import Site, bare_environment
from creche.protocol import stop
from creche.protocol.errors import CrecheError
from creche.protocol.sessions import Alert

log = logging.getLogger(__name__)

Deliver = Callable[[Alert, Site], Awaitable[None]]


class Lookout:
    def __init__(
        self, facilities: Facilities, sessions: Sessions, nursery: trio.Nursery, deliver: Deliver
    ) -> None:
        self._board = facilities.board
        self._dispatcher = facilities.dispatcher
        self._sessions = sessions
        self._nursery = nursery
        self._deliver = deliver
        self._at_once = trio.CapacityLimiter(4)
        self._known = dict[str, frozenset[str]]()
        self._changed: dict[str, Mapping[str, str] | None] = {}
        self._board.listeners.append(self._note)

    def alert(self, alert: Alert, env: Mapping[str, str] | None = None) -> None:
        seat = self._sessions.seat(alert.session.id) if alert.session else None
        if seat and alert.wake and (waker := seat.waker):
            seat.waker = None
            return waker.keep(alert.wake)
        if seat:
            seat.missed_wake = alert.wake
        if run := self._board.find(alert.run_id):
            env = env or self._board.environments.get(run.id) or (seat.env if seat else None)
            self._nursery.start_soon(self._send, alert, run.start.workspace, env)
        return None

    def take_as_known(self, root_id: str) -> None:
        """What a recovered run needed before has been said."""
        self._known[root_id] = self._needs(root_id)

    async def serve(self) -> None:
        while True:
            change = self._board.next_change()
            changed, self._changed = self._changed, {}
            for root_id, env in changed.items():
                self._look(root_id, env)
            await change.wait()

    def _note(self, root_id: str) -> None:
        if self._needs_nobody(root_id):
            return
        # A run that has ended drops its environment, which its last alert needs.
        self._changed[root_id] = self._board.environments.get(root_id) or self._changed.get(root_id)

    def _needs_nobody(self, root_id: str) -> bool:
        """The common case, told without gathering the family."""
        run = self._board.live.get(root_id)
        if not run or run.paused or root_id in self._board.troubles or self._known.get(root_id):
            return False
        return all(e.route == "external" and not e.child_run_id for e in run.pending.values())

    def _needs(self, root_id: str) -> frozenset[str]:
        try:
            run = self._board.find(root_id)
            return stop.needs_attention(self._board.family(run)) if run else frozenset()
        except CrecheError:
            return frozenset({"trouble"})

    def _look(self, root_id: str, env: Mapping[str, str] | None) -> None:
        needs, known = self._needs(root_id), self._known.pop(root_id, frozenset())
        if root_id in self._board.live:
            self._known[root_id] = needs
        if not (needs - known and (run := self._board.find(root_id))):
            return None
        if trouble := self._board.troubles.get(root_id):
            return self.alert(Alert(root_id, f"Creche: run {root_id} is held up. {trouble}"), env)
        session = self._sessions.get(run.session_id) if run.session_id else None
        if alert := stop.alert(session, self._board.family(run)):
            self.alert(alert, env)
        return None

    async def _send(self, alert: Alert, workspace: str, env: Mapping[str, str] | None) -> None:
        try:
            async with self._at_once:
                await self._deliver(
                    alert, self._dispatcher.site(workspace, env or bare_environment())
                )
        except Exception:
            log.exception("an alert about run %s failed", alert.run_id)
