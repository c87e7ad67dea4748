"""Follows a run to its end in a terminal: progress on stderr, and questions to the person."""

import contextlib
import os
import shutil
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable

import click
import trio

from creche._cli import reports
from creche._cli.terminal import dim, duration, one_line, printable, tinted
from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.client.connection import Connection
from creche.protocol import events as ev
from creche.protocol import wire
from creche.protocol.effects import BreakpointRequest
from creche.protocol.errors import CrecheError
from creche.protocol.tasks import Answer
from creche.protocol.tree import nodes_of
from creche.protocol.views import RunView

_QUIET = ("query",)
_CATCH_UP_S = 2


class Follower:
    """Prints the events of a run and its children, and puts their questions to the person."""

    def __init__(self, connection: Connection, caller: wire.Caller) -> None:
        self.interrupted = False
        self._connection = connection
        self._caller = caller
        self._open: dict[str, list[ev.Event]] = {}  # The events so far of each pending effect.
        self._questions: dict[str, trio.CancelScope] = {}
        self._shown: list[trio.Event] = []  # For each run: its last event has been printed.
        self._terminal = trio.Lock()
        self._ticks = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"

    async def follow(self, run_id: str, signals: AsyncIterator[int]) -> RunView:
        async with nursery_until_exit() as self._nursery:
            self._watch(run_id, "")
            self._nursery.start_soon(self._pause_on_signal, run_id, signals)
            if self._ticks:
                self._nursery.start_soon(self._tick)
            view: RunView = await self._connection.ask(wire.Wait(run_id, caller=self._caller))
            with trio.move_on_after(0.1 if view.status == "paused" else _CATCH_UP_S):
                for shown in self._shown:
                    await shown.wait()
        self._say("", end="")
        return view

    def _watch(self, run_id: str, indent: str) -> None:
        self._shown.append(trio.Event())
        self._nursery.start_soon(self._show, run_id, indent, self._shown[-1].set)

    async def _show(self, run_id: str, indent: str, on_end: Callable[[], None]) -> None:
        async def take(page: list[ev.Event]) -> None:
            for event in page:
                self._take(event, run_id, indent)

        while True:
            try:
                await self._connection.stream(wire.Events(run_id, follow=True), take)
                return on_end()
            except CrecheError as error:
                if error.code != "not_found":
                    return None  # Waiting for the run's end meets the same trouble, and reports it.
            await trio.sleep(0.1)  # A child run that is still starting.

    def _take(self, event: ev.Event, run_id: str, indent: str) -> None:
        key = getattr(event, "effect_id", f"cleanup of {run_id}")
        if isinstance(event, ev.EffectRequested | ev.CleanupStarted):
            self._open[key] = []
        self._open.get(key, []).append(event)
        match event:
            case ev.EffectRequested(child_run_id=str(child)):
                self._watch(child, indent + "  ")
            case ev.EffectRequested(request=BreakpointRequest() as question):
                self._questions[key] = trio.CancelScope()
                self._nursery.start_soon(self._ask, key, question, self._questions[key])
            case ev.DispatchStarted() if not self._ticks:
                self._say(indent + reports.node(nodes_of(self._open[key])[0]))
            case ev.AttemptFailed():
                self._say(indent + dim(f"{key}: {one_line(event.error.message)}"))
            case ev.Logged():
                self._say(indent + printable(event.text))
            case (
                ev.EffectResolved()
                | ev.EffectFailed()
                | ev.EffectCancelled()
                | ev.CleanupFinished()
            ):
                self._questions.pop(key, trio.CancelScope()).cancel()
                if (node := nodes_of(self._open.pop(key))[0]).kind not in _QUIET:
                    self._say(indent + reports.node(node))

    async def _ask(
        self, effect_id: str, question: BreakpointRequest, open_: trio.CancelScope
    ) -> None:
        with open_:
            async with self._terminal:
                self._say(f"{tinted('?', 'waiting')} {printable(question.question)}")
                if self._caller.is_person and sys.stdin.isatty():
                    with contextlib.suppress(EOFError, CrecheError):
                        answer = await _read_answer(question.options)
                        self._nursery.start_soon(self._post, effect_id, answer)
                        return
                self._say(
                    f"  Answer with `creche approve {effect_id}` or `creche reject {effect_id}`."
                )

    async def _post(self, effect_id: str, answer: Answer) -> None:
        try:
            await self._connection.ask(wire.Post(effect_id, answer, caller=self._caller))
        except CrecheError as error:
            self._say(printable(str(error)))

    async def _pause_on_signal(self, run_id: str, signals: AsyncIterator[int]) -> None:
        await anext(signals)
        self.interrupted = True
        with contextlib.suppress(CrecheError):  # It has just ended.
            await self._connection.ask(wire.Pause(run_id, "it was interrupted", interrupt=True))
        await anext(signals)
        raise KeyboardInterrupt

    async def _tick(self) -> None:
        while True:
            await trio.sleep(0.25)
            if self._open and not self._terminal.locked():
                nodes = [nodes_of(events)[0] for events in list(self._open.values())[:5]]
                doing = ", ".join(
                    f"{n.title} ({duration(time.time() - n.started_at)})" for n in nodes
                )
                width = shutil.get_terminal_size().columns // (1 if doing.isascii() else 2)
                self._say(dim(f"▸ {one_line(doing)}"[: width - 1]), end="")

    def _say(self, line: str, end: str = "\n") -> None:
        if self._ticks:
            sys.stderr.write("\r\x1b[K")
        with contextlib.suppress(OSError):  # The terminal has closed, and the run is being paused.
            click.echo(line + end, err=True, nl=False)


def interruptions() -> contextlib.AbstractContextManager[AsyncIterator[int]]:
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]  # nohup
    return trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup)


async def _read_answer(options: list[str]) -> Answer:
    choices: dict[str, str | None] = {str(n): option for n, option in enumerate(options, 1)}
    choices = choices or {"y": None, "yes": None}
    menu = ", ".join(f"{n} = {one_line(o)}" for n, o in enumerate(options, 1)) or "y = approve"
    while True:
        said = (await _read_line(f"  {menu}, n = reject: ")).lower()
        if said in choices:
            return Answer(True, choices[said])
        if said in ("n", "no"):
            return Answer(False, None, await _read_line("  Feedback, if any: ") or None)


async def _read_line(prompt: str) -> str:
    click.echo(prompt, err=True, nl=False)
    await trio.lowlevel.wait_readable(0)
    if not (line := os.read(0, 65536)):
        raise EOFError
    return line.decode(errors="replace").strip()
