"""The one way to run a program to its end, and to talk to it over its standard streams."""

import contextlib
import math
import re
import signal
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import trio

from creche.actors.system import pipes
from creche.actors.system.contexts import ExecContext
from creche.actors.system.program import Exit, Program
from creche.actors.system.sandbox import launching
from creche.actors.system.sandbox.policy import Sandbox
from creche.protocol.base.errors import OwnFailure, first_cause
from creche.protocol.base.limits import MAX_VALUE_BYTES

_STDERR_TAIL_BYTES = 4096
_CUT = b"[Its beginning is left out.] "
_CUT_WORD = re.compile(rb"\A\S{0,1024}")
# Only a process that escaped its keeper can hold a pipe open for this long after the end.
_DRAIN_S = 5
_POLL_S = 0.5
LINGER_S = 5  # For a program that has said all, to save its state and exit.


@dataclass(frozen=True)
class Launch:
    """How to start a program, and the signal that asks it to stop."""

    argv: Sequence[str]
    env: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable.
    polite: int = signal.SIGTERM
    sandbox: Sandbox | None = None  # It starts inside this, if it is enforced.


def _wake_nothing() -> None:
    """What an exchange's `wake` is while no talk is under way."""


class ProgramExchange:
    """Our side of a talk with a program. It does no I/O: `talk` carries the bytes."""

    is_polled = False  # It has other sources than the program's output: see `look_around`.

    def __init__(self) -> None:
        self.unsent: deque[bytes] = deque()
        self.has_more_to_say = False  # Keeps stdin open once `unsent` is empty.
        self.has_heard_enough = False  # Ends the program.
        self.has_lingered = False  # It had said all and was ended, so its exit code says nothing.
        self.stderr_tail = b""
        self.exit = Exit(0)
        self.wake: Callable[[], None] = _wake_nothing  # For bytes that answer no output.

    @property
    def has_said_all(self) -> bool:
        """Whether its output is complete. While it is, the program has little time to exit."""
        return False

    def hear(self, stdout: bytes) -> None:
        """Take the next bytes of stdout. Empty bytes are its end."""

    def look_around(self) -> None:
        """Called now and then, if it `is_polled`."""

    def hear_stderr(self, stderr: bytes) -> None:
        """Take the next bytes of stderr."""
        self.stderr_tail += stderr
        if len(self.stderr_tail) > _STDERR_TAIL_BYTES:
            # The word that is cut may be a secret, and half of one could not be hidden.
            self.stderr_tail = _CUT + _CUT_WORD.sub(b"", self.stderr_tail[-_STDERR_TAIL_BYTES:])


class Output(ProgramExchange):
    """Keeps all that a program prints, and ends one that prints more than a value can hold."""

    def __init__(self, stdin: bytes = b"") -> None:
        super().__init__()
        self.unsent.append(stdin)
        self.stdout = bytearray()

    def hear(self, stdout: bytes) -> None:
        if not self.has_heard_enough:
            self.stdout += stdout
            self.has_heard_enough = len(self.stdout) > MAX_VALUE_BYTES

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")


async def talk(
    context: ExecContext,
    launch: Launch,
    exchange: ProgramExchange,
    on_start: Callable[[], None] = lambda: None,
) -> None:
    """Run a program to its end. Raises OSError if it cannot be started, or a bare OwnFailure.

    A cancelled call still hears what the program says as it stops, which may be its cost.
    """
    env = {
        name: value for name, value in {**context.env, **launch.env}.items() if value is not None
    }
    argv = launch.argv
    if launch.sandbox and launch.sandbox.is_enforced:
        argv, env = launching.inside(launch.sandbox, argv, context.cwd, env)
    try:
        async with context.spawner.spawn(argv, context.cwd, env, launch.polite) as process:
            on_start()
            await _Pipes(process, exchange, context.log).carry()
    except BaseExceptionGroup as errors:
        if own := errors.subgroup(OwnFailure):
            raise first_cause(own) from None
        raise


class _Pipes:
    """Carries the bytes between a running program and an exchange."""

    def __init__(
        self, process: Program, exchange: ProgramExchange, log: Callable[[bytes], None]
    ) -> None:
        self._process = process
        self._exchange = exchange
        self._log = log
        self._heard = trio.Event()
        self._grace = trio.CancelScope()

    async def carry(self) -> None:
        process = self._process
        exchange = self._exchange
        # The readers outlast a cancellation, to take what the program prints as it stops.
        out = trio.CancelScope(shield=True)
        err = trio.CancelScope(shield=True)
        exchange.wake = lambda: self._heard.set()
        async with trio.open_nursery() as nursery:
            if any(exchange.unsent) or exchange.has_more_to_say:
                nursery.start_soon(self._write)
            else:
                process.stdin.close()
            if exchange.is_polled:
                nursery.start_soon(self._poll)
            nursery.start_soon(self._read, process.stdout, exchange.hear, out)
            nursery.start_soon(self._read, process.stderr, exchange.hear_stderr, err)
            try:
                exchange.exit = await self._exit()
            except BaseException:
                process.stop()
                with trio.CancelScope(shield=True), contextlib.suppress(OwnFailure):
                    exchange.exit = await process.wait()
                raise
            finally:
                exchange.wake = (
                    _wake_nothing  # A cycle would keep its output until the next collection.
                )
                for reader in (out, err):
                    reader.deadline = trio.current_time() + _DRAIN_S
                nursery.cancel_scope.cancel()

    async def _exit(self) -> Exit:
        with self._grace:
            return await self._process.wait()
        self._exchange.has_lingered = True
        self._process.stop()
        return await self._process.wait()

    async def _poll(self) -> None:
        while True:
            await trio.sleep(_POLL_S)
            self._exchange.look_around()
            if self._exchange.has_heard_enough:
                self._process.stop()

    async def _write(self) -> None:
        exchange = self._exchange
        while exchange.unsent or exchange.has_more_to_say:
            if exchange.unsent:
                await pipes.send(self._process.stdin.fileno(), exchange.unsent.popleft())
            else:
                self._heard = trio.Event()
                await self._heard.wait()
        self._process.stdin.close()

    async def _read(
        self, stream: trio.lowlevel.FdStream, take: Callable[[bytes], None], scope: trio.CancelScope
    ) -> None:
        with scope:
            while data := await pipes.receive(stream.fileno()):
                self._log(data)
                take(data)
                self._heard.set()
                if self._exchange.has_heard_enough:
                    self._process.stop()
                if self._exchange.has_said_all:
                    soon = trio.current_time() + LINGER_S
                    self._grace.deadline = min(self._grace.deadline, soon)
                else:
                    self._grace.deadline = math.inf
            take(b"")


async def ask(
    context: ExecContext,
    argv: Sequence[str],
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
) -> Output:
    """Put a quick question to a program. Nothing is logged, since an answer may show a key."""
    output = Output(stdin)
    await talk(
        replace(context, log=lambda _: None), Launch(argv, env or {}, signal.SIGKILL), output
    )
    return output
