"""OS processes, each owned whole: when its block ends, so has everything that it started."""

import contextlib
import errno
import marshal
import os
import resource
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trio

from creche.actors.kernel.mailbox import Promise
from creche.actors.kernel.supervision import Child, Crash, Exited, Restart, supervise
from creche.actors.settings import GRACE_S
from creche.actors.system import guardian, pipes
from creche.actors.system.marks import SHORTAGES, LockHeld, Marks
from creche.protocol.base.errors import OwnFailure
from creche.protocol.base.record import Record

_RETRY_PAUSES_S = (0.05, 0.15, 0.3, 0.5, *[1] * 29)
_RESTART = Restart(times=10, within_s=10, after_s=0.05)
_FILES_EACH = 5  # A program's three pipes, its keeper's socket and its log.
_PROCESSES_EACH = 4  # A keeper, a shell and a short pipeline.


def bare_environment() -> dict[str, str]:
    """The part of our own environment that holds no credential and suits any project."""
    names = ("PATH", "HOME", "LANG", "TMPDIR", "PYTHONPATH", "DISPLAY", "DBUS_SESSION_BUS_ADDRESS")
    return {name: os.environ[name] for name in names if name in os.environ}


class Exit(Record, frozen=True):
    """How a program ended."""

    code: int  # Negative for a signal.
    left_running: int = 0  # Processes that outlived the first one, and were ended.


class _TryAgain(OwnFailure):
    """The program was not started, for a cause that may pass."""


class Program:
    """A running program. Read `stdout` and `stderr`, or it may block on writing them."""

    def __init__(
        self, control: socket.socket, stdio: Sequence[int], marks: Marks, mark: int
    ) -> None:
        self.pid = 0
        self.stdin, self.stdout, self.stderr = map(trio.lowlevel.FdStream, stdio)
        self._control = control
        control.setblocking(False)
        self._marks = marks
        self._mark = mark
        self._unread = b""
        self._ending: Exit | Exception | None = None
        self._waiting = trio.Lock()

    def stop(self) -> None:
        """Begin to end the whole tree: a polite signal, a grace period, then a kill."""
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    async def wait(self) -> Exit:
        """Returns once the program and all its descendants are gone.

        If its keeper was lost, so is its exit code: then it raises OwnFailure, once they are gone.
        """
        async with self._waiting:
            while self._ending is None:
                await self._take_report()
        if isinstance(self._ending, Exception):
            raise self._ending
        return self._ending

    async def _start(self, request: bytes, name: str) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        await pipes.send(self._control.fileno(), request)
        await self._take_report()
        if isinstance(error := self._ending, OSError):
            if error.errno in SHORTAGES or error.errno == errno.EIO:
                raise _own_failure(error)
            error.filename = error.filename or name
        if isinstance(error, Exception):
            raise error

    async def _close(self) -> None:
        if self._ending is None:
            self.stop()
            with trio.CancelScope(shield=True), contextlib.suppress(OSError, OwnFailure):
                await self.wait()
        self._control.close()
        for stream in (self.stdin, self.stdout, self.stderr):
            stream.close()

    async def _take_report(self) -> None:
        match await self._receive():
            case ("started", pid):
                self.pid = pid
            case ("exited", code, left_running):
                self._ending = Exit(code, left_running)
            case ("refused", code, text, filename):
                self._ending = OSError(code, text, filename)
            case ("failed", why):
                self._control.close()  # The search for its processes needs a descriptor.
                try:
                    with trio.CancelScope(shield=True):
                        await self._marks.kill(self._mark)
                except OSError as error:
                    why += f"; its processes may still be running ({error})"
                self._ending = OwnFailure(f"its keeper, a process of Creche's, {why}")

    async def _receive(self) -> Any:
        start = guardian.LENGTH_BYTES
        while len(self._unread) < (end := start + int.from_bytes(self._unread[:start])):
            if not (data := await pipes.receive(self._control.fileno(), 1024)):
                return "failed", "was killed; look for what killed it, such as a lack of memory"
            self._unread += data
        report, self._unread = self._unread[start:end], self._unread[end:]
        return marshal.loads(report)


