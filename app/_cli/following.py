"""Follows a run to its end in a terminal: progress on stderr, and questions to the person."""

import contextlib
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

import click
import trio

from creche._cli import reports
from creche._cli.console import Console
from creche._cli.questions import TerminalQuestion
from creche._cli.standstill import Standstill
from creche._cli.terminal import dim
from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.client.connection import Connection
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import shorten
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.present.descriptions import DescribedEvent, describe
from creche.protocol.present.phrases import duration, is_cut, one_line, printable
from creche.protocol.present.transcript import Entry, joined, latest_action
from creche.protocol.present.tree import Node, nodes_of
from creche.protocol.present.verdicts import is_news, line_of
from creche.protocol.present.views import RunView
from creche.protocol.run import state
from creche.protocol.run.pending import EffectState

# The kinds of event that get a line of their own.
_SHOWN = ("fallback", "message", "answer", "delivery", "take-over", "retry", "cut-off")
_CATCH_UP_S = 2
_BRIEF_CATCH_UP_S = 0.1  # For a run whose journal has no end to reach.
_CHILD_POLL_S = 0.1
_TICK_S = 0.25
_NAMED_IN_STATUS = 5
_NAME_CHARS = 40  # Of a task in the status line, when its agent's action follows.
_RECENT_BYTES = 2**16  # Of an agent's output, in which to look for its latest action.
_STILL_STARTING = "It stops as soon as it has started. Ctrl-C again leaves, and lets it run."


