"""The program that runs users' code, so that the supervisor never does.

Processes take their turns on the main thread, where a signal can interrupt one that hangs.
"""

import contextlib
import faulthandler
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import BinaryIO

if __name__ == "__main__":
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.

from creche.actors.worker import frames
from creche.actors.worker.bundle import roots_of
from creche.actors.worker.loader import Loader
from creche.actors.worker.overlay import Overlay
from creche.actors.worker.threads import THREADS, UNREACHED, Returned, StepCall
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.changes import named
from creche.protocol.journal.events import Outcome
from creche.protocol.process.driver import Hung, Stuck
from creche.protocol.process.history import History
from creche.protocol.process.replay import LiveProcess, Turn
from creche.protocol.process.tracebacks import describe

_PULSE_S = 2
_YOUNG_TURN_S = 0.1  # A signal to a turn that is younger was meant for the one before it.


class Watchdog:
    """Interrupts a turn that takes too long, and ends the worker if that does not help."""

    def __init__(self, step_s: float) -> None:
        self._step_s = step_s  # For how long a step may keep every other thread from running.
        self._seconds = 0.0  # The present limit.
        self._deadline: float | None = None  # None between turns.
        self._may_renew = False
        signal.signal(signal.SIGALRM, self._interrupt)
        self._feed()
        threading.Thread(target=self._pulse, daemon=True).start()

    @contextlib.contextmanager
    def limit(self, seconds: float) -> Iterator[None]:
        """Raise `Hung` in the block, if it takes longer."""
        self._seconds = seconds
        self._may_renew = True
        try:
            self.renew()
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self._deadline = None

    def renew(self) -> None:
        """Start the time again. A replay has a turn's time for each effect, as the process had."""
        self._deadline = time.monotonic() + self._seconds
        signal.setitimer(signal.ITIMER_REAL, self._seconds)

    def _interrupt(self, *_: object) -> None:
        """Handles the signal of the timer, which the supervisor sends too when it gives up."""
        if self._deadline is None:
            return
        late_s = time.monotonic() - self._deadline
        if late_s > _PULSE_S and self._may_renew:  # The machine was frozen when it was due.
            self._may_renew = False
            self.renew()
        elif self._seconds + late_s >= min(self._seconds, _YOUNG_TURN_S):
            raise Hung(f"{self._seconds:g} s")

    def _pulse(self) -> None:
        while True:
            time.sleep(_PULSE_S)
            self._feed()

    def _feed(self) -> None:
        """Put off the last resort: a timer that needs no Python, prints the stacks and exits."""
        deadline = self._deadline
        left_s = self._step_s if deadline is None else deadline - time.monotonic()
        faulthandler.dump_traceback_later(max(left_s + 2 * _PULSE_S, 0.01), exit=True, file=2)


