"""An author's account of its round: the form that it is asked for, and how that is read."""

import json
import re
from typing import Literal, NamedTuple

Claim = Literal["done", "nothing-to-do", "cannot", "not-done"]  # The last is not asked for.

_FORM = """\
End with a report on the whole change, which the person will read as you write it. Use these \
lines:

Outcome: done, nothing-to-do or cannot
{message}
Summary: what you changed, and why
Unverified: what you assumed, and what you could not run or verify
Changed tests: each old test that you had to change or remove, and why; or "none"

Say `nothing-to-do` if the project does all that is asked already. Say `cannot` if it cannot be \
done honestly, as when the task contradicts itself or needs what you lack. Give the reason as the \
summary. Both are good answers, and far better than a pass that hides undone work."""
_SUBJECT = "Subject: one line that would do for a commit's message"
_MESSAGE = """\
Subject: the first line of the commit's message, in at most 72 characters
Commit body: what the whole change does, and why, in a few plain sentences; or "none\""""

_UNSEEN = re.compile(r"\ufeff|\x00|\x1b\[[\d;]*m")  # Such as a terminal's colours.
_FENCE = r"^ *```.*\n(?P<fenced>(?:.*\n)*?) *```"
_LABEL = (
    r"^(?:[^\w\n>]|[\d_])*"  # A bullet, a number, a heading's mark or emphasis, but no quotation.
    r"(?P<label>outcome|subject|commit body|summary|unverified|changed tests)"
    r"[*_`\" ]*(?:[:\uff1a](?:[*_]+(?=\s))?|$)"
)
_MARK = re.compile(f"{_FENCE}|{_LABEL}", re.IGNORECASE | re.MULTILINE)
_CLAIM = re.compile(
    r"[\W_]*(?:(?P<cannot>can ?not|can['\u2019]t)|(?P<nothing>nothing[-_ ]to[-_ ]do)|done)\b"
    r"(?P<alone>\W*$)?",
    re.IGNORECASE | re.MULTILINE,
)
_NOT_DONE = re.compile(
    r"[\W_]*(not\b|incomplete|unfinished|blocked|stuck|fail|unable|in progress|mostly|almost"
    r"|(i )?(could ?n|can ?not|can['\u2019]t)|(done\W+)?part(ial|ly))",
    re.IGNORECASE,
)
# With no labels, only the word by itself counts: "Cannot reproduce it any more" is no claim.
_BARE_CLAIM = re.compile(r"\W*(cannot|nothing-to-do)[*_`]*\s*(:|$)", re.IGNORECASE | re.MULTILINE)
_NOTHING = re.compile(
    r"[\W_]*(\Z"
    r"|(none|nothing|no|n/a)[*_`\"]* *([.;(\u2013\u2014]|- |$)"
    r"|no (\w+ )?tests? (\w+ )?(changed|modified)\W*$)",
    re.IGNORECASE | re.MULTILINE,
)


class Account(NamedTuple):
    """What an author says of its work. Text in no form at all counts as `done`."""

    text: str = ""  # All of it.
    outcome: Claim = "done"
    subject: str | None = None
    summary: str = ""
    unverified: str | None = None
    changed_tests: str | None = None
    commit_body: str | None = None  # It is asked for only of work that is to be committed.

    @classmethod
    def read(cls, text: str) -> "Account":
        plain = "\n".join(_UNSEEN.sub("", text).replace("\xa0", " ").splitlines())
        fields = _fields_of(plain)
        claim = fields.get("outcome") or (plain if _BARE_CLAIM.match(plain) else "")
        subject = fields.get("subject", "").partition("\n")[0]
        return cls(
            text=text,
            outcome=_claim_in(claim),
            subject=re.sub(r'^([`"])([^`"]*)\1$', r"\2", subject.strip()) or None,
            summary=fields.get("summary") or text.strip(),
            unverified=_something(fields.get("unverified", "")),
            changed_tests=_something(fields.get("changed tests", "")),
            commit_body=_something(fields.get("commit body", "")),
        )


def form_of(*, is_committed: bool) -> str:
    """How an author is asked to report. Work that is to be committed needs a whole message."""
    return _FORM.format(message=_MESSAGE if is_committed else _SUBJECT)


def _fields_of(text: str) -> dict[str, str]:
    """A report's texts by label. It is in a code fence only if no outcome stands outside one."""
    blocks = [mark["fenced"] for mark in _MARK.finditer(text) if mark["fenced"]]
    readings = [_as_json(part) or _as_labelled(part) for part in [text, *reversed(blocks)]]
    return next((fields for fields in readings if "outcome" in fields), readings[0])


def _as_json(text: str) -> dict[str, str] | None:
    try:
        found = json.loads(text, strict=False)
    except ValueError:
        return None
    if not isinstance(found, dict):
        return None
    fields = {}
    for key, value in found.items():
        label = re.sub(r"(changed|commit).?(tests|body)", r"\1 \2", key.lower())
        lines = value if isinstance(value, list) else [value or ""]
        fields[label] = "\n".join(map(str, lines)).strip()
    return fields


def _as_labelled(text: str) -> dict[str, str]:
    """Each label counts once, from the last plain claim on. Its other mentions are only text."""
    marks = [mark for mark in _MARK.finditer(text) if mark["label"]]
    start = max((n for n, mark in enumerate(marks) if _is_plain_claim(mark)), default=0)
    counted: dict[str, re.Match[str]] = {}
    for mark in marks[start:] + marks[:start]:
        counted.setdefault(mark["label"].lower(), mark)
    fields = {}
    for label, mark in counted.items():
        later = [other.start() for other in counted.values() if other.start() > mark.start()]
        fields[label] = text[mark.end() : min(later, default=None)].strip()
    return fields


def _is_plain_claim(mark: re.Match[str]) -> bool:
    """Whether it is like "Outcome: cannot", and not like "outcome: cannot be null now"."""
    claim = _CLAIM.match(mark.string, mark.end())
    return mark["label"].lower() == "outcome" and claim is not None and claim["alone"] is not None


def _claim_in(words: str) -> Claim:
    found = _CLAIM.match(words)
    if found and found["cannot"]:
        return "cannot"
    if found and found["nothing"]:
        return "nothing-to-do"
    return "not-done" if _NOT_DONE.match(words) else "done"


def _something(words: str) -> str | None:
    return None if _NOTHING.match(words) else words
