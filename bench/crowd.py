"""Many WebSocket hosts on bare sockets.

The load shares its cores with the daemon, and the real client would take as much of them as the
daemon does. So each host sends one ready-made frame, and only looks for its task in the answer.
"""

import itertools
import selectors
import socket
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bench.host import Host
from bench.results import require
from creche.hosts.agents.base.host.dialect import Payload
from creche.hosts.agents.registry import dialect_named
from creche.hosts.handshake import PATH
from creche.hosts.hook.translate import read_signal
from creche.protocol import wire

_HANDSHAKE = (
    f"GET {PATH} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Key: Y3JlY2hlIGJlbmNoIGtleQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"
).encode()
_TEXT, _PATIENCE_S = 0x81, 30


@dataclass
class Tally:
    latencies_ms: list[float] = field(default_factory=list)
    errors: int = 0
    seconds: float = 0

    @property
    def rate(self) -> float:
        return len(self.latencies_ms) / self.seconds


class Caller:
    """One connection, which repeats `request` and expects `expected` in each answer."""

    def __init__(self, path: Path, request: wire.OneShot, expected: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.socket.sendall(_HANDSHAKE)
        require(self.socket.recv(4096).startswith(b"HTTP/1.1 101"), "a connection was refused")
        self.sent_at = deque[float]()
        self._request = msgspec.json.encode(request)
        self._expected = expected.encode()
        self._ids = itertools.count(1)
        self._heard = b""

    def send(self) -> None:
        call = b'{"id":%d,"request":%b}' % (next(self._ids), self._request)
        self.sent_at.append(time.perf_counter())
        self.socket.sendall(bytes([_TEXT, 0xFE]) + len(call).to_bytes(2) + bytes(4) + call)

    def receive(self, tally: Tally) -> int:
        """Count the answers that have come whole."""
        require(data := self.socket.recv(2**16), "the daemon closed a connection")
        self._heard += data
        now, answers = time.perf_counter(), 0
        while len(heard := self._heard) >= 4:
            require(heard[0] == _TEXT and heard[1] <= 126, f"an unexpected frame: {heard!r}")
            start, size = (4, int.from_bytes(heard[2:4])) if heard[1] == 126 else (2, heard[1])
            if len(heard) < start + size:
                break
            answer, self._heard = heard[start : start + size], heard[start + size :]
            tally.errors += not (b'"result"' in answer and self._expected in answer)
            tally.latencies_ms.append((now - self.sent_at.popleft()) * 1000)
            answers += 1
        return answers


def caller_for(host: Host) -> Caller:
    """Its stops say that it has background work, or its run would be paused at the sixth."""
    machine, payload = host.machine, Payload(host.payload("hook-stop.json").encode())
    dialect = dialect_named("claude-code")
    signal = read_signal(dialect, "stop", payload, machine.env, str(machine.project))
    assert signal
    return Caller(machine.home.socket, wire.Hook(replace(signal, background=True)), host.effect_id)


def stream(
    callers: list[Caller],
    seconds: float,
    rate: float | None = None,
    is_over: Callable[[], bool] = bool,
) -> Tally:
    """Call in turn at `rate` a second in all, however late the answers are.

    With no rate, each caller calls again as soon as it is answered. `is_over` ends it early.
    """
    tally, turns, sent = Tally(), itertools.cycle(callers), 0
    with selectors.DefaultSelector() as selector:
        for caller in callers:
            selector.register(caller.socket, selectors.EVENT_READ, caller)
        began = time.perf_counter()
        while (now := time.perf_counter() - began) < seconds or len(tally.latencies_ms) < sent:
            seconds = min(seconds, now) if is_over() else seconds
            if now > seconds + _PATIENCE_S:
                tally.errors += sent - len(tally.latencies_ms)
                break
            while sent < (min(now, seconds) * rate if rate else len(callers)):
                next(turns).send()
                sent += 1
            for key, _ in selector.select(sent / rate - now if rate and now < seconds else 1):
                if key.data.receive(tally) and not rate and now < seconds:
                    key.data.send()
                    sent += 1
    tally.seconds = now
    return tally
