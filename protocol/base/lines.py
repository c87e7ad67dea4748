"""Takes an earlier change back out of a file, line by line, and keeps a later one.

Unlike a merge, it has no conflicts. Where both changed one line, the later change stands.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple


class Hunk(NamedTuple):
    """One place in which a text differs from the middle version: the other's lines there."""

    start: int  # Of the middle version's lines, counted from 0,
    end: int  # up to this one. It equals `start` where the middle version has none.
    lines: Sequence[bytes]


def without_earlier(
    middle: Sequence[bytes], earlier: Sequence[Hunk], later: Sequence[Hunk]
) -> bytes:
    """The last of three versions, as if the first had never been changed into `middle`."""
    originals = [[line] for line in middle]  # What each line stands for in the first version.
    removed: dict[int, Sequence[bytes]] = {}  # By place, the lines that none stands for.
    for start, end, lines in earlier:
        for offset in range(end - start):
            originals[start + offset] = list(lines[offset : offset + 1])
        removed[end] = lines[end - start :]

    # A line that the earlier change brought in is its own, wherever it has been moved to.
    counts = Counter(middle)
    deleted = {place for hunk in later for place in range(hunk.start, hunk.end)}
    moved = {
        middle[place]: originals[place]
        for place in deleted
        if counts[middle[place]] == 1 and originals[place] != [middle[place]]
    }
    added = {
        hunk.start: [each for line in hunk.lines for each in moved.pop(line, [line])]
        for hunk in later
    }
    beside = {place: hunk.lines for hunk in later for place in (hunk.start, hunk.end)}

    result: list[bytes] = []
    for place in range(len(middle) + 1):
        if not {place - 1, place} <= deleted:  # Otherwise all around them has been rewritten.
            result += [line for line in removed.get(place, ()) if line not in beside.get(place, ())]
        result += added.get(place, ())
        if place < len(middle) and place not in deleted:
            result += originals[place]
    ended = [line if line.endswith(b"\n") else line + b"\n" for line in result[:-1]]
    return b"".join(ended + result[-1:])
