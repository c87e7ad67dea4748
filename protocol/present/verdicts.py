"""What a run's verdicts come to, for each piece of work and for the effects that they name."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from creche.protocol.base.text import shorten
from creche.protocol.guard.evidence import ChangedTests, Tests
from creche.protocol.journal import events as ev
from creche.protocol.journal.verdicts import SCHEDULE, Verdict
from creche.protocol.present.checks import faults_of, proof_of
from creche.protocol.present.phrases import one_line

Standing = Literal["accepted", "unneeded", "failed", "declined", "unfinished"]
AGAINST = ("objected", "cannot", "not-done")  # The outcomes that keep work from going on.
_CLAIMS = {
    "done": "says that it is done",
    "not-done": "says that it is not done",
    "nothing-to-do": "finds nothing to do",
}
_PARTIES = {"host": "the host", "person": "a person", "creche": "Creche"}
_NAME_CHARS = 60
_REASON_CHARS = 200


class Story(NamedTuple):
    """All the verdicts on one piece of work, in order."""

    verdicts: Sequence[Verdict]

    @property
    def name(self) -> str:
        return self.verdicts[-1].work

    @property
    def title(self) -> str:
        return self.verdicts[-1].title

    @property
    def standing(self) -> Standing:
        """Its last end, unless it has gone back to its author since."""
        for verdict in reversed(self.verdicts):
            match verdict.outcome:
                case "accepted" | "unneeded" | "failed" | "declined" as end:
                    return end
                case "done" | "nothing-to-do" | "cannot" | "not-done" | "objected":
                    break
        return "unfinished"

    @property
    def has_fallen_short(self) -> bool:
        """Whether it has ended badly, or the last word on it is against it."""
        is_refused = self.verdicts[-1].outcome in AGAINST
        return is_refused or self.standing in ("failed", "declined")

    @property
    def tests(self) -> Tests | None:
        """The latest evidence."""
        return next((v.tests for v in reversed(self.verdicts) if v.tests), None)

    @property
    def has_old_evidence(self) -> bool:
        """Whether its author has had a round since its latest evidence."""
        said = [verdict for verdict in self.verdicts if verdict.tests or verdict.gate == "author"]
        return bool(said) and said[-1].tests is None

    @property
    def has_settled_tests(self) -> bool:
        """Whether changed tests have been accepted since its author's last round."""
        said = [verdict for verdict in self.verdicts if verdict.gate in ("author", "changed tests")]
        return bool(said) and said[-1].outcome == "passed"


class EffectRuling(NamedTuple):
    """What the verdicts on some work make of an effect that one of them names."""

    verdict: Verdict
    author: str | None  # Of the round.
    has_accepted_tests: bool  # Its evidence has changed tests, and they were accepted.
    is_superseded: bool  # Its gate has had another say, or the work has made it good.
    is_idle: bool  # It is an author's round, which left the files that had been judged before it.


def verdicts_in(events: Iterable[ev.Event]) -> list[Verdict]:
    """The verdicts of a run's present code on its work."""
    verdicts: list[Verdict] = []
    for event in events:
        if isinstance(event, ev.RunReloaded):
            verdicts.clear()  # The new code gives its own again.
        elif isinstance(event, ev.Judged) and event.verdict.gate != SCHEDULE:
            verdicts.append(event.verdict)
    return verdicts


def stories_of(verdicts: Iterable[Verdict]) -> list[Story]:
    """One run's verdicts, work by work."""
    by_work: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        by_work.setdefault(verdict.work, []).append(verdict)
    return [Story(own) for own in by_work.values()]


def rulings_of(verdicts: Iterable[Verdict]) -> dict[str, EffectRuling]:
    """One run's rulings, by effect."""
    rulings = (ruling for story in stories_of(verdicts) for ruling in _rulings(story))
    return {ruling.verdict.effect_id: ruling for ruling in rulings if ruling.verdict.effect_id}