class Executor:
    """Holds this worker's live processes, and carries out the supervisor's instructions."""

    def __init__(self, load: frames.LoadBundle, replies: BinaryIO) -> None:
        self._load = load
        self._folder = os.stat(os.curdir)
        self._overlay = Overlay(load.source, roots_of(load.source, load.workspace))
        self._loader = Loader(load.source, load.workspace, self._overlay)
        self._watchdog = Watchdog(load.load_s)
        self._replies = replies
        self._replying = threading.Lock()
        self._processes: dict[int, LiveProcess] = {}  # By execution.
        self._calls: dict[int, StepCall] = {}  # By the number of their `Invoke`.

    def handle(self, frame: frames.ToWorker) -> None:
        number = frame.number
        execution = frame.execution
        match frame.instruction:
            case frames.Begin(history, adopt):
                self._replay(number, partial(self._begin, execution, history, adopt))
            case frames.Supply(outcomes):
                self._replay(number, partial(self._supply, execution, outcomes))
            case frames.Deliver(outcomes):
                with self._watchdog.limit(self._load.turn_s):
                    turn = self._processes[execution].deliver(outcomes)
                self._reply(frames.FromWorker(number, turn=turn))
            case frames.Invoke(key):
                is_cleanup = isinstance(key, int)  # It runs even with no workspace.
                if self._enter_workspace() or is_cleanup:
                    self._invoke(number, self._processes[execution], key)
                else:
                    self._reply(frames.FromWorker(number, refusal="The workspace has gone."))
            case frames.ValidateOutput(place, value):
                with self._watchdog.limit(self._load.turn_s):
                    problem = self._processes[execution].validate(place, value)
                self._reply(frames.FromWorker(number, returned=Returned(error=problem)))
            case frames.AbandonCall(invoked):
                if call := self._calls.pop(invoked, None):
                    call.abandon()
            case frames.CloseExecution() if execution in self._processes:
                with self._watchdog.limit(self._load.turn_s):
                    self._processes.pop(execution).close()

    def _enter_workspace(self) -> bool:
        """Move to the folder that now has the workspace's path. False if there is none."""
        try:
            found = os.stat(self._load.workspace)
            if not os.path.samestat(found, self._folder):
                os.chdir(self._load.workspace)
                self._folder = found
        except OSError:
            return False
        return True

    def _begin(self, execution: int, history: History, adopt: bool) -> Turn:
        start = history.start
        self._enter_workspace()
        with self._watchdog.limit(self._load.load_s):
            function = self._loader.process(start.source.path, start.source.function)
        with self._watchdog.limit(self._load.turn_s):
            process = LiveProcess(function, start, self._loader.name_child, self._watchdog.renew)
            self._processes[execution] = process
            if adopt:
                return process.adopt(history)
            return self._explained(process.replay(history))

    def _supply(self, execution: int, outcomes: Sequence[Outcome]) -> Turn:
        with self._watchdog.limit(self._load.turn_s):
            return self._explained(self._processes[execution].supply(outcomes))

    def _replay(self, number: int, part: Callable[[], Turn]) -> None:
        """Reply with the turn that a part of a replay ends in, or with why it cannot be run."""
        try:
            self._reply(frames.FromWorker(number, turn=part()))
        except CrecheError as error:
            self._reply(frames.FromWorker(number, refusal=str(error)))
        except BaseException as error:  # As when the inputs' type hangs or exits.
            refusal = f"The process could not begin: {describe(error)}. Fix the file."
            self._reply(frames.FromWorker(number, refusal=refusal))

    def _explained(self, turn: Turn) -> Turn:
        """The turn, naming the files read from the disk if it is stuck: the likeliest cause."""
        match turn.commands:
            case [Stuck(reason)] if files := sorted(self._overlay.from_disk):
                note = f"It read what its bundle does not hold: {named(files)}."
                return Turn([Stuck(f"{reason} {note}")])
        return turn

    def _invoke(self, number: int, process: LiveProcess, key: str | int) -> None:
        def done(returned: Returned) -> None:
            self._calls.pop(number, None)
            self._reply(frames.FromWorker(number, returned=returned))

        if function := process.function(key):
            self._calls[number] = StepCall(function, done)
            THREADS.start(self._calls[number])
        else:
            done(UNREACHED)

    def _reply(self, reply: frames.FromWorker) -> None:
        with self._replying:
            self._replies.write(frames.encode(reply))
            self._replies.flush()


def main() -> None:
    # The pipes move to private descriptors, so that `print` and `input` cannot touch them.
    with open(os.dup(0), "rb") as instructions, open(os.dup(1), "wb") as replies:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.dont_write_bytecode = True
        faulthandler.enable(file=2)
        gc.freeze()
        gc.set_threshold(10_000)  # A replay makes much, and nearly none of it is garbage.
        for frame in map(frames.decode_to_worker, instructions):
            if isinstance(frame.instruction, frames.LoadBundle):
                executor = Executor(frame.instruction, replies)
            else:
                executor.handle(frame)
        os._exit(0)  # Without waiting for a step that will not end.


if __name__ == "__main__":
    main()
