"""The supervisor's side of its workers. Runs with the same code and surroundings share one."""

import contextlib
import copy
import itertools
import os
import re
import signal
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from creche.actors.kernel.mailbox import Mailbox, PendingCalls, Promise
from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.kernel.supervision import Child, Crash, Pool
from creche.actors.settings import Settings
from creche.actors.system import pipes
from creche.actors.system.contexts import ExecContext, ExecContexts, require_workspace
from creche.actors.system.program import Program
from creche.actors.system.secrets import Secrets
from creche.actors.worker import messages as frames
from creche.actors.worker.environments import NotInstalled, provide
from creche.actors.worker.execution import Abandon, OnCallEnd, OnTurnEnd, ProcessLost
from creche.protocol.base.errors import CrecheError, OwnFailure, first_cause, workspace_gone
from creche.protocol.base.values import shorten
from creche.protocol.journal.events import Outcome, Source
from creche.protocol.process.history import History
from creche.protocol.process.replay import Turn

# -P keeps the workspace's files from standing in for our own imports.
_PROGRAM = (sys.executable, "-P", "-m", "creche.actors.worker")
# Dependencies go first on the path, before Creche imports anything that they have a copy of. Not by
# PYTHONPATH, which every other Python that a step starts would inherit.
_WITH_DEPENDENCIES = (
    "import runpy, site, sys; sys.path.insert(0, sys.argv.pop()); site.addsitedir(sys.path[0]); "
    "runpy.run_module('creche.actors.worker', run_name='__main__', alter_sys=True)"
)
_MEMORY_CHECK_S = 0.25
_STDERR_TAIL_BYTES = 16384
_TRACEBACK_LINE = re.compile(r'File "(.*)", line (\d+)')

OnReply = Callable[[frames.FromWorker | ProcessLost], None]


class Worker:
    """The actor of one worker process. It ends when its last execution closes."""

    def __init__(self, source: Source, context: ExecContext) -> None:
        self.source = source
        self.context = context
        self.executions: set[int] = set()
        self.lost: ProcessLost | None = None
        self.life = trio.CancelScope()
        self._refusal: str | None = None  # Why it could not be started, if that is no accident.
        self._numbers = itertools.count()
        self._calls = PendingCalls[OnReply]()
        self._outbox = Mailbox[bytes]()
        self._stderr = b""
        self._turns: dict[int, int] = {}  # The calls in line for its main thread: whose each is.
        self._pid: int | None = None  # Known once it has answered, so can take a signal.

    def open_execution(self) -> int:
        self.executions.add(number := next(self._numbers))
        return number

    def close_execution(self, execution: int) -> None:
        """A turn that hangs is interrupted, or the runs that share the worker would wait for it."""
        self.executions.discard(execution)
        self.tell(execution, frames.Forget())
        if not self.executions:
            self.end()
            self.life.cancel()
        elif self._pid and next(iter(self._turns.values()), None) == execution:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGALRM)

    def tell(self, execution: int, instruction: frames.Instruction, call: int = 0) -> None:
        if not self.lost:
            self._outbox.tell(frames.frame(frames.ToWorker(call, execution, instruction)))

    def call(self, execution: int, instruction: frames.Instruction, on_reply: OnReply) -> int:
        if self.lost or execution not in self.executions:
            on_reply(self.lost or ProcessLost("it was closed", killed=True))
            return 0
        self.tell(execution, instruction, call := self._calls.add(on_reply))
        if not isinstance(instruction, frames.Invoke):
            self._turns[call] = execution
        return call

    def abandon(self, execution: int, call: int) -> bool:
        if was_open := self._calls.pop(call, None) is not None:
            self.tell(execution, frames.Abandon(call))
        return was_open

    async def ask(self, execution: int, instruction: frames.Instruction) -> frames.FromWorker:
        reply: Promise[frames.FromWorker | ProcessLost] = Promise()
        call = self.call(execution, instruction, reply.keep)
        try:
            answer = await reply.wait()
        except trio.Cancelled:
            self._calls.pop(call, None)
            raise
        if isinstance(answer, ProcessLost):
            raise CrecheError(self._refusal) if self._refusal else copy.copy(answer)
        if answer.refusal:
            raise CrecheError(Secrets(self.context.env).hide(answer.refusal))
        return answer

    async def serve(self, settings: Settings, environments: Path) -> None:
        try:
            require_workspace(self.context.cwd)
            argv: Sequence[str] = _PROGRAM
            if needed := self.source.dependencies:
                try:
                    folder = await provide(
                        needed, environments, self.context, settings.timeouts.shell
                    )
                except NotInstalled as error:
                    self._refusal = str(error)
                    return self.end()
                argv = (sys.executable, "-P", "-c", _WITH_DEPENDENCIES, str(folder))
            # A fixed hash seed makes sets iterate alike in every replay.
            spawning = self.context.spawn(argv, {"PYTHONHASHSEED": "0"})
            async with spawning as program, nursery_until_exit() as nursery:
                nursery.start_soon(self._send, program)
                nursery.start_soon(self._watch_memory, program, settings.worker_memory_mib)
                async with trio.open_nursery() as readers:
                    readers.start_soon(self._read_stderr, program)
                    readers.start_soon(self._receive, program)
                    code = (await program.wait()).code
            self.end(self._why_it_ended(code), killed=code == -signal.SIGKILL)
        except* (OSError, OwnFailure) as errors:
            self.end(f"its worker could not run: {first_cause(errors)}")

    def end(self, reason: str = "its worker was stopped", killed: bool = True) -> None:
        """Fail every call. The first reason stands."""
        self.lost = self.lost or ProcessLost(reason, killed)
        while self._calls:
            self._calls.popitem()[1](self.lost)

    async def _send(self, program: Program) -> None:
        while True:
            unsent = await self._outbox.take()
            await pipes.send(program.stdin.fileno(), b"".join(frame for frame, _ in unsent))

    async def _receive(self, program: Program) -> None:
        unread = bytearray()
        with contextlib.suppress(msgspec.DecodeError):
            while data := await pipes.receive(program.stdout.fileno()):
                unread += data
                if b"\n" in data:
                    *lines, unread = unread.split(b"\n")
                    self._pid = program.pid
                    for answer in map(frames.decode_from_worker, lines):
                        self._turns.pop(answer.number, None)
                        if on_reply := self._calls.pop(answer.number, None):
                            on_reply(answer)
        self._pid = None
        program.stop()

    async def _read_stderr(self, program: Program) -> None:
        async for data in program.stderr:
            self._stderr = (self._stderr + data)[-_STDERR_TAIL_BYTES:]

    async def _watch_memory(self, program: Program, limit_mib: int) -> None:
        while True:
            await trio.sleep(_MEMORY_CHECK_S)
            # A reading that fails, as when descriptors are short, is only skipped.
            with contextlib.suppress(OSError, ImportError):
                import psutil

                with contextlib.suppress(psutil.Error):
                    worker = psutil.Process(program.pid)
                    if worker.memory_info().rss > limit_mib * 2**20:
                        setting = "`worker_memory_mib` in config.toml"
                        self.end(f"its worker took more than {limit_mib} MiB ({setting})", False)
                        return worker.kill()

    def _why_it_ended(self, code: int) -> str:
        said = Secrets(self.context.env).hide(self._stderr.decode(errors="replace"))
        how = f"exited with {code}" if code >= 0 else f"was ended by signal {-code}"
        if "Timeout (" in said:
            how = "hung"
        for file, line in _TRACEBACK_LINE.findall(said):
            if file in self.source.files:
                return f"its worker {how} at {os.path.basename(file)}:{line}"
        last = shorten(said.strip().rpartition("\n")[2], 500)
        return f"its worker {how}" + (f" (it last printed: {last})" if last else "")


