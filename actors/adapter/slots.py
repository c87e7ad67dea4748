"""The adapters' actors, and the one way to a launch."""

import contextlib
from collections.abc import AsyncIterator

from msgspec.structs import replace

from creche.actors.adapter.actor import AdapterActor, Forget, Limit
from creche.actors.adapter.gate import Dispatch
from creche.actors.kernel.clock import Clock
from creche.actors.kernel.supervision import ALWAYS, Child, Pool
from creche.actors.system.contexts import ExecContexts, require_workspace
from creche.actors.system.output import size_of
from creche.protocol.journal import events as ev


class Slots:
    """`pool` has an actor for each adapter that is in use, and one for shells."""

    def __init__(self, contexts: ExecContexts, clock: Clock) -> None:
        self.pool = Pool()
        self._contexts = contexts
        self._clock = clock
        self._actors: dict[str | None, AdapterActor] = {}

    def actor(self, name: str | None) -> AdapterActor:
        if name not in self._actors:
            slots = (
                self._contexts.settings.agent(name).concurrency
                if name
                else self._contexts.spawner.capacity
            )
            self._actors[name] = AdapterActor(slots, self._clock)
            self.pool.start(Child(f"adapter {name or 'shell'}", self._actors[name].serve, ALWAYS))
        return self._actors[name]

    def forget_limits(self) -> None:
        """For when a person knows better, as after buying more usage."""
        for actor in self._actors.values():
            actor.mailbox.tell(Forget())

    @contextlib.asynccontextmanager
    async def launch(
        self, dispatch: Dispatch, start: ev.DispatchStarted, accounts: tuple[str, ...] = ()
    ) -> AsyncIterator[Limit | None]:
        """The block holds a slot, and its start is journaled, unless it is given a limit."""
        while True:
            async with self.actor(start.adapter).slot(dispatch.root_id, accounts) as limit:
                require_workspace(dispatch.workspace)
                start = replace(start, log_offset=size_of(dispatch.log_path))
                if limit or await dispatch.gate.launch(start):
                    yield limit
                    return
            await dispatch.gate.wait()  # Without the slot, or a paused run would starve the rest.
