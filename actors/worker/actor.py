"""The supervisor's side of its workers. Runs with the same code and surroundings share one."""

import contextlib
import itertools
import math
import os
import re
import signal
import sys
from collections.abc import AsyncGenerator, Hashable, Mapping, Sequence

import msgspec
import trio
from msgspec.structs import replace

from creche.actors.kernel.old_mailbox import Promise
from creche.actors.settings import Settings
from creche.actors.system.secrets import Secrets
from creche.actors.system.spawner import Program, Spawner
from creche.actors.worker import messages as frames
from creche.actors.worker.execution import ProcessLost
from creche.actors.worker.threads import Returned
from creche.protocol.errors import CrecheError
from creche.protocol.events import Outcome, Source
from creche.protocol.history import History
from creche.protocol.replay import Turn

# -P keeps the workspace's files from standing in for our own imports.
_PROGRAM = (sys.executable, "-P", "-m", "creche.actors.worker")
_MEMORY_CHECK_S = 0.25
_FRAME = re.compile(r'File "(.*)", line (\d+)')


class Worker:
    """One worker process. It ends when its last execution closes."""

    def __init__(self, source: Source, workspace: str, env: Mapping[str, str]) -> None:
        self.source = source
        self.workspace = workspace
        self.env = env
        self.executions: set[int] = set()
        self.lost: ProcessLost | None = None
        self._numbers = itertools.count()
        self._waiting: dict[int, Promise] = {}
        # At most a few frames for each execution and step, so it is bounded by them.
        self._outbox, self._unsent = trio.open_memory_channel[bytes](math.inf)
        self._life = trio.CancelScope()
        self._last_words = b""

    def admit(self) -> int:
        self.executions.add(number := next(self._numbers))
        return number

    def dismiss(self, execution: int) -> None:
        self.executions.discard(execution)
        self.tell(execution, frames.Forget())
        if not self.executions:
            self.lost = self.lost or ProcessLost("its worker was dismissed", killed=True)
            self._life.cancel()

    def tell(self, execution: int, order: frames.Instruction) -> int:
        call = next(self._numbers)
        if not self.lost:
            self._outbox.send_nowait(frames.frame(frames.ToWorker(call, execution, order)))
        return call

    async def ask(self, execution: int, order: frames.Instruction) -> frames.FromWorker:
        if self.lost:
            raise ProcessLost(str(self.lost), self.lost.killed)
        call = self.tell(execution, order)
        self._waiting[call] = Promise()
        try:
            answer: frames.FromWorker = await self._waiting[call].wait()
        except trio.Cancelled:
            self.tell(execution, frames.Abandon(call))
            raise
        finally:
            del self._waiting[call]
        if answer.refusal:
            raise CrecheError(Secrets(self.env).hide(answer.refusal))
        return answer

    async def serve(self, spawner: Spawner, memory_mib: int) -> None:
        # A fixed hash seed makes sets iterate alike in every replay.
        env = {**self.env, "PYTHONHASHSEED": "0"}
        try:
            with self._life:
                async with spawner.spawn(_PROGRAM, self.workspace, env) as process:
                    await self._attend(process, memory_mib)
        except OSError as error:
            self.lost = ProcessLost(f"its worker could not start: {error}")
        lost = self.lost = self.lost or ProcessLost("its worker was stopped", killed=True)
        for promise in self._waiting.values():
            promise.fail(ProcessLost(str(lost), lost.killed))

    async def _attend(self, process: Program, memory_mib: int) -> None:
        async with trio.open_nursery() as chores:
            chores.start_soon(self._send, process)
            chores.start_soon(self._watch_memory, process, memory_mib)
            async with trio.open_nursery() as readers:
                readers.start_soon(self._overhear, process)
                readers.start_soon(self._receive, process)
                code = (await process.wait()).code
            chores.cancel_scope.cancel()
        self.lost = self.lost or ProcessLost(self._autopsy(code), code == -signal.SIGKILL)

    async def _send(self, process: Program) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            async for data in self._unsent:
                more = range(self._unsent.statistics().current_buffer_used)
                await process.stdin.send_all(
                    data + b"".join(self._unsent.receive_nowait() for _ in more)
                )

    async def _receive(self, process: Program) -> None:
        async with contextlib.aclosing(_lines(process.stdout)) as lines:
            with contextlib.suppress(msgspec.DecodeError):
                async for line in lines:
                    answer = frames.decode_from_worker(line)
                    if promise := self._waiting.get(answer.number):
                        promise.keep(answer)
        process.stop()

    async def _overhear(self, process: Program) -> None:
        async for data in process.stderr:
            self._last_words = (self._last_words + data)[-16384:]

    async def _watch_memory(self, process: Program, limit_mib: int) -> None:
        await trio.sleep(_MEMORY_CHECK_S)
        import psutil

        with contextlib.suppress(psutil.Error):
            worker = psutil.Process(process.pid)
            while worker.memory_info().rss <= limit_mib * 2**20:
                await trio.sleep(_MEMORY_CHECK_S)
            self.lost = ProcessLost(
                f"its worker took more than {limit_mib} MiB (`worker_memory_mib` in config.toml)"
            )
            worker.kill()

    def _autopsy(self, code: int) -> str:
        said = Secrets(self.env).hide(self._last_words.decode(errors="replace"))
        how = f"exited with {code}" if code >= 0 else f"was ended by signal {-code}"
        if "Timeout (" in said:
            how = "hung"
        for file, line in _FRAME.findall(said):
            if file in self.source.files:
                return f"its worker {how} at {os.path.basename(file)}:{line}"
        last = said.strip().rpartition("\n")[2][-300:]
        return f"its worker {how}" + (f" (it last printed: {last})" if last else "")


