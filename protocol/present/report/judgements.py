"""The report's section of verdicts: how each piece of work stands, and all that was said of it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from creche.protocol.base.text import length_of, listed
from creche.protocol.guard.evidence import ChangedTests, TestChange, Tests, Trick
from creche.protocol.journal.verdicts import Verdict
from creche.protocol.present import markdown as md
from creche.protocol.present.checks import proof_of
from creche.protocol.present.phrases import counted
from creche.protocol.present.report.repeats import Repeats
from creche.protocol.present.report.work import Judgement
from creche.protocol.present.verdicts import headline, reason_of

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
    unproven = [s.name for s in taken if not s.tests or s.tests.proof in ("none", "unknown")]
    if unproven:
        yield f"Accepted, though no test shows the change: {_named(unproven)}."
    if changed := [story.name for story in taken if story.tests and story.tests.changed]:
        yield f"Accepted with old tests changed: {_named(changed)}."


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
    points = []
    if story.is_unchecked:
        points.append("No check has run since the last round, so this is of earlier files.")
    if story.standing != "unneeded":
        points.append(proof_of(story.tests) + _block(story.tests.proven_by if story.tests else ()))
    if story.tests:
        points += _evidence(story.tests)
    points += _proceedings(story.verdicts, rest)
    heading = f"### {', '.join(filter(None, names))}: {_standing(judgement)}"
    return f"\n\n{heading}\n" + "".join(f"\n- {point}" for point in points)


def _evidence(tests: Tests) -> Iterator[str]:
    # Tests are listed as changed only if the check passes now. Any that fail do so as they were.
    failed = () if tests.changed else tests.failed
    missing = () if tests.changed else tests.missing
    if tests.runners:
        counts = {
            "passed": tests.passed,
            "failed": length_of(failed),
            "failed as before": length_of(tests.failed_before),
            "skipped": tests.skipped,
        }
        tally = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
        runners = md.inline(", ".join(tests.runners))
        total = counted(tests.total, "test")
        yield f"The last check had {total} ({runners}): {tally or 'none ran'}."
    lists = {
        "These failed": failed,
        "These ran at the start, and no longer do": missing,
        "These failed before the work too, and do not count": tests.failed_before,
        "These old tests are changed": [_changed(change) for change in tests.changed],
    }
    yield from (f"{label}:{_block(names)}" for label, names in lists.items() if names)


def _changed(change: ChangedTests) -> str:
    words = " ".join(filter(None, [change.path, f"({_CHANGES[change.how]})"]))
    return "\n  ".join([words, *change.names, *change.detail.splitlines()])


def _proceedings(verdicts: Sequence[Verdict], rest: str) -> Iterator[str]:
    """What was said, round by round.

    Agents' words are given from every round, since a later one tells only what is new. A check's
    output is given only if it is the last.
    """
    last_check = next((v for v in reversed(verdicts) if v.gate == "check"), None)
    said = Repeats("above")
    flaky: set[str] = set()
    tricks: set[Trick] = set()
    for verdict in verdicts:
        point = md.inline(f"Round {verdict.round}: {headline(verdict)}")
        if verdict.gate == "work":
            if reason := said.trimmed(verdict.text):
                yield f"In the end, {headline(verdict)}:{md.whole(reason)}"
        elif verdict.gate != "check":
            yield point + _words(verdict, said)
        elif verdict.outcome == "passed":
            yield f"{point}."
        elif verdict is last_check:
            said.add(verdict.text)
            yield f"{point}:{md.block(verdict.text, _FEEDBACK_CHARS, rest)}"
        else:
            yield f"{point}: {md.inline(reason_of(verdict))}"
        if new := [n for n in (verdict.tests.flaky if verdict.tests else ()) if n not in flaky]:
            flaky.update(new)
            yield f"These are flaky: they failed, and then passed with the same files:{_block(new)}"
        if found := [trick for trick in verdict.tricks if trick not in tricks]:
            tricks.update(found)
            yield f"These could be tricks:{_block(map(_trick, found))}"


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
