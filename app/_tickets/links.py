"""Takes a ticket's id out of its words, and finds the tickets that it says it comes after."""

import re
from collections.abc import Iterator

from creche._tickets.draft import Draft, Notices
from creche._tickets.names import AFTER, AFTER_IN_TITLE, ID, TicketNames
from creche._tickets.outline import outside_code
from creche._tickets.vocabulary import ISSUE_KEY

_ID_IN_TITLE = re.compile(
    rf"(?:\*\*)?(?:\[(?P<bracketed>{ID})\]:?|(?P<issue>#\d+):?|(?P<bare>{ID}):)(?:\*\*)?:?"
    r"\s+(?P<title>.+)"
)
_ISSUE_IN_TITLE = re.compile(r"\((#\d+)\)$")
_ID_LINE = re.compile(r"[-+*\s]*id[*\s]*:[*\s]*[\"']?([\w#.-]+)[\"']?\s*", re.IGNORECASE)
_AFTER_LINE = re.compile(
    rf"[-+*\s]*(?P<word>{AFTER})\**(?P<separator>\s*:|\s)[*\s]*(?P<names>.+)", re.IGNORECASE
)
_LEADING_IDS = re.compile(rf"(?:(?:{ID})\b(?:[,-]| and)?\s*)+")
_BEFORE_LINE = re.compile(r"^[-+*\s]*before\**\s*:", re.IGNORECASE | re.MULTILINE)
_ANY_ID = re.compile(r"#?[\w.-]*\d[\w.-]*|\w+(-\w+)+")


def take_id(draft: Draft) -> None:
    """Set its id, if it has none and its title or an `id:` line gives one."""
    if not draft.id:
        if found := _ID_IN_TITLE.fullmatch(draft.title):
            draft.id = found["bracketed"] or found["issue"] or found["bare"]
            if "-" not in (found["bare"] or ""):  # "SHA-256: use it" must keep its subject.
                _shorten_title(draft, found["title"])
        elif id_line := next(_matching(draft.body, _ID_LINE), None):
            number, found = id_line
            draft.id = found[1]
            _remove_lines(draft, {number})
    if ISSUE_KEY.fullmatch(draft.id):
        draft.reference = draft.id
    elif not draft.id and (issue := _ISSUE_IN_TITLE.search(draft.title)):
        draft.reference = issue[1]
    draft.id = draft.id.removeprefix("#")


def take_earlier(draft: Draft, names: TicketNames, notices: Notices) -> list[Draft]:
    """The tickets that it comes after. The words that name them leave its title and its body.

    Raises ValueError if a name is unknown, unless an export may lack that ticket.
    """
    _take_from_title(draft, names)
    _take_from_body(draft, names)
    earlier = []
    for name in (name for text in draft.after for name in names.split(text)):
        earlier.append(_the_one(draft, name, names))
    for name in (name for text in draft.blockers for name in names.split(text)):
        if names.find(name) or not _ANY_ID.fullmatch(name):
            earlier.append(_the_one(draft, name, names))
        else:  # An export of the open issues lacks those that have been closed.
            cause = "Taken for done, as the list lacks it"
            notices.add(cause, f"{name}, which {draft.id} depends on")
    for name in draft.open_blockers:
        earlier += names.find(name)
        if draft.is_open and not names.find(name):
            draft.why_left_out = "it waits for an unfinished issue that the list lacks"
    return earlier


def _the_one(draft: Draft, name: str, names: TicketNames) -> Draft:
    found = names.find(name)
    if len(found) != 1:
        problem = "several tickets are" if found else "no ticket in the list is"
        hint = "" if found else names.hint(name)
        raise ValueError(
            f'"{draft.title}" ({draft.id}) comes after `{name}`, and {problem} called that.'
            f"{hint} Give an id or a whole title, or remove it"
        )
    return found[0]


def _take_from_title(draft: Draft, names: TicketNames) -> None:
    found = AFTER_IN_TITLE.fullmatch(draft.title)
    if not found:
        return
    if _names_tickets(draft, found, names):
        _shorten_title(draft, found["title"])
        draft.after.append(found["names"])
    else:
        draft.after += _leading_ids(found["names"], names)


def _take_from_body(draft: Draft, names: TicketNames) -> None:
    used_lines = set()
    is_comparison = _BEFORE_LINE.search(draft.body)  # "Before:" and "After:", as in a bug report.
    for number, found in _matching(draft.body, _AFTER_LINE):
        is_prose = is_comparison and not names.are_meant(found["names"])
        if is_prose or not _names_tickets(draft, found, names):
            draft.after += _leading_ids(found["names"], names)
            continue
        used_lines.add(number)
        for name in names.split(found["names"]):
            is_of_an_export = draft.scope or re.fullmatch(r"#\d+", name)
            may_lack = is_of_an_export and found["word"].lower() != "after"
            (draft.blockers if may_lack else draft.after).append(name)
    _remove_lines(draft, used_lines)


def _names_tickets(draft: Draft, found: re.Match[str], names: TicketNames) -> bool:
    """Whether the words after "depends on" or the like name tickets, and are not prose."""
    word = found["word"].lower()
    has_colon = ":" in found["separator"]
    if draft.step is not None:  # A plan has its order anyway, and may say "depends on phase 1".
        are_known = all(len(names.find(name)) == 1 for name in names.split(found["names"]))
        return are_known or (has_colon and word == "after")
    # "Dependencies:" may name packages, and a tracker's issues were not written for Creche.
    is_field = has_colon and word != "dependencies" and not draft.scope
    return is_field or names.are_meant(found["names"])


def _leading_ids(text: str, names: TicketNames) -> list[str]:
    """The tickets that prose begins with, as in "Depends on #1 for the name."."""
    ids = _LEADING_IDS.match(text)
    return list(filter(names.find, re.findall(ID, ids[0]))) if ids else []


def _matching(body: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """The lines outside code that match, each with its number."""
    for number, line in outside_code(body):
        if found := pattern.fullmatch(line):
            yield number, found


def _shorten_title(draft: Draft, title: str) -> None:
    """Leave of its title only this, which is its start or its end."""
    is_start = draft.title.startswith(title)
    rest = draft.title.removeprefix(title) if is_start else draft.title.removesuffix(title)
    draft.removed.append(rest)
    draft.title = title


def _remove_lines(draft: Draft, numbers: set[int]) -> None:
    lines = [line.rstrip() for line in draft.body.split("\n")]
    draft.removed += [lines[number].strip() for number in sorted(numbers)]
    draft.body = "\n".join(line for n, line in enumerate(lines) if n not in numbers).strip()
