"""The adapters' actors, and the one way to a launch."""

import contextlib
from collections.abc import AsyncIterator

from msgspec.structs import replace

from creche.actors.adapter.actor import AdapterActor, ForgetLimits, Limit
from creche.actors.adapter.gate import Dispatch
from creche.actors.kernel.clock import Clock
from creche.actors.kernel.supervision import ALWAYS, Child, Pool
from creche.actors.system.contexts import ExecContexts, require_workspace
from creche.actors.system.log_files import size_of
from creche.protocol.journal import events as ev


class Permits:
    """The permits to launch. `pool` has an actor for each adapter in use, and one for shells."""

    def __init__(self, contexts: ExecContexts, clock: Clock) -> None:
        self.pool = Pool()
        self._contexts = contexts
        self._clock = clock
        self._actors: dict[str | None, AdapterActor] = {}

    def actor(self, name: str | None) -> AdapterActor:
        """An adapter's actor, or with no name that of the shells. It is started at first need."""
        if name not in self._actors:
            if name:
                permits = self._contexts.settings.agent(name).concurrency
            else:
                permits = self._contexts.spawner.capacity
            actor = self._actors[name] = AdapterActor(permits, self._clock)
            self.pool.start(Child(f"adapter {name or 'shell'}", actor.serve, ALWAYS))
        return self._actors[name]

    def forget_limits(self) -> None:
        """Forget all usage limits, when a person knows better, as after buying more usage."""
        for actor in self._actors.values():
            actor.mailbox.tell(ForgetLimits())

    @contextlib.asynccontextmanager
    async def launch(
        self, dispatch: Dispatch, start: ev.DispatchStarted, accounts: tuple[str, ...] = ()
    ) -> AsyncIterator[Limit | None]:
        """Journal `start`, and hold a permit for the block. Or give the limit that forbids it."""
        while True:
            async with self.actor(start.adapter).permit(dispatch.root_id, accounts) as limit:
                require_workspace(dispatch.workspace)
                start = replace(start, log_offset=size_of(dispatch.log_path))
                if limit or await dispatch.gate.launch(start):
                    yield limit
                    return
            # It waits without the permit, or a paused run would starve the rest.
            await dispatch.gate.wait()
