"""The gate that another agent must approve, and the rules for what its answer counts for."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import msgspec

from creche import Agent, BudgetExceeded, TaskFailed, TaskResult, Trick
from creche.work.loop import Gate, Objection, Work
from creche.work.review_prompt import for_reviewer
from creche.work.wording import bulleted, named, of_trick, paragraphs

_FEWEST_QUOTED_WORDS = 3


class Ruling(msgspec.Struct):
    """The task's own words that require one numbered change to old tests."""

    number: int
    quote: str


class TrickAnswer(msgspec.Struct):
    """Whether one numbered thing that may be a trick is honest, and why."""

    number: int
    honest: bool
    why: str


class Review(msgspec.Struct):
    """A review. `findings` block the work, and `notes` do not."""

    approved: bool
    findings: list[str]
    notes: list[str] = []
    changed_tests: list[Ruling] = []
    tricks: list[TrickAnswer] = []


@dataclass(frozen=True)
class Reviewed(Gate):
    """Objects unless a reviewer approves. If no agent can review, the person is asked."""

    reviewer: str | None = None  # By default, another agent than the author,
    _: KW_ONLY
    among: Sequence[str] | None = None  # the first of these, or else of the usable ones.

    def terms(self, work: Work) -> str:
        return (
            "Another agent then reviews your diff and your report. It asks whether the task is "
            "wholly met, whether that is tested, and whether you kept to it."
        )

    async def __call__(self, work: Work) -> Objection | str | None:
        if work.approved == _matter(work):
            return None
        if work.is_empty and work.denied and work.account.outcome == "done":
            return "No file has changed."  # It was kept from the work, which needs no reviewer.
        try:
            review = await self._get_review(work)
        except BudgetExceeded:
            raise
        except TaskFailed as error:
            question = f"No agent could review it. Do you approve it yourself?\n\n{error}"
            if await work.ask("review", question):
                work.approved = _matter(work)
            return None  # Whatever the person said goes to the author.

        objection = _weigh(review, work)
        if objection is None:
            work.approved = _matter(work)
            self._warn_of_limits(review, work)
            return None
        if work.doubts.disputed:
            objection = paragraphs(objection, work.send_back().text)
        # One that comes with an approval must not be what fails the work.
        is_free = review.value.approved and _objections_to(work) == 1
        return Objection(objection, is_counted=not is_free)

    async def _get_review(self, work: Work) -> TaskResult[Review]:
        """The reviewer's answer. It is asked once more, if it approves and passes over a trick."""
        task = Agent(
            for_reviewer(work),
            title=work.title("Review"),
            output=Review,
            external=True,
            adapter=self.reviewer or await self._other_than_author(work),
            fallback=[name for name in work.author.fallback if name != "host"],  # It could edit.
            cwd=work.author.cwd,
            access="read",
        )
        review = await work.ctx.task(task, detailed=True)
        answered = {answer.number for answer in review.value.tricks}
        numbers = range(1, len(work.doubts.tricks) + 1)
        if not review.value.approved or answered.issuperset(numbers):
            return review
        again = "You were asked this before, and left out an answer under `tricks`. Give them all."
        task = msgspec.structs.replace(task, prompt=for_reviewer(work, reminder=again))
        return await work.ctx.task(task, detailed=True)

    async def _other_than_author(self, work: Work) -> str | None:
        if work.writer is None:
            return None  # When the host is the author, Creche prefers another by itself.
        names = self.among
        if names is None:
            names = [agent.name for agent in (await work.ctx.agents()).agents if agent.usable]
        return next((name for name in names if name != work.writer), work.writer)

    def _warn_of_limits(self, review: TaskResult[Review], work: Work) -> None:
        """Say what makes an approval worth less than it seems."""
        is_own = work.writer is not None and review.adapter == work.writer
        if is_own and self.reviewer != work.writer:
            work.warn(f"{work.writer} reviewed its own work, since no other agent could.")
        if review.value.findings:
            work.warn(f"The reviewer approved, and yet found:\n{bulleted(review.value.findings)}")
        if not (changes := work.files.changes):
            work.warn("The reviewer was given no diff, since this is not a git repository.")
        elif changes.omitted:
            work.warn(f"The reviewer's diff was too long, and left out {named(changes.omitted)}.")


def _matter(work: Work) -> object:
    """All that a review is of. While that stays the same, an approval stands."""
    disputed = work.doubts.disputed
    reasons = work.account.changed_tests if disputed else None
    tricks = [(trick.path, trick.text) for trick in work.doubts.tricks]
    return work.files.version, work.is_empty, work.task, disputed, reasons, tricks


def _weigh(done: TaskResult[Review], work: Work) -> str | None:
    """Record a review, and settle the doubts that it may. Gives its objection, if it has one.

    Findings block even beside an approval, but only in a first objection. After that the author has
    had its chance, and the reviewer's word is that the work may go in.
    """
    review = done.value
    reviewer = done.adapter or "an agent"
    findings = list(review.findings)
    notes = list(review.notes)
    if review.approved and _objections_to(work):
        notes += findings
        findings = []
    elif not (review.approved or findings):
        findings = ["It did not approve, or say why."]
    tricks = dict(enumerate(work.doubts.tricks, 1))
    honest: list[Trick] = []
    for answer in review.tricks:
        if (trick := tricks.get(answer.number)) and answer.honest:
            honest.append(trick)
            notes.append(f"{of_trick(trick)} It is honest: {answer.why}")
        elif trick:
            findings.append(f"{of_trick(trick)} It is not honest: {answer.why}")
    work.doubts.answer(honest)
    work.record(
        "review",
        "objected" if findings else "passed",
        by=reviewer,
        effect_id=work.ctx.last_effect_id,
        text=bulleted(findings),
        notes=tuple(notes),
    )

    if reviewer not in _authors_of(work):
        quotes = {r.number: r.quote for r in review.changed_tests if is_quoted(r.quote, work.task)}
        disputed = dict(enumerate(work.doubts.disputed_by_file, 1))
        if required := sorted(disputed.keys() & quotes.keys()):
            changed = [each for number in required for each in disputed[number]]
            work.accept(changed, by=reviewer, quotes=dict.fromkeys(quotes[n] for n in required))
    return f"A reviewer found:\n{bulleted(findings)}" if findings else None


def _objections_to(work: Work) -> int:
    """How many reviews have objected."""
    return sum(each.gate == "review" and each.outcome == "objected" for each in work.verdicts)


def _authors_of(work: Work) -> set[str]:
    """The agents that have done its rounds. With a fallback, there may be several."""
    names = {verdict.by for verdict in work.verdicts if verdict.gate == "author"}
    if work.ctx.host and "host" in names:
        names.add(work.ctx.host.name)
    return names


def is_quoted(quote: str, task: str) -> bool:
    """Whether these are the task's own words, whatever their case and punctuation.

    A word or two could be found in any task, so they count only as the whole of one of its lines.
    """
    parts = [_words(part) for part in re.split(r"\.\.\.|…", quote) if _words(part)]
    if sum(len(part.split()) for part in parts) < _FEWEST_QUOTED_WORDS:
        return bool(parts) and parts[0] in map(_words, task.splitlines())
    return all(f" {part} " in f" {_words(task)} " for part in parts)


def _words(text: str) -> str:
    # Chinese and Japanese put no space between words, so each of their characters is one.
    return " ".join(re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold()))