def headline(verdict: Verdict) -> str:
    """Who decided what, as a clause."""
    who = _PARTIES.get(verdict.by, verdict.by)
    has_passed = verdict.outcome == "passed"
    match verdict.gate:
        case "author":
            return f"{who} {_CLAIMS.get(verdict.outcome, 'says that it cannot be done')}"
        case "check" if has_passed and verdict.tests and verdict.tests.changed:
            return "the check passed, with old tests changed"
        case "check":
            return "the check passed" if has_passed else "the check failed"
        case "review":
            return f"the review by {who} {verdict.outcome}"
        case "changed tests" if not has_passed and verdict.by == "creche":
            return "the changed tests went back to the author"
        case "changed tests":
            return f"{who} {'accepted' if has_passed else 'did not accept'} the changed tests"
        case "schedule":
            return f"its ticket is {verdict.outcome}"
        case "work":
            return "it failed" if verdict.outcome == "failed" else f"it is {verdict.outcome}"
    if verdict.by == "person":
        return f'{who} {"approved" if has_passed else "objected"} at the gate "{verdict.gate}"'
    return f'the gate "{verdict.gate}" {verdict.outcome}'


def reason_of(verdict: Verdict) -> str:
    """The gist of a verdict's grounds, on one line. It may be empty."""
    if verdict.outcome == "objected" and verdict.tests and (faults := faults_of(verdict.tests)):
        return faults
    if verdict.outcome == "accepted":
        return proof_of(verdict.tests)
    return shorten(one_line(verdict.text), _REASON_CHARS)


def line_of(verdict: Verdict) -> str:
    """A verdict as a line of a log."""
    line = f"{shorten(verdict.work, _NAME_CHARS)}: {headline(verdict)}"
    reason = reason_of(verdict)
    return one_line(f"{line}. {reason}" if reason else f"{line}.")


def is_news(verdict: Verdict) -> bool:
    """Whether a verdict tells more than the result of its effect has."""
    if verdict.gate == "changed tests":
        return bool(verdict.text)
    return verdict.gate not in ("check", SCHEDULE) and verdict.outcome not in ("done", "passed")


def _rulings(story: Story) -> Iterator[EffectRuling]:
    hearings = list(_hearings(story.verdicts))
    last_say = {v.gate: number for number, hearing in enumerate(hearings) for v in hearing}
    has_ended_well = story.standing in ("accepted", "unneeded")
    author = None
    tree = None
    accepted: set[ChangedTests] = set()
    for number, hearing in enumerate(hearings):
        accepted |= _accepted_in(hearing)
        for verdict in hearing:
            if verdict.gate in ("work", "changed tests"):  # These rest on another gate's effect.
                continue
            if verdict.gate == "author":
                author = verdict.by
            changed = verdict.tests.changed if verdict.tests else ()
            is_repeated = verdict.gate != "author" and last_say[verdict.gate] > number
            is_made_good = has_ended_well and verdict.outcome in AGAINST
            yield EffectRuling(
                verdict=verdict,
                author=author,
                has_accepted_tests=bool(changed) and accepted.issuperset(changed),
                is_superseded=is_repeated or is_made_good,
                is_idle=verdict.gate == "author" and tree is not None and verdict.tree == tree,
            )
            tree = verdict.tree


def _accepted_in(hearing: Sequence[Verdict]) -> set[ChangedTests]:
    """The changed tests in a hearing's evidence, if it accepts them, or the work with them."""
    outcomes = {verdict.gate: verdict.outcome for verdict in hearing}
    if outcomes.get("changed tests") == "passed" or outcomes.get("work") == "accepted":
        return {change for verdict in hearing if verdict.tests for change in verdict.tests.changed}
    return set()


def _hearings(verdicts: Iterable[Verdict]) -> Iterator[list[Verdict]]:
    """The verdicts of each pass through the gates. One follows each round, and an end too."""
    hearing: list[Verdict] = []
    for verdict in verdicts:
        follows_end = hearing and hearing[-1].gate == "work" and verdict.gate != "changed tests"
        if verdict.gate == "author" or follows_end:
            yield hearing
            hearing = []
        hearing.append(verdict)
    yield hearing
