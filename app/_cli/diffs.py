"""Changes in words and colours, for a person at a terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from creche._cli.terminal import dim, escaped
from creche.protocol import wire
from creche.protocol.journal.changes import FileChange, totals

if TYPE_CHECKING:
    from creche.hosts.client.connection import Connection

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


async def fetch(connection: "Connection", request: wire.Diff) -> wire.DiffChunk:
    """All the files and the whole patch."""
    chunks: list[wire.DiffChunk] = []

    async def take(chunk: wire.DiffChunk) -> None:
        chunks.append(chunk)

    await connection.stream(request, take)
    files = tuple(file for chunk in chunks for file in chunk.files)
    return wire.DiffChunk(files, b"".join(chunk.patch for chunk in chunks))


def stat(files: Sequence[FileChange]) -> str:
    if not files:
        return "No file changed."
    width = len(str(max(max(file.added, file.removed) for file in files))) + 1
    lines = [
        f"{file.status:8}  {click.style(f'{file.added:+{width}}', fg='green')} "
        f"{click.style(f'-{file.removed}'.rjust(width), fg='red')}  {_name(file)}"
        for file in files
    ]
    return "\n".join([*lines, f"{totals(files)}."])


def whole(change: wire.DiffChunk) -> str:
    return "\n".join([stat(change.files), *map(_coloured, _lines(change.patch))])


def text(patch: bytes) -> str:
    return patch.decode(errors="backslashreplace")


def _name(file: FileChange) -> str:
    return escaped(file.path).replace("\n", "\\n").replace("\t", "\\t")


def _lines(patch: bytes) -> Iterator[tuple[str, str]]:
    """Each with the part that it is in. A file's own lines have a prefix, so none can pose."""
    part = "header"
    for line in escaped(text(patch)).removesuffix("\n").split("\n") if patch else ():
        if line.startswith("diff --git "):
            part = "header"
            yield "gap", ""
        elif part == "binary":
            continue
        elif line == "GIT binary patch":
            part, line = "binary", "Binary content is not shown."
        elif line.startswith("@@"):
            part = "hunk"
        yield part, line


def _coloured(placed: tuple[str, str]) -> str:
    match placed:
        case "header", line:
            return click.style(line, bold=True)
        case "hunk", line:
            return click.style(line, fg=_COLOURS[line[0]]) if line[:1] in _COLOURS else line
        case _, line:
            return dim(line)
