"""The program that an agent starts as its MCP server. It joins its streams to a socket.

It is run as a script, and imports nothing of Creche, so that it starts at once.
"""

import contextlib
import os
import select
import socket
import sys


def relay(path: str) -> None:
    """Carry bytes both ways, until either side ends."""
    with socket.socket(socket.AF_UNIX) as server, contextlib.suppress(ConnectionError):
        server.connect(path)
        destinations = {0: server.makefile("wb"), server.fileno(): sys.stdout.buffer}
        while True:
            for source in select.select(list(destinations), [], [])[0]:
                if not (data := os.read(source, 2**16)):
                    return
                destinations[source].write(data)
                destinations[source].flush()


if __name__ == "__main__":
    relay(sys.argv[1])
