"""Reaches a supervisor: the local daemon, started if need be, or the one at CRECHE_URL."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

import trio

from creche.actors.home import Home
from creche.actors.locks import wait_for_lock
from creche.hosts.client.launch import READY, launch, newly_started, open_for_writing
from creche.hosts.handshake import is_loopback
from creche.protocol.base.errors import CrecheError

_LISTEN_S = 3
_START_S = 120


class NoDaemon(CrecheError):
    """No daemon listens in the home, and none was to be started."""


@dataclass(frozen=True)
class Transport:
    """A byte stream to a supervisor, and what the handshake over it must say."""

    stream: trio.abc.Stream
    host: str = "localhost"
    token: str | None = None


async def dial_local(home: Home, env: Mapping[str, str], start: bool) -> Transport:
    # A daemon that holds the lock but does not listen is about to listen, or about to exit.
    deadline = trio.current_time() + _LISTEN_S
    while not (transport := await _try_socket(home)):
        if home.holder() is None or trio.current_time() > deadline:
            break
        await trio.sleep(0.005)
    if transport:
        return transport
    if not start:
        raise NoDaemon("No daemon is running.", "disconnected")
    home.create()
    newly_started.add(home)
    with trio.move_on_after(_START_S), open_for_writing(home.start_lock) as lock:
        await wait_for_lock(lock)  # Another client may be starting it.
        while not (transport := await _try_socket(home)):
            await _start_daemon(home, env)
        return transport
    raise CrecheError(f"The daemon did not start. See {home.daemon_log}.", "unavailable")


async def dial_remote(url: str, home: Home, env: Mapping[str, str]) -> Transport:
    try:
        parts = urlsplit(url)
        host = parts.hostname
        is_secure = parts.scheme in ("wss", "https")
        port = parts.port or (443 if is_secure else 80)
        if not host or parts.scheme not in ("ws", "wss", "http", "https") or parts.username:
            raise ValueError
    except ValueError:
        raise CrecheError(
            "CRECHE_URL must look like wss://host:port, with the token in CRECHE_TOKEN."
        ) from None
    if not (is_secure or is_loopback(host)):
        raise CrecheError(f"The token would go to {host} in the clear. Use wss:// in CRECHE_URL.")
    token = _token_for(host, home, env)
    try:
        with trio.fail_after(10):
            if is_secure:
                stream = await _open_tls_stream(host, port, env.get("CRECHE_CA_FILE"))
            else:
                stream = await trio.open_tcp_stream(host, port)
            return Transport(stream, parts.netloc, token)
    except (OSError, trio.TooSlowError):
        raise CrecheError(
            f"Cannot reach the supervisor at {parts.netloc}. Check CRECHE_URL, and that "
            "`creche serve --listen` runs there.",
            "disconnected",
        ) from None


def _token_for(host: str, home: Home, env: Mapping[str, str]) -> str:
    """CRECHE_TOKEN, or else the home's own token for a supervisor on this machine."""
    token = env.get("CRECHE_TOKEN", "").strip()
    if not token and is_loopback(host) and home.token.exists():
        token = home.token.read_text().strip()
    if not (token.isascii() and token.isprintable()):
        raise CrecheError("CRECHE_TOKEN holds characters that no token has. Copy it again.")
    return token


async def _open_tls_stream(host: str, port: int, authority: str | None) -> trio.abc.Stream:
    import ssl

    try:
        context = ssl.create_default_context(cafile=authority or None)
    except OSError as error:
        raise CrecheError(f"Cannot read CRECHE_CA_FILE: {error.strerror}.") from None
    stream = await trio.open_ssl_over_tcp_stream(
        host, port, https_compatible=True, ssl_context=context
    )
    try:
        await stream.do_handshake()
    except trio.BrokenResourceError as error:
        await trio.aclose_forcefully(stream)
        raise CrecheError(
            f"TLS with {host} failed: {error.__cause__}. For a private certificate, "
            "set CRECHE_CA_FILE.",
            "unavailable",
        ) from None
    return stream


async def _try_socket(home: Home) -> Transport | None:
    """A stream to the home's socket, or None if nothing listens there."""
    while True:
        try:
            if home.socket.stat().st_uid != os.getuid():
                raise PermissionError(0, "it belongs to another user")
            return Transport(await trio.open_unix_socket(home.socket))
        except (FileNotFoundError, ConnectionError, NotADirectoryError):
            return None
        except BlockingIOError:
            await trio.sleep(0.02)  # Its backlog is full.
        except OSError as error:
            raise CrecheError(
                f"Cannot reach {home.socket}: {error.strerror}. In an agent's sandbox, use "
                "Creche's MCP tools instead.",
                "unavailable",
            ) from None


async def _start_daemon(home: Home, env: Mapping[str, str]) -> None:
    ours, theirs = os.pipe()
    async with trio.lowlevel.FdStream(ours) as output:
        with open(theirs, "wb"):
            await trio.to_thread.run_sync(launch, home, env, theirs)
        said = b"".join([data async for data in output]).decode(errors="replace").strip()
    if said != READY and not await answers(home):
        raise CrecheError(
            said or f"The daemon did not start. See {home.daemon_log}.", "unavailable"
        )


async def answers(home: Home) -> bool:
    """Whether anything listens on the home's socket."""
    if transport := await _try_socket(home):
        await transport.stream.aclose()
    return transport is not None