class Follower:
    """Prints the events of a run and its children, and puts their questions to the person.

    A signal pauses the run, or cancels one in its preflight, unless it `only_watches`. `is_quiet`
    leaves out results. With `only_preflight`, it leaves once that has passed.
    """

    def __init__(
        self,
        connection: Connection,
        caller: wire.Caller,
        no_input: bool,
        only_watches: bool = False,
        is_quiet: bool = False,
        only_preflight: bool = False,
    ) -> None:
        self.interrupted = False
        self.needs_a_person = False  # Why it stopped, with `no_input`.
        self.has_passed = False  # It has seen the run's preflight pass.
        self.warned: set[str] = set()
        self._connection = connection
        self._caller = caller
        self._no_input = no_input
        self._only_watches = only_watches
        self._is_quiet = is_quiet
        self._only_preflight = only_preflight
        self._left = trio.Event()  # The person has stopped watching.
        self._console = Console()
        self._runs: dict[str, state.RunState] = {}
        self._standstill = Standstill(connection, caller, self._runs)
        # The events so far of each pending effect, and of each run's present cleanup.
        self._open: dict[str, list[ev.Event]] = {}
        # These are by effect. That of an agent's question is its task.
        self._unasked: dict[str, EffectState] = {}
        self._asking: dict[str, trio.CancelScope] = {}
        self._actions: dict[str, str] = {}
        self._shown: dict[str, trio.Event] = {}  # By run: its last event has been printed.
        self._has_cut = False

    async def follow(self, run_id: str, signals: AsyncIterator[int]) -> RunView:
        async with nursery_until_exit() as self._nursery:
            self._watch(run_id, indent="")
            self._nursery.start_soon(self._obey_signals, run_id, signals)
            if self._console.is_live:
                self._nursery.start_soon(self._tick)
            view = await self._last_view(run_id)
            is_brief = view.status == "paused" or self._left.is_set()
            with trio.move_on_after(_BRIEF_CATCH_UP_S if is_brief else _CATCH_UP_S):
                await self._catch_up()
        self._console.show_status("")
        if self._has_cut:
            self._console.say(reports.where_the_rest_is(run_id, has_children=len(self._runs) > 1))
        return view

    async def _last_view(self, run_id: str) -> RunView:
        """The view when the run ends, pauses or stands still, or when the person leaves."""
        views: list[RunView] = []

        async def stand_still() -> None:
            views.append(await self._standstill.wait(run_id))
            self.needs_a_person = True
            nursery.cancel_scope.cancel()

        async def leave() -> None:
            await self._left.wait()
            views.append(await self._connection.ask(wire.Show(run_id, caller=self._caller)))
            nursery.cancel_scope.cancel()

        async with nursery_until_exit() as nursery:
            nursery.start_soon(leave)
            if self._no_input:
                nursery.start_soon(stand_still)
            views.append(await self._connection.ask(wire.Wait(run_id, caller=self._caller)))
        return views[0]

    async def _catch_up(self) -> None:
        """Waits until all that has ended is printed. Printing one run may bring its children in."""
        waiting = {key for key, run in self._runs.items() if self.needs_a_person and not run.ending}
        while behind := [e for k, e in self._shown.items() if not (e.is_set() or k in waiting)]:
            await behind[0].wait()

    def _watch(self, run_id: str, indent: str, asked_by: str | None = None) -> None:
        """Begins to print a run. `asked_by` is the effect that a child run is for."""
        self._shown[run_id] = trio.Event()
        self._nursery.start_soon(self._show, run_id, indent, asked_by)

    async def _show(self, run_id: str, indent: str, asked_by: str | None) -> None:
        async def take(page: list[ev.Event]) -> None:
            for event in page:
                if self._only_preflight and self.has_passed and not self.interrupted:
                    self._fold(event, run_id)
                else:
                    self._take(event, run_id, indent)
            self._put_questions()
            self._standstill.look_again()
            is_followed = asked_by or self.interrupted or self._runs[run_id].ending
            if self._only_preflight and self.has_passed and not is_followed:
                self._left.set()

        while True:
            may_yet_start = asked_by in self._open
            try:
                await self._connection.stream(wire.Events(run_id, follow=True), take)
                break
            except CrecheError as error:
                if error.code != "not_found":
                    return  # Waiting for the run's end meets the same trouble, and reports it.
            if not may_yet_start:
                break
            await trio.sleep(_CHILD_POLL_S)
        self._shown[run_id].set()

    def _take(self, event: ev.Event, run_id: str, indent: str) -> None:
        warnings = self._fold(event, run_id)
        cleanup = f"cleanup of {run_id}"
        match event:
            case ev.EffectRequested() if event.kind not in ("slot", "watch"):
                self._begin(event, run_id, indent)
            case ev.CostRecorded():
                self._open[event.effect_id].append(event)
            case ev.Logged(is_warning=False):
                self._console.say(indent + printable(event.text))
            case ev.Judged() if is_news(event.verdict) and not self._is_quiet:
                self._say_cut(indent + line_of(event.verdict))
            case ev.CleanupStarted():
                self._open[cleanup] = [event]
            case ev.CleanupFinished() if warnings:
                del self._open[cleanup]  # The warning says all that its line would.
            case ev.CleanupFinished() if cleanup in self._open:
                self._end(cleanup, event, indent)
            case _ if isinstance(event, ev.Outcome) and event.effect_id in self._open:
                node = self._end(event.effect_id, event, indent, self._runs[run_id].in_preflight)
                if node.child_run_id and not node.kept:  # It only passes on the child's own.
                    self.warned.update(warnings)
            case _ if isinstance(event, DescribedEvent) and event.effect_id in self._open:
                self._advance(event, run_id, indent)
        self._warn(warnings, indent)

    def _fold(self, event: ev.Event, run_id: str) -> list[str]:
        """Applies the event to its run, and gives the warnings that it adds."""
        if isinstance(event, ev.RunStarted):
            self._runs[run_id] = state.begin(event)
            return []
        before = self._runs[run_id]
        after = state.apply(before, event)
        self._runs[run_id] = after
        if before.in_preflight and not (after.in_preflight or after.start.ancestors):
            self.has_passed = True
        if after.warned is before.warned:
            return []
        return [warning for warning in after.warned if warning not in before.warned]

    def _begin(self, event: ev.EffectRequested, run_id: str, indent: str) -> None:
        self._open[event.effect_id] = [event]
        if event.child_run_id:
            self._watch(event.child_run_id, indent + "  ", asked_by=event.effect_id)
        elif isinstance(event.request, fx.Question):
            self._unasked[event.effect_id] = self._runs[run_id].pending[event.effect_id]

    def _advance(self, event: DescribedEvent, run_id: str, indent: str) -> None:
        effect_id = event.effect_id
        events = self._open[effect_id]
        events.append(event)
        assert isinstance(events[0], ev.EffectRequested)
        description = describe(event, events[0])
        if isinstance(event, ev.DispatchStarted) and not self._console.is_live:
            self._say_node(nodes_of(events)[0], indent)
        if description.wait:
            self._console.say(f"{indent}Waits for {one_line(description.wait.explanation)}")
        elif description.kind in _SHOWN:
            self._console.say(indent + dim(f"{effect_id}: {one_line(description.text)}"))
        if description.kind in ("answer", "take-over"):
            self._drop_question(effect_id)
        elif description.kind == "question" and (
            question := self._runs[run_id].pending[effect_id].open_question
        ):
            self._unasked[effect_id] = question

    def _end(self, key: str, event: ev.Event, indent: str, in_preflight: bool = False) -> Node:
        self._drop_question(key)
        [node] = nodes_of([*self._open.pop(key), event])
        if not _is_bookkeeping(node, event, in_preflight):
            self._say_node(node, indent)
        return node

    def _say_node(self, node: Node, indent: str) -> None:
        if not self._is_quiet:
            self._say_cut(indent + reports.node(node))

    def _say_cut(self, line: str) -> None:
        """Prints a line whose text may have lost its middle."""
        self._console.say(line)
        self._has_cut |= is_cut(line)

    def _warn(self, warnings: Iterable[str], indent: str) -> None:
        for warning in warnings:
            if warning not in self.warned:
                self.warned.add(warning)
                self._console.say(indent + reports.warning(warning))

    def _put_questions(self) -> None:
        """Asks what is still open after a whole page of events, which may also hold answers."""
        for effect_id, effect in self._unasked.items():
            question = TerminalQuestion(effect, self._console, self._connection)
            if not self._no_input and self._caller.is_person and sys.stdin.isatty():
                self._asking[effect_id] = trio.CancelScope()
                self._nursery.start_soon(self._ask, question, self._asking[effect_id])
            else:
                question.tell()
        self._unasked.clear()

    def _drop_question(self, effect_id: str) -> None:
        self._unasked.pop(effect_id, None)
        if while_open := self._asking.pop(effect_id, None):
            while_open.cancel()

    async def _ask(self, question: TerminalQuestion, while_open: trio.CancelScope) -> None:
        with while_open:
            while answer := await question.ask():
                post = wire.Post(question.asked.effect_id, answer, caller=self._caller)
                try:
                    with trio.CancelScope(shield=True):  # Its own answer closes the question.
                        await self._connection.ask(post)
                except CrecheError as error:
                    self._console.say(printable(str(error)))
                    if error.code == "invalid":
                        continue
                break

    async def _obey_signals(self, run_id: str, signals: AsyncIterator[int]) -> None:
        await anext(signals)
        self.interrupted = True
        if self._only_watches:
            self._left.set()
        else:
            stop = wire.Pause(run_id, "it was interrupted", interrupt=True, cancels_preflight=True)
            self._nursery.start_soon(self._send, stop)
        await anext(signals)
        raise KeyboardInterrupt

    async def _send(self, stop: wire.Pause) -> None:
        with contextlib.suppress(CrecheError):  # The run has just ended.
            await self._connection.ask(stop)

    async def _tick(self) -> None:
        """Keeps the status line fresh."""
        while True:
            await trio.sleep(_TICK_S)
            if not self._open:
                continue
            status = one_line(", ".join(map(self._doing, list(self._open)[:_NAMED_IN_STATUS])))
            if len(self._open) > 1:
                status = f"{len(self._open)} at once: {status}"
            self._console.show_status(status)

    def _doing(self, key: str) -> str:
        [node] = nodes_of(self._open[key])
        if node.waits_for:
            return f"{node.title} ({reports.wait(node.waits_for, node.resumes_at)})"
        name = node.by if self._is_quiet else node.title
        elapsed = duration(time.time() - node.started_at)
        if node.kind == "agent" and node.status == "running" and (action := self._action(key)):
            return f"{shorten(name, _NAME_CHARS)} ({elapsed}): {action}"
        return f"{name} ({elapsed})"

    def _action(self, effect_id: str) -> str:
        """The latest thing that an agent has said or done. The first call begins to follow it."""
        if effect_id not in self._actions:
            self._actions[effect_id] = ""
            self._nursery.start_soon(self._follow_actions, effect_id)
        return self._actions[effect_id]

    async def _follow_actions(self, effect_id: str) -> None:
        recent: list[Entry] = []

        async def take(chunk: wire.TranscriptChunk) -> None:
            recent[:] = joined([*recent[-1:], *chunk.entries])
            self._actions[effect_id] = latest_action(recent) or self._actions[effect_id]

        with contextlib.suppress(CrecheError):  # Another supervisor has its log.
            request = wire.Transcript(effect_id, -_RECENT_BYTES, follow=True)
            await self._connection.stream(request, take)


