"""Where runs post their committed state, for anyone to read without asking them."""

from collections.abc import Callable, Iterator, Mapping
from weakref import WeakValueDictionary

import trio

from creche.protocol.errors import CrecheError, run_moved
from creche.protocol.family import Family
from creche.protocol.state import RunState

_FINISHED_KEPT = 256


class Board:
    def __init__(self) -> None:
        self.live: dict[str, RunState] = {}
        self.environments: dict[str, Mapping[str, str]] = {}  # By root run. Never stored.
        self.troubles: dict[str, str] = {}  # By root run: why it cannot be journaled.
        self.listeners: list[Callable[[str], None]] = []  # Each is told which root has changed.
        self._finished: dict[str, RunState] = {}
        self._changes = WeakValueDictionary[str | None, trio.Event]()

    def find(self, run_id: str) -> RunState | None:
        return self.live.get(run_id) or self._finished.get(run_id)

    def roots(self) -> Iterator[RunState]:
        return (run for run in self.live.values() if not run.start.ancestors)

    def family(self, head: RunState) -> Family:
        """As it stands now. Raises CrecheError while its state cannot be trusted."""
        if trouble := self.troubles.get(head.root_id):
            raise CrecheError(trouble, "unavailable")
        head = self.find(head.id) or head
        return Family.gather(head, self.find, head.root_id in self.environments)

    def publish(self, run: RunState) -> None:
        if run.finished:
            self.live.pop(run.id, None)
            self.recall(run)
        else:
            self.live[run.id] = run
        goes_on = not (run.finished or run.paused) and run.root_id in self.environments
        self.announce(run.root_id, goes_on)
        if run.finished:
            self.environments.pop(run.id, None)

    def recall(self, finished: RunState) -> None:
        self._finished[finished.id] = finished
        if len(self._finished) > _FINISHED_KEPT:
            del self._finished[next(iter(self._finished))]

    def forget(self, run_id: str) -> None:
        for shelf in (self.live, self._finished, self.environments, self.troubles):
            shelf.pop(run_id, None)
        self.announce(run_id)

    def report(self, root_id: str, trouble: str | None) -> None:
        if trouble != self.troubles.get(root_id):
            self.troubles.pop(root_id, None)
            self.troubles |= {root_id: trouble} if trouble else {}
            self.announce(root_id)

    def announce(self, root_id: str, goes_on: bool = False) -> None:
        for key in (root_id, None) if goes_on else (root_id, None, _halt_of(root_id)):
            if (change := self._changes.pop(key, None)) is not None:
                change.set()
        for listener in self.listeners:
            listener(root_id)

    def wake_all(self) -> None:
        for change in list(self._changes.values()):
            change.set()
        self._changes.clear()

    def next_change(self, root_id: str | None = None) -> trio.Event:
        """Of one family, or of any. Take it before looking, and no change is missed."""
        if (change := self._changes.get(root_id)) is None:
            change = self._changes[root_id] = trio.Event()
        return change

    async def until_halted(self, head: RunState) -> Family:
        """Ended, paused or short of its environment. It sleeps through every other change."""
        return await self.until(head, lambda f: f.paused or f.lacks_environment, _halt_of)

    async def until(
        self, head: RunState, reached: Callable[[Family], object], topic: Callable[[str], str] = str
    ) -> Family:
        """Also returns when the run has ended."""
        while not (reached(family := self.family(head)) or family.head.finished):
            if head.id not in self.live:
                raise run_moved(head.id)
            await self.next_change(topic(head.root_id)).wait()
        return family


def _halt_of(root_id: str) -> str:
    return f"halt of {root_id}"
