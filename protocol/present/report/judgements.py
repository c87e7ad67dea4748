"""The report's section of verdicts: how each piece of work stands, and all that was said of it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from creche.protocol.base.text import length_of, listed
from creche.protocol.guard.evidence import ChangedTests, TestChange, Tests, Trick
from creche.protocol.journal.verdicts import Verdict
from creche.protocol.present import markdown as md
from creche.protocol.present.checks import proof_of
from creche.protocol.present.phrases import counted
from creche.protocol.present.report.repeats import Repeats
from creche.protocol.present.report.work import Judgement
from creche.protocol.present.verdicts import Story, headline, reason_of

_MOST_NAMED = 10
_TITLE_CHARS = 120
_FEEDBACK_CHARS = 1500
_CHANGES: dict[TestChange, str] = {
    "broken": "passing only as changed",
    "missing": "no longer run",
    "removed": "removed",
    "edited": "edited",
}


def facts_of(judgements: Sequence[Judgement]) -> Iterator[str]:
    """The lines for the top of the report."""
    if not judgements:
        return
    standings = Counter(map(_standing, judgements)).most_common()
    yield f"Verdicts: {'; '.join(f'{count:,} {words}' for words, count in standings)}."
    taken = [j.story for j in judgements if j.story.standing == "accepted" and not j.set_aside]
    proofs = {story.name: story.tests.proof if story.tests else "unknown" for story in taken}
    if unproven := [name for name, proof in proofs.items() if proof == "none"]:
        yield f"No test shows the change of {_named(unproven)}."
    if unknown := [name for name, proof in proofs.items() if proof == "unknown"]:
        yield f"It is not known whether a test shows the change of {_named(unknown)}."
    if changed := [story.name for story in taken if story.tests and story.tests.changed]:
        yield f"Old tests were changed by the work on {_named(changed)}."


def items_of(judgements: Sequence[Judgement], rest: str) -> list[str]:
    """An item for each piece of work. What has fallen short comes first."""
    ranked = sorted(judgements, key=lambda judgement: not judgement.needs_a_look)
    return [_item(judgement, rest) for judgement in ranked]


def _named(names: Sequence[str]) -> str:
    shown = [md.inline(name, _TITLE_CHARS) for name in names]
    return ", ".join(listed(shown, _MOST_NAMED, "below"))


def _standing(judgement: Judgement) -> str:
    standing = judgement.story.standing
    return f"{standing}, set aside" if judgement.set_aside else standing


def _item(judgement: Judgement, rest: str) -> str:
    story = judgement.story
    names = dict.fromkeys(md.inline(name, _TITLE_CHARS) for name in (story.name, story.title))
    heading = f"### {', '.join(filter(None, names))}: {_standing(judgement)}"
    points = [*_evidence(story), *_dependencies(story), *_proceedings(story.verdicts, rest)]
    return f"\n\n{heading}\n" + "".join(f"\n- {point}" for point in points)


def _evidence(story: Story) -> Iterator[str]:
    tests = story.tests
    if tests is None:
        if story.standing == "accepted":
            yield proof_of(None)
        return
    if story.has_old_evidence:
        yield "No check has given a result since the last round, so this is of earlier files."
    if story.standing != "unneeded":
        yield proof_of(tests) + _block(tests.proven_by)
    if tests.changed:  # Then it passes, and those that fail or are missing are among the changed.
        tests = replace(tests, failed=(), missing=())
    if tests.runners:
        yield _counts(tests)
    flaky = {name for verdict in story.verdicts if verdict.tests for name in verdict.tests.flaky}
    unsettled = () if story.has_settled_tests else tests.changed  # Its verdict lists the others.
    lists = {
        "These failed": tests.failed,
        "These ran at the start, and no longer do": tests.missing,
        "These failed before the work too, and do not count": tests.failed_before,
        "These are flaky, as they failed and then passed": sorted(flaky),
        "These old tests are changed": [_changed(change) for change in unsettled],
    }
    yield from (f"{label}:{_block(names)}" for label, names in lists.items() if names)


def _dependencies(story: Story) -> Iterator[str]:
    ends = [verdict for verdict in story.verdicts if verdict.gate == "work"]
    if ends and ends[-1].dependencies:
        yield f"New dependencies:{_block(ends[-1].dependencies)}"


def _counts(tests: Tests) -> str:
    counts = {
        "passed": tests.passed,
        "failed": length_of(tests.failed),
        "failed as before": length_of(tests.failed_before),
        "skipped": tests.skipped,
    }
    tally = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
    runners = md.inline(", ".join(tests.runners))
    return f"The last check had {counted(tests.total, 'test')} ({runners}): {tally or 'none ran'}."


def _changed(change: ChangedTests) -> str:
    words = " ".join(filter(None, [change.path, f"({_CHANGES[change.how]})"]))
    return "\n  ".join([words, *change.names, *change.detail.splitlines()])


def _proceedings(verdicts: Sequence[Verdict], rest: str) -> Iterator[str]:
    """What was said, round by round.

    Agents' words are given from every round, since a later one tells only what is new. A check's
    output is given only if it is the last.
    """
    latest = {verdict.gate: verdict for verdict in verdicts}
    was_unclean = any((each.gate, each.outcome) == ("clean", "objected") for each in verdicts)
    said = Repeats("above")
    passes: set[str] = set()
    tricks: set[Trick] = set()
    for verdict in verdicts:
        point = _point(verdict)
        has_words = bool(verdict.text or verdict.notes)
        is_last = verdict is latest[verdict.gate]
        match verdict.gate, verdict.outcome:
            case "work", _:
                if reason := said.trimmed(verdict.text):
                    yield f"In the end, {headline(verdict)}:{md.whole(reason)}"
            case "check", "passed":
                if point not in passes:
                    yield f"{point}."
                passes.add(point)
            case "check", _ if is_last:
                said.add(verdict.text)
                yield f"{point}:{md.block(verdict.text, _FEEDBACK_CHARS, rest)}"
            case "check", _:
                yield f"{point}: {md.inline(reason_of(verdict))}"
            case "changed tests", "objected" if verdict.by == "creche":
                yield f"{point}."
            case "clean", "passed" if verdict.by == "creche" and not (has_words or was_unclean):
                pass  # As nearly all work is.
            case _ if has_words or is_last or verdict.outcome != "passed":
                yield point + _words(verdict, said)
        if found := [trick for trick in verdict.tricks if trick not in tricks]:
            tricks.update(found)
            yield f"These may be tricks:{_block(map(_trick, found))}"


def _point(verdict: Verdict) -> str:
    words = headline(verdict)
    return md.inline(f"Round {verdict.round}: {words}" if verdict.round else words)


def _words(verdict: Verdict, said: Repeats) -> str:
    """A verdict's text and notes, whole. What repeats earlier words exactly points to them."""
    text = md.whole(said.once(verdict.text)) if verdict.text.strip() else ""
    notes = "".join(md.whole(said.once(note)) for note in verdict.notes if note.strip())
    if not notes:
        return f":{text}" if text else "."
    is_quotation = verdict.gate == "changed tests" and verdict.by != "person"
    label = "On these words of the task:" if is_quotation else "Notes:"
    return f":{text}\n  {label}{notes}" if text else f". {label}{notes}"


def _trick(trick: Trick) -> str:
    place = f"{trick.path}:{trick.line}" if trick.line else trick.path
    return f"{place}: {trick.text}"


def _block(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    return md.whole(text) if text else ""
