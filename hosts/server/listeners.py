"""The sockets that a daemon listens on, and the tokens that guard them."""

import contextlib
import errno
import os
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import trio

from creche.actors.home import Home
from creche.hosts.handshake import AccessPolicy, is_loopback
from creche.hosts.server.gateway import Gateway
from creche.protocol import wire
from creche.protocol.errors import CrecheError

_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class TcpOptions:
    address: str
    certificate: str | None = None
    key: str | None = None
    names: Sequence[str] = ()
    token: str | None = None


async def listen_privately(home: Home, gateway: Gateway, nursery: trio.Nursery) -> None:
    sock = trio.socket.socket(socket.AF_UNIX)
    home.socket.unlink(missing_ok=True)
    await sock.bind(str(home.socket))
    home.socket.chmod(0o600)
    sock.listen(socket.SOMAXCONN)
    nursery.start_soon(_serve, [trio.SocketListener(sock)], gateway, AccessPolicy())


async def listen_on_tcp(
    listen: TcpOptions, home: Home, gateway: Gateway, nursery: trio.Nursery
) -> str:
    """Returns the URL."""
    host, port = _address(listen.address)
    if not (listen.certificate or is_loopback(host)):
        raise CrecheError(
            f"Listening on {host} needs TLS, or the token would cross the network in the clear. "
            "Give `--tls-cert` and `--tls-key`, or listen on 127.0.0.1 behind a tunnel."
        )
    token = listen.token or _token(home.token)
    if len(token) < _SHORTEST_TOKEN:
        raise CrecheError(f"CRECHE_TOKEN needs {_SHORTEST_TOKEN} characters or more. Or unset it.")
    context = _tls(listen.certificate, listen.key) if listen.certificate else None
    plain = await _bind(host, port)
    listeners: Sequence[trio.abc.Listener[Any]] = plain
    if context:
        listeners = [trio.SSLListener(each, context, https_compatible=True) for each in plain]
    names = frozenset(name.lower() for name in (host, socket.gethostname(), *listen.names))
    nursery.start_soon(_serve, listeners, gateway, AccessPolicy(token, names))
    shown = f"[{host}]" if ":" in host else host
    return f"{'wss' if context else 'ws'}://{shown}:{plain[0].socket.getsockname()[1]}"


class Dashboard:
    """A loopback port that a later daemon opens again, so that an open page outlives a restart."""

    def __init__(self, home: Home) -> None:
        self._port_file = home.path / "dashboard.port"
        self._token_file = home.path / "dashboard.token"
        self._life = trio.CancelScope()
        self._port = 0
        self._one_at_a_time = trio.Lock()

    async def reopen(self, gateway: Gateway, nursery: trio.Nursery) -> None:
        with contextlib.suppress(OSError, ValueError, CrecheError):
            await self.answer(wire.Dashboard(int(self._port_file.read_text())), gateway, nursery)

    async def answer(
        self, request: wire.Dashboard, gateway: Gateway, nursery: trio.Nursery
    ) -> str | None:
        async with self._one_at_a_time:
            if request.close or request.port not in (0, self._port):
                self._life.cancel()
                self._port = 0
            if request.close:
                self._port_file.unlink(missing_ok=True)
                self._token_file.unlink(missing_ok=True)
                return None
            token = _token(self._token_file)
            if not self._port:
                listeners = await _bind("127.0.0.1", request.port)
                self._port, self._life = listeners[0].socket.getsockname()[1], trio.CancelScope()
                self._port_file.write_text(str(self._port))
                nursery.start_soon(
                    _serve, listeners, gateway, AccessPolicy(token, runs_code=False), self._life
                )
            return f"http://127.0.0.1:{self._port}/#token={token}"


async def _serve(
    listeners: Sequence[trio.abc.Listener[Any]],
    gateway: Gateway,
    policy: AccessPolicy,
    life: trio.CancelScope | None = None,
) -> None:
    with life or trio.CancelScope():
        await trio.serve_listeners(partial(gateway.serve, policy=policy), list(listeners))


def _address(given: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(
            given if "//" in given else f"//:{given}" if given.isdigit() else f"//{given}"
        )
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


def _tls(certificate: str, key: str | None) -> Any:
    import ssl

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        problem = f"Cannot load the certificate {certificate} and its key: {error.strerror}."
        raise CrecheError(f"{problem} Give them as PEM files.") from None
    return context


def _token(file: Path) -> str:
    with open(os.open(file, os.O_CREAT | os.O_RDWR, 0o600), "r+") as opened:
        if not (token := opened.read().strip()):
            opened.write(token := secrets.token_urlsafe(32))
    return token
