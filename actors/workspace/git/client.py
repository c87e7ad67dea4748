"""`Git`: the handle through which a run's work on files runs git."""

import contextlib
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
from creche.actors.workspace.git.store import FOLDER, ObjectStore

FIRST_CONFIG = "creche-config"  # In a private repository: its config as it was made.


class Repository(NamedTuple):
    """One checkout."""

    top: str
    own_dir: str  # Has its index and its HEAD.
    common_dir: str  # Has its objects and its branches.
    git_dir: str  # The person's repository: `common_dir`, or the one that a private one stands for.
    folder: str  # Where it was found from: a path from `top`, which ends in a slash unless empty.

    @property
    def is_private(self) -> bool:
        """Whether Creche has made it, for a worktree or a guard's copy."""
        return self.common_dir != self.git_dir


@dataclass(frozen=True)
class Git:
    """Git in the folder of `context`, on behalf of one run."""

    context: ExecContext
    home: Home
    run_id: str
    root_id: str
    deadline_s: float
    locks: WeakValueDictionary[str, trio.Lock]  # All runs share them.
    env: Mapping[str, str] = field(default_factory=dict)
    store: ObjectStore | None = None  # Where it writes objects, if not to the repository itself.

    @property
    def records(self) -> Path:
        return self.home.records_folder(self.run_id)

    @property
    def stores(self) -> Path:
        return (self.home.records_folder(self.root_id) / FOLDER).resolve()

    def store_of(self, git_dir: str) -> ObjectStore:
        return ObjectStore(self.stores, git_dir)

    def patch_path(self, name: str, run_id: str | None = None) -> Path:
        """Where this run, or another, keeps the patch of an effect."""
        return self.home.run_folder(run_id or self.run_id) / f"{name}.patch"

    def at(self, folder: str | os.PathLike[str], **env: str) -> "Git":
        """Git in another folder, with only these variables, and no store."""
        context = replace(self.context, cwd=os.fspath(folder))
        return replace(self, context=context, env=env, store=None)

    def with_env(self, **env: str) -> "Git":
        return replace(self, env={**self.env, **env})

    def storing(self, git_dir: str) -> "Git":
        """The same git, which reads the store of the person's repository too, and writes there."""
        store = self.store_of(git_dir)
        store.create()
        return replace(self, store=store)

    def of(self, repository: Repository) -> "Git":
        """Git at the top of a checkout. It writes no object to a repository of the person's."""
        there = self.at(repository.top)
        return there if repository.is_private else there.storing(repository.git_dir)

    def objects_of(self, git_dir: str) -> "Git":
        """Git that reads any snapshot. It has no checkout, since a submodule's may be gone."""
        return self.at("/", GIT_DIR=git_dir, GIT_WORK_TREE=git_dir).storing(git_dir)

    async def keep(self, repository: Repository) -> None:
        """Make sure of the objects that a repository has now, whatever becomes of it."""
        store = self.store_of(repository.git_dir)
        await (store.adopt(repository.common_dir) if repository.is_private else store.keep())

    def lock(self, name: str) -> trio.Lock:
        """A lock. That of a `common_dir` is held while its checkouts are read or replaced."""
        return self.locks.setdefault(name, trio.Lock())

    async def __call__(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> GitOutput:
        """Run git. Raises OwnFailure if it gives no answer, and with `check`, GitFailed too."""
        command = GitCommand(
            (*self.store.options, *arguments) if self.store else arguments,
            cwd=self.context.cwd,
            env={**self.env, **self.store.variables} if self.store else self.env,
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
        if repository := self._as_made():
            return repository
        places = ("--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-prefix")
        lines = (await self("rev-parse", *places)).line.split("\n")
        if len(lines) != len(places):
            raise GitFailed(f"The path {self.context.cwd!r} has a line break. Rename the folder.")
        top, own_dir, common_dir, folder = lines
        common_dir = os.path.realpath(os.path.join(self.context.cwd, common_dir))
        git_dir = self._lender_of(common_dir) or common_dir
        return Repository(top, own_dir, common_dir, git_dir, folder)

    def _as_made(self) -> Repository | None:
        """This folder's private repository, if it is as Creche made it. Git need not be asked."""
        top = os.path.realpath(self.context.cwd)
        folder = Path(top, ".git")
        with contextlib.suppress(OSError):
            is_unchanged = (folder / "config").read_bytes() == (folder / FIRST_CONFIG).read_bytes()
            is_whole = (folder / "HEAD").stat().st_size and (folder / "refs").is_dir()
            lender = self._lender_of(str(folder))
            if is_unchanged and is_whole and lender and not folder.is_symlink():
                return Repository(top, str(folder), str(folder), lender, folder="")
        return None

    def _lender_of(self, common_dir: str) -> str | None:
        """The person's repository that a private one borrows from, if it is one of this run's."""
        with contextlib.suppress(FileNotFoundError):
            alternates = Path(common_dir, "objects/info/alternates").read_bytes()
            folders = os.fsdecode(alternates).rstrip("\n").split("\n")
            if folders[0].startswith(f"{self.stores}/"):
                return os.path.dirname(folders[-1])
        return None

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
        return (await self("hash-object", "-t", "tree", "--stdin")).line
