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
from creche._cli.questions import Question
from creche._cli.standstill import Standstill
from creche._cli.terminal import dim, duration, one_line, printable
from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.client.connection import Connection
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import shorten
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.present.transcript import Entry, joined, latest_action
from creche.protocol.present.tree import Node, nodes_of
from creche.protocol.present.views import PendingEffect, RunView, pending_effect
from creche.protocol.run import state, suspension

_QUIET = ("query", "checkpoint", "changes")  # Unless they fail.
_CATCH_UP_S = 2
_NAMED_IN_STATUS = 5
_STILL_STARTING = "It stops as soon as it has started. Ctrl-C again leaves, and lets it run."
_RECENT_BYTES = 2**16  # Of an agent's output, in which to look for its latest action.


class Follower:
    """Prints the events of a run and its children, and puts their questions to the person."""

    def __init__(
        self,
        connection: Connection,
        caller: wire.Caller,
        no_input: bool,
        only_watches: bool = False,
        is_quiet: bool = False,
    ) -> None:
        """Unless it `only_watches`, a signal pauses the run. `is_quiet` leaves out results."""
        self.interrupted = False
        self.needs_a_person = False  # Why it stopped, with `no_input`.
        self.warned: set[str] = set()
        self._connection = connection
        self._caller = caller
        self._no_input = no_input
        self._only_watches = only_watches
        self._is_quiet = is_quiet
        self._left = trio.Event()  # The person has stopped watching.
        self._console = Console()
        self._runs: dict[str, state.RunState] = {}
        self._standstill = Standstill(connection, caller, self._runs)
        self._open: dict[str, list[ev.Event]] = {}  # The events so far of each pending effect.
        # By effect. That of an agent's question is its task.
        self._unasked: dict[str, PendingEffect] = {}
        self._asking: dict[str, trio.CancelScope] = {}
        self._actions: dict[str, str] = {}
        self._shown: dict[str, trio.Event] = {}  # By run: its last event has been printed.
        self._has_cut = False

    async def follow(self, run_id: str, signals: AsyncIterator[int]) -> RunView:
        async with nursery_until_exit() as self._nursery:
            self._watch(run_id, "")
            self._nursery.start_soon(self._obey_signals, run_id, signals)
            if self._console.is_live:
                self._nursery.start_soon(self._tick)
            view = await self._last_view(run_id)
            is_brief = view.status == "paused" or self._left.is_set()
            with trio.move_on_after(0.1 if is_brief else _CATCH_UP_S):
                await self._catch_up()
        self._console.show_status("")
        if self._has_cut:
            self._console.say(reports.where_the_rest_is(run_id, len(self._runs) > 1))
        return view

    async def _last_view(self, run_id: str) -> RunView:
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
        """Until all that has ended is printed. Printing one run may bring its children in."""
        waiting = {key for key, run in self._runs.items() if self.needs_a_person and not run.ending}
        while behind := [e for k, e in self._shown.items() if not (e.is_set() or k in waiting)]:
            await behind[0].wait()

    def _watch(self, run_id: str, indent: str, asked_by: str = "") -> None:
        """`asked_by` is the effect that a child run is for."""
        self._shown[run_id] = trio.Event()
        self._nursery.start_soon(self._show, run_id, indent, asked_by)

    async def _show(self, run_id: str, indent: str, asked_by: str) -> None:
        async def take(page: list[ev.Event]) -> None:
            for event in page:
                self._take(event, run_id, indent)
            self._put_questions()
            self._standstill.look_again()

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
            await trio.sleep(0.1)
        self._shown[run_id].set()

    def _take(self, event: ev.Event, run_id: str, indent: str) -> None:
        warnings = self._fold(event, run_id)
        key = getattr(event, "effect_id", f"cleanup of {run_id}")
        is_slot = isinstance(event, ev.EffectRequested) and event.kind == "slot"
        if isinstance(event, ev.EffectRequested | ev.CleanupStarted) and not is_slot:
            self._open[key] = []
        self._open.get(key, []).append(event)
        match event:
            case ev.EffectRequested(child_run_id=str(child)):
                self._watch(child, indent + "  ", key)
            case ev.EffectRequested(request=request) if isinstance(request, fx.Question):
                self._unasked[key] = pending_effect(self._runs[run_id].pending[key])
            case ev.DispatchYielded() if question := self._runs[run_id].pending[key].open_question:
                self._unasked[key] = pending_effect(question)
            case ev.MessageSent():
                what = "The answer" if event.is_answer else "A message"
                self._console.say(
                    indent + dim(f"{key}: {what}: {one_line(shorten(event.text, 200))}")
                )
                if event.is_answer:
                    self._drop_question(key)
            case ev.MessagesDelivered():
                self._console.say(indent + dim(f"{key}: {event.adapter or 'The host'} has got it."))
            case ev.TaskAttached():
                self._console.say(indent + dim(f"{key}: A person has attached."))
                self._drop_question(key)
            case ev.DispatchStarted():
                node = nodes_of(self._open[key])[0]
                if not self._console.is_live:
                    self._say_node(node, indent)
                if event.reason:
                    words = reports.fallback(node.by, event.reason)
                    self._console.say(indent + dim(f"{key}: {words}"))
            case ev.DispatchSuspended():
                words = suspension.in_words(self._runs[run_id].pending[key], event)
                self._console.say(f"{indent}Waits for {one_line(words)}")
            case ev.AttemptFailed():
                self._console.say(indent + dim(f"{key}: {one_line(event.error.message)}"))
            case ev.Logged(is_warning=False):
                self._console.say(indent + printable(event.text))
            case ev.CleanupFinished() if warnings:
                del self._open[key]  # The warning says all that its line would.
            case (
                ev.EffectResolved()
                | ev.EffectFailed()
                | ev.EffectCancelled()
                | ev.CleanupFinished()
            ) if key in self._open:
                self._drop_question(key)
                self._say_node(node := nodes_of(self._open.pop(key))[0], indent)
                if node.child_run_id and not node.kept:  # It only passes on the child's own.
                    self.warned.update(warnings)
        self._warn(warnings, indent)

    def _fold(self, event: ev.Event, run_id: str) -> list[str]:
        """Gives the warnings that the event adds, in the view's own words."""
        if isinstance(event, ev.RunStarted):
            self._runs[run_id] = state.begin(event)
            return []
        before = self._runs[run_id]
        after = self._runs[run_id] = state.apply(before, event)
        if after.warned is before.warned:
            return []
        return [warning for warning in after.warned if warning not in before.warned]

    def _drop_question(self, key: str) -> None:
        self._unasked.pop(key, None)
        self._asking.pop(key, trio.CancelScope()).cancel()

    def _say_node(self, node: Node, indent: str) -> None:
        is_routine = node.kind in _QUIET or (node.kind == "worktree" and not node.result)
        is_routine |= node.kind == "step" and node.result in ("{}", "[]")
        if not self._is_quiet and (node.status == "failed" or not is_routine):
            self._console.say(line := indent + reports.node(node))
            self._has_cut |= reports.is_cut(line)

    def _warn(self, warnings: Iterable[str], indent: str) -> None:
        for warning in warnings:
            if warning not in self.warned:
                self.warned.add(warning)
                self._console.say(indent + reports.warning(warning))

    def _put_questions(self) -> None:
        """After a whole page of events, which may also hold their answers."""
        for effect_id, asked in self._unasked.items():
            question = Question(asked, self._console, self._connection)
            if not self._no_input and self._caller.is_person and sys.stdin.isatty():
                self._asking[effect_id] = trio.CancelScope()
                self._nursery.start_soon(self._ask, question, self._asking[effect_id])
            else:
                question.tell()
        self._unasked.clear()

    async def _ask(self, question: Question, while_open: trio.CancelScope) -> None:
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
            with contextlib.suppress(CrecheError):  # It has just ended.
                await self._connection.ask(wire.Pause(run_id, "it was interrupted", interrupt=True))
        await anext(signals)
        raise KeyboardInterrupt

    async def _tick(self) -> None:
        while True:
            await trio.sleep(0.25)
            if self._open:
                named = list(self._open)[:_NAMED_IN_STATUS]
                doing = ", ".join(map(self._doing, named))
                count = f"{len(self._open)} at once: " * (len(self._open) > 1)
                self._console.show_status(count + one_line(doing))

    def _doing(self, key: str) -> str:
        node = nodes_of(events := self._open[key])[0]
        if isinstance(last := events[-1], ev.DispatchSuspended):
            return f"{node.title} ({reports.wait(suspension.awaited(last), last.resumes_at)})"
        name, action = node.by if self._is_quiet else node.title, ""
        if node.kind == "agent" and node.status == "running":
            if key not in self._actions:
                self._actions[key] = ""
                self._nursery.start_soon(self._follow_actions, key)
            if action := self._actions[key]:
                name, action = shorten(name, 40), f": {action}"
        return f"{name} ({duration(time.time() - node.started_at)}){action}"

    async def _follow_actions(self, effect_id: str) -> None:
        recent: list[Entry] = []

        async def take(chunk: wire.TranscriptChunk) -> None:
            recent[:] = joined([*recent[-1:], *chunk.entries])
            self._actions[effect_id] = latest_action(recent) or self._actions[effect_id]

        with contextlib.suppress(CrecheError):  # Another supervisor has its log.
            request = wire.Transcript(effect_id, -_RECENT_BYTES, follow=True)
            await self._connection.stream(request, take)


def interruptions() -> contextlib.AbstractContextManager[AsyncIterator[int]]:
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # nohup
    return trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup)


async def through_signals(
    begin: Callable[[], Awaitable[RunView]], signals: AsyncIterator[int]
) -> RunView:
    """Only a run that has begun can be stopped. So a signal is acknowledged, and raised again."""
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
    return begun
