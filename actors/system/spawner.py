"""Starts programs, each owned whole: when its block ends, so has everything that it started."""

import contextlib
import errno
import os
import resource
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

import trio

from creche.actors.kernel.supervision import Child, Crash, Exited, Restart, supervise
from creche.actors.settings import GRACE_S
from creche.actors.system import guardian
from creche.actors.system.guardian_client import GuardianClient
from creche.actors.system.marks import Marks
from creche.actors.system.program import Program
from creche.actors.system.start_failures import own_failure
from creche.protocol.base.errors import OwnFailure, PassingFailure

_RETRY_PAUSES_S = (0.05, 0.15, 0.3, 0.5, *[1] * 29)
_RESTART = Restart(times=10, within_s=10, after_s=0.05)
_FILES_EACH = 5  # A program's three pipes, its keeper's socket and its log.
_PROCESSES_EACH = 4  # A keeper, a shell and a short pipeline.


class Spawner:
    """Starts programs through the guardian. It works while `child` is in a supervision tree."""

    def __init__(self, lock_path: Path, grace_s: float, subreaper: bool) -> None:
        self._marks = Marks(lock_path, grace_s)
        self._grace_s = grace_s
        self._subreaper = subreaper
        self._guardian: GuardianClient | None = None
        self._serving = trio.Event()
        self._given_up: str | None = None
        self._forking = trio.Semaphore(4)  # So that few descriptors are ever on their way.

    @property
    def child(self) -> Child:
        return Child("guardian", self.serve, _RESTART, self._on_crash)

    @property
    def capacity(self) -> int:
        """How many programs can run at once, with room left for all else that a supervisor does."""
        files = _soft_limit(resource.RLIMIT_NOFILE)
        # Every process and thread of the user counts against this one, which does not bind root.
        processes = _soft_limit(resource.RLIMIT_NPROC) if os.getuid() else sys.maxsize
        usable_files = files - files // 8 - 64
        usable_processes = processes // 2
        return max(1, min(usable_files // _FILES_EACH, usable_processes // _PROCESSES_EACH))

    async def serve(self) -> None:
        """Own one guardian, and raise Exited at its death. Running programs need neither."""
        with self._marks.in_use():
            with contextlib.suppress(OSError):  # A spawn tries again, and can say what is wrong.
                await self._marks.take_over()
            self._guardian = GuardianClient(self._marks.of_keepers, self._subreaper)
            self._given_up = None
            self._serving.set()
            try:
                code = await self._guardian.watch()
            finally:
                self._guardian = None
                self._serving = trio.Event()
        raise Exited(f"it exited with {code}" if code >= 0 else f"it was ended by signal {-code}")

    async def outlast_predecessor(self) -> None:
        """Wait until no program of an earlier supervisor is left. Raises OSError."""
        with self._marks.in_use():
            await self._marks.take_over()

    @contextlib.asynccontextmanager
    async def spawn(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        polite: int = signal.SIGTERM,
    ) -> AsyncIterator[Program]:
        """Run a program for the block.

        Raises OSError if the program or `cwd` is at fault, and else OwnFailure.
        """
        if not os.path.isdir(cwd):
            raise NotADirectoryError(errno.ENOTDIR, "No such directory", cwd)
        mark = self._marks.new()
        request = {
            "argv": list(argv),
            "cwd": cwd,
            "env": {**env, "PWD": cwd, guardian.OWNER_VARIABLE: str(mark)},
            "mark": mark,
            "polite": int(polite),
            "grace_s": self._grace_s,
        }
        with self._marks.in_use():
            program = await self._start_with_retries(guardian.frame(request), argv[0], mark)
            try:
                yield program
            finally:
                await program.close()

    async def _start_with_retries(self, request: bytes, name: str, mark: int) -> Program:
        for pause_s in _RETRY_PAUSES_S:
            with contextlib.suppress(PassingFailure):
                return await self._start(request, name, mark)
            await trio.sleep(pause_s)
        try:
            return await self._start(request, name, mark)
        except PassingFailure as failure:
            raise OwnFailure(str(failure)) from failure.__cause__

    async def _start(self, request: bytes, name: str, mark: int) -> Program:
        if not self._guardian and not self._given_up:
            with trio.move_on_after(1):
                await self._serving.wait()
        try:
            async with self._forking:
                await self._marks.take_over()
                if self._given_up:
                    raise OwnFailure(self._given_up)
                if not self._guardian:
                    raise BrokenPipeError
                control, stdio = await self._guardian.fork_keeper()
        except OSError as error:
            raise own_failure(error) from error
        program = Program(control, stdio, self._marks, mark)
        try:
            await program.start(request, name)
        except BaseException:
            await program.close()
            raise
        return program

    def _on_crash(self, crash: Crash) -> None:
        if crash.is_final:
            self._given_up = (
                f"the guardian, which starts Creche's programs, keeps dying ({crash.error}); "
                "look for the cause in the supervisor's log, and restart Creche"
            )


def _soft_limit(kind: int) -> int:
    soft, _ = resource.getrlimit(kind)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


@contextlib.asynccontextmanager
async def open_spawner(
    directory: Path, grace_s: float = GRACE_S, subreaper: bool = True
) -> AsyncIterator[Spawner]:
    """A spawner for a program that has no supervision tree of its own."""
    spawner = Spawner(directory / "keepers.lock", grace_s, subreaper)
    async with supervise(spawner.child):
        yield spawner
