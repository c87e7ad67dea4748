"""Gives each ticket its id, and works out which tickets it comes after."""

import contextlib
import difflib
import graphlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from creche._tickets.markdown import lines_of_code
from creche._tickets.ticket import Draft, Ticket, TicketList
from creche.protocol.base.text import did_you_mean

_ID = r"#\d+|[A-Z][A-Z0-9]*-?\d+"
_ID_IN_TITLE = re.compile(rf"(?:\*\*)?(?:\[({_ID})\]:?|(#\d+):?|({_ID}):)(?:\*\*)?:?\s+(.+)")
_WORDS = "after|depends on|blocked by"
_ID_LINE = re.compile(r"[-+*\s]*id[*\s]*:[*\s]*[\"']?([\w#.-]+)[\"']?\s*", re.IGNORECASE)
_AFTER_LINE = re.compile(rf"[-+*\s]*(?:{_WORDS})\**(\s*:|\s)[*\s]*(.+)", re.IGNORECASE)
_AFTER_TITLE = re.compile(rf"(.+?)\s*[(\[](?:{_WORDS})(\s*:|\s)\s*(.+)[)\]]\.?", re.IGNORECASE)
_LEADING_IDS = re.compile(rf"(?:(?:{_ID})\b(?:,| and)?\s*)+")
_BEFORE_LINE = re.compile(r"^[-+*\s]*before\**\s*:", re.IGNORECASE | re.MULTILINE)


def in_order(drafts: Sequence[Draft], ignored: list[str]) -> TicketList:
    """Raises ValueError, which names those that are the cause."""
    for draft in drafts:
        _take_id(draft)
    names = _Names(drafts)
    tickets = [_ticket(draft, names, ignored) for draft in drafts if not draft.is_done]
    for twins in (_twins(tickets, "id"), _twins(tickets, "digest")):
        if twins:
            first, second = (f'"{ticket.title}" ({ticket.id})' for ticket in twins)
            raise ValueError(f"{first} and {second} have the same id or words. Change one")
    try:
        graphlib.TopologicalSorter({ticket.id: ticket.after for ticket in tickets}).prepare()
    except graphlib.CycleError as error:
        titles = {ticket.id: f'"{ticket.title}" ({ticket.id})' for ticket in tickets}
        circle = " comes after ".join(titles[name] for name in reversed(error.args[1]))
        raise ValueError(f"the tickets wait in a circle: {circle}. Remove an `after`") from None
    done = []
    for draft in (draft for draft in drafts if draft.is_done):
        with contextlib.suppress(ValueError):  # What it came after may be gone by now.
            done.append(_ticket(draft, names, []))
    return TicketList(tickets, ignored, done)


class _Names:
    """All that a ticket may be called: its id, its title, or the number that begins its id."""

    def __init__(self, drafts: Sequence[Draft]) -> None:
        self._by_id = {_plain(draft.id): [draft] for draft in drafts}
        self._others = defaultdict[str, list[Draft]](list)
        for draft in drafts:
            if draft.alias and draft not in self._by_id.setdefault(draft.alias, []):
                self._by_id[draft.alias].append(draft)
            ordered = _AFTER_TITLE.fullmatch(draft.title)
            called = {draft.title, draft.number, ordered[1] if ordered else ""}
            for name in {*map(_plain, [*called, *re.findall(r"^\d+(?=\D)", draft.id)])} - {""}:
                self._others[name].append(draft)

    def find(self, name: str) -> list[Draft]:
        return self._by_id.get(_plain(name)) or self._others.get(_plain(name), [])

    def split(self, text: str) -> list[str]:
        """A title may have commas of its own."""
        if self.find(text):
            return [text]
        parts = [text] if (text := text.strip("[] ")) and "," not in text else text.split(",")
        parts = [part.strip().removeprefix("and ") for part in parts]
        pattern = r" and |\s+(?=#\d)"
        names = (n for p in parts for n in ([p] if self.find(p) else re.split(pattern, p)))
        return [name for name in names if _plain(name) not in ("", "none", "-")]

    def are_meant(self, text: str) -> bool:
        """For words that may be prose, as in "Clear the cache (after logout)"."""
        names = self.split(text)
        return bool(names) and all(
            self.find(name)
            or re.fullmatch(rf"\d+|{_ID}", name.strip(". "))
            or difflib.get_close_matches(_plain(name), self._others, cutoff=0.85)  # A slip.
            for name in names
        )

    def hint(self, name: str) -> str:
        return did_you_mean(_plain(name), [*self._by_id, *self._others])


def _take_id(draft: Draft) -> None:
    if not draft.id and (found := _ID_IN_TITLE.fullmatch(draft.title)):
        draft.id = found[1] or found[2] or found[3]
        if "-" not in (found[3] or ""):  # "SHA-256: use it" must keep its subject.
            draft.title = found[4]
    for number, found in _matching(draft.body, _ID_LINE) if not draft.id else ():
        draft.id, draft.body = found[1], _without(draft.body, {number})
        break
    draft.id = (draft.id or draft.number).removeprefix("#")


def _ticket(draft: Draft, names: _Names, ignored: list[str]) -> Ticket:
    title, wanted, used = draft.title, list(draft.after), set[int]()
    if (found := _AFTER_TITLE.fullmatch(title)) and (":" in found[2] or names.are_meant(found[3])):
        title, wanted = found[1], wanted + names.split(found[3])
    is_comparison = _BEFORE_LINE.search(draft.body)  # As in a bug report.
    for number, found in _matching(draft.body, _AFTER_LINE):
        if (":" in found[1] and not is_comparison) or names.are_meant(found[2]):
            for name in names.split(found[2]):
                # An export of the open issues lacks those that have been closed.
                is_issue = re.fullmatch(r"#\d+", name) and "after" not in found[0].lower()
                if is_issue and not names.find(name):
                    ignored.append(f"{name}, which {draft.id} depends on, and the list lacks")
                else:
                    wanted.append(name)
            used.add(number)
        elif ids := _LEADING_IDS.match(found[2]):  # As in "Depends on #1 for the name."
            wanted += filter(names.find, re.findall(_ID, ids[0]))
    if "\0" in title + draft.body:
        raise ValueError(f"the ticket {draft.id} has a NUL, which git does not take. Remove it")
    after = []
    for name in wanted:
        if len(earlier := names.find(name)) != 1:
            problem = "several tickets are" if earlier else "no ticket in the list is"
            raise ValueError(
                f'"{title}" ({draft.id}) comes after `{name}`, and {problem} called that.'
                f"{'' if earlier else names.hint(name)} Give an id or a whole title, or remove it"
            )
        after += [ticket.id for ticket in earlier if not ticket.is_done]
    return Ticket(draft.id, title, _without(draft.body, used), tuple(dict.fromkeys(after)))


def _matching(body: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
    code = lines_of_code(body)
    for number, line in enumerate(body.split("\n")):
        if number not in code and (found := pattern.fullmatch(line)):
            yield number, found


def _without(body: str, numbers: set[int]) -> str:
    lines = (line.rstrip() for n, line in enumerate(body.split("\n")) if n not in numbers)
    return "\n".join(lines).strip()


def _plain(name: str) -> str:
    return re.sub(r"^0+(?=\d+$)", "", " ".join(name.strip("\"'`#*. ").casefold().split()))


def _twins(tickets: Sequence[Ticket], key: str) -> tuple[Ticket, Ticket] | None:
    seen = dict[str, Ticket]()
    for ticket in tickets:
        if (first := seen.setdefault(getattr(ticket, key).casefold(), ticket)) is not ticket:
            return first, ticket
    return None
