"""A run together with its live descendants, which is what a host and a person see."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Literal

from creche.protocol.base.record import Record
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.effects import Question, SleepRequest, SlotRequest, Task
from creche.protocol.run.pending import EffectState
from creche.protocol.run.pending_table import PendingTable
from creche.protocol.run.state import RunState

Status = Literal["running", "waiting", "paused", "completed", "failed", "cancelled"]

LONG_WAIT_S = 300  # A session is let go, not held, through a longer sleep or suspension.


class Family(Record, frozen=True, dict=True, gc=True):  # For `cached_property`.
    """A run and its live descendants, at one moment."""

    runs: tuple[RunState, ...]  # The head first, and every parent before its children.
    has_environment: bool = True
    in_turn: bool = False  # A process is running, and may be about to ask for more.
    occupied: tuple[str, ...] = ()  # The worktrees that it waits for a person to leave.

    @classmethod
    def gather(cls, head: RunState, find: Callable[[str], RunState | None]) -> "Family":
        runs = [head]
        for run in runs:
            for child_id in run.pending.child_run_ids():
                if child := find(child_id):
                    runs.append(child)
        return cls(tuple(runs))

    @property
    def head(self) -> RunState:
        return self.runs[0]

    @property
    def is_plain(self) -> bool:
        """Whether it is one run with only routine work, as at most commits."""
        return self.runs[0].pending.is_plain

    @cached_property
    def effects(self) -> list[EffectState]:
        """The pending ones. A task whose agent has asked something shows as that question.

        A wait for a slot is left out, since it is only a wait for some of these. So is a watch,
        unless its run waits for nothing else.
        """
        return list(self._each(_work))

    @cached_property
    def non_routine(self) -> list[EffectState]:
        """The `effects` that are not routine. It is quick however wide the runs are."""
        return list(self._each(PendingTable.non_routine))

    def _each(
        self, select: Callable[[PendingTable], Iterable[EffectState]]
    ) -> Iterator[EffectState]:
        pending = (e for run in self.runs if not run.ending for e in select(run.pending))
        return (effect.open_question or effect for effect in pending)

    @cached_property
    def held(self) -> set[str]:
        """The ids of the tasks that wait for a person, and of those behind them in a thread."""
        found = set[str]()
        for run in self.runs:
            held_threads = set[str]()
            for effect in run.pending.non_routine():
                if (effect.is_held and not effect.launched) or effect.thread in held_threads:
                    found.add(effect.id)
                    if effect.thread:
                        held_threads.add(effect.thread)
        return found

    @property
    def cost(self) -> Cost:
        # A child's cost joins its parent's at the moment that it leaves the family.
        accruing = (so_far.cost for run in self.runs for so_far in run.accruing.values())
        return sum(accruing, sum((run.cost for run in self.runs), Cost()))

    @property
    def is_cost_partial(self) -> bool:
        """Whether some attempt's cost is unknown, or not known yet."""
        tries = (a for run in self.runs for e in run.pending.non_routine() for a in e.tries)
        return any(run.is_cost_partial for run in self.runs) or any(a.is_unpriced for a in tries)

    @property
    def suspended(self) -> list[EffectState]:
        """The dispatches that wait for a time. The next to go on comes first."""
        waiting = [e for e in self.non_routine if e.is_suspended and not e.is_held]
        return sorted(waiting, key=_wakes_at)

    @property
    def resumes_at(self) -> float | None:
        suspended = [] if self.is_plain else self.suspended
        return _wakes_at(suspended[0]) if suspended and not self.paused else None

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(warning for run in self.runs for warning in run.warnings)

    @property
    def warning_count(self) -> int:
        """How many there are, with those that `warnings` leaves out."""
        return sum(len(run.warned) for run in self.runs)

    @property
    def progress(self) -> str:
        """A mark that changes whenever any of the journals grows."""
        return " ".join(f"{run.id}:{run.seq}" for run in self.runs)

    @property
    def paused(self) -> RunState | None:
        return next((run for run in self.runs if run.paused), None)

    @property
    def host_work(self) -> list[EffectState]:
        return [e for e in self.non_routine if e.route == "host" and isinstance(e.request, Task)]

    @property
    def questions(self) -> list[EffectState]:
        asked = [e for e in self.non_routine if e.route in ("host", "person")]
        return [e for e in asked if isinstance(e.request, Question)]

    @property
    def external(self) -> Iterator[EffectState]:
        """What the supervisor itself is doing, child runs aside."""
        ours = (e for e in self._each(_own_work) if e.route == "external")
        return (effect for effect in ours if effect.id not in self.held)

    @property
    def in_transit(self) -> bool:
        """Whether it is between two states: a child run starts or reports, or a run cleans up."""
        unfinished = [run for run in self.runs if not run.finished]
        if self.in_turn or any(run.ending or not run.pending for run in unfinished):
            return True
        live = {run.id for run in unfinished}
        return not all(live.issuperset(run.pending.child_run_ids()) for run in unfinished)

    @property
    def lacks_environment(self) -> bool:
        """Whether it has work that must wait until somebody brings its environment."""
        if self.has_environment or self.head.finished or self.in_turn:
            return False
        if self.head.ending and not (self.head.pending or self.head.cleanups):
            return False  # Only the record of its files is left, which needs none.
        return self.in_transit or any(e.due is None for e in self.external)

    def busy(self, now: float) -> bool:
        """Whether the supervisor will move the run on before long, with nobody's help."""
        if self.lacks_environment:
            return False
        return self.in_transit or any(not is_long_wait(e, now) for e in self.external)

    @property
    def is_refused(self) -> bool:
        """Whether it has failed in its preflight."""
        return self.head.in_preflight and self.status == "failed"

    @property
    def status(self) -> Status:
        if self.head.finished and self.head.ending:
            return self.head.ending.status
        if self.paused:
            return "paused"
        if self.occupied and self.head.ending:
            return "waiting"
        if self.is_plain and self.has_environment:
            return "running"
        routes = {e.route for e in self.non_routine}
        if "host" in routes or "person" in routes or self.lacks_environment:
            return "waiting"
        is_at_work = any(not effect.is_suspended for effect in self.external)
        return "running" if is_at_work or self.in_transit else "waiting"


def _work(pending: PendingTable) -> Iterator[EffectState]:
    return _or_watches(chain.from_iterable(pending.digests(_work_among)), pending)


def _own_work(pending: PendingTable) -> Iterator[EffectState]:
    """The effects of `_work` less child runs. It finds the first quickly, however far on."""
    return _or_watches(chain.from_iterable(pending.digests(_own_work_among)), pending)


def _or_watches(work: Iterator[EffectState], pending: PendingTable) -> Iterator[EffectState]:
    if any(pending.digests(_work_among)):
        return work
    return (effect for effect in pending.values() if effect.is_watching)


def _work_among(effects: Iterable[EffectState]) -> list[EffectState]:
    return [e for e in effects if not (isinstance(e.request, SlotRequest) or e.is_watching)]


def _own_work_among(effects: Iterable[EffectState]) -> list[EffectState]:
    return [effect for effect in _work_among(effects) if not effect.child_run_id]


def is_long_wait(effect: EffectState, now: float) -> bool:
    return effect.is_watching or _wakes_at(effect) - now > LONG_WAIT_S


def _wakes_at(effect: EffectState) -> float:
    """When its suspension or its sleep ends. For any other effect, that is long past."""
    if effect.suspended:
        return effect.suspended.resumes_at
    if isinstance(effect.request, SleepRequest):
        return effect.due or 0
    return 0
