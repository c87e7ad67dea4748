"""The requests that read runs, live or finished, and the one that deletes them."""

import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from creche.actors.adapter.dispatch import Dispatcher
from creche.actors.api.redaction import Redactor
from creche.actors.home import Home
from creche.actors.run.occupancy import occupied_worktrees
from creche.actors.run.published import Published
from creche.actors.run.registry import RunRegistry
from creche.actors.session.registry import require_hooks
from creche.actors.store.actor import Journal
from creche.actors.system.output import read_chunk
from creche.actors.workspace.workspaces import Workspaces
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, no_effect, no_run
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import FileChange
from creche.protocol.journal.parties import Discovery
from creche.protocol.present.report.page import page_of
from creche.protocol.present.report.summary import Circumstances, report_of
from creche.protocol.present.tree import RunTree, abridged, tree_of
from creche.protocol.present.views import RunSummary, summary_of, view_of
from creche.protocol.present.waits import needs_of
from creche.protocol.run.family import Family
from creche.protocol.run.rules import RUN_ID_LENGTH
from creche.protocol.run.state import RunState

Emit = Callable[[Any], Awaitable[None]]
# A program that embeds Creche may have had neither on the disk to begin with.
_INSTALLATION = [path for path in (sys.executable, __file__) if path and os.path.exists(path)]
_MANY_EVENTS = 1000  # A tree of more is built in a thread, or it would hold up every stop.
_MOST_RUNS_NAMED = 5
_QUOTED_ID_CHARS = 100
_PAGE_BYTES = 2**20
LOG_POLL_S = 0.1
_CHANGES_EVERY_S = 0.1
_SCAN_S = 20  # A report does without the files, rather than keep its reader longer.


