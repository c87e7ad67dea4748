"""Which of Claude Code's settings files bear on a task.

Run by hand, it reads those of its own folder, and the local ones of the repository's main checkout.
A task in a subfolder or a worktree is still its workspace's work, so the workspace's count too.
"""

import os
from pathlib import Path
from typing import Literal, NamedTuple

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.dispatch.program import contents, user_home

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
    """From the lowest rank to the highest."""
    cwd = Path(os.path.realpath(context.cwd))
    workspace = Path(os.path.realpath(context.workspace or cwd))
    original = cwd if cwd == workspace else _original_of(cwd, workspace)
    if not original.is_relative_to(workspace):
        workspace = original  # Another project, with settings of its own.
    tops = (_up(cwd, len(original.relative_to(workspace).parts)), workspace)
    below = (cwd, original) if original != workspace else ()
    user = config_folder(context)
    found = [Layer(user / "settings.json", "user", (user,))]
    for name in (_SHARED, _LOCAL):
        found += [Layer(top / name, "workspace", tops, top != workspace) for top in tops]
        found += [Layer(sub / name, "subfolder", below, sub != original) for sub in below]
    if below and (inner := _main_checkout(original)) != _main_checkout(workspace):
        found.append(Layer(inner / _LOCAL, "subfolder", (inner, *below)))
    # Claude Code starts this file's paths from wherever it runs.
    main = _main_checkout(workspace)
    found.append(Layer(main / _LOCAL, "workspace", (main, cwd, *tops)))
    return list(dict.fromkeys(found))


def _original_of(cwd: Path, workspace: Path) -> Path:
    """The folder that `cwd` stands for, if it is in another worktree of the workspace."""
    for top, repository in _checkouts(workspace)[:1]:
        for other, its_repository in _checkouts(cwd):
            if its_repository == repository:
                return top / cwd.relative_to(other)
    return cwd


def _main_checkout(folder: Path) -> Path:
    for top, repository in _checkouts(folder)[:1]:
        return repository.parent if repository.name == ".git" else top
    return folder


def _checkouts(folder: Path) -> list[tuple[Path, Path]]:
    """The top of each checkout around `folder`, from the nearest, and git's folder for it."""
    tops = (top for top in (folder, *folder.parents) if os.path.exists(f"{top}/.git"))
    return [(top, _repository_of(top)) for top in tops]


def _repository_of(top: Path) -> Path:
    own = top / (_path_in(top / ".git").removeprefix("gitdir: ") or ".git")
    return Path(os.path.realpath(own / _path_in(own / "commondir")))


def _path_in(file: Path) -> str:
    return os.fsdecode(contents(file).replace(b"\0", b"")).strip()


def _up(folder: Path, levels: int) -> Path:
    return Path(os.path.normpath(folder.joinpath(*[".."] * levels)))
