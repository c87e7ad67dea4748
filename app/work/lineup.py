"""A run's tickets, kept in step with a list that the person goes on editing. It does no I/O.

A ticket that has not begun is whatever the list last said. One that has begun goes on as it was.
Tickets are known by their digests, since an id may be only a place in the list. So a reworded
ticket is a new one, as it would be to the next run.
"""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec.structs import replace

from creche.tickets import Ticket, TicketList


class Result(msgspec.Struct):
    id: str
    title: str
    status: Literal["merged", "unneeded", "failed", "blocked", "declined"]
    commit: str | None = None
    reason: str = ""
    proof: str | None = None  # These three are only of work that this run has judged.
    summary: str | None = None  # The author's,
    notes: list[str] = []  # and the reviewer's.


@dataclass
class Lineup:
    """The tickets that have begun, and those that are to. Each keeps one id for the whole run."""

    listed: TicketList = field(default_factory=lambda: TicketList([]))
    begun: dict[str, Ticket] = field(default_factory=dict)  # By digest,
    pending: dict[str, Ticket] = field(default_factory=dict)  # as are these, in the list's order.
    results: dict[str, Result] = field(default_factory=dict)  # By id, in the order of ending.
    ready: list[Ticket] = field(default_factory=list)  # The pending that could begin, in order.
    # By a ticket's digest, the ids of those that must end before it begins, in whatever way.
    _behind: dict[str, list[str]] = field(default_factory=dict)
    # These three spare an ending ticket a look at all the others. `_index` makes them.
    _places: dict[str, int] = field(default_factory=dict)  # By digest,
    _awaited: dict[str, set[str]] = field(default_factory=dict)  # as are the ids that each lacks.
    _followers: dict[str, list[Ticket]] = field(default_factory=dict)  # By the id that they lack.

    def follow(self, listed: TicketList, commits: Mapping[str, str]) -> None:
        """Take the list as it now is. `commits` are of tickets that the branch has, by its ids."""
        self.listed = listed
        ids = self._ids_in_run()
        unlisted = self.unlisted()
        was_pending = self.pending
        self.pending = {}
        for ticket in listed.tickets:
            digest = ticket.digest
            if digest in self.begun:
                continue
            after = tuple(ids[name] for name in ticket.after)
            lined_up = replace(ticket, id=ids[ticket.id], after=after)
            if commit := commits.get(ticket.id):
                self.begun[digest] = lined_up
                reason = "An earlier run landed it."
                self.results[lined_up.id] = Result(
                    lined_up.id, ticket.title, "merged", commit, reason
                )
                continue
            self.pending[digest] = lined_up
            if digest in was_pending:
                earlier = [old.id for old in unlisted if old.id in was_pending[digest].after]
            else:
                earlier = [old.id for old in unlisted if self._may_reword(ticket, old)]
            self._behind.setdefault(digest, []).extend(earlier)
        self._index()

    def begin(self) -> Ticket:
        """Take the first ticket that is ready."""
        ticket = self.ready.pop(0)
        self.begun[ticket.digest] = self.pending.pop(ticket.digest)
        return ticket

    def end(self, result: Result) -> None:
        """Note a ticket's result, which may make its followers ready."""
        self.results[result.id] = result
        for follower in self._followers.pop(result.id, ()):
            awaited = self._awaited[follower.digest]
            if self._is_in(result.id) or result.id not in follower.after:
                awaited.remove(result.id)
            if not awaited:
                bisect.insort(self.ready, follower, key=lambda ticket: self._places[ticket.digest])

    def lacked_by(self, ticket: Ticket) -> list[str]:
        """The ids of those that it comes after, and that are not in."""
        return [name for name in ticket.after if not self._is_in(name)]

    def unlisted(self) -> list[Ticket]:
        """The tickets at work that have been checked off, removed or reworded."""
        listed = {ticket.digest for ticket in self.listed.tickets}
        gone = (ticket for digest, ticket in self.begun.items() if digest not in listed)
        return [ticket for ticket in gone if ticket.id not in self.results]

    def listed_ids(self) -> list[str]:
        """The ids, in this run, of the tickets that the list now has."""
        known = self.begun | self.pending
        return [known[ticket.digest].id for ticket in self.listed.tickets]

    def in_order(self) -> list[Result]:
        """The results in the list's order. Those of tickets that have left it come first."""
        places = {name: place for place, name in enumerate(self.listed_ids())}
        return sorted(self.results.values(), key=lambda result: places.get(result.id, -1))

    def _index(self) -> None:
        self._places = {digest: place for place, digest in enumerate(self.pending)}
        self._followers = {}
        for digest, ticket in self.pending.items():
            at_work = (name for name in self._behind[digest] if name not in self.results)
            self._awaited[digest] = {*self.lacked_by(ticket), *at_work}
            for name in self._awaited[digest]:
                self._followers.setdefault(name, []).append(ticket)
        self.ready = [
            ticket for digest, ticket in self.pending.items() if not self._awaited[digest]
        ]

    def _is_in(self, name: str) -> bool:
        return name in self.results and self.results[name].status in ("merged", "unneeded")

    def _ids_in_run(self) -> dict[str, str]:
        """By the list's ids. A new ticket whose id is taken gets a part of its digest too."""
        listed = {ticket.digest: ticket.id for ticket in self.listed.tickets}
        known = self.begun | {d: ticket for d, ticket in self.pending.items() if d in listed}
        taken = {ticket.id.casefold() for ticket in known.values()}
        ids = {}
        for digest, name in listed.items():
            if digest in known:
                ids[name] = known[digest].id
            else:
                ids[name] = f"{name}-{digest:.6}" if name.casefold() in taken else name
        return ids

    def _may_reword(self, new: Ticket, old: Ticket) -> bool:
        """Whether one may be the other in new words. Side by side, both would do the same work."""
        if any(done.digest == old.digest for done in self.listed.done):
            return False
        if new.has_own_id and old.has_own_id:
            return old.id in (new.id, f"{new.id}-{old.digest:.6}")
        return True
