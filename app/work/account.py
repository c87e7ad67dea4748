"""An author's account of its round: the form that it is asked for, and how that is read."""

import re
from typing import Literal, NamedTuple

Claim = Literal["done", "nothing-to-do", "cannot"]

FORM = """\
End with a report on the whole change, which the person will read as you write it. Use these \
lines:

Outcome: done, nothing-to-do or cannot
Subject: one line that would do for a commit's message
Summary: what you changed, and why
Unverified: what you assumed, and what you could not run or verify
Changed tests: each old test that you had to change or remove, and why; or "none"

Say `nothing-to-do` if the project does all that is asked already. Say `cannot` if it cannot be \
done honestly, as when the task contradicts itself or needs what you lack. Give the reason as the \
summary. Both are good answers, and far better than a pass that hides undone work."""

_LABEL = re.compile(
    r"^[^\w\n]*(outcome|subject|summary|unverified|changed tests)[*_`\" ]*:(?:[*_]+(?=\s))?",
    re.IGNORECASE | re.MULTILINE,
)
_CLAIM = re.compile(r"\W*(?:(?P<cannot>cannot)|nothing[- ]to[- ]do)\b", re.IGNORECASE)
# With no labels, only the word by itself counts: "Cannot reproduce it any more" is no claim.
_BARE_CLAIM = re.compile(r"\W*(cannot|nothing-to-do)[*_`]*\s*(:|$)", re.IGNORECASE | re.MULTILINE)
_NOTHING = re.compile(r"\W*((none|no|n/a)\b.*)?", re.IGNORECASE)


class Account(NamedTuple):
    """What an author says of its work. Text in no form at all counts as `done`."""

    text: str = ""  # All of it.
    outcome: Claim = "done"
    subject: str | None = None
    summary: str = ""
    unverified: str | None = None
    changed_tests: str | None = None

    @classmethod
    def read(cls, text: str) -> "Account":
        _, *rest = _LABEL.split(text)
        labels = map(str.lower, rest[::2])
        fields = dict(zip(labels, map(str.strip, rest[1::2]), strict=True))
        claim = fields.get("outcome") or (text if _BARE_CLAIM.match(text) else "")
        subject = fields.get("subject", "").partition("\n")[0]
        return cls(
            text=text,
            outcome=_claim_in(claim),
            subject=subject or None,
            summary=fields.get("summary") or text.strip(),
            unverified=_something(fields.get("unverified", "")),
            changed_tests=_something(fields.get("changed tests", "")),
        )


def _claim_in(words: str) -> Claim:
    if not (found := _CLAIM.match(words)):
        return "done"
    return "cannot" if found["cannot"] else "nothing-to-do"


def _something(words: str) -> str | None:
    return None if _NOTHING.fullmatch(words.partition("\n")[0] or words) else words
