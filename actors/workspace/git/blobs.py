"""Reads many files of a repository at once: their texts, or where some words are in them."""

import codecs
import io
import os
from collections.abc import Iterable
from typing import NamedTuple

from creche.actors.workspace.git.client import Git


class Hit(NamedTuple):
    """A word on a line of a file."""

    path: str
    line: int
    word: str


async def texts(git: Git, ids: Iterable[str], *, most_bytes: int) -> dict[str, str]:
    """The text of each blob, by id. One that is binary, larger or missing is left out."""
    sizes = await git("cat-file", "--batch-check", stdin=_lines(set(ids)))
    headers = [line.split() for line in sizes.text.splitlines()]
    wanted = [each[0] for each in headers if each[1] == "blob" and int(each[2]) <= most_bytes]
    stream = io.BytesIO((await git("cat-file", "--batch", stdin=_lines(wanted))).stdout)
    found = {}
    for object_id in wanted:
        size = int(stream.readline().split()[2])
        data = stream.read(size + 1)[:size]
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_wide else "utf-8", errors="replace")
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
