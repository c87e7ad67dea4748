"""`Git`: the handle through which a run's work on files runs git."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import trio

from creche.actors.home import Home
from creche.actors.system.contexts import ExecContext
from creche.actors.system.git import supervised
from creche.actors.system.git.command import GitCommand, GitFailed, GitOutput, GitTimeout


class Repository(NamedTuple):
    """One checkout."""

    top: str
    own_dir: str  # Has its index and its HEAD.
    git_dir: str  # Has the objects and branches, which its worktrees share.
    folder: str  # Where it was found from: a path from `top`, which ends in a slash unless empty.


@dataclass(frozen=True)
class Git:
    """Git in the folder of `context`, on behalf of one run."""

    context: ExecContext
    home: Home
    run_id: str
    deadline_s: float
    locks: WeakValueDictionary[str, trio.Lock]  # By `git_dir`. All runs share them.
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def records(self) -> Path:
        return self.home.records_folder(self.run_id)

    def patch_path(self, name: str, run_id: str | None = None) -> Path:
        """Where this run, or another, keeps the patch of an effect."""
        return self.home.run_folder(run_id or self.run_id) / f"{name}.patch"

    def at(self, folder: str | os.PathLike[str], **env: str) -> "Git":
        """Git in another folder, with these variables in place of any that this one sets."""
        return replace(self, context=replace(self.context, cwd=os.fspath(folder)), env=env)

    def objects_of(self, git_dir: str) -> "Git":
        """Git with no checkout, since a submodule's settings may name one that is gone."""
        return self.at("/", GIT_DIR=git_dir, GIT_WORK_TREE=git_dir)

    def lock(self, git_dir: str) -> trio.Lock:
        """The lock to hold while worktrees are added or removed, or files read or replaced."""
        return self.locks.setdefault(git_dir, trio.Lock())

    async def __call__(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> GitOutput:
        """Run git. Raises TaskFailed if it cannot run or hangs, and with `check` if it fails."""
        command = GitCommand(
            arguments,
            cwd=self.context.cwd,
            env=self.env,
            stdin=stdin,
            deadline_s=self.deadline_s,
            check=check,
        )
        try:
            return await supervised.run(command, self.context)
        except GitTimeout as error:
            remedy = "Look for a filter that hangs, or raise `timeouts.git` in config.toml."
            raise GitTimeout(f"{error} {remedy}") from None

    async def repository(self) -> Repository:
        """The checkout that holds this folder. Raises GitFailed if there is none."""
        places = ("--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-prefix")
        lines = (await self("rev-parse", *places)).line.split("\n")
        if len(lines) != len(places):
            raise GitFailed(f"The path {self.context.cwd!r} has a line break. Rename the folder.")
        top, own_dir, common_dir, folder = lines
        git_dir = os.path.realpath(os.path.join(self.context.cwd, common_dir))
        return Repository(top, own_dir, git_dir, folder)

    async def resolve(self, name: str) -> str | None:
        """The id of an object, if there is one of that name."""
        found = await self("rev-parse", "-q", "--verify", "--end-of-options", name, check=False)
        return found.line if found.ok else None

    async def is_set(self, setting: str) -> bool:
        """Whether git's config has this setting turned on."""
        return (await self("config", "--bool", setting, check=False)).line == "true"

    async def unignored(self, *pathspecs: str, check: bool = True) -> list[str]:
        """The files that git tracks, and the others that it does not ignore."""
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return (await self(*listing, *pathspecs, check=check)).items

    async def ignored(self) -> list[str]:
        """The paths that are ignored here. A folder stands for all in it, and ends in a slash."""
        options = ("--others", "--ignored", "--exclude-standard", "--directory")
        return (await self("ls-files", "-z", *options)).items

    async def empty_tree(self) -> str:
        return (await self("mktree")).line
