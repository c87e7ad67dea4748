"""A dispatch's output: kept in a file, not in memory, and without the environment's secrets."""

import codecs
import contextlib
import os
from pathlib import Path

from creche.actors.system.secrets import HIDDEN, Secrets
from creche.protocol.wire import LogChunk

_CHUNK_BYTES = 2**18


class Log(contextlib.AbstractContextManager["Log"]):
    """The file is made at the first write. A full disk costs the log, never the task."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self._path = path
        self._secrets = [value.encode() for value in secrets.values]
        self._held = b""
        self._file: int | None = None

    def write(self, data: bytes) -> None:
        data = self._held + data
        for secret in self._secrets:
            data = data.replace(secret, HIDDEN.encode())
        safe = len(data) - max((_overlap(data, secret) for secret in self._secrets), default=0)
        self._held = data[safe:]
        self._append(data[:safe])

    def __exit__(self, *_: object) -> None:
        self._append(self._held)
        if self._file is not None:
            os.close(self._file)

    def _append(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            if data and self._file is None:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            if self._file is not None:
                os.write(self._file, data)


def _overlap(data: bytes, secret: bytes) -> int:
    """How much of the end of `data` may be the beginning of `secret`."""
    start = max(0, len(data) - len(secret) + 1)
    while (start := data.find(secret[:1], start)) >= 0:
        if secret.startswith(data[start:]):
            return len(data) - start
        start += 1
    return 0


def read_chunk(path: Path, offset: int) -> LogChunk:
    """From `offset`, which counts from the end if negative. It never splits a character."""
    try:
        with path.open("rb") as file:
            start = file.seek(max(0, path.stat().st_size + offset) if offset < 0 else offset)
            data = file.read(_CHUNK_BYTES)
    except FileNotFoundError:
        return LogChunk("", max(0, offset))
    text, used = codecs.utf_8_decode(data, "replace", False)
    return LogChunk(text, start + used)
