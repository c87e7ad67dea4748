"""The supervisor's side of the guardian: it starts that process, and asks it for keepers."""

import contextlib
import errno
import os
import socket
import subprocess
import sys
from collections import deque

import trio

from creche.actors.kernel.mailbox import Promise
from creche.actors.system import guardian, pipes


class GuardianClient:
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
            theirs.enter_context(keeper_end)
            far = [keeper_end.fileno()]
            near = []
            for stream in ("stdin", "stdout", "stderr"):
                reading, writing = os.pipe()
                their_end = reading if stream == "stdin" else writing
                our_end = writing if stream == "stdin" else reading
                theirs.callback(os.close, their_end)
                ours.callback(os.close, our_end)
                far.append(their_end)
                near.append(our_end)
            socket.send_fds(self._channel, [b"k"], far)
            # macOS may discard a socket that is closed on its way, so only the answer closes them.
            answer = Promise[int]()
            self._unanswered.append((theirs.pop_all(), answer))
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
