"""Gives each ticket its id, and works out which tickets it comes after."""

import contextlib
import graphlib
import re
from collections.abc import Callable, Iterator, Sequence

from creche._tickets.markdown import lines_of_code
from creche._tickets.names import AFTER, AFTER_IN_TITLE, ID, TicketNames
from creche._tickets.ticket import Draft, Ticket, TicketList

_ID_IN_TITLE = re.compile(
    rf"(?:\*\*)?(?:\[(?P<bracketed>{ID})\]:?|(?P<issue>#\d+):?|(?P<bare>{ID}):)(?:\*\*)?:?"
    r"\s+(?P<title>.+)"
)
_ID_LINE = re.compile(r"[-+*\s]*id[*\s]*:[*\s]*[\"']?([\w#.-]+)[\"']?\s*", re.IGNORECASE)
_AFTER_LINE = re.compile(
    rf"[-+*\s]*(?:{AFTER})\**(?P<separator>\s*:|\s)[*\s]*(?P<names>.+)", re.IGNORECASE
)
_LEADING_IDS = re.compile(rf"(?:(?:{ID})\b(?:,| and)?\s*)+")
_BEFORE_LINE = re.compile(r"^[-+*\s]*before\**\s*:", re.IGNORECASE | re.MULTILINE)


def in_order(drafts: Sequence[Draft], ignored: list[str]) -> TicketList:
    """The tickets, each with its `after`. Raises ValueError, which names those at fault."""
    for draft in drafts:
        _take_id(draft)
    names = TicketNames(drafts)
    tickets = [_ticket(draft, names, ignored) for draft in drafts if not draft.is_done]
    _require_distinct(tickets, lambda ticket: ticket.id.casefold())
    _require_distinct(tickets, lambda ticket: ticket.digest)
    _require_no_cycle(tickets)
    done = []
    for draft in drafts:
        if draft.is_done:
            with contextlib.suppress(ValueError):  # What it came after may be gone by now.
                done.append(_ticket(draft, names, []))
    return TicketList(tickets, ignored, done)


def _take_id(draft: Draft) -> None:
    """Set its id, if it has none: from its title, from an `id:` line, or else from its number."""
    if not draft.id:
        if found := _ID_IN_TITLE.fullmatch(draft.title):
            draft.id = found["bracketed"] or found["issue"] or found["bare"]
            if "-" not in (found["bare"] or ""):  # "SHA-256: use it" must keep its subject.
                draft.title = found["title"]
        elif id_line := next(_matching(draft.body, _ID_LINE), None):
            number, found = id_line
            draft.id = found[1]
            draft.body = _without(draft.body, {number})
    draft.id = (draft.id or draft.number).removeprefix("#")


def _ticket(draft: Draft, names: TicketNames, ignored: list[str]) -> Ticket:
    title, in_title = _split_title(draft.title, names)
    body, in_body = _split_body(draft, names, ignored)
    if "\0" in title + draft.body:
        raise ValueError(f"the ticket {draft.id} has a NUL, which git does not take. Remove it")
    after = []
    for name in (*draft.after, *in_title, *in_body):
        found = names.find(name)
        if len(found) != 1:
            problem = "several tickets are" if found else "no ticket in the list is"
            hint = "" if found else names.hint(name)
            raise ValueError(
                f'"{title}" ({draft.id}) comes after `{name}`, and {problem} called that.'
                f"{hint} Give an id or a whole title, or remove it"
            )
        if not found[0].is_done:
            after.append(found[0].id)
    return Ticket(draft.id, title, body, tuple(dict.fromkeys(after)))


def _split_title(title: str, names: TicketNames) -> tuple[str, list[str]]:
    """The title without its "(after 2, 3)", and the names in that."""
    found = AFTER_IN_TITLE.fullmatch(title)
    if found and (":" in found["separator"] or names.are_meant(found["names"])):
        return found["title"], names.split(found["names"])
    return title, []


def _split_body(draft: Draft, names: TicketNames, ignored: list[str]) -> tuple[str, list[str]]:
    """The body without its `after:` lines, and the names in those."""
    wanted: list[str] = []
    used_lines: set[int] = set()
    is_comparison = _BEFORE_LINE.search(draft.body)  # "Before:" and "After:", as in a bug report.
    for number, found in _matching(draft.body, _AFTER_LINE):
        is_field = ":" in found["separator"] and not is_comparison
        if is_field or names.are_meant(found["names"]):
            used_lines.add(number)
            for name in names.split(found["names"]):
                # An export of the open issues lacks those that have been closed.
                is_issue = re.fullmatch(r"#\d+", name) and "after" not in found[0].lower()
                if is_issue and not names.find(name):
                    ignored.append(f"{name}, which {draft.id} depends on, and the list lacks")
                else:
                    wanted.append(name)
        elif ids := _LEADING_IDS.match(found["names"]):  # As in "Depends on #1 for the name."
            wanted += filter(names.find, re.findall(ID, ids[0]))
    return _without(draft.body, used_lines), wanted


def _require_distinct(tickets: Sequence[Ticket], key: Callable[[Ticket], str]) -> None:
    seen: dict[str, Ticket] = {}
    for ticket in tickets:
        first = seen.setdefault(key(ticket), ticket)
        if first is not ticket:
            both = f"{_described(first)} and {_described(ticket)}"
            raise ValueError(f"{both} have the same id or words. Change one")


def _require_no_cycle(tickets: Sequence[Ticket]) -> None:
    try:
        graphlib.TopologicalSorter({ticket.id: ticket.after for ticket in tickets}).prepare()
    except graphlib.CycleError as error:
        by_id = {ticket.id: ticket for ticket in tickets}
        circle = " comes after ".join(_described(by_id[name]) for name in reversed(error.args[1]))
        raise ValueError(f"the tickets wait in a circle: {circle}. Remove an `after`") from None


def _described(ticket: Ticket) -> str:
    return f'"{ticket.title}" ({ticket.id})'


def _matching(body: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """The lines outside code that match, each with its number."""
    code = lines_of_code(body)
    for number, line in enumerate(body.split("\n")):
        if number not in code and (found := pattern.fullmatch(line)):
            yield number, found


def _without(body: str, numbers: set[int]) -> str:
    lines = (line.rstrip() for n, line in enumerate(body.split("\n")) if n not in numbers)
    return "\n".join(lines).strip()
