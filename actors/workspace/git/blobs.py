"""Reads many files of a repository at once: their texts, or where some words are in them."""

import io
import os
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from creche.actors.workspace.git.client import Git
from creche.protocol.base.text import text_of_file

_BATCH_BYTES = 64 * 2**20


class Hit(NamedTuple):
    """A word on a line of a file."""

    path: str
    line: int
    word: str


async def contents(
    git: Git, ids: Iterable[str], *, most_bytes: int
) -> AsyncIterator[tuple[str, bytes]]:
    """Each blob's id and bytes, read in batches. One that is larger or missing is left out."""
    if not (wanted := set(ids)):
        return
    listing = await git("cat-file", "--batch-check", stdin=_lines(wanted))
    headers = [line.split() for line in listing.text.splitlines()]
    batches: dict[int, list[str]] = {}
    total = 0
    for object_id, kind, *size in headers:
        if kind == "blob" and int(size[0]) <= most_bytes:
            total += int(size[0])
            batches.setdefault(total // _BATCH_BYTES, []).append(object_id)
    for batch in batches.values():
        stream = io.BytesIO((await git("cat-file", "--batch", stdin=_lines(batch))).stdout)
        for object_id in batch:
            length = int(stream.readline().split()[2])
            yield object_id, stream.read(length + 1)[:length]


async def texts(git: Git, ids: Iterable[str], *, most_bytes: int) -> dict[str, str]:
    """The text of each blob, by id. One that is binary, larger or missing is left out."""
    found = {}
    async for object_id, data in contents(git, ids, most_bytes=most_bytes):
        text = text_of_file(data)
        if "\0" not in text:
            found[object_id] = text
    return found


async def search(git: Git, tree: str, words: Iterable[str]) -> list[Hit]:
    """Where these words are in a tree."""
    options = ("-I", "-z", "-n", "-o", "-w", "-F", "--no-color", "--no-column", "-f", "-")
    output = await git("grep", *options, tree, stdin=_lines(words), check=False)
    rows = (os.fsdecode(row).split("\0") for row in output.stdout.split(b"\n"))
    return [
        Hit(row[0].removeprefix(f"{tree}:"), int(row[1]), row[2]) for row in rows if len(row) == 3
    ]


def _lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
