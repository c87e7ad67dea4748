"""Running a program and talking to it over its standard streams, in bounded memory."""

import contextlib
import signal
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import trio

from creche.actors.system.spawner import Exit, Program, Site
from creche.protocol.limits import MAX_VALUE_BYTES

_STDERR_TAIL_BYTES = 4096
# Only a process that escaped its keeper can hold a pipe open for this long after the end.
_DRAIN_S = 2


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str | None] = field(default_factory=dict)  # None removes a variable.
    polite: int = signal.SIGTERM


class Exchange:
    """Our side of a talk with a program. It does no I/O: `talk` carries the bytes."""

    def __init__(self) -> None:
        self.unsent: deque[bytes] = deque()
        self.has_more_to_say = False  # Keeps stdin open once `unsent` is empty.
        self.has_heard_enough = False  # Ends the program.
        self.stderr_tail = b""
        self.exit = Exit(0)

    def hear(self, stdout: bytes) -> None:
        """Take the next bytes of stdout. Empty bytes are its end."""

    def overhear(self, stderr: bytes) -> None:
        self.stderr_tail = (self.stderr_tail + stderr)[-_STDERR_TAIL_BYTES:]


class Output(Exchange):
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


async def talk(site: Site, launch: Launch, exchange: Exchange) -> None:
    """Run a program to its end. Raises OSError if it cannot be started.

    A cancelled call still hears what the program says as it stops, which may be its cost.
    """
    env = {name: value for name, value in {**site.env, **launch.env}.items() if value is not None}
    spawning = replace(site, env=env).spawn(launch.argv, polite=launch.polite)
    async with spawning as process, trio.open_nursery() as nursery:
        pipes = _Pipes(process, exchange, site.log)
        nursery.start_soon(pipes.write)
        nursery.start_soon(pipes.read)
        try:
            await process.wait()
        finally:
            process.stop()
            with trio.CancelScope(shield=True):
                exchange.exit = await process.wait()
            pipes.reading.deadline = trio.current_time() + _DRAIN_S
            nursery.cancel_scope.cancel()


class _Pipes:
    def __init__(self, process: Program, exchange: Exchange, log: Callable[[bytes], None]) -> None:
        self.reading = trio.CancelScope(shield=True)
        self._process = process
        self._exchange = exchange
        self._log = log
        self._heard = trio.Event()

    async def write(self) -> None:
        exchange = self._exchange
        # A program may fail before it reads its input. Its exit then says why.
        with contextlib.suppress(trio.BrokenResourceError):
            while exchange.unsent or exchange.has_more_to_say:
                if exchange.unsent:
                    await self._process.stdin.send_all(exchange.unsent.popleft())
                else:
                    self._heard = trio.Event()
                    await self._heard.wait()
        self._process.stdin.close()

    async def read(self) -> None:
        with self.reading:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._pump, self._process.stdout, self._exchange.hear)
                nursery.start_soon(self._pump, self._process.stderr, self._exchange.overhear)

    async def _pump(self, stream: trio.lowlevel.FdStream, take: Callable[[bytes], None]) -> None:
        while data := await stream.receive_some():
            self._log(data)
            take(data)
            self._heard.set()
            if self._exchange.has_heard_enough:
                self._process.stop()
        take(b"")


async def ask(
    site: Site, argv: Sequence[str], stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> Output:
    """Put a quick question to a program. Nothing is logged, since an answer may show a key."""
    output = Output(stdin)
    await talk(replace(site, log=lambda _: None), Launch(argv, env or {}, signal.SIGKILL), output)
    return output
