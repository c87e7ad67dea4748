"""The HTTP handshake: what client and server agree on, and who is let in. It does no I/O."""

import hashlib
import ipaddress
import os
import re
import secrets
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

import h11

from creche.protocol import wire

PATH = f"/v{wire.VERSION}"
HOOK_PATH = f"{PATH}/hook"
SUBPROTOCOL = "creche"
RELEASE_HEADER = b"creche-release"
STORE_HEADER = b"creche-store"
GOING_AWAY = 1001  # The WebSocket close code by which a client tells a shutdown from a crash.
MAX_HEAD_BYTES = 16384
_NOT_FOR_US = "Creche speaks WebSocket, over HTTP/1.1."


class HttpError(Exception):
    """A request that is refused, with the status to answer it with."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class RequestHead:
    """An HTTP request's path, and its headers by lower-case name."""

    path: str
    headers: dict[str, str]

    @classmethod
    def parse(cls, received: bytes) -> "RequestHead | None":
        """The head in `received`, or None while more is to come."""
        parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        parser.receive_data(received)
        try:
            request = parser.next_event()
        except h11.RemoteProtocolError:
            raise HttpError(HTTPStatus.BAD_REQUEST, _NOT_FOR_US) from None
        if not isinstance(request, h11.Request):
            return None
        if (request.method, request.http_version) != (b"GET", b"1.1"):
            raise HttpError(HTTPStatus.BAD_REQUEST, _NOT_FOR_US)
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        return cls(request.target.decode().partition("?")[0], headers)

    @property
    def upgrades(self) -> bool:
        return self.headers.get("upgrade", "").lower() == "websocket"

    @property
    def subprotocols(self) -> list[str]:
        return re.split(r"\s*,\s*", self.headers.get("sec-websocket-protocol", ""))

    @property
    def token(self) -> str:
        """The bearer token. A browser cannot set a header, so it offers one as a subprotocol."""
        for subprotocol in self.subprotocols:
            if subprotocol.startswith("token."):
                return subprotocol.removeprefix("token.")
        return self.headers.get("authorization", "")[len("Bearer ") :]


@dataclass(frozen=True)
class AccessPolicy:
    """Whom a listener lets in. The unix socket has no token: the home's permissions guard it."""

    token: str | None = None
    names: frozenset[str] = frozenset()  # What it may be called, besides loopback names.
    runs_code: bool = True  # False for the dashboard, whose token must not start any.

    def admit(self, head: RequestHead) -> None:
        """Raise HttpError unless the request may be served."""
        if self.token is not None:
            self._require_own_origin(head)
            if not head.upgrades:
                return  # The dashboard's files hold nothing private.
            if not secrets.compare_digest(head.token.encode(), self.token.encode()):
                raise HttpError(
                    HTTPStatus.UNAUTHORIZED,
                    "The token is wrong or missing. Set CRECHE_TOKEN to the supervisor's, which "
                    "is in the file `token` in its CRECHE_HOME.",
                )
        is_local_hook = head.path == HOOK_PATH and self.token is None
        if head.path != PATH and not is_local_hook:
            raise HttpError(
                HTTPStatus.UPGRADE_REQUIRED,
                f"This supervisor is Creche {wire.RELEASE}, and speaks protocol {wire.VERSION} at "
                f"{PATH}. If Creche was upgraded, run `creche shutdown` and try again.",
            )

    def _require_own_origin(self, head: RequestHead) -> None:
        """Refuse another site's page, also if its name has been made to resolve to us."""
        host = head.headers.get("host", "").lower()
        origin = head.headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        if not (is_loopback(name) or name in self.names):
            remedy = "Start it with `--allow-host` and that name."
            raise HttpError(HTTPStatus.FORBIDDEN, f"This supervisor is not {name!r}. {remedy}")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise HttpError(HTTPStatus.FORBIDDEN, "Pages from another origin may not connect.")


def daemon_headers(store_url: str | None) -> list[tuple[bytes, bytes]]:
    return [(RELEASE_HEADER, wire.RELEASE.encode()), (STORE_HEADER, store_mark(store_url).encode())]


def store_mark(url: str | None) -> str:
    """A digest of a store's URL, to compare it with another without showing a password."""
    return hashlib.sha256(os.fsencode(url or "")).hexdigest()[:8]


def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