class RemoteExecution:
    """A process that is executed in a worker."""

    def __init__(self, worker: Worker, source: Source) -> None:
        # One copy of the bundle serves every run.
        self.source = replace(worker.source, path=source.path, function=source.function)
        self._worker = worker
        self._number = worker.open_execution()

    @property
    def is_lost(self) -> bool:
        return self._worker.lost is not None

    async def begin(self, history: History, adopt: bool) -> Turn:
        start = replace(history.start, source=self.source.bare)
        begin = frames.Begin(replace(history, start=start), adopt)
        return _turn_in(await self._worker.ask(self._number, begin))

    async def supply(self, outcomes: Sequence[Outcome]) -> Turn:
        return _turn_in(await self._worker.ask(self._number, frames.Supply(outcomes)))

    def deliver(self, outcomes: Sequence[tuple[str, Outcome]], on_end: OnTurnEnd) -> None:
        def on_reply(reply: frames.FromWorker | ProcessLost) -> None:
            on_end(reply if isinstance(reply, ProcessLost) else _turn_in(reply))

        self._worker.call(self._number, frames.Deliver(outcomes), on_reply)

    def invoke(self, key: str | int, on_end: OnCallEnd) -> Abandon:
        def on_reply(reply: frames.FromWorker | ProcessLost) -> None:
            if isinstance(reply, ProcessLost):
                on_end(reply)
            else:  # There is only one refusal that it can get.
                on_end(reply.returned or workspace_gone(self._worker.context.cwd))

        call = self._worker.call(self._number, frames.Invoke(key), on_reply)
        return partial(self._worker.abandon, self._number, call)

    async def validate(self, place: str, value: object) -> str | None:
        answer = await self._worker.ask(self._number, frames.Validate(place, value))
        assert answer.returned
        return answer.returned.error

    def child(self, place: str) -> None:
        return None

    def close(self) -> None:
        self._worker.close_execution(self._number)


class Workers:
    """The parent of every worker. None is restarted: its runs ask for another, and replay."""

    def __init__(self, contexts: ExecContexts, environments: Path) -> None:
        self.pool = Pool()
        self._environments = environments
        self._contexts = contexts
        self._shared: dict[Hashable, Worker] = {}

    def open(
        self, source: Source, workspace: str, env: Mapping[str, str] | None, alone: bool
    ) -> RemoteExecution:
        context, settings = self._contexts.at(workspace, env), self._contexts.settings
        key = workspace, source.digest, frozenset(context.env.items())
        if alone or (worker := self._shared.get(key)) is None or worker.lost:
            worker = Worker(source, context)
            self._shared |= {} if alone else {key: worker}
            timeouts = settings.timeouts
            worker.tell(0, frames.Load(source, workspace, timeouts.load, timeouts.turn))
            serve = partial(worker.serve, settings, self._environments)
            on_crash, on_end = partial(_crashed, worker), partial(self._ended, key, worker)
            worker.life = self.pool.start(Child("worker", serve, on_crash=on_crash, on_end=on_end))
        return RemoteExecution(worker, source)

    def _ended(self, key: Hashable, worker: Worker) -> None:
        worker.end()
        if self._shared.get(key) is worker:
            del self._shared[key]


def _turn_in(reply: frames.FromWorker) -> Turn:
    assert reply.turn
    return reply.turn


def _crashed(worker: Worker, crash: Crash) -> None:
    worker.end(f"Creche lost its worker ({crash.error!r})")
