"""Shows a long text in the person's pager, while the event loop goes on."""

import contextlib
import os
import shlex
import signal
import termios
from collections.abc import Iterator
from typing import TextIO

import click
import psutil
import trio

_GRACE_S = 2


async def page(text: str, screen: TextIO) -> None:
    """Show the text in a pager, or print it if none works. Cancelling this ends the pager.

    Click's pager would block, and could neither be ended nor write to stderr.
    """
    text = click.unstyle(text) if os.environ.get("NO_COLOR") else text
    if not (screen.isatty() and await _paged(text, screen)):
        click.echo(text, screen)


async def _paged(text: str, screen: TextIO) -> bool:
    default = "" if os.environ.get("TERM", "dumb") == "dumb" else "less"
    # As under git, less leaves at once if the text fits. R lets the colours through.
    env = os.environ | {"LESS": os.environ.get("LESS", "-FX") + " -R"}
    try:
        if not (command := shlex.split(os.environ.get("PAGER", default))):
            return False
        with _lent(screen):
            ended = await trio.run_process(
                command,
                stdin=f"{text}\n".encode(screen.encoding, "backslashreplace"),
                stdout=screen,
                env=env,
                check=False,
                deliver_cancel=_end,
            )
    except (OSError, ValueError, termios.error):
        return False
    return ended.returncode in (0, -signal.SIGINT)


@contextlib.contextmanager
def _lent(screen: TextIO) -> Iterator[None]:
    """Lend the terminal and Ctrl-C to a pager.

    Keys that it leaves unread are dropped, or they would answer the next question.
    """
    modes = termios.tcgetattr(screen)
    handler = signal.signal(signal.SIGINT, lambda *_: None)  # A pager would inherit SIG_IGN.
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        with contextlib.suppress(termios.error):  # The terminal has closed.
            termios.tcsetattr(screen, termios.TCSAFLUSH, modes)


async def _end(pager: trio.Process) -> None:
    """End a pager and its descendants, since it may be a wrapper around another."""
    family = []
    with contextlib.suppress(psutil.Error):
        top = psutil.Process(pager.pid)
        family = [top, *top.children(recursive=True)]
    try:
        _signal(family, signal.SIGTERM)
        with trio.move_on_after(_GRACE_S, shield=True):
            while any(map(_lives, family)):  # Only a parent can wait for a process.
                await trio.sleep(0.01)
    finally:
        _signal(family, signal.SIGKILL)


def _signal(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _lives(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
