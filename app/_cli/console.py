"""The terminal of a followed run, which progress, prompts and a pager take turns to use."""

import contextlib
import os
import shutil
import sys

import click
import trio

from creche._cli.terminal import dim


class Console:
    """The terminal, as one follower uses it. It writes to stderr: stdout is for the result."""

    def __init__(self) -> None:
        self.is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self.turn = trio.Lock()  # Held for the whole of one question.
        self._held: list[str] | None = None  # What was said while a pager has the screen.
        self._prompt = ""

    def say(self, line: str) -> None:
        if self._held is None:
            prompt = self._prompt if self.is_live else ""  # Writing erases it, so it is put back.
            self._write(f"{line}\n{prompt}")
        else:
            self._held.append(line)

    def show_status(self, text: str) -> None:
        """Show a line that whatever comes next replaces."""
        if self.turn.locked():
            return
        columns_each = 1 if text.isascii() else 2
        width = shutil.get_terminal_size().columns // columns_each - 3
        if len(text) > width:
            text = text[: width - 1] + "…"
        self._write(dim(f"▸ {text}") if text else "")

    async def page(self, text: str) -> None:
        from creche._cli.pager import page  # It needs psutil, which is slow to load.

        self._write("")
        held: list[str] = []
        self._held = held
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
