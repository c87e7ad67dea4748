"""What `creche init` reads in the person's checkout, and the one file that it writes there."""

import functools
from pathlib import Path

from creche._init.detection import LOCK_FILES, propose
from creche._init.project import Project
from creche.actors.system.git import blocking
from creche.actors.system.git.command import GitCommand, GitOutput, nul_separated
from creche.protocol.base.errors import CrecheError


def project_folder(start: Path) -> Path:
    """The folder of the project that `start` is in. Raises CrecheError if git has no commit there.

    That is the nearest with a lock file, since a workspace's packages share one. With none, it is
    the outermost that has a project's manifest.
    """
    asked = _git(start, "rev-parse", "--show-toplevel", "HEAD")
    if not asked.ok:
        raise CrecheError(
            "Agents work on a repository's last commit, and git finds none here. Commit the "
            f"project first, after `git init` if need be.\n{asked.stderr.decode(errors='replace')}"
        )
    top = Path(asked.text.rsplit("\n", 2)[0])
    folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(top)]
    locked = [folder for folder in folders if committed(folder).find(*LOCK_FILES)]
    known = [folder for folder in reversed(folders) if propose(committed(folder)).steps]
    return [*locked, *known, top][0]


def committed(folder: Path) -> Project:
    """A folder as the last commit has it, since that is what a worktree gets."""

    @functools.cache
    def read(path: str) -> str:
        content = _git(folder, "cat-file", "blob", f"HEAD:./{path}").stdout
        return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    listed = _git(folder, "ls-tree", "-r", "-z", "--name-only", "HEAD")
    return Project(nul_separated(listed.stdout), read)


def create(file: Path, text: str) -> None:
    """Write a file that does not exist. Raises CrecheError."""
    try:
        file.parent.mkdir(exist_ok=True)
        with file.open("x", encoding="utf-8") as opened:
            opened.write(text)
    except OSError as error:
        raise CrecheError(f"Cannot create {file}: {error.strerror}.") from None


def _git(folder: Path, *arguments: str) -> GitOutput:
    return blocking.run(GitCommand(arguments, cwd=str(folder), check=False))
