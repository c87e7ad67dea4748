"""A running program, as the supervisor sees it through its keeper's socket."""

import contextlib
import errno
import marshal
import socket
from collections.abc import Sequence
from typing import Any

import trio

from creche.actors.system import guardian, pipes
from creche.actors.system.marks import SHORTAGES, Marks
from creche.actors.system.start_failures import own_failure
from creche.protocol.base.errors import OwnFailure
from creche.protocol.base.record import Record


class Exit(Record, frozen=True):
    """How a program ended."""

    code: int  # Negative for a signal.
    left_running: int = 0  # Processes that outlived the first one, and were ended.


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

    async def start(self, request: bytes, name: str) -> None:
        """Have the keeper start it. Only the spawner calls this, and `close`."""
        await trio.lowlevel.checkpoint_if_cancelled()
        await pipes.send(self._control.fileno(), request)
        await self._take_report()
        if isinstance(error := self._ending, OSError):
            if error.errno in SHORTAGES or error.errno == errno.EIO:
                raise own_failure(error)
            error.filename = error.filename or name
        if isinstance(error, Exception):
            raise error

    async def close(self) -> None:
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
        report = self._unread[start:end]
        self._unread = self._unread[end:]
        return marshal.loads(report)