class RemoteExecution:
    def __init__(self, worker: Worker, source: Source) -> None:
        self.source = replace(source, files=worker.source.files)  # One copy serves every run.
        self._worker = worker
        self._number = worker.admit()

    async def begin(self, history: History, adopt: bool) -> Turn:
        start = replace(history.start, source=replace(self.source, files={}))
        return await self._turn(frames.Begin(replace(history, start=start), adopt))

    async def deliver(self, outcomes: Sequence[tuple[str, Outcome]]) -> Turn:
        return await self._turn(frames.Deliver(outcomes))

    async def call(self, key: str | int) -> Returned:
        answer = await self._worker.ask(self._number, frames.Invoke(key))
        assert answer.returned
        return answer.returned

    async def misfit(self, place: str, value: object) -> str | None:
        answer = await self._worker.ask(self._number, frames.Validate(place, value))
        assert answer.returned
        return answer.returned.error

    def child(self, place: str) -> None:
        return None

    def close(self) -> None:
        self._worker.dismiss(self._number)

    async def _turn(self, order: frames.Instruction) -> Turn:
        answer = await self._worker.ask(self._number, order)
        assert answer.turn
        return answer.turn


class Workers:
    def __init__(self, nursery: trio.Nursery, spawner: Spawner, settings: Settings) -> None:
        self._nursery = nursery
        self._spawner = spawner
        self._settings = settings
        self._workers: dict[Hashable, Worker] = {}

    def open(
        self, source: Source, workspace: str, env: Mapping[str, str], alone: bool
    ) -> RemoteExecution:
        key = object() if alone else (workspace, source.digest, frozenset(env.items()))
        if (worker := self._workers.get(key)) is None or worker.lost:
            worker = self._workers[key] = Worker(source, workspace, env)
            timeouts = self._settings.timeouts
            worker.tell(0, frames.Load(source, workspace, timeouts.load, timeouts.turn))
            self._nursery.start_soon(self._keep, key, worker)
        return RemoteExecution(worker, source)

    async def _keep(self, key: Hashable, worker: Worker) -> None:
        await worker.serve(self._spawner, self._settings.worker_memory_mib)
        if self._workers.get(key) is worker:
            del self._workers[key]


async def _lines(stream: trio.abc.ReceiveStream) -> AsyncGenerator[bytes, None]:
    unended: list[bytes] = []
    while data := await stream.receive_some(2**18):
        *ends, rest = bytes(data).split(b"\n")
        for end in ends:
            yield b"".join([*unended, end])
            unended.clear()
        unended.append(rest)
