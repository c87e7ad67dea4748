"""What a row works with: throwaway machines, their daemons, and somewhere to report."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import psutil
import trio

from bench.results import Figure, Result, Stopwatch, require
from creche.actors.home import Home
from creche.hosts.client.connection import Connection, open_connection
from creche.hosts.client.launch import READY
from creche.protocol import wire

T = TypeVar("T")
ROOT = Path(__file__).resolve().parents[1]
CAPTURES = ROOT / "tests" / "captures" / "claude-code"
BARE_PYTHON = (sys.executable, "-I", "-S", "-c", "pass")
CRECHE = (sys.executable, "-P", "-m", "creche")

# Hooks send their environment and runs keep it, so an empty one would flatter them.
_USUAL_BULK = {f"VARIABLE_{number}": f"{number:040}" for number in range(40)}


def cleared_environment(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "TMPDIR": str(home), "PATH": os.defpath, "LANG": "C.UTF-8"}


class Machine:
    """A home, a project that holds `flows.py`, and a cleared environment."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = Home(root / "state")
        self.project = root / "project"
        self.env = cleared_environment(root) | _USUAL_BULK | {"CRECHE_HOME": str(self.home.path)}
        self.project.mkdir()
        shutil.copy(ROOT / "bench" / "flows.py", self.project)

    def run(self, *argv: str, stdin: str = "") -> tuple[str, float]:
        """A program's output, and its milliseconds from start to exit."""
        with Stopwatch() as watch:
            ended = subprocess.run(
                argv, input=stdin, cwd=self.project, env=self.env, capture_output=True, text=True
            )
        require(ended.returncode == 0, f"{argv} failed: {ended.stdout} {ended.stderr}")
        return ended.stdout, watch.ms

    @contextlib.contextmanager
    def talk_to(self, *argv: str) -> Iterator[Any]:
        """A program that reads and prints lines, and exits at the end of its input."""
        pipe = subprocess.PIPE
        with subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, cwd=self.project, env=self.env, text=True, bufsize=1
        ) as program:
            yield program

    @contextlib.asynccontextmanager
    async def daemon(self) -> AsyncIterator["Daemon"]:
        """The program that a client would start, but as our child, so that we can end it."""
        argv = (sys.executable, "-P", "-m", "creche._daemon")
        with (log := self.root / "daemon.log").open("w") as errors, Stopwatch() as watch:
            child = subprocess.Popen(
                argv, stdout=subprocess.PIPE, stderr=errors, cwd="/", env=self.env, text=True
            )
            said = child.stdout and child.stdout.read()
        with child:
            try:
                require(said == READY, f"the daemon did not start: {said}")
                async with open_connection(self.home, self.env, start=False) as connection:
                    await connection.connect()
                    yield Daemon(self, child, connection, watch.ms)
            finally:
                child.terminate()
                # With no desktop to notify, it warns of every run that ends.
                lines = log.read_text().splitlines(keepends=True)
                sys.stderr.writelines(
                    line for line in lines if "creche.hosts.agents.notify" not in line
                )


@dataclass(frozen=True)
class Daemon:
    machine: Machine
    child: "subprocess.Popen[str]"
    connection: Connection
    start_ms: float

    async def start(self, flow: str, inputs: object) -> str:
        """Begin a run with no host."""
        caller = wire.Caller(workspace=str(self.machine.project), env=self.machine.env)
        request = wire.Start(f"flows.py:{flow}", inputs, hostless=True, caller=caller)
        return str((await self.connection.ask(request)).run_id)

    async def output(self, run_id: str) -> Any:
        view = await self.connection.ask(wire.Wait(run_id))
        require(view.status == "completed", view)
        return view.output

    async def run(self, flow: str, inputs: object) -> Any:
        return await self.output(await self.start(flow, inputs))

    def cpu_ms(self) -> float:
        """So far, with its workers. This is Linux's id for a process's clock, which is exact."""
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self._pids()) * 1000

    def peak_mib(self) -> float:
        """The most that it has had resident, plus the same for each of its workers."""
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self._pids())
        return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024

    def _pids(self) -> list[int]:
        below = psutil.Process(self.child.pid).children(recursive=True)
        workers = [p.pid for p in below if "creche.actors.worker" in p.cmdline()]
        require(workers, "the daemon has no worker")
        return [self.child.pid, *workers]

    def resident_mib(self, with_children: bool = True) -> float:
        daemon = psutil.Process(self.child.pid)
        tree = [daemon, *daemon.children(recursive=True)] if with_children else [daemon]
        total = 0
        for process in tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total / 2**20


@dataclass(frozen=True)
class Lab:
    scratch: Path  # Where the peers are installed.
    folder: Path  # This row's own, which is deleted after it.
    quick: bool

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def machine(self) -> Machine:
        return Machine(Path(tempfile.mkdtemp(prefix="", dir=self.folder)))

    def report(
        self,
        label: str,
        figure: Figure,
        over: Figure | None = None,
        *,
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        result = Result.of(label, figure, over, at_most, at_least)
        with (self.folder / "results.jsonl").open("ab") as file:
            file.write(msgspec.json.encode(result) + b"\n")


async def each(work: Callable[[T], Awaitable[object]], items: Iterable[T], at_once: int) -> None:
    remaining = iter(items)

    async def lane() -> None:
        for item in remaining:
            await work(item)

    async with trio.open_nursery() as nursery:
        for _ in range(at_once):
            nursery.start_soon(lane)
