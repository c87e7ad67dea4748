"""Reads and writes on a non-blocking descriptor, each in as few turns of the event loop as it can.

A trio stream first yields to the loop, then tries, and only then waits. Each step and each program
would pay for that many times over.
"""

import os

import trio


async def receive(descriptor: int, most_bytes: int = 2**16) -> bytes:
    """The next bytes, which are empty at the stream's end."""
    while True:
        await trio.lowlevel.wait_readable(descriptor)
        try:
            return os.read(descriptor, most_bytes)
        except BlockingIOError:
            continue
        except ConnectionError:
            return b""


async def send(descriptor: int, data: bytes | memoryview) -> None:
    """Write all of `data`. It waits only if the reader is behind."""
    while data := send_now(descriptor, data):
        await trio.lowlevel.wait_writable(descriptor)


def send_now(descriptor: int, data: bytes | memoryview) -> memoryview:
    """Write what there is room for, and give the rest.

    Nothing is left for a reader that has gone, which says why in some other way.
    """
    unsent = memoryview(data)
    try:
        while unsent:
            written = os.write(descriptor, unsent)
            unsent = unsent[written:]
    except BlockingIOError:
        pass
    except ConnectionError:
        return memoryview(b"")
    return unsent
