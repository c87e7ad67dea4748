"""Notices when a run needs somebody, and wakes its session or tells the person."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio
from msgspec.structs import replace

from creche.actors.kernel.supervision import Child, Pool
from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.session.registry import Sessions
from creche.actors.system.contexts import ExecContext, ExecContexts
from creche.protocol.base.errors import CrecheError
from creche.protocol.host.alerts import Topic, alert_for, topics_of
from creche.protocol.host.sessions import Alert
from creche.protocol.run.family import Family

Deliver = Callable[[Alert, ExecContext], Awaitable[None]]
_ALERTS_AT_ONCE = 4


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
        self._at_once = trio.CapacityLimiter(_ALERTS_AT_ONCE)
        # These are by root run.
        self._known: dict[str, frozenset[Topic]] = {}
        self._changed: dict[str, ExecContext | None] = {}  # With the context for its alert.
        self._has_news = trio.Event()
        published.listeners.append(self._note)

    @property
    def is_busy(self) -> bool:
        """Whether an alert is on its way, or may be about to be."""
        return bool(self._changed) or not self.pool.is_empty

    def alert(self, alert: Alert, context: ExecContext | None = None) -> None:
        """Wakes the alert's session if that can be done, and otherwise tells the person."""
        presence = self._sessions.presence(alert.session.id) if alert.session else None
        if presence and presence.wake(alert.wake):
            return
        if run := self._published.find(alert.run_id):
            context = context or self._environments.find(run.id)
            if not context:
                context = self._contexts.at(run.start.workspace, presence.env if presence else None)
            secrets = context.with_secrets(self._published.secrets_of(run.id)).secrets
            send = partial(
                self._send, replace(alert, message=secrets.redact(alert.message)), context
            )
            self.pool.start(Child(f"alert {run.id}", send, on_crash=lambda _: None))

    def take_as_known(self, root_id: str) -> None:
        """Sends no alert for what a recovered run needs already, since that has been said."""
        self._known[root_id] = self._topics(root_id)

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
        """Whether a run surely has no topic, and had none. It is quick, since that is common."""
        published = self._published
        is_sound = root_id in published.live and root_id not in published.troubles
        return is_sound and not (self._known.get(root_id) or published.non_routine_in(root_id))

    def _topics(self, root_id: str) -> frozenset[Topic]:
        if not (root := self._published.find(root_id)):
            return frozenset()
        if root_id in self._published.troubles:
            return frozenset([Topic("trouble")])
        others = (run for run in self._published.non_routine_in(root_id) if run.id != root_id)
        return topics_of(Family((root, *others)))

    def _look(self, root_id: str, context: ExecContext | None) -> None:
        topics = self._topics(root_id)
        new = topics - self._known.pop(root_id, frozenset())
        if root_id in self._published.live:
            self._known[root_id] = topics
        if not (new and (run := self._published.find(root_id))):
            return
        session = self._sessions.get(run.session_id) if run.session_id else None
        try:
            alert = alert_for(session, self._published.family(run), new)
        except CrecheError as trouble:
            alert = Alert(root_id, f"Creche: run {root_id} is held up. {trouble}")
        if alert:
            self.alert(alert, context)

    async def _send(self, alert: Alert, context: ExecContext) -> None:
        async with self._at_once:
            await self._deliver(alert, context)
