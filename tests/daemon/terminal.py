"""A real terminal, with one command in its foreground."""

import contextlib
import fcntl
import os
import pty
import re
import select
import subprocess
import termios


class Terminal:
    def __init__(self, machine, *arguments, env=None):
        self._ours, self._theirs = pty.openpty()
        termios.tcsetwinsize(self._theirs, (24, 100))
        self._modes = termios.tcgetattr(self._theirs)
        self.shown = ""  # All that has been read, with its escape codes.
        self._seen = 0
        self.command = subprocess.Popen(
            ["creche", *arguments],
            cwd=machine.project,
            env=machine.env | {"TERM": "xterm"} | (env or {}),
            **dict.fromkeys(["stdin", "stdout", "stderr"], self._theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.shown)

    @property
    def is_as_it_was(self):
        return termios.tcgetattr(self._ours) == self._modes

    def expect(self, words):
        """Waits for `words`, after those that were last expected."""
        while (found := self.text.find(words, self._seen)) < 0:
            assert self._read(60), f"{words!r} is not in:\n{self.text}"
        self._seen = found + len(words)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def wait(self):
        while self.command.poll() is None:
            self._read(0.05)
        while self._read(0):
            pass
        return self.command.returncode

    def close(self):
        self.command.kill()
        self.command.wait()
        os.close(self._ours)
        os.close(self._theirs)

    def _read(self, seconds):
        with contextlib.suppress(OSError):
            if select.select([self._ours], [], [], seconds)[0]:
                self.shown += (more := os.read(self._ours, 2**16)).decode(errors="replace")
                return bool(more)
        return False
