"""Puts a checkout's files in Creche's store, as they are on disk. The checkout does not change.

The checkout's index is copied, and serves only as a cache of which files need no reading. Whatever
could make it hide a change, such as `assume-unchanged`, is first undone in the copy.
"""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import time
from dataclasses import dataclass, field
from pathlib import Path

from creche.actors.system.git.command import GitOutput, nul_separated, nul_terminated
from creche.actors.system.placeholders import Claims
from creche.actors.workspace.files import is_file_in, scratch
from creche.actors.workspace.git import private, repositories
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.index import distrust_staged, write_entries
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree, Snapshot, named

COPIED = "creche-copied"  # In a worktree's own git folder: the files that never enter a patch.
SUBMODULE = "160000"
_MOST_HASHED_BYTES = 8 * 2**20
_LIST = ("ls-files", "-z", "-v", "--stage", "--modified", "--others", "--exclude-standard")
# Every line of that list but those of unchanged files, which are nearly all.
_NOT_UNCHANGED = re.compile(rb"\0(?!H 1[02])(.) (?:(?<=\? )|(\d+) (\w+) \d\t)([^\0]+)")
_UNREAD = re.compile(
    r"^(?:Ignoring path |warning: could not open directory ')(.*?)(?:': .*)?$", re.M
)


@dataclass
class _Listing:
    """How a checkout differs from its index."""

    changed: set[str] = field(default_factory=set)  # Or perhaps changed.
    hidden: dict[str, str] = field(default_factory=dict)  # The entries that git would not look at.
    indexed: dict[str, str] = field(default_factory=dict)  # The blobs of tracked ones.
    submodules: set[str] = field(default_factory=set)
    repositories: set[str] = field(default_factory=set)  # Those inside it that it does not track.
    id_length: int | None = None  # Of this repository's object ids, if the list had one.


@dataclass(frozen=True)
class _Excluded:
    """What is in a checkout, and yet no part of its snapshot."""

    files: frozenset[str]
    home: str  # Creche's own folder, from the top of the checkout.

    @classmethod
    def of(cls, repository: Repository, home: Path, more: frozenset[str]) -> "_Excluded":
        listed = Path(repository.own_dir, COPIED)
        copied = nul_separated(listed.read_bytes()) if listed.exists() else []
        return cls(more.union(copied), os.path.relpath(home.resolve(), repository.top) + "/")

    def has(self, path: str) -> bool:
        return path in self.files or f"{path}/".startswith(self.home)


