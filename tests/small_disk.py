"""A real disk that is small enough to fill: a tmpfs, in a mount namespace of its own."""

import contextlib
import os
import subprocess
from pathlib import Path


class SmallDisk:
    """Only a command that begins with `enter` sees it at `folder`. Others find it at `files`."""

    def __init__(self, folder, holder):
        self.files = Path(f"/proc/{holder}/root{folder}")
        self.filler = folder / "filler"
        self.enter = ["nsenter", f"--target={holder}", "--mount"]
        if os.getuid():
            self.enter += ["--user", "--preserve-credentials"]

    @property
    def filling(self):
        """A shell command that fills it."""
        return f"{{ cat /dev/zero >> '{self.filler}' 2> /dev/null || :; }}"

    def free(self):
        (self.files / self.filler.name).unlink(missing_ok=True)


@contextlib.contextmanager
def small_disk(folder, mib):
    """Mount one on `folder` for the block. Raises OSError where that is not allowed."""
    folder.mkdir(exist_ok=True)
    as_root = ["--map-root-user"] if os.getuid() else []
    script = f'mount -t tmpfs -o size={mib}m,mode=700 tmpfs "$0" && echo mounted && exec cat'
    argv = ["unshare", "--mount", *as_root, "sh", "-c", script, folder]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            raise OSError("no tmpfs can be mounted")
        yield SmallDisk(folder, holder.pid)
