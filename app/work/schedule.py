"""Starts each ticket of a list in its turn, and takes up what the person changes meanwhile.

    work_through ─┬─ a turn: ticket 1 ─── a turn: ticket 3, which comes after 1
                  ├─ a turn: ticket 2
                  └─ the watch: an edit ─┬─ a turn: ticket 4, which was added
                                         └─ the watch

There is a branch of the process for each ticket that is ready. It waits for a slot, and only then
takes a ticket, so it takes what the list says at that moment. Branches nest only where they must,
since the journal spells out each effect's place among them.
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
_MOST_UNSETTLED_S = 300  # For a run with nothing else to do to wait for its list to stay as it is.


class _Idle(Exception):
    """No turn is left. It ends the watch, wherever among the branches that is."""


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
        while self.lineup.ready:
            with contextlib.suppress(_Idle):
                await self._ctx.parallel(*self._new_turns(), self._watch())
            if not self.lineup.ready:
                await self._catch_up()
        if self._problem:
            self._ctx.warn(f"The last edit of the list was not taken up. {self._problem}")
        for ticket in self.lineup.pending.values():
            reason = f"It comes after {', '.join(self.lineup.lacked_by(ticket))}, which is not in."
            self._end(Result(ticket.id, ticket.title, "blocked", reason=reason))

    @property
    def _unclaimed(self) -> int:
        """How many ready tickets no turn is waiting to take."""
        return max(len(self.lineup.ready) - self._queued, 0)

    def _new_turns(self) -> list[_Turn]:
        count = self._unclaimed
        self._queued += count
        self._unfinished += count
        return [self._take_a_turn() for _ in range(count)]

    async def _take_a_turn(self) -> None:
        """Do a ticket, and then those that it has made ready."""
        await self._do_the_next()
        while self._unclaimed == 1:
            self._queued += 1
            await self._do_the_next()
        self._unfinished -= 1
        if not self._unfinished:
            raise _Idle
        await self._ctx.parallel(*self._new_turns())

    async def _do_the_next(self) -> None:
        async with self._ctx.slot("tickets", self._limit):
            self._queued -= 1
            if not self.lineup.ready:  # An edit has taken its ticket away.
                return
            ticket = self.lineup.begin()
            self._record(ticket, "begun", effect_id=self._ctx.last_effect_id)
            result = await self._do(ticket)
            outcome = "accepted" if result.status == "merged" else result.status
            self._record(ticket, outcome, text=result.reason, notes=tuple(result.notes))
            self._end(result)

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
        if await self._ctx.watch(path) == self._stamp:
            return
        settled = self._ctx.watch(path, since="")  # No stamp is empty.
        if stamp := await self._ctx.race(settled, self._ctx.sleep(_MOST_UNSETTLED_S)):
            await self._read_again(stamp)
        else:
            self._problem = f"{self._path} keeps changing."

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

    def _end(self, result: Result) -> None:
        self.lineup.end(result)
        about = f'{result.id} {result.status}: "{result.title}".'
        if result.commit:
            self._ctx.log(f'{result.id} is merged, as {result.commit:.12}: "{result.title}"')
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
