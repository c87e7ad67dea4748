"""The tasks in a run's nursery: one for each thing that the supervisor is doing for it."""

from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field

import trio

from creche.actors.worker.execution import ProcessLost
from creche.protocol import events as ev


@dataclass(eq=False)
class Job:
    key: str
    stamp: Hashable  # Which attempt it is. What a job finds for an earlier one is dropped.
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    done: trio.Event = field(default_factory=trio.Event)
    events: list[ev.Event] = field(default_factory=list)
    # Stands if it is stopped before it has an outcome.
    verdict: ev.EffectCancelled | ev.AttemptFailed | None = None
    lost: ProcessLost | None = None


class Jobs:
    def __init__(self, nursery: trio.Nursery, on_done: Callable[[], None]) -> None:
        self.running: dict[str, Job] = {}
        self._nursery = nursery
        self._on_done = on_done
        self._done: list[Job] = []

    def start(self, key: str, stamp: Hashable, work: Callable[[Job], Awaitable[None]]) -> Job:
        """`work` enters the job's scope itself, so that it can tidy up after a cancellation."""
        job = self.running[key] = Job(key, stamp)
        self._nursery.start_soon(self._run, job, work)
        return job

    def drop(self, key: str) -> None:
        if job := self.running.pop(key, None):
            job.scope.cancel()

    def harvest(self) -> list[Job]:
        done, self._done = self._done, []
        return [self.running.pop(job.key) for job in done if self.running.get(job.key) is job]

    async def _run(self, job: Job, work: Callable[[Job], Awaitable[None]]) -> None:
        try:
            await work(job)
        except ProcessLost as lost:
            job.lost = lost
        job.done.set()
        self._done.append(job)
        self._on_done()
