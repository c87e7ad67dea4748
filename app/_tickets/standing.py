"""Where each ticket stands, by the branch and by the verdicts in runs' journals. It does no I/O."""

import graphlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from creche._tickets.ticket import Ticket
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.effects import WorktreeRequest
from creche.protocol.journal.verdicts import SCHEDULE, Verdict
from creche.protocol.present.verdicts import Story
from creche.protocol.present.waits import kind_of, wait_of
from creche.protocol.run import state

TicketStatus = Literal[
    "open", "working", "waiting", "merged", "unneeded", "failed", "blocked", "declined"
]
_BAD_ENDS = ("failed", "declined", "blocked")


class TicketStanding(msgspec.Struct):
    """A ticket, as `creche backlog` lists it."""

    id: str
    title: str
    status: TicketStatus = "open"
    commit: str | None = None
    reason: str = ""
    proof: str | None = None
    summary: str | None = None  # Its author's last account,
    notes: list[str] = []  # and its reviewer's remarks.
    cost: Cost = Cost()


@dataclass
class _Attempt:
    """One ticket's part in one run."""

    latest: Verdict  # Of the schedule.
    verdicts: list[Verdict] = field(default_factory=list)  # Of its gates.
    cost: Cost = field(default_factory=Cost)
    wait: str = ""  # What holds it up, if anything but work does.


class RunRecord:
    """What one run's journal says of its tickets. It `is_served` if a supervisor can move it on."""

    def __init__(self, events: Sequence[ev.Event], is_served: bool = True) -> None:
        assert isinstance(events[0], ev.RunStarted)
        self.is_served = is_served
        self.run = state.begin(events[0])
        self._inputs = events[0].inputs
        self.result_branch: str | None = None
        self.attempts: dict[str, _Attempt] = {}  # By digest,
        self._by_name: dict[str, _Attempt] = {}  # by the name of its work,
        self._by_branch: dict[str, _Attempt] = {}  # and by the branch of the process that does it.
        self._branches: dict[str, str] = {}  # Those branches, by effect.
        for event in events[1:]:
            self.run = state.apply(self.run, event)
            self._take(event)
        for effect in self.run.pending.non_routine():
            attempt = self._attempt_of(effect.id)
            shown = effect.open_question or effect
            if attempt and kind_of(shown) != "work":
                attempt.wait = wait_of(shown).line

    @property
    def chosen_branch(self) -> str | None:
        """Its branch, if git alone may not lead to it: one that was named, or is still empty."""
        was_named = isinstance(self._inputs, dict) and self._inputs.get("branch")
        return self.result_branch if was_named or not self.run.ending else None

    def _take(self, event: ev.Event) -> None:
        match event:
            case ev.EffectRequested(request=request):
                self._branches[event.effect_id] = event.place.rpartition(".")[0]
                is_a_tickets = self._attempt_of(event.effect_id) is not None
                if is_a_tickets and isinstance(request, WorktreeRequest):
                    self.result_branch = self.result_branch or request.base
            case ev.CostRecorded() if attempt := self._attempt_of(event.effect_id):
                attempt.cost += event.cost
            case ev.Judged(verdict=verdict) if verdict.gate == SCHEDULE:
                attempt = self.attempts.setdefault(verdict.digest, _Attempt(verdict))
                attempt.latest = verdict
                self._by_name[verdict.work] = attempt
                if verdict.effect_id:
                    self._by_branch[self._branches[verdict.effect_id]] = attempt
            case ev.Judged(verdict=verdict) if attempt := self._by_name.get(verdict.work):
                attempt.verdicts.append(verdict)

    def _attempt_of(self, effect_id: str) -> _Attempt | None:
        return self._by_branch.get(self._branches.get(effect_id, ""))


def standings(
    tickets: Sequence[Ticket], commits: dict[str, str], records: Sequence[RunRecord]
) -> list[TicketStanding]:
    """Where each ticket stands.

    The first of `records` is of the present or the latest run. The rest only add their cost, and
    an account of what they have landed.
    """
    found = {ticket.id: _standing(ticket, commits, records) for ticket in tickets}
    after = {ticket.id: ticket.after for ticket in tickets}
    for name in graphlib.TopologicalSorter(after).static_order():
        lacked = [other for other in after[name] if found[other].status in _BAD_ENDS]
        if lacked and found[name].status == "open":
            found[name].status = "blocked"
            found[name].reason = f"It comes after {', '.join(lacked)}, which is not in."
    return list(found.values())


def _standing(
    ticket: Ticket, commits: dict[str, str], records: Sequence[RunRecord]
) -> TicketStanding:
    digest = ticket.digest
    attempts = [record.attempts[digest] for record in records if digest in record.attempts]
    cost = sum((attempt.cost for attempt in attempts), Cost())
    standing = TicketStanding(ticket.id, ticket.title, commit=commits.get(ticket.id), cost=cost)
    if standing.commit:
        standing.status = "merged"
        _add_account(
            standing, (attempt for attempt in attempts if attempt.latest.outcome == "accepted")
        )
    elif records and (attempt := records[0].attempts.get(digest)):
        standing.status, standing.reason = _status_of(attempt, records[0])
        _add_account(standing, [attempt])
    return standing


def _status_of(attempt: _Attempt, record: RunRecord) -> tuple[TicketStatus, str]:
    """The status of a ticket that the branch lacks, and the reason."""
    run = record.run
    match attempt.latest.outcome:
        case "unneeded" | "failed" | "declined" | "blocked" as end:
            return end, attempt.latest.text
        case "accepted":
            return "open", f"Run {run.id} landed it, and its commit has gone or been reverted."
    if run.ending:
        return "open", f"Run {run.id} ended while it was at work."
    if run.paused or not record.is_served:
        return "waiting", f"Its run is held. To go on: `creche resume {run.id}`."
    return ("waiting", attempt.wait) if attempt.wait else ("working", "")


def _add_account(standing: TicketStanding, attempts: Iterable[_Attempt]) -> None:
    """Add what was said in the first of `attempts`."""
    attempt = next(iter(attempts), None)
    if attempt is None:
        return
    accounts = [verdict.text for verdict in attempt.verdicts if verdict.gate == "author"]
    tests = Story(attempt.verdicts).tests
    standing.summary = accounts[-1] if accounts else None
    standing.notes = list(attempt.latest.notes)
    if standing.commit and tests:
        standing.proof = tests.proof
