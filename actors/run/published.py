"""The committed state of each run, for anyone to read without asking its actor.

Only this package writes here: a run's actor its own state, and the registry all else.
"""

import contextlib
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator
from typing import TypeVar
from weakref import WeakValueDictionary

import trio

from creche.actors.run.environments import Environments
from creche.actors.store.actor import RETRY_S
from creche.protocol.base.errors import CrecheError, StoreOutage, run_moved
from creche.protocol.run.family import Family
from creche.protocol.run.state import RunState

T = TypeVar("T")
_FINISHED_KEPT = 256


class Published:
    """The latest state of each run, and ways to wait for the next."""

    def __init__(self, environments: Environments) -> None:
        self.live: dict[str, RunState] = {}
        # By root run, and then by who reports it: why the family cannot be journaled.
        self.troubles: dict[str, dict[Hashable, str]] = {}
        self.listeners: list[Callable[[str], None]] = []  # Each is told which root has changed.
        self._environments = environments
        self._in_turn: set[str] = set()
        self._occupied: list[tuple[str, str]] = []  # A run, and the worktree that it waits for.
        self._non_routine: dict[str, dict[str, RunState]] = {}  # By root: see `non_routine_in`.
        self._finished: dict[str, RunState] = {}
        self._changes = WeakValueDictionary[str | None, trio.Event]()

    def find(self, run_id: str) -> RunState | None:
        """A run that is live here, or has lately finished."""
        return self.live.get(run_id) or self._finished.get(run_id)

    def roots(self) -> Iterator[RunState]:
        return (run for run in self.live.values() if not run.start.ancestors)

    def family(self, head: RunState) -> Family:
        """A run and those below it, as of now. Raises CrecheError if they cannot be journaled."""
        if troubles := self.troubles.get(head.root_id):
            raise CrecheError(next(iter(troubles.values())), "unavailable")
        runs = Family.gather(self.find(head.id) or head, self.find).runs
        in_turn = any(run.id in self._in_turn for run in runs)
        occupied = (path for run_id, path in self._occupied if any(r.id == run_id for r in runs))
        return Family(runs, self._environments.has(head.root_id), in_turn, tuple(occupied))

    @contextlib.contextmanager
    def waiting_for_person(self, run: RunState, worktree: str) -> Iterator[None]:
        """Show meanwhile that a run waits for a person to leave a worktree."""
        self._occupied.append((run.id, worktree))
        self.announce(run.root_id)
        try:
            yield
        finally:
            self._occupied.remove((run.id, worktree))
            self.announce(run.root_id)

    def secrets_of(self, run_id: str) -> set[tuple[str, str]]:
        """The secrets in the journals of a run that is at hand, and of those at work below it."""
        head = self.find(run_id)
        runs = Family.gather(head, self.find).runs if head else ()
        return {secret for run in runs for secret in run.secrets}

    def non_routine_in(self, root_id: str) -> Collection[RunState]:
        """A family's runs that are paused or have non-routine effects, without gathering all."""
        return self._non_routine.get(root_id, {}).values()

    def next_change(self, root_id: str | None = None) -> trio.Event:
        """The next change of one family, or of any. Take it before looking, so as to miss none."""
        if (change := self._changes.get(root_id)) is None:
            change = self._changes[root_id] = trio.Event()
        return change

    async def until(
        self, head: RunState, reached: Callable[[Family], object], topic: str | None = None
    ) -> Family:
        """Wait until a family has `reached` some state, or has ended.

        With a `topic` it looks only when that is announced, and otherwise at every change.
        """
        while True:
            family = self.family(head)
            if reached(family) or family.head.finished:
                return family
            if head.id not in self.live:
                raise run_moved(head.id)
            await self.next_change(topic or head.root_id).wait()

    async def until_halted(self, head: RunState) -> Family:
        """Wait until a run ends, pauses or lacks its environment. No other change wakes it."""
        topic = _halt_of(head.id) if head.id == head.root_id else None
        return await self.until(head, lambda f: f.paused or f.lacks_environment, topic)

    async def until_gone(self, run_id: str) -> None:
        """Wait until a run ends or goes to another supervisor. Its siblings do not wake it."""
        while run_id in self.live:
            await self.next_change(_end_of(run_id)).wait()

    def announce(self, root_id: str, goes_on: bool = False) -> None:
        """Wake whoever waits for this family to change. If it `goes_on`, it has not halted."""
        self._wake(root_id)
        self._wake(None)
        if not goes_on:
            self._wake(_halt_of(root_id))
        for listener in self.listeners:
            listener(root_id)

    def _wake(self, topic: str | None) -> None:
        if (change := self._changes.pop(topic, None)) is not None:
            change.set()

    def wake_all(self) -> None:
        for change in list(self._changes.values()):
            change.set()
        self._changes.clear()

    def publish(self, run: RunState, in_turn: bool = False) -> None:
        """Make a committed state the one that readers see."""
        if self.live.get(run.id) is run and in_turn == (run.id in self._in_turn):
            return
        if in_turn:
            self._in_turn.add(run.id)
        else:
            self._in_turn.discard(run.id)
        if run.finished:
            self.live.pop(run.id, None)
            self.remember(run)
            self._wake(_end_of(run.id))
        else:
            self.live[run.id] = run
        if not run.finished and (run.paused or run.pending.non_routine()):
            self._non_routine.setdefault(run.root_id, {})[run.id] = run
        else:
            self._mark_routine(run)
        has_halted = run.paused or (run.finished and run.id == run.root_id)
        goes_on = not has_halted and self._environments.has(run.root_id)
        self.announce(run.root_id, goes_on)
        if run.finished:
            self._environments.drop(run.id)  # Only now, since the listeners may need it.

    def _mark_routine(self, run: RunState) -> None:
        if members := self._non_routine.get(run.root_id):
            members.pop(run.id, None)
            if not members:
                del self._non_routine[run.root_id]

    def remember(self, finished: RunState) -> None:
        """Keep a finished run at hand, in place of the oldest."""
        self._finished[finished.id] = finished
        if len(self._finished) > _FINISHED_KEPT:
            del self._finished[next(iter(self._finished))]

    def forget(self, run_id: str) -> None:
        """Drop all that is known of a run, and wake whoever waits for it."""
        if run := self.live.get(run_id):
            self._mark_routine(run)
        for table in (self.live, self._finished, self.troubles):
            table.pop(run_id, None)
        self._environments.drop(run_id)
        self._in_turn.discard(run_id)
        self._wake(_end_of(run_id))
        self.announce(run_id)

    def report(self, root_id: str, reporter: Hashable, trouble: str | None) -> None:
        """Say why a family cannot be journaled. None takes back what `reporter` has said."""
        if trouble == self.troubles.get(root_id, {}).get(reporter):
            return
        reports = self.troubles.pop(root_id, {}) | {reporter: trouble}
        if standing := {key: text for key, text in reports.items() if text}:
            self.troubles[root_id] = standing
        self.announce(root_id)

    async def through_outages(self, root_id: str, action: Callable[[], Awaitable[T]]) -> T:
        """Try until the store is back, and meanwhile say why the family is held up."""
        try:
            while True:
                try:
                    return await action()
                except StoreOutage as outage:
                    self.report(root_id, action, str(outage))
                await trio.sleep(RETRY_S)
        finally:
            self.report(root_id, action, None)


def _halt_of(root_id: str) -> str:
    return f"halt of {root_id}"


def _end_of(run_id: str) -> str:
    return f"end of {run_id}"
