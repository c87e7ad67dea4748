"""The sockets that a daemon listens on, and the tokens that guard them."""

import contextlib
import errno
import secrets
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import trio

from creche.actors.home import Home
from creche.actors.kernel.supervision import ALWAYS, Child, Pool, supervise
from creche.actors.locks import open_private
from creche.hosts.client.dial import answers
from creche.hosts.handshake import AccessPolicy, is_loopback
from creche.hosts.server.gateway import Gateway
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError

Listeners = Sequence[trio.abc.Listener[Any]]
WATCH_INTERVAL_S = 0.5  # How often a daemon looks whether its socket and its lock are still there.
_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class TcpOptions:
    """What `creche serve --listen` was given."""

    address: str
    certificate: str | None = None
    key: str | None = None
    names: Sequence[str] = ()
    token: str | None = None


class HomeSocket(trio.abc.Listener[trio.SocketStream]):
    """The daemon's unix socket. If its file is removed, it makes a new one."""

    def __init__(self, home: Home, holds_lock: Callable[[], bool]) -> None:
        self._home = home
        self._holds_lock = holds_lock
        self._listener: trio.SocketListener | None = None
        self._identity: tuple[int, int] | None = None

    async def listen(self) -> bool:
        """Make the socket. False if that is not for us: the lock is lost, or another listens."""
        await self.aclose()
        if await answers(self._home) or not self._holds_lock():
            return False
        self._home.create()
        self._home.socket.unlink(missing_ok=True)  # What a crashed daemon left.
        self._listener = trio.SocketListener(_bind_privately(self._home.socket))
        self._identity = self._file_identity()
        return True

    async def accept(self) -> trio.SocketStream:
        while True:
            if not (self._listener and self._is_own()):
                await self.listen()
            with trio.move_on_after(WATCH_INTERVAL_S):
                if self._listener:
                    return await self._listener.accept()
                await trio.sleep_forever()

    async def aclose(self) -> None:
        listener = self._listener
        self._listener = None
        if listener:
            await listener.aclose()

    def unlink(self) -> None:
        if self._is_own():
            self._home.socket.unlink(missing_ok=True)

    def _is_own(self) -> bool:
        return self._identity is not None and self._identity == self._file_identity()

    def _file_identity(self) -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            status = self._home.socket.stat()
            return status.st_ino, status.st_mtime_ns  # An inode's number may be used again.
        return None


def _bind_privately(path: Path) -> trio.socket.SocketType:
    with socket.socket(socket.AF_UNIX) as sock:
        sock.bind(str(path))
        path.chmod(0o600)
        sock.listen(socket.SOMAXCONN)
        return trio.socket.from_stdlib_socket(sock.dup())


async def listen_on_tcp(listen: TcpOptions, home: Home, gateway: Gateway) -> tuple[Child, str]:
    """Bind the port. Gives the child that serves it, and its URL."""
    host, port = _address(listen.address)
    if not (listen.certificate or is_loopback(host)):
        raise CrecheError(
            f"Listening on {host} needs TLS, or the token would cross the network in the clear. "
            "Give `--tls-cert` and `--tls-key`, or listen on 127.0.0.1 behind a tunnel."
        )
    token = listen.token or _token(home.token)
    if len(token) < _SHORTEST_TOKEN:
        raise CrecheError(f"CRECHE_TOKEN needs {_SHORTEST_TOKEN} characters or more. Or unset it.")
    context = _tls_context(listen.certificate, listen.key) if listen.certificate else None
    plain = await _bind(host, port)
    listeners: Listeners = plain
    if context:
        listeners = [trio.SSLListener(each, context, https_compatible=True) for each in plain]
    names = frozenset(name.lower() for name in (host, socket.gethostname(), *listen.names))
    shown = f"[{host}]" if ":" in host else host
    scheme = "wss" if context else "ws"
    url = f"{scheme}://{shown}:{_port_of(plain)}"
    return serving("port", listeners, gateway, AccessPolicy(token, names)), url


class Dashboard:
    """A loopback port that a later daemon opens again, so that an open page outlives a restart."""

    def __init__(self, home: Home) -> None:
        self.pool = Pool()
        self._port_file = home.path / "dashboard.port"
        self._token_file = home.path / "dashboard.token"
        self._serving = trio.CancelScope()
        self._port = 0
        self._one_at_a_time = trio.Lock()

    async def reopen(self, gateway: Gateway) -> None:
        with contextlib.suppress(OSError, ValueError, CrecheError):
            await self.answer(wire.ServeDashboard(int(self._port_file.read_text())), gateway)

    async def answer(self, request: wire.ServeDashboard, gateway: Gateway) -> str | None:
        """Open or close the port, as asked. Gives the page's URL while it is open."""
        async with self._one_at_a_time:
            if request.close or request.port not in (0, self._port):
                self._serving.cancel()
                self._port = 0
            if request.close:
                self._port_file.unlink(missing_ok=True)
                self._token_file.unlink(missing_ok=True)
                return None
            token = _token(self._token_file)
            if not self._port:
                listeners = await _bind("127.0.0.1", request.port)
                policy = AccessPolicy(token, runs_code=False)
                self._serving = self.pool.start(serving("dashboard", listeners, gateway, policy))
                self._port = _port_of(listeners)
                self._port_file.write_text(str(self._port))
            return f"http://127.0.0.1:{self._port}/#token={token}"


def serving(name: str, listeners: Listeners, gateway: Gateway, policy: AccessPolicy) -> Child:
    """The child that accepts connections. If an accept fails, only the accepting restarts."""

    async def accept(listener: trio.abc.Listener[Any], connections: trio.Nursery) -> None:
        while True:
            connections.start_soon(gateway.serve, await listener.accept(), policy)

    async def serve() -> None:
        async with contextlib.AsyncExitStack() as stack:
            connections = await stack.enter_async_context(trio.open_nursery())
            for listener in listeners:
                await stack.enter_async_context(listener)
                child = Child(name, partial(accept, listener, connections), ALWAYS)
                await stack.enter_async_context(supervise(child))
            await trio.sleep_forever()

    return Child(name, serve)


def _address(given: str) -> tuple[str, int]:
    """The host and the port in a URL, in `HOST:PORT` or in `PORT`."""
    if "//" in given:
        url = given
    elif given.isdigit():
        url = f"//:{given}"
    else:
        url = f"//{given}"
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.port is not None:
            return parts.hostname or "127.0.0.1", parts.port
    raise CrecheError(f"Cannot listen on `{given}`. Give HOST:PORT, such as 127.0.0.1:7420.")


async def _bind(host: str, port: int) -> list[trio.SocketListener]:
    try:
        return await trio.open_tcp_listeners(
            port, host="127.0.0.1" if host == "localhost" else host
        )
    except OSError as error:
        remedy = "Choose another port." if error.errno == errno.EADDRINUSE else "Check the address."
        raise CrecheError(f"Cannot listen on {host}:{port}: {error.strerror}. {remedy}") from None


def _port_of(listeners: list[trio.SocketListener]) -> int:
    port: int = listeners[0].socket.getsockname()[1]
    return port


def _tls_context(certificate: str, key: str | None) -> Any:
    import ssl

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        problem = f"Cannot load the certificate {certificate} and its key: {error.strerror}."
        raise CrecheError(f"{problem} Give them as PEM files.") from None
    return context


def _token(file: Path) -> str:
    """The token in `file`, which is made at first use."""
    with open_private(file) as opened:
        if not (token := opened.read().strip()):
            token = secrets.token_urlsafe(32).encode()
            opened.write(token)
    return token.decode()
