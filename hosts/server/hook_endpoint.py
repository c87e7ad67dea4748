"""The daemon's end of the installed hook's WebSocket: one message in, and one out.

Every turn of every session waits for this, so it uses the framing alone, with no tasks or queues.
"""

from collections.abc import Awaitable, Callable

import trio
from wsproto.connection import SERVER, Connection
from wsproto.events import BytesMessage
from wsproto.utilities import generate_accept_token

from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.handshake import RequestHead
from creche.protocol.base.limits import MAX_MESSAGE_BYTES

_ACCEPTED = (
    b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Accept: %s\r\n\r\n"
)


async def serve_hook(
    stream: trio.abc.Stream, head: RequestHead, answer: Callable[[bytes], Awaitable[bytes]]
) -> None:
    """Answer one hook. Raises BrokenResourceError if it hangs up, or sends what no hook does."""
    key = head.headers.get("sec-websocket-key", "").encode()
    await stream.send_all(_ACCEPTED % generate_accept_token(key))
    framing = Connection(SERVER)
    message = await _receive(stream, framing)
    async with nursery_until_exit() as nursery:
        nursery.start_soon(_receive, stream, framing)  # A hook that has gone ends its wait.
        await stream.send_all(framing.send(BytesMessage(await answer(message))))


async def _receive(stream: trio.abc.Stream, framing: Connection) -> bytes:
    message = bytearray()
    while len(message) <= MAX_MESSAGE_BYTES and (data := await stream.receive_some()):
        framing.receive_data(bytes(data))
        for event in framing.events():
            if not isinstance(event, BytesMessage):
                raise trio.BrokenResourceError
            message += event.data
            if event.message_finished:
                return bytes(message)
    raise trio.BrokenResourceError
