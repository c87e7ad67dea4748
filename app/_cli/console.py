"""The terminal of a followed run, which progress, prompts and a pager take turns to use."""

import contextlib
import os
import shutil
import sys

import click
import trio

from creche._cli.terminal import dim


class Console:
    """It writes to stderr, which leaves stdout to the run's result."""

    def __init__(self) -> None:
        self.is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self.turn = trio.Lock()  # Held for the whole of one question.
        self._held: list[str] | None = None  # What was said while a pager has the screen.
        self._prompt = ""

    def say(self, line: str) -> None:
        if self._held is None:
            self._write(f"{line}\n{self._prompt * self.is_live}")
        else:
            self._held.append(line)

    def show_status(self, text: str) -> None:
        """A line that whatever comes next replaces."""
        if not self.turn.locked():
            width = shutil.get_terminal_size().columns // (1 if text.isascii() else 2) - 3
            self._write(
                text and dim(f"▸ {text if len(text) <= width else text[: width - 1] + '…'}")
            )

    async def page(self, text: str) -> None:
        from creche._cli.pager import page  # It needs psutil, which is slow to load.

        self._write("")
        held = self._held = []
        try:
            with contextlib.suppress(OSError):
                await page(text, sys.stderr)
        finally:
            self._held = None
            for line in held:
                self.say(line)

    async def read_line(self, prompt: str) -> str:
        self._write(prompt)
        self._prompt = prompt
        try:
            await trio.lowlevel.wait_readable(0)
        finally:
            self._prompt = ""
        if not (line := os.read(0, 65536)):
            raise EOFError
        return line.decode(errors="replace").strip()

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # The terminal has closed, and the run is being paused.
            if self.is_live:
                sys.stderr.write("\r\x1b[K")
            click.echo(text, err=True, nl=False)
