"""Keeps what `git config --global` writes in a worktree out of the person's own file."""

import dataclasses
import os
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.actors.workspace.files import own_folder
from creche.actors.workspace.git.store import quoted

_VARIABLE = "GIT_CONFIG_GLOBAL"


def with_own_global(context: ExecContext, top: Path) -> ExecContext:
    """`context`, in which git's global file is the checkout's own, and includes the person's.

    It is not for a check, whose tests may give git a HOME of their own and expect it written.
    """
    env = context.env
    usual = [f"{env.get('XDG_CONFIG_HOME') or '~/.config'}/git/config", "~/.gitconfig"]
    theirs = [env[_VARIABLE]] if _VARIABLE in env else usual
    file = own_folder(top) / "gitconfig"
    if not (file.exists() and file.stat().st_size):
        # Git fails on a `~` that it cannot expand.
        paths = [path for path in theirs if path and ("HOME" in env or path[0] != "~")]
        lines = [f"[include]\n\tpath = {quoted(path)}\n" for path in paths]
        file.write_bytes(os.fsencode("".join(lines)))
    return dataclasses.replace(context, env={**env, _VARIABLE: str(file)})
