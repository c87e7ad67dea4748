"""A dispatch's output: kept in a file, not in memory, and without the environment's secrets."""

import codecs
import contextlib
from pathlib import Path

from creche.actors.system.log_files import NOTE, LogWriter, gap_in_words, part_at, size_of
from creche.actors.system.secrets import Secrets
from creche.protocol.wire import LogChunk

_CHUNK_BYTES = 2**18


class Log(contextlib.AbstractContextManager["Log"]):
    """A program's output. Secrets are hidden before any is cut. A full disk costs only the log."""

    def __init__(self, path: Path, secrets: Secrets) -> None:
        self._writer = LogWriter(path)
        self._secrets = secrets
        self._held = ""  # It may be the beginning of a secret.
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")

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
        self._writer.close()

    def _append(self, text: str) -> None:
        if text:
            with contextlib.suppress(OSError):
                self._writer.append(text.encode(errors="surrogateescape"))


def read_chunk(path: Path, offset: int) -> LogChunk:
    """A log from `offset`, which counts from the end if negative. It never splits a character."""
    if offset < 0:
        offset = max(0, size_of(path) + offset)
    try:
        with part_at(path, offset) as part:
            data = part.file.read(_CHUNK_BYTES)
    except FileNotFoundError:
        return LogChunk("", offset)
    if part.start > offset:
        return LogChunk(f"{NOTE.decode()}{gap_in_words(part.start - offset)}\n", part.start)
    is_final = not part.is_last and len(data) < _CHUNK_BYTES
    text, used = codecs.utf_8_decode(data, "replace", is_final)
    return LogChunk(text, offset + used)