@dataclass
class Scan:
    """One reading of a checkout and the repositories inside it."""

    git: Git
    since: Snapshot | None = None  # Its files are read even if git has been told to ignore them.
    includes_sparse: bool = False
    most_new_bytes: int | None = None
    is_kept: bool = False  # Whether the snapshot must outlast its run, and the person's `git gc`.
    unread: list[str] = field(default_factory=list)  # What git cannot read or will not hold.

    @property
    def warnings(self) -> tuple[str, ...]:
        unread = sorted(set(self.unread))
        return (f"git cannot read {named(unread)}, so it is left out.",) if unread else ()

    async def take(self, repository: Repository) -> Snapshot:
        began = time.time()
        async with self.git.lock(repository.common_dir), scratch(self.git.records) as temp:
            trees = await self._read(repository, "", temp / "index", frozenset())
        return Snapshot(repository.top, repository.folder, trees, began, self.includes_sparse)

    async def _read(
        self, repository: Repository, folder: str, index: Path, held_outside: frozenset[str]
    ) -> dict[str, GitTree]:
        """The trees of the repository in `folder`, and of those inside it.

        `held_outside` are its files that the repository around it has, from before it was made.
        """
        top = repository.top
        git = self.git.of(repository).with_env(GIT_INDEX_FILE=str(index))
        index.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(f"{repository.own_dir}/index", index)  # Git relies on its time.
        if repository.is_private:
            private.copy_keys(repository.git_dir, Path(top))  # `git-crypt lock` deletes them.
            if os.path.isdir(f"{repository.common_dir}/lfs"):
                await distrust_staged(git)  # `git lfs prune` deletes what is only staged.
        listing = await self._list_changes(git, folder)
        excluded = _Excluded.of(repository, git.home.path, held_outside)
        tree = await self._write_tree(git, folder, listing, excluded)
        if skipped := await self._skipped_files(git, folder, tree):
            tree = await self._write_tree(git, folder, _Listing(skipped), excluded)
        if self.is_kept or repository.is_private:
            await git.keep(repository)
        trees = {folder: GitTree(tree, repository.git_dir)}
        for path in sorted(listing.submodules | listing.repositories):
            if excluded.has(path) or not os.path.lexists(f"{top}/{path}/.git"):
                continue
            if inner := await repositories.at(git, f"{top}/{path}"):
                held = (f.removeprefix(f"{path}/") for f in skipped if f.startswith(f"{path}/"))
                trees |= await self._read(inner, f"{folder}{path}/", index, frozenset(held))
            else:
                self.unread.append(f"{folder}{path}/")
        return trees

    async def _list_changes(self, git: Git, folder: str) -> _Listing:
        top = git.context.cwd
        listing = await self._list(git, folder)
        # Git sees nothing in the folder of a submodule that is not checked out.
        if plain := [path for path in listing.submodules if _is_plain_folder(f"{top}/{path}")]:
            assert listing.id_length
            await write_entries(git, dict.fromkeys(plain), listing.id_length)
            listing = await self._list(git, folder)
        if listing.hidden and self.includes_sparse and await repositories.is_sparse(git):
            absent = {path for path in listing.hidden if not os.path.lexists(f"{top}/{path}")}
            listing.changed -= absent
        return listing

    async def _list(self, git: Git, folder: str) -> _Listing:
        output = await git(*_LIST)
        self._note_unread(output, folder)
        listing = _Listing()
        for found in _NOT_UNCHANGED.findall(b"\0" + output.stdout):
            tag, mode, object_id, path = map(os.fsdecode, found)
            if object_id:
                listing.id_length = len(object_id)
            if path.endswith("/"):
                listing.repositories.add(path.removesuffix("/"))
                continue
            if mode == SUBMODULE:
                listing.submodules.add(path)
            if tag != "H":  # H is a tracked file, C a changed one, and ? a new one.
                listing.changed.add(path)
            if tag == "C":
                listing.indexed[path] = f"{mode} {object_id}"
            if tag not in "HC?":
                listing.hidden[path] = f"{mode} {object_id}"
        return listing

    async def _skipped_files(self, git: Git, folder: str, tree: str) -> set[str]:
        """The files of `since` that `tree` lacks though they are on disk, as ignored ones are."""
        if not (self.since and self.since.taken_at):
            return set()
        old = self.since.trees.get(folder)
        if not old or old.id == tree:
            return set()
        list_deleted = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", old.id, tree)
        # An inner repository may have been made anew, without the old tree.
        deleted = (await git(*list_deleted, check=not folder)).items
        return {path for path in deleted if is_file_in(git.context.cwd, path)}

    async def _write_tree(
        self, git: Git, folder: str, listing: _Listing, excluded: _Excluded
    ) -> str:
        """Bring the copied index up to date with the listed files, and store it."""
        top = git.context.cwd
        present: list[str] = []
        entries: dict[str, str | None] = {}
        claims = Claims(git.home)
        for path in listing.changed:
            is_submodule = path in listing.submodules and os.path.isdir(f"{top}/{path}")
            is_left_out = excluded.has(path) or claims.cover(f"{top}/{path}")
            if is_left_out or not (is_submodule or is_file_in(top, path)):
                entries[path] = None
            elif is_as_on_disk(f"{top}/{path}", listing.indexed.get(path)):
                continue  # Git would convert it, as by a rule on line endings that came after it.
            elif os.access(f"{top}/{path}", os.R_OK) or os.path.islink(f"{top}/{path}"):
                present.append(path)
                if path in listing.hidden:
                    entries[path] = listing.hidden[path]
            else:
                self.unread.append(folder + path)
        if excluded.files:  # An agent may have added them by force.
            tracked = (await git("ls-files", "-z")).items
            entries |= dict.fromkeys(excluded.files.intersection(tracked))
        self._require_small(top, present)
        if entries:
            await write_entries(git, entries, listing.id_length or len(await git.empty_tree()))
        if present:
            add = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
            self._note_unread(await git(*add, stdin=nul_terminated(sorted(present))), folder)
        return (await git("write-tree", "--missing-ok")).line

    def _require_small(self, top: str, paths: list[str]) -> None:
        if self.most_new_bytes is None:
            return
        sizes = {path: os.lstat(f"{top}/{path}").st_size for path in paths}
        if (total := sum(sizes.values())) > self.most_new_bytes:
            raise TaskFailed(
                f"{total // 2**20:,} MiB of files are neither committed nor ignored, the "
                f"largest being {max(sizes, key=sizes.__getitem__)}."
            )

    def _note_unread(self, output: GitOutput, folder: str) -> None:
        self.unread += [folder + path for path in _UNREAD.findall(output.error)]


def is_as_on_disk(file: str, entry: str | None) -> bool:
    """Whether an index's entry has a file's very bytes and mode. A large file is not read."""
    with contextlib.suppress(OSError):
        info = os.lstat(file)
        if entry and stat.S_ISREG(info.st_mode) and info.st_size <= _MOST_HASHED_BYTES:
            mode, object_id = entry.split()
            blob = b"blob %d\0" % info.st_size + Path(file).read_bytes()
            digest = hashlib.new("sha1" if len(object_id) == 40 else "sha256", blob).hexdigest()
            is_executable = bool(info.st_mode & stat.S_IXUSR)
            return (mode, object_id) == ("100755" if is_executable else "100644", digest)
    return False


def _is_plain_folder(folder: str) -> bool:
    """Whether it is a folder that holds files, and no checkout."""
    if os.path.islink(folder) or not os.path.isdir(folder):
        return False
    names = os.listdir(folder)
    return bool(names) and ".git" not in names
