"""Reads and writes on a non-blocking descriptor, each in as few turns of the event loop as it can.

A trio stream first yields to the loop, then tries, and only then waits. Each step and each program
would pay for that many times over.
"""

import os

import trio


async def receive(descriptor: int, most_bytes: int = 2**16) -> bytes:
    """Empty at the stream's end."""
    while True:
        await trio.lowlevel.wait_readable(descriptor)
        try:
            return os.read(descriptor, most_bytes)
        except BlockingIOError:
            continue
        except ConnectionError:
            return b""


async def send(descriptor: int, data: bytes) -> None:
    """It waits only if the reader is behind. A reader that has gone says why in some other way."""
    unsent = memoryview(data)
    while unsent:
        try:
            unsent = unsent[os.write(descriptor, unsent) :]
        except BlockingIOError:
            await trio.lowlevel.wait_writable(descriptor)
        except ConnectionError:
            return
