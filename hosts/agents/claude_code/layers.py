"""Which of Claude Code's settings files bear on a task.

Run by hand, it reads those of its own folder, and the local ones of the repository's main checkout.
A task in a subfolder or a worktree is still its workspace's work, so the workspace's count too.
"""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.dispatch.checkouts import main_checkout, original_of
from creche.hosts.agents.base.dispatch.files import user_home

_SHARED = ".claude/settings.json"
_LOCAL = ".claude/settings.local.json"


class Layer(NamedTuple):
    """One settings file, which need not exist."""

    file: Path
    # No agent at `edit` can write the workspace's, but a sandbox cannot guard every subfolder's.
    scope: Literal["user", "workspace", "subfolder"]
    anchors: tuple[Path, ...]  # The folders that its paths start from. The person's own is last.
    is_copy: bool = False  # It lies in a worktree.


def config_folder(context: ExecContext) -> Path:
    return Path(context.env.get("CLAUDE_CONFIG_DIR") or user_home(context) / ".claude")


def layers(context: ExecContext) -> list[Layer]:
    """The settings files that bear on a task, from the lowest rank to the highest."""
    cwd = Path(os.path.realpath(context.cwd))
    workspace = Path(os.path.realpath(context.workspace or cwd))
    original = cwd if cwd == workspace else original_of(cwd, workspace)
    if not original.is_relative_to(workspace):
        workspace = original  # Another project, with settings of its own.
    # Each pair is a folder as the task has it, perhaps in a worktree, and as the person has it.
    depth = len(original.relative_to(workspace).parts)
    tops = (_ancestor(cwd, depth), workspace)
    subfolders = (cwd, original) if depth else ()

    user = config_folder(context)
    found = [Layer(user / "settings.json", "user", (user,))]
    for name in (_SHARED, _LOCAL):
        for top in tops:
            found.append(Layer(top / name, "workspace", tops, is_copy=top != workspace))
        for folder in subfolders:
            found.append(Layer(folder / name, "subfolder", subfolders, is_copy=folder != original))
    main = main_checkout(workspace)
    if subfolders and (nested := main_checkout(original)) != main:
        found.append(Layer(nested / _LOCAL, "subfolder", (nested, *subfolders)))
    # Claude Code starts this file's paths from wherever it runs.
    found.append(Layer(main / _LOCAL, "workspace", (main, cwd, *tops)))
    return list(dict.fromkeys(found))


def _ancestor(folder: Path, levels: int) -> Path:
    for _ in range(levels):
        folder = folder.parent
    return folder
