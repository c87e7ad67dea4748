"""What goes into a call's frame, and what comes out of a reply's. It does no I/O."""

import functools
import secrets
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from creche.hosts.agents.identity import is_utf8, not_utf8
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.limits import MAX_MESSAGE_BYTES
from creche.protocol.base.values import flatten, plain


class RawReply(msgspec.Struct):
    """A `wire.ReplyFrame` whose value is decoded later."""

    id: int | None
    type: str
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: wire.Problem | None = None


def keyed(request: wire.OneShot | wire.ServeDashboard) -> wire.OneShot | wire.ServeDashboard:
    """The request with an idempotency key, so that an answer sent twice is taken once."""
    if isinstance(request, wire.Post | wire.Tell | wire.AnswerQuestion) and not request.key:
        return replace(request, key=secrets.token_hex(8))
    return request


def outgoing(request: Any, is_remote: bool) -> Any:
    """The request as it is sent. An environment stays on its machine, and must be UTF-8."""
    if not is_remote:
        if not (env := request.caller.env):
            return request
        env = {name: value for name, value in env.items() if is_utf8(name + value)}
        return replace(request, caller=replace(request.caller, env=env))
    if isinstance(request, wire.Hook):
        request = replace(request, signal=replace(request.signal, env=None))
    return replace(request, caller=replace(request.caller, env=None))


def may_repeat(request: Any, error: CrecheError) -> bool:
    """Whether a request that may have been served, and ended in `error`, is to be sent again."""
    return error.code in ("disconnected", "moved") and wire.Trait.REPEAT in request.traits


def cut_off(by_shutdown: bool) -> CrecheError:
    """The error of a call whose supervisor has gone."""
    how = "was shut down" if by_shutdown else "went away"
    return CrecheError(
        f"The supervisor {how}. Every run is kept: see `creche runs`.", "disconnected"
    )


def encoded(call: wire.CallFrame) -> str:
    """The call as JSON. Raises CrecheError for one that cannot be sent."""
    try:
        frame = msgspec.json.encode(call, enc_hook=flatten)
        match call.request:  # JSON would turn a NaN into null, which `plain` refuses.
            case wire.Start(inputs=value) | wire.Post(value=value) if value is not msgspec.UNSET:
                plain(value)
    except UnicodeEncodeError as error:  # With an escape, a path would name another file.
        raise not_utf8(error.object) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise CrecheError(f"That cannot be sent as JSON: {error}.") from None
    if len(frame) > MAX_MESSAGE_BYTES:
        raise CrecheError(
            f"The message takes {len(frame):,} bytes and the limit is {MAX_MESSAGE_BYTES:,}. "
            "Put it in a file and pass the path."
        )
    return frame.decode()


@functools.cache
def decoder(kind: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(kind).decode
