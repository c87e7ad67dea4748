"""Makes tickets of drafts: gives each its id, and works out which tickets it comes after."""

import contextlib
import graphlib
import itertools
import re
from collections.abc import Callable, Sequence

from creche._tickets.draft import Draft, Notices, Reading, paragraphs
from creche._tickets.links import take_earlier, take_id
from creche._tickets.names import TicketNames
from creche._tickets.ticket import Ticket, TicketList, digest_of

_Graph = dict[Draft, list[Draft]]  # Each open draft, with those that it comes after.
_TICKED = re.compile(r"^(\s*(?:[-+*]|\d+[.)]) +)\[[xX]\]", re.MULTILINE)


def in_order(reading: Reading) -> TicketList:
    """The tickets, each with its `after`. Raises ValueError, which names those at fault."""
    drafts = reading.drafts
    notices = reading.notices
    for draft in drafts:
        take_id(draft)
    with_own_id = {draft for draft in drafts if draft.id or draft.is_named}
    for draft in drafts:
        draft.id = draft.id or draft.number

    graph = _graph(drafts, notices)
    _leave_out_followers(graph)
    graph = _among_tickets(graph)
    _add_steps(graph)

    for draft in drafts:
        if draft.is_open:
            for field in draft.unread:
                notices.add("These fields are not read", field)
        elif draft.why_left_out:
            name = f"{draft.id} ({draft.title})" if draft in with_own_id else draft.title
            notices.add(f"Left out, as {draft.why_left_out}", name)
    tickets = [_ticket(draft, graph[draft], draft in with_own_id) for draft in graph]
    done = [_ticket(draft, [], draft in with_own_id) for draft in drafts if draft.is_done]
    for ticket in tickets:
        if "\0" in ticket.text + ticket.context + reading.context:
            raise ValueError(f"there is a NUL in or around the ticket {ticket.id}. Remove it")
    _require_distinct(tickets, lambda ticket: ticket.id.casefold())
    _require_distinct(tickets, lambda ticket: ticket.digest)
    return TicketList(tickets, notices.sentences(), done, reading.context)


def _graph(drafts: Sequence[Draft], notices: Notices) -> _Graph:
    """The order that the list states."""
    names = TicketNames(drafts)
    graph: _Graph = {}
    for draft in drafts:
        if draft.is_open:
            earlier = take_earlier(draft, names, notices)
            graph[draft] = [other for other in earlier if not other.is_test_first]
        else:
            with contextlib.suppress(ValueError):  # What it came after may be gone by now.
                take_earlier(draft, names, Notices())
    for draft in drafts:
        for name in (name for text in draft.blocks for name in names.split(text)):
            for later in names.find(name):
                if later in graph:
                    graph[later].append(draft)
    parents = {d: found[0] for d in graph if d.parent and (found := names.find(d.parent))}
    _add_families(graph, parents)
    return graph


def _add_families(graph: _Graph, parents: dict[Draft, Draft]) -> None:
    """A child waits for all that its parent waits for, and the parent waits for its children."""
    for child, parent in parents.items():
        whole = paragraphs(f"It is a part of {parent.id}: {parent.title}", parent.body)
        child.context = paragraphs(child.context, whole)
        if parent.why_left_out:
            child.why_left_out = "it is a part of a ticket that is left out"
        graph[child] += [other for other in graph.get(parent, []) if other not in parents]
    for child, parent in parents.items():
        if parent in graph and parent not in graph[child]:
            graph[parent].append(child)
    for draft in graph.keys() - parents.values():
        if draft.is_epic:
            draft.why_left_out = "it is an epic, with no open ticket in the list"


def _leave_out_followers(graph: _Graph) -> None:
    """Leave out what needs a ticket that is left out, since that work will not be there."""
    for draft in _sorted(graph):
        if draft.is_open and any(other.why_left_out for other in graph[draft]):
            draft.why_left_out = "it comes after a ticket that is left out"


def _among_tickets(graph: _Graph) -> _Graph:
    """The graph of the open tickets alone. To come after an epic is to come after its children."""

    def tickets_in(drafts: Sequence[Draft]) -> list[Draft]:
        parts = (tickets_in(graph[d]) if d.is_epic else [d] for d in drafts if d.is_open)
        return list(itertools.chain(*parts))

    return {d: tickets_in(earlier) for d, earlier in graph.items() if d.is_open and not d.is_epic}


def _add_steps(graph: _Graph) -> None:
    """Have each step of a plan follow the one before. What the list states outranks that."""
    ranks: dict[Draft, tuple[float, int]] = {}
    for draft in _sorted(graph):
        if draft.step is not None:
            stated = [(ranks[other][0], ranks[other][1] + 1) for other in graph[draft]]
            ranks[draft] = max([(draft.step, 0), *stated])
    ranked = sorted((draft for draft in graph if draft in ranks), key=ranks.__getitem__)
    steps = [list(step) for _, step in itertools.groupby(ranked, ranks.__getitem__)]
    for before, step in itertools.pairwise(steps):
        for draft in step:
            graph[draft] += before


def _sorted(graph: _Graph) -> list[Draft]:
    """The drafts, each behind those that it comes after."""
    try:
        return [d for d in graphlib.TopologicalSorter(graph).static_order() if d in graph]
    except graphlib.CycleError as error:
        circle = " comes after ".join(map(_described, reversed(error.args[1])))
        raise ValueError(f"the tickets wait in a circle: {circle}. Remove an `after`") from None


def _ticket(draft: Draft, earlier: Sequence[Draft], has_own_id: bool) -> Ticket:
    # Ticking one of its steps does not make it another ticket.
    words = _TICKED.sub(r"\1[ ]", f"{draft.title}\n\n{draft.body}")
    texts = [f"{draft.scope} {words}"]
    if draft.former_text:
        texts += [draft.former_text, _without(draft.former_text, draft.removed)]
    return Ticket(
        draft.id,
        draft.title,
        draft.body if draft.is_open else "",  # An export's closed issues may be most of its bytes.
        after=tuple(dict.fromkeys(other.id for other in earlier)),
        reference=draft.reference,
        has_own_id=has_own_id,
        context=draft.context if draft.is_open else "",
        known_by=tuple(dict.fromkeys(map(digest_of, texts))),
        step_digest=digest_of(f"{draft.lead_up} {words}") if draft.lead_up else "",
        parts=tuple(map(digest_of, draft.former_parts)),
    )


def _without(text: str, parts: Sequence[str]) -> str:
    for part in parts:
        text = text.replace(part, " ", 1)
    return text


def _require_distinct(tickets: Sequence[Ticket], key: Callable[[Ticket], str]) -> None:
    seen: dict[str, Ticket] = {}
    for ticket in tickets:
        first = seen.setdefault(key(ticket), ticket)
        if first is not ticket:
            both = f"{_described(first)} and {_described(ticket)}"
            raise ValueError(f"{both} have the same id or words. Change one")


def _described(ticket: Ticket | Draft) -> str:
    return f'"{ticket.title}" ({ticket.id})'
