"""One blocking call to the local daemon, for a command that makes no other.

Importing an event loop would take as long as all the rest of such a command. This serves only
the usual case, of a daemon that is up and matches. `Connection` knows what to do in any other.
"""

import contextlib
import os
import socket
from collections.abc import Iterator, Mapping
from typing import Any

from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import RemoteProtocolError

from creche.actors.home import Home
from creche.hosts.client import calls
from creche.hosts.handshake import GOING_AWAY, PATH, RELEASE_HEADER, STORE_HEADER, store_mark
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError

_HANDSHAKE_S = 2


class NeedsConnection(Exception):
    """The request has not been sent, or may be sent again. Give it to a `Connection`."""


def ask_directly(
    home: Home, env: Mapping[str, str], request: wire.OneShot | wire.ServeDashboard
) -> Any:
    """The daemon's reply. `request` must be `calls.keyed`, so that a retry has the same key."""
    with socket.socket(socket.AF_UNIX) as stream:
        peer = _Peer(stream)
        if env.get("CRECHE_URL") or not _matches(peer.handshake(home), env):
            raise NeedsConnection
        try:
            reply = peer.call(wire.CallFrame(0, calls.outgoing(request, is_remote=False)))
            if reply.error:
                raise CrecheError(reply.error.message, reply.error.code)
        except CrecheError as error:
            if calls.may_repeat(request, error) and not peer.shut_down:
                raise NeedsConnection from None
            raise
    return calls.decoder(request.reply_type)(reply.value)


def _matches(headers: Mapping[bytes, bytes], env: Mapping[str, str]) -> bool:
    store = env.get("CRECHE_STORE")
    same_store = not store or headers.get(STORE_HEADER) == store_mark(store).encode()
    return same_store and headers.get(RELEASE_HEADER) == wire.RELEASE.encode()


class _Peer:
    """The daemon, at the other end of a WebSocket."""

    def __init__(self, stream: socket.socket) -> None:
        self.shut_down = False
        self._stream = stream
        self._protocol = WSConnection(ConnectionType.CLIENT)

    def handshake(self, home: Home) -> dict[bytes, bytes]:
        """The headers of its handshake, or none if it does not take us at once."""
        self._stream.settimeout(_HANDSHAKE_S)
        with contextlib.suppress(OSError, RemoteProtocolError):
            if home.socket.stat().st_uid == os.getuid():
                self._stream.connect(str(home.socket))
                answer = next(self._exchange(events.Request("localhost", PATH)), None)
                if isinstance(answer, events.AcceptConnection):
                    return dict(answer.extra_headers)
        return {}

    def call(self, call: wire.CallFrame) -> calls.RawReply:
        self._stream.settimeout(None)
        parts = []
        with contextlib.suppress(OSError):
            for event in self._exchange(events.TextMessage(calls.encoded(call))):
                if isinstance(event, events.CloseConnection):
                    self.shut_down = event.code == GOING_AWAY
                    break
                if isinstance(event, events.TextMessage):
                    parts.append(event.data)
                    if event.message_finished:
                        reply: calls.RawReply = calls.decoder(calls.RawReply)("".join(parts))
                        return reply
        raise calls.cut_off(self.shut_down)

    def _exchange(self, event: events.Event) -> Iterator[events.Event]:
        """Send `event`, and yield what comes until the stream ends."""
        with contextlib.suppress(BrokenPipeError):  # Its last words may say why.
            self._stream.sendall(self._protocol.send(event))
        yield from self._protocol.events()
        while data := self._stream.recv(2**16):
            self._protocol.receive_data(data)
            yield from self._protocol.events()
