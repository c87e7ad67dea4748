"""Gives the folders that a project's own programs see a path with no space in it.

The state folder has one on every Mac. A Makefile with a bare `$(CURDIR)` works in the person's
checkout, and would fail in a worktree there. No link can mend that, since such a path is the real
one. So those folders lie in the nearest folder above the state folder that has a plain path:

    ~/Library/Application Support/creche    the state folder
    ~/Library/creche-1a2b3c4d               its worktrees, and the guard's copies and shims
"""

import hashlib
import os
import re
from pathlib import Path

from creche.actors.home import Home
from creche.actors.workspace.files import remove

_SPECIAL = re.compile(r"""[\s!"#$&'()*:;<>?[\\\]`{|}]""")  # To a shell, or to make.


def plain_home(home: Home) -> Home:
    """Where those folders lie. It is `home` if that will do, or if the person owns no better."""
    real = home.path.resolve()
    plain = next(folder for folder in (real, *real.parents) if not _SPECIAL.search(str(folder)))
    if plain == real or plain == plain.parent or plain.stat().st_uid != os.getuid():
        return home
    return Home(plain / f"creche-{hashlib.sha256(os.fsencode(real)).hexdigest()[:8]}")


def plain_records(home: Home, run_id: str) -> Path:
    """The folder for a run's scratch folders, if the project's programs are to see them."""
    return plain_home(home).records_folder(run_id)


async def remove_plain_folders(home: Home, run_id: str) -> None:
    """Delete what a run has outside the state folder."""
    plain = plain_home(home)
    if plain != home:
        await remove(plain.run_folder(run_id))
        await remove(plain.records_folder(run_id))
