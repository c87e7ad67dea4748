"""A verdict: one decision about a piece of work, as the journal keeps it."""

from typing import Literal

from creche.protocol.base.record import Record
from creche.protocol.guard.evidence import Tests, Trick

Outcome = Literal[
    # An author's claim, at the end of its round.
    "done",
    "nothing-to-do",
    "cannot",
    "not-done",
    # A gate's.
    "passed",
    "objected",
    # The work's own, once its gates have had their say.
    "accepted",
    "unneeded",
    "failed",
    "declined",
    # A schedule's, which has the work's own too.
    "begun",
    "blocked",
]
SCHEDULE = "schedule"  # The gate whose verdicts say where a ticket stands, and judge no files.


class Verdict(Record, frozen=True, kw_only=True, omit_defaults=True):
    """Who decided what about some work, and on which evidence."""

    work: str  # Its name.
    title: str = ""  # The first line of its task.
    # "author", "check", "review", "changed tests", "work" for its end, or a gate of the user's.
    gate: str
    outcome: Outcome
    by: str = "creche"  # Or an agent's name, "host" or "person".
    round: int = 0
    tree: str | None = None  # Git's id for the files that were judged.
    effect_id: str | None = None  # The task or the question that it rests on.
    text: str = ""  # The author's account, the objection, or what passed.
    notes: tuple[str, ...] = ()  # What was said besides, and does not block.
    tests: Tests | None = None
    tricks: tuple[Trick, ...] = ()
    dependencies: tuple[str, ...] = ()  # At the work's end, those that it adds.
    digest: str = ""  # In a schedule's verdict, the ticket's.