def _is_bookkeeping(node: Node, end: ev.Event, in_preflight: bool) -> bool:
    """Whether an effect has gone well, and has nothing to tell."""
    if node.status == "failed":
        return False
    if in_preflight and node.kind in ("worktree", "step"):
        return True
    if node.kind == "worktree":
        return not node.result
    if node.kind == "step":  # A record is data for the process, and a line shows too little of it.
        value = end.value if isinstance(end, ev.EffectResolved) else None
        return isinstance(value, dict) or value == []
    return node.kind in ("query", "checkpoint", "changes", "strays")


def interruptions() -> contextlib.AbstractContextManager[AsyncIterator[int]]:
    """The signals that stop a follower. Under `nohup`, a hangup stays ignored."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    return trio.open_signal_receiver(*signals)


async def through_signals(
    begin: Callable[[], Awaitable[RunView]], signals: AsyncIterator[int]
) -> tuple[RunView, bool]:
    """Begins a run. Gives its view, and whether a signal has come meanwhile.

    Only then can it be stopped, so such a signal is acknowledged, and raised again.
    """
    early: list[int] = []

    async def acknowledge() -> None:
        early.append(await anext(signals))
        click.echo(_STILL_STARTING, err=True)
        await anext(signals)
        raise KeyboardInterrupt

    async with nursery_until_exit() as nursery:
        nursery.start_soon(acknowledge)
        begun = await begin()
    for number in early:
        signal.raise_signal(number)
    return begun, bool(early)
