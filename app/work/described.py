"""The gate that makes a commit's message of what the author wrote for it."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from creche import TaskFailed, Worktree
from creche.work.account import Account
from creche.work.loop import Gate, Work
from creche.work.private_text import PrivateText, public_part_of
from creche.work.wording import paragraphs, quoted

NO_NAME = "`signoff` needs your name. Set `user.name` and `user.email` with `git config`."
_WIDTH = 72
_CONVENTIONAL = re.compile(r"[a-z]+(\([^()]*\))?!?: ")
_ITEM = r"(?:[-*]|\d+\.) "
_LINE_BREAK_IN_PROSE = re.compile(rf"(?<=\S) *\n *(?=\S)(?!{_ITEM}|(?:BREAKING )?[\w-]+: )")
# Creche adds its own trailers, and goes by them and by reverts to tell what has landed.
_NOT_THE_AUTHORS = re.compile(
    r"(?i)\W*(creche-ticket:|signed-off-by:|keep\W*:|this reverts commit)"
)
_TRAILERS = re.compile(r"\n\n((?:[\w-]+: .*\n?)+)\Z")
_TERMS = """\
Your work lands as one commit, whose message is your report's `Subject` and `Commit body`. Both \
are of the whole change, whatever the round. Anybody may read them later, so use your own words. \
Repeat nothing from the task's text or the person's answers, such as a login, a customer's name or \
an address, and say nothing of reviews or of your folder."""


@dataclass(frozen=True)
class Described(Gate):
    """Sets `work.message`, and never objects. Put it before `Hooked` and `Reviewed`."""

    subjects: Sequence[str] = ()  # Recent ones, as examples.
    reference: str | None = None  # Of the issue, such as `#12`.
    trailers: Sequence[str] = ()
    needs_message = True

    @classmethod
    async def of(
        cls,
        worktree: Worktree,
        *,
        reference: str | None = None,
        trailers: Sequence[str] = (),
        signoff: bool = False,
    ) -> "Described":
        """One that follows the person's commits. Raises TaskFailed if it cannot sign off."""
        messages, person = await worktree.conventions()
        if signoff and not person:
            raise TaskFailed(NO_NAME)
        signature = [f"Signed-off-by: {person}"] if signoff else []
        subjects = [message.partition("\n")[0] for message in messages]
        return cls(subjects, reference, [*trailers, *signature])

    def terms(self, work: Work) -> str:
        examples = quoted("\n".join(self.subjects))
        return paragraphs(
            _TERMS,
            self.reference and f"The issue is {self.reference}. Creche adds that, if you do not.",
            examples
            and f"Write the subject in the style of the project's recent ones:\n{examples}",
        )

    async def __call__(self, work: Work) -> None:
        work.message = None if work.is_empty else self._message_for(work)

    def _message_for(self, work: Work) -> str:
        title = public_part_of(work.headline)
        diff = work.changes.diff if work.changes else ""
        public = "\n".join([title, self.reference or "", diff])
        private = PrivateText.of(paragraphs(work.task, work.context), public=public)

        account = _last_with_subject(work)
        subject = _without_folder(account.subject or "", work)
        if not subject or private.is_in(subject) or _NOT_THE_AUTHORS.match(subject):
            subject = self._subject_from(title, account.subject or "")
        body = "\n".join(_lines_of(_without_folder(account.commit_body or "", work), private))
        text = paragraphs(subject.removesuffix("."), re.sub(r"\n{3,}", "\n\n", body).strip())

        trailers = list(self.trailers)
        if self.reference and not re.search(rf"{re.escape(self.reference)}\b", text):
            trailers.insert(0, f"Refs: {self.reference}")
        return with_trailers(text, trailers)

    def _subject_from(self, title: str, authors: str) -> str:
        """A subject for want of the author's, with a type in front if the project's have one."""
        prefix = ""
        if given := _CONVENTIONAL.match(authors):
            prefix = given[0]
        elif (
            sum(bool(_CONVENTIONAL.match(each)) for each in self.subjects) > len(self.subjects) / 2
        ):
            kinds = {"add": "feat: ", "fix": "fix: "}
            prefix = kinds.get(title.partition(" ")[0].lower(), "chore: ")
        if prefix and not _CONVENTIONAL.match(title):
            title = prefix + title[:1].lower() + title[1:]
        return textwrap.wrap(title, _WIDTH, break_on_hyphens=False)[0]


def trailers_of(message: str) -> list[str]:
    """The lines of its last paragraph, if they are all like `Refs: #12`."""
    return "".join(_TRAILERS.findall(message)).splitlines()


def with_trailers(message: str, trailers: Sequence[str]) -> str:
    """A message with those that it lacks. They join its own, as git reads only one such block."""
    lacking = [line for line in trailers if line not in message.splitlines()]
    gap = "\n" if trailers_of(message) else "\n\n"
    return (message + gap + "\n".join(lacking)).rstrip()


def _last_with_subject(work: Work) -> Account:
    """A later round may answer an objection, and not say all of it again."""
    reports = (each.text for each in reversed(work.verdicts) if each.gate == "author")
    return next((each for each in map(Account.read, reports) if each.subject), Account())


def _without_folder(text: str, work: Work) -> str:
    folder = work.author.cwd
    return text.replace(f"{folder}/", "").replace(str(folder), ".") if folder else text


def _lines_of(body: str, private: PrivateText) -> Iterator[str]:
    """The body as git's readers expect it: wrapped, with each item on a line of its own."""
    for line in _LINE_BREAK_IN_PROSE.sub(" ", body).splitlines():
        kept = private.taken_from(line)
        if not line.strip():
            yield ""
        elif not _NOT_THE_AUTHORS.match(kept):
            indent = "  " if re.match(rf" *{_ITEM}", kept) else ""
            yield from textwrap.wrap(
                kept,
                _WIDTH,
                subsequent_indent=indent,
                break_long_words=False,
                break_on_hyphens=False,
            )
