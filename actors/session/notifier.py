"""Notices when a run needs somebody, and wakes its session or tells the person."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from creche.actors.kernel.supervision import Child, Pool
from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.session.registry import Sessions
from creche.actors.system.contexts import ExecContext, ExecContexts
from creche.protocol.base.errors import CrecheError
from creche.protocol.host import stop
from creche.protocol.host.sessions import Alert
from creche.protocol.run.family import Family

Deliver = Callable[[Alert, ExecContext], Awaitable[None]]


class Notifier:
    """The actor that watches every run. `pool` has a child for each alert that is on its way."""

    def __init__(
        self,
        published: Published,
        environments: Environments,
        sessions: Sessions,
        contexts: ExecContexts,
        deliver: Deliver,
    ) -> None:
        self.pool = Pool()
        self._published = published
        self._environments = environments
        self._sessions = sessions
        self._contexts = contexts
        self._deliver = deliver
        self._at_once = trio.CapacityLimiter(4)
        self._known = dict[str, frozenset[str]]()
        self._changed: dict[str, ExecContext | None] = {}
        self._has_news = trio.Event()
        published.listeners.append(self._note)

    def alert(self, alert: Alert, context: ExecContext | None = None) -> None:
        presence = self._sessions.presence(alert.session.id) if alert.session else None
        if presence and presence.wake(alert.wake):
            return
        if run := self._published.find(alert.run_id):
            context = context or self._environments.find(run.id)
            if not context:
                context = self._contexts.at(run.start.workspace, presence.env if presence else None)
            send = partial(self._send, alert, context)
            self.pool.start(Child(f"alert {run.id}", send, on_crash=lambda _: None))

    def take_as_known(self, root_id: str) -> None:
        """What a recovered run needed before has been said."""
        self._known[root_id] = self._needs(root_id)

    async def serve(self) -> None:
        while True:
            self._has_news = trio.Event()
            for root_id in list(self._changed):
                self._look(root_id, self._changed.pop(root_id))
            await self._has_news.wait()

    def _note(self, root_id: str) -> None:
        if root_id in self._changed or not self._needs_nobody(root_id):
            # A run that has ended drops its environment, which its last alert needs.
            context = self._environments.find(root_id)
            self._changed[root_id] = context or self._changed.get(root_id)
            self._has_news.set()

    def _needs_nobody(self, root_id: str) -> bool:
        """The common case."""
        published = self._published
        is_sound = root_id in published.live and root_id not in published.troubles
        return is_sound and not (self._known.get(root_id) or published.non_routine_in(root_id))

    def _needs(self, root_id: str) -> frozenset[str]:
        if not (root := self._published.find(root_id)):
            return frozenset()
        if root_id in self._published.troubles:
            return frozenset({"trouble"})
        others = (run for run in self._published.non_routine_in(root_id) if run.id != root_id)
        return stop.needs_attention(Family((root, *others)))

    def _look(self, root_id: str, context: ExecContext | None) -> None:
        needs, known = self._needs(root_id), self._known.pop(root_id, frozenset())
        if root_id in self._published.live:
            self._known[root_id] = needs
        if not (needs - known and (run := self._published.find(root_id))):
            return
        session = self._sessions.get(run.session_id) if run.session_id else None
        try:
            alert = stop.alert(session, self._published.family(run), needs - known)
        except CrecheError as trouble:
            alert = Alert(root_id, f"Creche: run {root_id} is held up. {trouble}")
        if alert:
            self.alert(alert, context)

    async def _send(self, alert: Alert, context: ExecContext) -> None:
        async with self._at_once:
            await self._deliver(alert, context)
