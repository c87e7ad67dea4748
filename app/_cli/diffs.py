"""Changes in words and colours, for a person at a terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from creche._cli.terminal import dim
from creche.protocol import wire
from creche.protocol.journal.changes import FileChange, totals
from creche.protocol.present.phrases import escaped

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
    """A line for each file, and their totals."""
    if not files:
        return "No file changed."
    width = len(str(max(max(file.added, file.removed) for file in files))) + 1
    lines = []
    for file in files:
        added = click.style(f"+{file.added}".rjust(width), fg="green")
        removed = click.style(f"-{file.removed}".rjust(width), fg="red")
        lines.append(f"{file.status:8}  {added} {removed}  {_name(file)}")
    return "\n".join([*lines, f"{totals(files)}."])


def whole(change: wire.DiffChunk) -> str:
    """The files, and then the patch in colour."""
    return "\n".join([stat(change.files), *_coloured(change.patch)])


def text(patch: bytes) -> str:
    return patch.decode(errors="backslashreplace")


def _name(file: FileChange) -> str:
    return escaped(file.path).replace("\n", "\\n").replace("\t", "\\t")


def _coloured(patch: bytes) -> Iterator[str]:
    """The lines of a patch. A file's own lines have a prefix, so none can pose as a header."""
    if not patch:
        return
    part = "header"
    for line in escaped(text(patch)).removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            part = "header"
            yield ""
        elif part == "binary":
            continue
        elif line == "GIT binary patch":
            part = "binary"
            yield dim("Binary content is not shown.")
            continue
        elif line.startswith("@@"):
            part = "hunk"
        if part == "header":
            yield click.style(line, bold=True)
        elif colour := _COLOURS.get(line[:1]):
            yield click.style(line, fg=colour)
        else:
            yield line
