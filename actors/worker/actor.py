"""A worker's actor. It owns one worker's program, and the calls that await a reply from it.

    runs ──── Call, Abandon, Close ────▶ ┌───────┐ ── stdin ──▶ ┌─────────┐
    its parent ────── Stop ────────────▶ │ actor │              │ program │
    its children ──── Exited, … ───────▶ └───────┘ ◀─ stdout ── └─────────┘

Every step makes two round trips through here, so the actor uses the pipes itself. A task that read
or wrote for it would add a wake-up to each trip. It never waits for the program alone: a message
ends its wait for a reply, and a child writes whatever does not fit in the pipe.
"""

import contextlib
import itertools
import os
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, assert_never

import msgspec
import trio

from creche.actors.kernel.mailbox import Mailbox, Promise
from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.kernel.supervision import Child, Crash
from creche.actors.settings import Settings
from creche.actors.system import pipes
from creche.actors.system.contexts import ExecContext, require_workspace
from creche.actors.system.program import Program
from creche.actors.worker import frames, interpreter
from creche.actors.worker.dependencies import NotInstalled
from creche.actors.worker.execution import ProcessLost
from creche.protocol.base.errors import OwnFailure, first_cause
from creche.protocol.base.record import Message
from creche.protocol.journal.events import Source

OnReply = Callable[[frames.FromWorker | ProcessLost], None]
_STOPPED = ProcessLost("its worker was stopped", killed=True)


class NeverStarted(ProcessLost):
    """The worker's dependencies could not be installed. Another worker would fare no better."""


class _Call(Message[None], frozen=True):
    """An instruction that has a reply. It is answered by a callback, so that no task need wait."""

    number: int
    execution: int
    frame: bytes
    is_turn: bool  # It takes the program's main thread. A step has a thread of its own.
    on_reply: OnReply


class _Abandon(Message[None], frozen=True):
    """Gives up the call of a step or a cleanup."""

    number: int
    execution: int


class _Close(Message[None], frozen=True):
    """Closes an execution, and interrupts its turn if that hangs."""

    execution: int


class _Stop(Message[None], frozen=True):
    """Ends the worker at once."""

    lost: ProcessLost


class _Exited(Message[None], frozen=True):
    """The program has ended. Its last replies may still be in the pipe."""

    lost: ProcessLost


class _Written(Message[None], frozen=True):
    """A child has written what did not fit in the pipe."""


_Message = _Call | _Abandon | _Close | _Stop | _Exited | _Written
_Batch = list[tuple[_Message, Promise[Any]]]


