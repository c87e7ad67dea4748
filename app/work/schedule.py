"""Starts each ticket of a list in its turn, and takes up what the person changes meanwhile.

    work_through ─┬─ a turn: ticket 1 ─── a turn: ticket 3, which comes after 1
                  ├─ a turn: ticket 2
                  └─ the watch: an edit ─┬─ a turn: ticket 4, which was added
                                         └─ the watch

There is a branch of the process for each ticket that is ready. It waits for a slot, and only then
takes a ticket, so it takes what the list says at that moment.
"""

import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from creche import Context, TaskFailed, Verdict
from creche.tickets import (
    ListSource,
    Ticket,
    TicketList,
    find_landed,
    locate_list,
    read_tickets,
    reread_tickets,
)
from creche.work.lineup import Lineup, Result
from creche.work.wording import named

__all__ = ["Lineup", "Result", "Schedule"]

_Turn = Coroutine[Any, Any, None]


class _Idle(Exception):
    """No ticket is at work or ready. It ends the watch, wherever among the branches that is."""


class Schedule:
    """The tickets at `path`, of which `limit` are worked on at once."""

    _source: ListSource
    _stamp: str  # What `ctx.watch` gave before the list was last read.
    _branch: str
    _do: Callable[[Ticket], Awaitable[Result]]

    def __init__(self, ctx: Context, path: str, limit: int) -> None:
        self.lineup = Lineup()
        self._ctx = ctx
        self._path = path
        self._limit = limit
        self._problem: str | None = None  # Why the latest edit could not be used.
        self._queued = 0  # The turns that wait for a slot,
        self._unfinished = 0  # and those together with the ones that have a ticket.

    async def read(self) -> TicketList:
        """The list, at the run's start. Raises TaskFailed if it cannot be used."""
        self._source = await self._ctx.step(locate_list, self._path)
        self._stamp = await self._ctx.watch(self._source.path)
        listed: TicketList = await self._ctx.step(read_tickets, self._path)
        self._warn_of_ignored(listed)
        return listed

    async def work_through(self, branch: str, do: Callable[[Ticket], Awaitable[Result]]) -> None:
        """Have `do` land each ticket on `branch`, once those that it comes after are in."""
        self._branch = branch
        self._do = do
        if not self.lineup.pending:
            return
        await self._catch_up()
        while turns := self._new_turns():
            with contextlib.suppress(_Idle):
                await self._ctx.parallel(*turns, self._watch())
            await self._catch_up()
        if self._problem:
            self._ctx.warn(f"The last edit of the list was not taken up. {self._problem}")
        for ticket in list(self.lineup.pending.values()):
            reason = f"It comes after {', '.join(self.lineup.lacked_by(ticket))}, which is not in."
            self.lineup.begin(ticket)
            self._end(ticket, Result(ticket.id, ticket.title, "blocked", reason=reason))

    def _new_turns(self) -> list[_Turn]:
        """A turn for each ready ticket that none is waiting to take."""
        count = max(len(list(self.lineup.ready())) - self._queued, 0)
        self._queued += count
        self._unfinished += count
        return [self._take_a_turn() for _ in range(count)]

    async def _take_a_turn(self) -> None:
        async with self._ctx.slot("tickets", self._limit):
            self._queued -= 1
            if ticket := next(self.lineup.ready(), None):
                self.lineup.begin(ticket)
                self._record(ticket, "begun", effect_id=self._ctx.last_effect_id)
                self._end(ticket, await self._do(ticket))
        turns = self._new_turns()
        self._unfinished -= 1
        if not self._unfinished:
            raise _Idle
        await self._ctx.parallel(*turns)

    async def _watch(self) -> None:
        turns: list[_Turn] = []
        while not turns:
            try:
                stamp = await self._ctx.watch(self._source.path, since=self._stamp)
            except TaskFailed as error:  # The tickets at work must not end with it.
                self._ctx.warn(f"Edits of the list now wait until no ticket is at work. {error}")
                return
            await self._read_again(stamp)
            turns = self._new_turns()
        await self._ctx.parallel(*turns, self._watch())

    async def _catch_up(self) -> None:
        """Take up an edit that no watch has reported, once it has settled."""
        path = self._source.path
        if await self._ctx.watch(path) != self._stamp:
            await self._read_again(await self._ctx.watch(path, since=""))  # No stamp is empty.

    async def _read_again(self, stamp: str) -> None:
        """Follow the list. Nothing changes before the last await, since it may be cancelled."""
        try:
            listed = await self._ctx.step(reread_tickets, self._source)
            if isinstance(listed, TicketList):
                self._follow(listed, await self._commits_of_new(listed))
            self._problem = listed if isinstance(listed, str) else None
        except TaskFailed as error:
            self._problem = str(error)
        if self._problem:
            self._ctx.log(f"The run goes on with the list as it was. {self._problem}")
        self._stamp = stamp

    async def _commits_of_new(self, listed: TicketList) -> dict[str, str]:
        """Those that the branch has already, of the tickets that are new to this run."""
        known = self.lineup.begun.keys() | self.lineup.pending.keys()
        new = [ticket for ticket in listed.tickets if ticket.digest not in known]
        return await self._ctx.step(find_landed, new, f"refs/heads/{self._branch}") if new else {}

    def _follow(self, listed: TicketList, commits: dict[str, str]) -> None:
        """Bring the lineup in step with the list, and say what that has changed."""
        lineup = self.lineup
        was_pending = list(lineup.pending.values())
        was_unlisted = lineup.unlisted()
        self._warn_of_ignored(listed)
        lineup.follow(listed, commits)
        changes = {
            "Taken up from the list": _only_in(lineup.pending.values(), was_pending),
            "No longer to do": _only_in(was_pending, lineup.pending.values()),
            "At work already, so going on as before": _only_in(lineup.unlisted(), was_unlisted),
        }
        for what, tickets in changes.items():
            if tickets:
                self._ctx.log(f"{what}: {named(tickets)}.")

    def _warn_of_ignored(self, listed: TicketList) -> None:
        for sentence in listed.ignored:
            if sentence not in self.lineup.listed.ignored:
                self._ctx.warn(f"{sentence}.")

    def _end(self, ticket: Ticket, result: Result) -> None:
        self.lineup.end(result)
        outcome = "accepted" if result.status == "merged" else result.status
        self._record(ticket, outcome, text=result.reason, notes=tuple(result.notes))
        about = f'{ticket.id} {result.status}: "{ticket.title}".'
        if result.commit:
            self._ctx.log(f'{ticket.id} is merged, as {result.commit:.12}: "{ticket.title}"')
        elif result.status == "unneeded":
            self._ctx.log(about)
        else:
            self._ctx.warn(f"{about} {result.reason}", retry=True)

    def _record(self, ticket: Ticket, outcome: Any, **fields: Any) -> None:
        """Journal where a ticket stands, for `creche backlog`."""
        fields |= {"work": ticket.id, "title": ticket.title, "digest": ticket.digest}
        self._ctx.record(Verdict(gate="schedule", outcome=outcome, **fields))


def _only_in(these: Iterable[Ticket], those: Iterable[Ticket]) -> list[str]:
    digests = {ticket.digest for ticket in those}
    return [f'{ticket.id} "{ticket.title}"' for ticket in these if ticket.digest not in digests]
