"""Child runs, as their parent's jobs start, await and end them.

A child's actor is a sibling of its parent's, so its work goes on while the parent is rebuilt.
"""

import contextlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import trio
from msgspec.structs import replace

from creche.actors.kernel.supervision import Exited
from creche.actors.run.published import Published
from creche.actors.run.registry import RunRegistry
from creche.actors.store.actor import Journal
from creche.actors.system.contexts import require_workspace
from creche.actors.worker import bundle
from creche.actors.worker.execution import Execution, source_of
from creche.actors.workspace.workspaces import Workspaces
from creche.protocol.base.errors import CrecheError, OwnFailure, TaskFailed
from creche.protocol.base.limits import MAX_LIVE_CHILDREN, TOO_MANY_CHILDREN
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Budget
from creche.protocol.journal.effects import SubprocessRequest
from creche.protocol.process.forks import beside_retries, inheritance, predecessors
from creche.protocol.process.history import history_of
from creche.protocol.run import messages as msg
from creche.protocol.run import rules
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import RunState, secrets_passed_on


@dataclass
class _Predecessors:
    """Which old child each child of a fork goes on from.

    They are found together, since reading two journals for each child would be quadratic.
    """

    reading: trio.Lock = field(default_factory=trio.Lock)
    found: dict[str, str | None] = field(default_factory=dict)
    may_grow: bool = True


@dataclass(frozen=True)
class ChildRuns:
    """The handler of `ctx.subprocess`. A store that is out is never taken for a failed child."""

    runs: RunRegistry
    published: Published
    journal: Journal
    workspaces: Workspaces
    library: Path
    # By the parent's execution, so each lasts as long as that.
    _forks: WeakKeyDictionary[Execution, _Predecessors] = field(default_factory=WeakKeyDictionary)

    async def run(
        self, effect: EffectState, parent: RunState, execution: Execution
    ) -> msg.Performed:
        """Start the child unless it exists, and wait for its end."""
        start = partial(self._start, effect, parent, execution)
        try:
            await self.published.through_outages(parent.root_id, start)
        except OwnFailure:
            raise
        except CrecheError as error:
            if error.code in ("moved", "internal"):  # The child's actor crashed, so try again.
                raise Exited(str(error)) from None
            raise TaskFailed(str(error)) from None
        child = await self._ended(effect, parent.root_id)
        assert child
        return msg.Performed(
            effect, [*rules.child_cost(effect, child), rules.child_outcome(effect, child)]
        )

    async def end(self, effect: EffectState, root_id: str, verdict: msg.Verdict) -> msg.Performed:
        """Cancel the child, if it exists and has not ended, and wait for its end."""
        assert effect.child_run_id
        with contextlib.suppress(CrecheError):  # It stays staged while the store is out.
            await self.runs.ask(effect.child_run_id, msg.CancelRun("its parent no longer needs it"))
        child = await self._ended(effect, root_id)
        if not child:
            return msg.Performed(effect, [])
        if not isinstance(verdict, ev.EffectCancelled):
            return msg.Performed(effect, rules.child_cost(effect, child))
        cancelled = replace(verdict, warnings=child.warnings)
        return msg.Performed(effect, [*rules.child_cost(effect, child), cancelled])

    async def _start(self, effect: EffectState, parent: RunState, execution: Execution) -> None:
        child_id = effect.child_run_id
        request = effect.request
        assert child_id and isinstance(request, SubprocessRequest)
        function = execution.child(effect.place)
        if not self.runs.has(child_id) and (stored := await self.runs.find(child_id)):
            if stored.finished:
                return
            await self.runs.recover([child_id])  # Its first commit landed, but was not answered.
        if self.runs.has(child_id):
            self.runs.wake(child_id, function)
            return
        if self.runs.live_children(parent.root_id) >= MAX_LIVE_CHILDREN:
            raise CrecheError(TOO_MANY_CHILDREN)
        source = source_of(function) if function else self._bundle(request, parent, execution)
        start = replace(
            parent.start,
            run_id=child_id,
            source=source,
            inputs=request.inputs,
            seed=int(child_id, 16) ^ parent.start.seed,
            budget=Budget(),
            ancestors=(*parent.start.ancestors, parent.id),
            forked_from=None,
            half_done=frozenset(),
            told={},
            topic=None,
            threads={},
            awaited_s=0,
        )
        old = await self._predecessor(effect, parent, execution)
        if not (old and old.ending):
            await self.runs.start([start, *secrets_passed_on(parent)], function=function)
            return
        history = history_of(await self.journal.events(old.id))
        start = replace(
            start,
            seed=history.start.seed,
            forked_from=old.id,
            half_done=old.half_done,
            told=old.told,
        )
        inherited = inheritance(history, old.ending, child_id, self.workspaces.revivable(old.id))
        inherited += secrets_passed_on(old)
        reload = msg.Reload(source, keep_unchanged=False, keep_within=beside_retries(history))
        await self.runs.start([start, *inherited], reload, function)

    def _bundle(
        self, request: SubprocessRequest, parent: RunState, execution: Execution
    ) -> ev.Source:
        """The child's code: from its parent's bundle if that has it, or else from the disk."""
        workspace = parent.start.workspace
        within = bundle.child_within(execution.source, request.process, workspace)
        require_workspace(workspace)
        return within or bundle.make(request.process, workspace, self.library)

    async def _predecessor(
        self, effect: EffectState, parent: RunState, execution: Execution
    ) -> RunState | None:
        """In a fork, the child whose results this one goes on from."""
        if not (forked := parent.start.forked_from):
            return None
        known = self._forks.setdefault(execution, _Predecessors())
        async with known.reading:
            if known.may_grow and effect.id not in known.found and await self.runs.find(forked):
                events = await self.journal.events(parent.id)
                old_events = await self.journal.events(forked)
                known.found, known.may_grow = predecessors(events, old_events)
        old_id = known.found.get(effect.id)
        return await self.runs.find(old_id) if old_id else None

    async def _ended(self, effect: EffectState, root_id: str) -> RunState | None:
        """Wait for the child's end, and give its last state. None if it never started."""
        assert effect.child_run_id
        await self.published.until_gone(effect.child_run_id)
        find = partial(self.runs.find, effect.child_run_id)
        child = await self.published.through_outages(root_id, find)
        if child and not child.finished:
            await trio.sleep_forever()  # The family has gone to another supervisor.
        return child
