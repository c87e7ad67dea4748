"""Copies into a worktree the ignored files that it needs, such as `.env` or `node_modules`."""

import os
from collections.abc import Sequence
from pathlib import Path

import trio

from creche.actors.system.git.command import nul_terminated
from creche.actors.workspace.copying import copy_path
from creche.actors.workspace.files import scratch
from creche.actors.workspace.git.client import Git
from creche.protocol.base.errors import TaskFailed

_INCLUDE = ".worktreeinclude"


async def copy_ignored(
    git: Git, workspace: str, folder: str, patterns: Sequence[str], worktree: Path
) -> list[str]:
    """Copy in the ignored files that match `patterns` or `.worktreeinclude`, and list them."""
    wanted = [*_listed_in(workspace), *(_from_top(pattern, folder) for pattern in patterns)]
    if not wanted:
        return []
    ignored = await _ignored_matches(git.at(workspace), wanted)
    files = [name for name in ignored if not os.path.lexists(worktree / name)]

    def copy() -> None:
        for file in files:
            (worktree / file).parent.mkdir(parents=True, exist_ok=True)
            copy_path(workspace, str(worktree), file)

    await trio.to_thread.run_sync(copy)
    return files


async def _ignored_matches(git: Git, patterns: Sequence[str]) -> list[str]:
    async with scratch(git.records) as temp:
        (temp / "patterns").write_text("\n".join(patterns), "utf-8")
        options = ("-z", "--others", "--ignored", f"--exclude-from={temp}/patterns")
        matching = (await git("ls-files", *options)).items
    stdin = nul_terminated(f"./{name.rstrip('/')}" for name in matching)
    ignored = (await git("check-ignore", "-z", "--stdin", stdin=stdin, check=False)).items
    return [name.removeprefix("./") for name in ignored]


def _listed_in(workspace: str) -> list[str]:
    try:
        return Path(workspace, _INCLUDE).read_text("utf-8-sig").splitlines()
    except FileNotFoundError:
        return []
    except UnicodeDecodeError:
        raise TaskFailed(f"{workspace}/{_INCLUDE} is not UTF-8. Save it as that.") from None


def _from_top(pattern: str, folder: str) -> str:
    """The pattern for the repository's top. One with a slash inside it is from `folder`."""
    negation = "!" if pattern.startswith("!") else ""
    name = pattern.removeprefix("!")
    if name.startswith("./"):
        name = name.removeprefix(".")
    if "/" not in name.rstrip("/"):
        return pattern
    return f"{negation}/{folder}{name.lstrip('/')}"
