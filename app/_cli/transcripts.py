"""A transcript, for a person at a terminal."""

import click

from creche.protocol.present.phrases import printable
from creche.protocol.present.transcript import Entry
from creche.protocol.wire import TranscriptChunk

# What begins an entry's first line, and its others. No agent's text can pose as another kind.
_MARGINS = {
    "said": ("● ", "  "),
    "tool": ("▸ ", "  "),
    "result": ("  │ ", "  │ "),
    "problem": ("! ", "  "),
    "plain": ("  ", "  "),
    "told": ("You: ", "     "),
    "note": ("── ", "   "),
}
_SUBAGENT = "    [subagent] "
_COLOURS = {"tool": "cyan", "problem": "yellow", "told": "magenta"}


class Printer:
    """Prints entries as they come, even the parts of one message."""

    def __init__(self) -> None:
        self._unfinished: str | None = None  # The kind of the entry whose line is still open.

    async def take(self, chunk: TranscriptChunk) -> None:
        for entry in chunk.entries:
            goes_on = self._unfinished == entry.kind
            if not goes_on:
                self.close()
            click.echo(_shown(entry, goes_on), nl=not entry.is_partial)
            self._unfinished = entry.kind if entry.is_partial else None

    def close(self) -> None:
        """Ends the line that a partial entry has left open, if any."""
        if self._unfinished:
            click.echo()
        self._unfinished = None


def _shown(entry: Entry, goes_on: bool) -> str:
    first, others = _MARGINS[entry.kind]
    if entry.is_failure and entry.kind == "result":
        first = "  ✗ "
    if entry.is_subagent:
        first = _SUBAGENT + first
        others = " " * len(_SUBAGENT) + others
    text = printable(entry.text).replace("\n", f"\n{others}")
    if not goes_on:
        text = first + text
    colour = "red" if entry.is_failure else _COLOURS.get(entry.kind)
    return click.style(text, fg=colour, dim=not colour and entry.kind in ("result", "note"))