class Worker:
    """The actor of one worker. It is never restarted, since its processes end with its program."""

    def __init__(self, source: Source, context: ExecContext) -> None:
        self.source = source
        self.context = context
        self.lost: ProcessLost | None = None  # Why it has ended, once it has. Anybody may read it.
        self._mailbox = Mailbox[_Message]()
        self._numbers = itertools.count(1)
        self._installation = trio.CancelScope()
        # Only the actor's own task touches the rest.
        self._calls: dict[int, OnReply] = {}  # Those that await a reply, by number.
        self._turns: dict[int, int] = {}  # Of those, the turns in order, each with its execution.
        self._unsent: list[bytes] = []
        self._is_child_writing = False
        self._unread = bytearray()  # The beginning of a reply.
        self._has_replied = False
        self._has_output_ended = False
        self._exit: ProcessLost | None = None

    def call(self, execution: int, instruction: frames.Instruction, on_reply: OnReply) -> int:
        """Send an instruction, and give its number. `on_reply` gets the reply, or the loss."""
        number = next(self._numbers)
        if self.lost:
            on_reply(self.lost)
        else:
            frame = frames.encode(frames.ToWorker(number, execution, instruction))
            is_turn = not isinstance(instruction, frames.Invoke)
            self._mailbox.tell(_Call(number, execution, frame, is_turn, on_reply))
        return number

    def abandon(self, execution: int, number: int) -> None:
        """Give up an `Invoke`. Its reply may still come, until the actor has taken this."""
        self._mailbox.tell(_Abandon(number, execution))

    def close(self, execution: int) -> None:
        self._mailbox.tell(_Close(execution))

    def stop(self) -> None:
        self._mailbox.tell(_Stop(_STOPPED))
        self._installation.cancel()  # It takes no message while it installs.

    def as_child(self, settings: Settings, environments: Path, on_end: Callable[[], None]) -> Child:
        """The actor's task, for a pool to start. However it ends, no call is left open."""

        def crashed(crash: Crash) -> None:
            self._end(ProcessLost(f"Creche lost its worker ({crash.error!r})", killed=True))

        def ended() -> None:
            self._end(_STOPPED)
            on_end()

        serve = partial(self._serve, settings, environments)
        return Child("worker", serve, on_crash=crashed, on_end=ended)

    async def _serve(self, settings: Settings, environments: Path) -> None:
        timeouts = settings.timeouts
        load = frames.LoadBundle(
            source=self.source,
            workspace=self.context.cwd,
            load_s=timeouts.load,
            turn_s=timeouts.turn,
        )
        self._queue(execution=0, instruction=load)  # It is for no execution in particular.
        try:
            require_workspace(self.context.cwd)
            with self._installation:
                argv = await interpreter.command(
                    self.source.dependencies, environments, self.context, timeouts.shell
                )
            if self._installation.cancel_called:
                return
            async with (
                self.context.spawn(argv, interpreter.ENV) as program,
                nursery_until_exit() as children,
            ):
                children.start_soon(self._watch_exit, program)
                children.start_soon(self._watch_memory, program, settings.worker_memory_mib)
                await self._take_messages(program, children)
        except* NotInstalled as errors:
            self._end(NeverStarted(str(first_cause(errors))))
        except* (OSError, OwnFailure) as errors:
            self._end(ProcessLost(f"its worker could not run: {first_cause(errors)}", killed=True))

    async def _take_messages(self, program: Program, children: trio.Nursery) -> None:
        """The actor's loop."""
        while not self.lost:
            # A new scope for each wait would slow every step, so one lasts until it is cancelled.
            with trio.CancelScope() as interruption:
                self._take_batch(self._mailbox.take_now(), program, children)
                while not self.lost:
                    batch = await self._wait(program, interruption)
                    self._take_batch(batch, program, children)

    async def _wait(self, program: Program, interruption: trio.CancelScope) -> _Batch:
        """Wait for output if any is due, or else for the mailbox. Gives the messages that came."""
        if self._calls and not self._has_output_ended:
            self._mailbox.cancel_on_arrival(interruption)
            self._take_output(await pipes.receive(program.stdout.fileno()), program)
        elif self._exit:
            self._end(self._exit)
        else:
            return await self._mailbox.take()
        return self._mailbox.take_now()

    def _take_batch(self, batch: _Batch, program: Program, children: trio.Nursery) -> None:
        for message, _ in batch:
            self._take(message, program)
        if self._unsent and not (self._is_child_writing or self.lost):
            self._write(program, children)

    def _take(self, message: _Message, program: Program) -> None:
        match message:
            case _Call() if self.lost:
                message.on_reply(self.lost)
            case _Call():
                self._calls[message.number] = message.on_reply
                if message.is_turn:
                    self._turns[message.number] = message.execution
                self._unsent.append(message.frame)
            case _Abandon():
                if self._calls.pop(message.number, None):
                    self._queue(message.execution, frames.AbandonCall(message.number))
            case _Close():
                self._queue(message.execution, frames.CloseExecution())
                self._interrupt_turn(message.execution, program)
            case _Stop():
                self._end(message.lost)
            case _Exited():
                self._exit = message.lost
            case _Written():
                self._is_child_writing = False
            case _:
                assert_never(message)

    def _take_output(self, data: bytes, program: Program) -> None:
        """Answer the calls whose replies `data` completes. It is empty at the output's end."""
        if not data:
            self._stop_reading(program)
            return
        self._unread += data
        if b"\n" not in data:
            return
        *lines, self._unread = self._unread.split(b"\n")
        self._has_replied = True
        try:
            for reply in map(frames.decode_from_worker, lines):
                self._turns.pop(reply.number, None)
                if on_reply := self._calls.pop(reply.number, None):
                    on_reply(reply)
        except msgspec.DecodeError:
            self._stop_reading(program)

    def _stop_reading(self, program: Program) -> None:
        """The program can answer no more. Its exit will say why."""
        self._has_output_ended = True
        program.stop()

    def _interrupt_turn(self, execution: int, program: Program) -> None:
        """If the execution's turn is running, the other runs of this worker are waiting for it."""
        is_running = next(iter(self._turns.values()), None) == execution
        is_alive = not (self._has_output_ended or self._exit)
        # Before its first reply, it may not yet have a handler for the signal.
        if is_running and is_alive and self._has_replied:
            with contextlib.suppress(ProcessLookupError):
                os.kill(program.pid, signal.SIGALRM)

    def _queue(self, execution: int, instruction: frames.Instruction) -> None:
        """Send an instruction that has no reply."""
        self._unsent.append(frames.encode(frames.ToWorker(0, execution, instruction)))

    def _write(self, program: Program, children: trio.Nursery) -> None:
        rest = pipes.send_now(program.stdin.fileno(), b"".join(self._unsent))
        self._unsent.clear()
        if rest:
            self._is_child_writing = True
            children.start_soon(self._write_slowly, program, rest)

    def _end(self, lost: ProcessLost) -> None:
        """Fail every call, whether or not it has been taken. The first reason stands."""
        self.lost = self.lost or lost
        waiting = list(self._calls.values())
        self._calls.clear()
        for message, _ in self._mailbox.take_now():
            if isinstance(message, _Call):
                waiting.append(message.on_reply)
        self._mailbox.close()
        for on_reply in waiting:
            on_reply(self.lost)

    # The actor's children. Each does one slow thing, and tells the actor what came of it.

    async def _write_slowly(self, program: Program, data: memoryview) -> None:
        await pipes.send(program.stdin.fileno(), data)
        self._mailbox.tell(_Written())

    async def _watch_exit(self, program: Program) -> None:
        lost = await interpreter.wait_for_exit(program, self.source, self.context)
        self._mailbox.tell(_Exited(lost))

    async def _watch_memory(self, program: Program, limit_mib: int) -> None:
        lost = await interpreter.kill_above(program, limit_mib)
        self._mailbox.tell(_Stop(lost))
