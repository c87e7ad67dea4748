"""A dispatch's output: kept in a file, not in memory, and without the environment's secrets."""

import codecs
import contextlib
import os
from pathlib import Path

from creche.actors.system.secrets import Secrets
from creche.protocol.wire import LogChunk

NOTE = b"[creche] "
_CHUNK_BYTES = 2**18


class Log(contextlib.AbstractContextManager["Log"]):
    """A file of output, made at the first write. A full disk costs the log, never the task."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self._path = path
        self._secrets = secrets
        self._held = ""  # It may be the beginning of a secret.
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._file: int | None = None

    def write(self, data: bytes) -> None:
        text = self._held + self._decoder.decode(data)
        settled = self._secrets.settled(text)
        self._held = text[settled:]
        self._append(self._secrets.hide(text[:settled]))

    def note(self, text: str) -> None:
        """A line of Creche's own, among the program's."""
        self.write(b"\n" + NOTE + " ".join(text.split()).encode(errors="replace") + b"\n")

    def __exit__(self, *_: object) -> None:
        self._append(self._secrets.hide(self._held + self._decoder.decode(b"", final=True)))
        if self._file is not None:
            os.close(self._file)

    def _append(self, text: str) -> None:
        data = text.encode(errors="surrogateescape")
        with contextlib.suppress(OSError):
            if data and self._file is None:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            if self._file is not None:
                os.write(self._file, data)


def size_of(log: Path) -> int:
    try:
        return log.stat().st_size
    except OSError:
        return 0


def read_chunk(path: Path, offset: int) -> LogChunk:
    """A log from `offset`, which counts from the end if negative. It never splits a character."""
    try:
        with path.open("rb") as file:
            start = max(0, path.stat().st_size + offset) if offset < 0 else offset
            file.seek(start)
            data = file.read(_CHUNK_BYTES)
    except FileNotFoundError:
        return LogChunk("", max(0, offset))
    text, used = codecs.utf_8_decode(data, "replace", False)
    return LogChunk(text, start + used)