class _Guardian:
    """One guardian process, from its first use to its death."""

    def __init__(self, mark: int, subreaper: bool) -> None:
        self._mark = mark
        self._mode = "subreaper" if subreaper else "sweep"
        self._started = trio.Event()
        self._process: subprocess.Popen[bytes]
        self._channel: socket.socket
        self._unanswered = deque[tuple[contextlib.ExitStack, Promise[int]]]()

    async def fork_keeper(self) -> tuple[socket.socket, list[int]]:
        """Our ends of a new keeper's socket, and of its program's standard streams."""
        if not self._started.is_set():
            self._start()
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            control, keeper_end = socket.socketpair()
            ours.enter_context(control)
            far, near = [theirs.enter_context(keeper_end).fileno()], []
            for direction in (1, -1, -1):  # The program reads the first pipe, and writes two.
                their_end, our_end = os.pipe()[::direction]
                theirs.callback(os.close, their_end)
                ours.callback(os.close, our_end)
                far.append(their_end)
                near.append(our_end)
            socket.send_fds(self._channel, [b"k"], far)
            # macOS may discard a socket that is closed on its way, so only the answer closes them.
            self._unanswered.append((theirs.pop_all(), answer := Promise[int]()))
            if code := await answer.wait():
                raise OSError(code, os.strerror(code))
            ours.pop_all()
        return control, near

    async def watch(self) -> int:
        """Pass on its answers until it dies, and return its exit code. A cancellation kills it."""
        try:
            await self._started.wait()
            while codes := await pipes.receive(self._channel.fileno(), 64):
                for code in codes:
                    self._answer(code)
            # A Python that has crashed closes its socket a moment before it exits.
            with trio.move_on_after(1):
                while self._process.poll() is None:
                    await trio.sleep(0.005)
        finally:
            if self._started.is_set():
                self._process.kill()  # It holds nothing, and its keepers go on without it.
                self._process.wait()
                self._channel.close()
            while self._unanswered:
                self._answer(errno.EPIPE)
        return self._process.returncode

    def _answer(self, code: int) -> None:
        descriptors, answer = self._unanswered.popleft()
        descriptors.close()
        answer.keep(code)

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", guardian.__file__, str(theirs.fileno()), self._mode],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
                env={guardian.OWNER_VARIABLE: str(self._mark)},
                start_new_session=True,  # Ctrl-C is for the supervisor, which stops in order.
            )
            on_failure.pop_all()
        ours.setblocking(False)
        self._channel = ours
        self._started.set()


class Spawner:
    """Starts programs through the guardian. It works while `child` is in a supervision tree."""

    def __init__(self, lock_path: Path, grace_s: float, subreaper: bool) -> None:
        self._marks = Marks(lock_path, grace_s)
        self._grace_s = grace_s
        self._subreaper = subreaper
        self._guardian: _Guardian | None = None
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
        spare_files, spare_processes = files - files // 8 - 64, processes // 2
        return max(1, min(spare_files // _FILES_EACH, spare_processes // _PROCESSES_EACH))

    async def serve(self) -> None:
        """Own one guardian, and raise Exited at its death. Running programs need neither."""
        with self._marks.in_use():
            with contextlib.suppress(OSError):  # A spawn tries again, and can say what is wrong.
                await self._marks.take_over()
            self._guardian = _Guardian(self._marks.of_keepers, self._subreaper)
            self._given_up = None
            self._serving.set()
            try:
                code = await self._guardian.watch()
            finally:
                self._guardian, self._serving = None, trio.Event()
        raise Exited(f"it exited with {code}" if code >= 0 else f"it was ended by signal {-code}")

    @contextlib.asynccontextmanager
    async def spawn(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        polite: int = signal.SIGTERM,
    ) -> AsyncIterator[Program]:
        """Raises OSError if the program or `cwd` is at fault, and else OwnFailure."""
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
            program = await self._start_patiently(guardian.frame(request), argv[0], mark)
            try:
                yield program
            finally:
                await program._close()

    async def _start_patiently(self, request: bytes, name: str, mark: int) -> Program:
        for pause_s in _RETRY_PAUSES_S:
            with contextlib.suppress(_TryAgain):
                return await self._start(request, name, mark)
            await trio.sleep(pause_s)
        try:
            return await self._start(request, name, mark)
        except _TryAgain as failure:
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
            raise _own_failure(error) from error
        program = Program(control, stdio, self._marks, mark)
        try:
            await program._start(request, name)
        except BaseException:
            await program._close()
            raise
        return program

    def _on_crash(self, crash: Crash) -> None:
        if crash.is_final:
            self._given_up = (
                f"the guardian, which starts Creche's programs, keeps dying ({crash.error}); "
                "look for the cause in the supervisor's log, and restart Creche"
            )


def _own_failure(error: OSError) -> OwnFailure:
    if isinstance(error, ConnectionError):
        return _TryAgain("the guardian, which starts Creche's programs, is down; restart Creche")
    if isinstance(error, LockHeld):
        return _TryAgain(f"another supervisor holds {error.filename}; stop it, or let it finish")
    if error.errno in SHORTAGES:
        return _TryAgain(SHORTAGES[error.errno])
    where = f"{error.filename}: " if error.filename else ""
    cause = f"{where}{error.strerror}"
    return OwnFailure(f"no program can be started ({cause}); put that right, or restart Creche")


def _soft_limit(kind: int) -> int:
    soft, _ = resource.getrlimit(kind)
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft


@dataclass(frozen=True)
class ExecContext:
    """Where a program runs. `log` takes the output that `creche logs` shows."""

    cwd: str
    env: Mapping[str, str]
    spawner: Spawner
    log: Callable[[bytes], None] = lambda _: None
    workspace: str | None = None  # The run's, of which `cwd` may be a subfolder or a worktree.

    def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        polite: int = signal.SIGTERM,
    ) -> contextlib.AbstractAsyncContextManager[Program]:
        """Start `argv` with `env` added. Its whole process tree ends with the block."""
        return self.spawner.spawn(argv, self.cwd, {**self.env, **(env or {})}, polite)


@contextlib.asynccontextmanager
async def open_spawner(
    directory: Path, grace_s: float = GRACE_S, subreaper: bool = True
) -> AsyncIterator[Spawner]:
    """A spawner for a program that has no supervision tree of its own."""
    spawner = Spawner(directory / "keepers.lock", grace_s, subreaper)
    async with supervise(spawner.child):
        yield spawner
