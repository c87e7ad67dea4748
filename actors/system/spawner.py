"""OS processes, each owned whole: when its block ends, so has everything that it started."""

import contextlib
import errno
import marshal
import os
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import trio

from creche.actors.settings import GRACE_S
from creche.actors.system import guardian
from creche.protocol.record import Record


def bare_environment() -> dict[str, str]:
    """The part of our own environment that holds no credential and suits any project."""
    names = ("PATH", "HOME", "LANG", "TMPDIR", "PYTHONPATH", "DISPLAY", "DBUS_SESSION_BUS_ADDRESS")
    return {name: os.environ[name] for name in names if name in os.environ}


class Exit(Record, frozen=True):
    code: int  # Negative for a signal.
    left_running: int = 0  # Processes that outlived the first one, and were ended.


class Program:
    """A running program. Read `stdout` and `stderr`, or it may block on writing them."""

    def __init__(self, control: trio.SocketStream, stdio: Sequence[int], owner: str) -> None:
        self.pid = 0
        self.stdin, self.stdout, self.stderr = map(trio.lowlevel.FdStream, stdio)
        self._control = control
        self._owner = owner
        self._heard = b""
        self._exit: Exit | None = None
        self._waiting = trio.Lock()

    def stop(self) -> None:
        """Begin to end the whole tree: a polite signal, a grace period, then a kill."""
        with contextlib.suppress(OSError):
            self._control.socket.shutdown(socket.SHUT_WR)

    async def wait(self) -> Exit:
        """Returns once the program and all its descendants are gone."""
        async with self._waiting:
            while self._exit is None:
                await self._hear()
            return self._exit

    async def _start(self, order: Mapping[str, object], program: str) -> None:
        encoded = marshal.dumps(dict(order))
        with contextlib.suppress(trio.BrokenResourceError):
            await self._control.send_all(len(encoded).to_bytes(4, "big") + encoded)
        await self._hear()
        if not self.pid:
            code = self._exit.code if self._exit and self._exit.code > 0 else errno.EAGAIN
            raise OSError(code, os.strerror(code), program)

    async def _hear(self) -> None:
        while b"\n" not in self._heard:
            data = b""
            with contextlib.suppress(trio.BrokenResourceError):
                data = bytes(await self._control.receive_some(64))
            if not data:
                await trio.to_thread.run_sync(self._sweep)
                self._exit = Exit(-signal.SIGKILL)
                return
            self._heard += data
        line, _, self._heard = self._heard.partition(b"\n")
        match line.split():
            case [b"pid", pid]:
                self.pid = int(pid)
            case [b"error", code]:
                self._exit = Exit(int(code) or errno.EINVAL)
            case [b"exit", code, left_running]:
                self._exit = Exit(int(code), int(left_running))

    def _sweep(self) -> None:
        """The keeper itself was killed, so only their environment identifies its processes."""
        mark = f"{guardian.OWNER_VARIABLE}={self._owner}".encode()
        while guardian.send(guardian.marked_with(mark), signal.SIGKILL):
            pass

    def _close(self) -> None:
        self._control.socket.close()
        for stream in (self.stdin, self.stdout, self.stderr):
            stream.close()


class Spawner:
    """Starts processes through the guardian, which is itself started on first use."""

    def __init__(self, lock_path: Path, grace_s: float, subreaper: bool) -> None:
        self._arguments = [str(lock_path), "subreaper" if subreaper else "sweep"]
        self._grace_s = grace_s
        self._guardian: subprocess.Popen[bytes] | None = None
        self._channel: socket.socket | None = None
        self._turn = trio.StrictFIFOLock()

    @contextlib.asynccontextmanager
    async def spawn(
        self,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str],
        polite: int = signal.SIGTERM,
    ) -> AsyncIterator[Program]:
        """Raises OSError if the program cannot be started."""
        if not os.path.isdir(cwd):
            raise NotADirectoryError(errno.ENOTDIR, "No such directory", cwd)
        owner = secrets.token_hex(12)
        order = {
            "argv": list(argv),
            "cwd": cwd,
            "env": {**env, "PWD": cwd, guardian.OWNER_VARIABLE: owner},
            "polite": int(polite),
            "grace_s": self._grace_s,
        }
        async with self._turn:
            process = await self._new_keeper(owner)
        try:
            await process._start(order, argv[0])
            yield process
        finally:
            process.stop()
            with trio.CancelScope(shield=True):
                await process.wait()
            process._close()

    async def aclose(self) -> None:
        if self._channel and self._guardian:
            self._channel.close()
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(self._guardian.wait)

    async def _new_keeper(self, owner: str) -> Program:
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
            await self._hand_over(far)
            ours.pop_all()
        return Program(trio.SocketStream(trio.socket.from_stdlib_socket(control)), near, owner)

    async def _hand_over(self, descriptors: list[int]) -> None:
        channel = self._channel or self._start_guardian()
        for _ in range(2):
            try:
                await trio.lowlevel.wait_writable(channel)
                socket.send_fds(channel, [b"k"], descriptors)
                return
            except ConnectionError:
                await self.aclose()
                channel = self._start_guardian()
        raise OSError(errno.EAGAIN, "Creche's process guardian keeps dying")

    def _start_guardian(self) -> socket.socket:
        self._channel, theirs = socket.socketpair()
        program = [sys.executable, "-I", "-S", guardian.__file__]
        with theirs:
            self._guardian = subprocess.Popen(
                [*program, str(theirs.fileno()), *self._arguments],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                cwd="/",
                env={},
                start_new_session=True,  # Ctrl-C is for the supervisor, which stops in order.
            )
        return self._channel


@dataclass(frozen=True)
class Site:
    """Where a program runs. `log` takes the output that `creche logs` shows."""

    cwd: str
    env: Mapping[str, str]
    spawner: Spawner
    log: Callable[[bytes], None] = lambda _: None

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
    spawner = Spawner(directory / "keepers.lock", grace_s, subreaper)
    try:
        yield spawner
    finally:
        await spawner.aclose()