@dataclass(frozen=True)
class Queries:
    """The handlers that read."""

    runs: RunRegistry
    published: Published
    journal: Journal
    dispatcher: Dispatcher
    workspaces: Workspaces
    redactor: Redactor
    home: Home
    clock: Callable[[], float]

    def status(self) -> wire.SupervisorStatus:
        status = wire.SupervisorStatus(
            pid=os.getpid(),
            version=wire.RELEASE,
            home=str(self.home.path),
            live_runs=len(self.published.live),
            store=self.journal.store.name,
        )
        if all(map(os.path.exists, _INSTALLATION)):
            return status
        gone = f"The daemon's own installation, in {sys.prefix}, has been removed."
        return replace(status, trouble=f"{gone} Run `creche shutdown`: every run is kept.")

    async def agents(self, request: wire.ListAgents) -> Discovery:
        env = os.environ if request.caller.env is None else request.caller.env
        context = self.dispatcher.contexts.at(request.caller.workspace or "/", env)
        if request.force:
            self.dispatcher.permits.forget_limits()
        return await self.dispatcher.agents.discover(context, request.force)

    async def target(self, run_id: str | None, own: Family | None, caller: wire.Caller) -> Family:
        """The run that a request names, or else that of the caller's session."""
        if run_id:
            return await self.runs.family(run_id)
        if own:
            return own
        require_hooks(caller)
        who = "This session has no run." if caller.session_id else "No run or session was named."
        folder = caller.workspace or ""
        here = [run for run in self.published.roots() if run.start.belongs_to(folder)]
        unfinished = ", ".join(f"{run.id} ({run.process})" for run in here[-_MOST_RUNS_NAMED:])
        if len(here) > _MOST_RUNS_NAMED:
            unfinished += " and more, which `creche runs` lists"
        remedy = (
            f"Unfinished in this folder: {unfinished}." if here else "`creche runs` lists them."
        )
        raise CrecheError(f"{who} Give a run's id. {remedy}", "not_found")

    async def run_id(self, prefix: str) -> str:
        """The id of the one run that begins with `prefix`."""
        if self.published.find(prefix):
            return prefix
        found: Sequence[str] = []
        if prefix.isalnum() and len(prefix) <= RUN_ID_LENGTH:
            found = await self.journal.call(self.journal.store.ids_from, prefix)
        match found:
            case [run_id]:
                return run_id
            case []:
                raise no_run(prefix[:_QUOTED_ID_CHARS])
            case several:
                raise CrecheError(f"`{prefix}` could be {', '.join(several)}. Give more of it.")

    async def effect_id(self, given: str) -> str:
        """An effect's whole id, from one that may have only the beginning of its run's."""
        prefix, _, number = given.rpartition("-")
        try:
            if number.isalnum():
                return f"{await self.run_id(prefix)}-{number}"
        except CrecheError as error:
            if error.code != "not_found":
                raise
        raise no_effect(given[:_QUOTED_ID_CHARS])

    async def tree(self, run_id: str, person: bool) -> RunTree:
        events: list[ev.Event] = []
        await self.journal.read(run_id, lambda page: events.extend(map(abridged, page.events)))
        children = {}
        for child_id in _child_run_ids(events):
            try:
                children[child_id] = await self.tree(child_id, person)
            except CrecheError as error:
                if error.code != "not_found":  # It has not started, or never did.
                    raise
        family = await self.runs.family(run_id)
        if events[-1].seq == family.head.seq:  # Otherwise the journal may have counted them.
            events = [*events, *family.head.accruing.values()]

        def build() -> RunTree:
            return tree_of(view_of(family, person=person), summary_of(family), events, children)

        tree = await trio.to_thread.run_sync(build) if len(events) > _MANY_EVENTS else build()
        tree = replace(tree, forked_from=await self._forked_from(family.head))
        return await self.redactor.tree(family.head, tree)

    async def report(self, run_id: str, stranded: str | None = None) -> wire.Reported:
        """The run's report. It asks no actor, so the run's own cleanup may call it."""
        run = await self.runs.state(run_id)
        files = None
        files_unknown = None
        try:
            files = await self._changed_files(run)
        except (CrecheError, OSError) as error:
            files_unknown = str(error)
        family = await self.runs.family(run_id)
        journals = await self.redactor.journals(run, await self._journals(run_id))
        earlier = await self._forked_from(family.head)
        known = Circumstances(
            now=self.clock(),
            files=files,
            files_unknown=files_unknown,
            forked_from={key: other.cost if other else None for key, other in earlier.items()},
            lacks_environment=family.lacks_environment,
            stranded=stranded,
        )

        def write() -> wire.Reported:
            report = report_of(journals, known)
            return wire.Reported(report, page_of(report))

        return await trio.to_thread.run_sync(write)  # A long journal must not hold up the runs.

    async def _journals(self, run_id: str) -> list[list[ev.Event]]:
        """The run's journal, and then those of its descendants that have started."""
        journals = [await self.journal.events(run_id)]
        for events in journals:
            for child_id in _child_run_ids(events):
                try:
                    journals.append(await self.journal.events(child_id))
                except CrecheError as error:
                    if error.code != "not_found":
                        raise
        return journals

    async def _changed_files(self, run: RunState) -> tuple[FileChange, ...]:
        """What changed in the workspace. If that is not known, the error says why."""
        if run.start.ancestors:
            raise CrecheError(f"They are recorded for the whole of run {run.root_id}.")
        with trio.move_on_after(_SCAN_S):
            change = await self.workspaces.whole_change(run)
            return change.files
        raise CrecheError(f"Reading the workspace took more than {_SCAN_S} s.")

    async def _forked_from(self, fork: RunState) -> dict[str, RunSummary | None]:
        """The runs that a fork goes on from. None stands for one that has been pruned."""
        earlier: dict[str, RunSummary | None] = {}
        run: RunState | None = fork
        while run and (run_id := run.start.forked_from):
            run = await self.runs.find(run_id)
            earlier[run_id] = summary_of(Family((run,))) if run else None
        return earlier

    async def summaries(self, request: wire.ListRuns) -> list[RunSummary]:
        limit = request.limit
        if request.statuses:  # Any live run may turn out to have another status by now.
            limit += len(self.published.live)
        stored = await self.journal.call(
            self.journal.store.summaries, request.workspace, request.statuses, limit
        )
        summaries = [self._freshened(summary) for summary in stored]
        if request.statuses:
            summaries = [summary for summary in summaries if summary.status in request.statuses]
        return summaries[: request.limit]

    def _freshened(self, stored: RunSummary) -> RunSummary:
        """A live run's summary as it is now, which takes in its child runs."""
        run = self.published.live.get(stored.run_id)
        if not run or run.id in self.published.troubles:
            return stored
        return summary_of(self.published.family(run))

    async def prune(self, request: wire.Prune) -> list[str]:
        before = self.clock() - request.older_than_s

        def prune(kept: list[str], dry_run: bool) -> Awaitable[list[str]]:
            return self.journal.call(self.journal.store.prune, before, dry_run, kept)

        kept: list[str] = []
        while True:  # A fork's results name files of the run that it goes on from.
            old = await prune(kept, dry_run=True)
            needed = [run_id for run_id in old if await self._has_a_fork_besides(run_id, old)]
            needed += [run_id for run_id in old if occupied_worktrees(self.home, run_id)]
            if not needed:
                break
            kept += needed
        if request.dry_run:
            return old
        pruned = await prune(kept, dry_run=False)
        problems = []
        for run_id in pruned:
            self.runs.forget(run_id)
            try:
                await self.workspaces.delete(run_id)
            except CrecheError as error:
                problems.append(str(error))
        if problems:
            raise CrecheError("\n".join(problems), "unavailable")
        return pruned

    async def _has_a_fork_besides(self, run_id: str, others: Sequence[str]) -> bool:
        forks = [fork for fork in self.workspaces.forks_of(run_id) if fork not in others]
        return any([await self.runs.find(fork) for fork in forks])

    async def events(self, request: wire.Events, emit: Emit) -> None:
        """Sends a journal. It is read page by page, so a slow reader costs no memory."""
        after = request.after
        run = await self.runs.state(request.run_id)
        while True:
            change = self.published.next_change(run.root_id)
            page, _, has_more = await self.journal.call(self.journal.store.page, run.id, after)
            for batch in _batches(page):
                await emit(batch)
            after += len(page)
            if has_more:
                continue
            if run.finished or not request.follow or (page and isinstance(page[-1], ev.Final)):
                return
            await change.wait()
            run = self.published.find(run.id) or run

    async def logs(self, request: wire.Logs, emit: Emit) -> None:
        path = await self.log_of(request.effect_id)
        offset = request.offset
        while True:
            grows = self.is_growing(request.effect_id)
            chunk = await trio.to_thread.run_sync(read_chunk, path, offset)
            offset = chunk.offset
            if chunk.text:
                await emit(chunk)
            elif request.follow and grows:
                await trio.sleep(LOG_POLL_S)
            else:
                return

    def is_growing(self, effect_id: str) -> bool:
        """Whether an effect's log may yet get longer."""
        run = self.published.live.get(ev.run_of(effect_id))
        return bool(run and (effect_id in run.pending or effect_id in run.services))

    async def log_of(self, effect_id: str) -> Path:
        """The file for an effect's output. Raises CrecheError if this supervisor cannot have it."""
        path = self.home.log_of(effect_id)
        events = await self.journal.call(self.journal.store.events_about, effect_id)
        if path.exists():
            return path
        if not events:
            raise no_effect(effect_id)
        if self.journal.store.shared and not self.published.find(ev.run_of(effect_id)):
            where = "If it printed anything, ask the supervisor that ran it."
            raise CrecheError(f"This supervisor has no log of {effect_id}. {where}", "not_found")
        return path

    async def changes(self, person: bool, emit: Emit) -> None:
        """Sends every unfinished root run, and from then on each that changes."""
        changed = set(await self.journal.call(self.journal.store.unfinished))
        self.published.listeners.append(changed.add)
        try:
            while True:
                next_change = self.published.next_change()
                roots = list(changed)
                changed.clear()
                news = [item for root in roots if (item := await self._change_of(root, person))]
                for batch in _batches(news) or [[]]:
                    await emit(batch)
                await next_change.wait()
                await trio.sleep(_CHANGES_EVERY_S)
        finally:
            self.published.listeners.remove(changed.add)

    async def _change_of(self, root_id: str, person: bool) -> wire.RunChange | None:
        try:
            family = await self.runs.family(root_id)
        except CrecheError:
            return None
        view = view_of(family, person=person)
        return wire.RunChange(
            run=summary_of(family),
            questions=tuple(effect for effect in view.pending_effects if effect.is_question),
            waiting_for=view.waiting_for,
            has_environment=family.has_environment,
            needs=tuple(needs_of(family)),
        )


def _child_run_ids(events: Sequence[ev.Event]) -> list[str]:
    requests = (event for event in events if isinstance(event, ev.EffectRequested))
    return [asked.child_run_id for asked in requests if asked.child_run_id]


def _batches(items: list[Any]) -> list[list[Any]]:
    """The items, in lists that are each small enough for a frame."""
    batches: list[list[Any]] = []
    size = _PAGE_BYTES
    for item in items:
        if size >= _PAGE_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(item)
        size += len(msgspec.json.encode(item))
    return batches
