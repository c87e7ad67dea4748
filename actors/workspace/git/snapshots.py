"""Stores a checkout's files in git, as they are on disk. No file, index or branch changes.

The checkout's index is copied, and serves only as a cache of which files need no reading. Whatever
could make it hide a change, such as `assume-unchanged`, is first undone in the copy.
"""

import contextlib
import os
import re
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from creche.actors.system.git.command import GitFailed, GitOutput, nul_terminated
from creche.actors.workspace.files import is_file_in, scratch
from creche.actors.workspace.git.client import Git, Repository
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree, Snapshot, named

COPIED = "creche-copied"  # In a worktree's own git folder: the files that never enter a patch.
SUBMODULE = "160000"
_LIST = ("ls-files", "-z", "-v", "--stage", "--modified", "--others", "--exclude-standard")
# Every line of that list but those of unchanged files, which are nearly all.
_NOTABLE = re.compile(rb"\0(?!H 1[02])(.) (?:(?<=\? )|(\d+) (\w+) \d\t)([^\0]+)")
_UNREAD = re.compile(
    r"^(?:Ignoring path |warning: could not open directory ')(.*?)(?:': .*)?$", re.M
)


@dataclass
class Scan:
    """One reading of a checkout and the repositories inside it."""

    git: Git
    since: Snapshot | None = None  # Its files are read even if git has been told to ignore them.
    includes_sparse: bool = False
    most_new_bytes: float = float("inf")
    unread: list[str] = field(default_factory=list)  # What git cannot read or will not hold.

    @property
    def warnings(self) -> tuple[str, ...]:
        unread = sorted(set(self.unread))
        return (f"git cannot read {named(unread)}, so it is left out.",) if unread else ()

    async def take(self, repository: Repository) -> Snapshot:
        began, trees = time.time(), dict[str, GitTree]()
        async with self.git.lock(repository.git_dir), scratch(self.git.records) as folder:
            await self._read(repository, "", folder / "index", trees)
        return Snapshot(repository.top, repository.folder, trees, began, self.includes_sparse)

    async def _read(
        self,
        repository: Repository,
        folder: str,
        index: Path,
        trees: dict[str, GitTree],
        held: frozenset[str] = frozenset(),
    ) -> None:
        """`held` has its files that the repository around it has, from before it was made."""
        top = repository.top
        git = self.git.at(top, GIT_INDEX_FILE=str(index))
        index.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(f"{repository.own_dir}/index", index)  # Git relies on its time.
        listing = await self._list(git, folder)
        # Git sees nothing in the folder of a submodule that is not checked out.
        if littered := [path for path in listing.submodules if _is_littered(f"{top}/{path}")]:
            await _edit(git, dict.fromkeys(littered), len(listing.any_id))
            listing = await self._list(git, folder)
        private, present = _private_paths(repository, self.git, held), set[str]()
        if listing.hidden and self.includes_sparse and await is_sparse(git):
            absent = {path for path in listing.hidden if not os.path.lexists(f"{top}/{path}")}
            listing.changed -= absent
        await self._update(git, folder, listing, private)
        tree = (await git("write-tree", "--missing-ok")).line
        if self.since and self.since.taken_at and (old := self.since.trees.get(folder)):
            dropped = ("diff-tree", "-r", "-z", "--name-only", "--diff-filter=D", old.id, tree)
            # An inner repository may have been made anew, without the old tree.
            gone = (await git(*dropped, check=not folder)).items if old.id != tree else []
            if present := {path for path in gone if is_file_in(top, path)}:
                await self._update(git, folder, _Listing(present), private)
                tree = (await git("write-tree", "--missing-ok")).line
        trees[folder] = GitTree(tree, repository.git_dir)
        for path in sorted(listing.submodules | listing.repositories):
            if os.path.lexists(f"{top}/{path}/.git") and not private.has(path):
                if inner := await repository_at(git, f"{top}/{path}"):
                    below = (f[len(path) + 1 :] for f in present if f.startswith(f"{path}/"))
                    await self._read(inner, f"{folder}{path}/", index, trees, frozenset(below))
                else:
                    self.unread.append(f"{folder}{path}/")

    async def _list(self, git: Git, folder: str) -> "_Listing":
        reply, listing = await git(*_LIST), _Listing()
        self._note_unread(reply, folder)
        for found in _NOTABLE.findall(b"\0" + reply.stdout):
            tag, mode, object_id, path = map(os.fsdecode, found)
            listing.any_id = object_id or listing.any_id
            if path.endswith("/"):
                listing.repositories.add(path[:-1])
                continue
            if mode == SUBMODULE:
                listing.submodules.add(path)
            if tag != "H":
                listing.changed.add(path)
            if tag not in "HC?":
                listing.hidden[path] = f"{mode} {object_id}"
        return listing

    async def _update(
        self, git: Git, folder: str, listing: "_Listing", private: "_Private"
    ) -> None:
        top, present, edits = git.context.cwd, list[str](), dict[str, str | None]()
        for path in listing.changed:
            is_submodule = path in listing.submodules and os.path.isdir(f"{top}/{path}")
            if private.has(path) or not (is_submodule or is_file_in(top, path)):
                edits[path] = None
            elif os.access(f"{top}/{path}", os.R_OK) or os.path.islink(f"{top}/{path}"):
                present.append(path)
                edits |= {path: listing.hidden[path]} if path in listing.hidden else {}
            else:
                self.unread.append(folder + path)
        if private.files:  # An agent may have added them by force.
            edits |= dict.fromkeys(private.files.intersection((await git("ls-files", "-z")).items))
        self._require_small(top, present)
        if edits:
            await _edit(git, edits, len(listing.any_id or await git.empty_tree()))
        if present:
            add = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
            self._note_unread(await git(*add, stdin=nul_terminated(sorted(present))), folder)

    def _require_small(self, top: str, paths: list[str]) -> None:
        if self.most_new_bytes < float("inf"):
            sizes = {path: os.lstat(f"{top}/{path}").st_size for path in paths}
            if (total := sum(sizes.values())) > self.most_new_bytes:
                raise TaskFailed(
                    f"{total // 2**20:,} MiB of files are neither committed nor ignored, the "
                    f"largest being {max(sizes, key=sizes.__getitem__)}."
                )

    def _note_unread(self, reply: GitOutput, folder: str) -> None:
        self.unread += [folder + path for path in _UNREAD.findall(reply.error)]


@dataclass
class _Listing:
    """How a checkout differs from its index."""

    changed: set[str] = field(default_factory=set)  # Or perhaps changed.
    hidden: dict[str, str] = field(default_factory=dict)  # The entries that git would not look at.
    submodules: set[str] = field(default_factory=set)
    repositories: set[str] = field(default_factory=set)  # Those inside it that it does not track.
    any_id: str = ""  # It shows how long this repository's ids are.


@dataclass(frozen=True)
class _Private:
    """What is in a checkout, and yet no part of it."""

    files: frozenset[str]
    home: str  # Creche's own folder, from the top of the checkout.

    def has(self, path: str) -> bool:
        return path in self.files or f"{path}/".startswith(self.home)


def _private_paths(repository: Repository, git: Git, held: frozenset[str]) -> _Private:
    listed = Path(repository.own_dir, COPIED)
    files = os.fsdecode(listed.read_bytes()).split("\0")[:-1] if listed.exists() else []
    return _Private(
        held.union(files), os.path.relpath(git.home.path.resolve(), repository.top) + "/"
    )


def _is_littered(folder: str) -> bool:
    is_folder = os.path.isdir(folder) and not os.path.islink(folder)
    return is_folder and bool(names := os.listdir(folder)) and ".git" not in names


async def is_sparse(git: Git) -> bool:
    return (await git("config", "--bool", "core.sparseCheckout", check=False)).line == "true"


async def _edit(git: Git, entries: dict[str, str | None], id_length: int) -> None:
    """Write entries afresh, without their flags. None removes one."""
    lines = (f"{entry or '0 ' + '0' * id_length}\t{path}" for path, entry in entries.items())
    await git("update-index", "-z", "--index-info", stdin=nul_terminated(lines))


async def edited(git: Git, tree: GitTree, entries: dict[str, str | None]) -> GitTree:
    """`tree`, with a mode and an id for each of these paths, or without it."""
    if not entries:
        return tree
    async with scratch(git.records) as spare:
        there = git.at(git.context.cwd, GIT_INDEX_FILE=f"{spare}/index")
        await there("read-tree", tree.id)
        await _edit(there, entries, len(tree.id))
        return GitTree((await there("write-tree", "--missing-ok")).line, tree.git_dir)


async def repository_at(git: Git, top: str) -> Repository | None:
    """The checkout whose top is exactly there."""
    with contextlib.suppress(GitFailed):
        if os.path.lexists(f"{top}/.git") and (found := await git.at(top).repository()).top == top:
            return found
    return None


async def find(git: Git) -> Repository:
    """The checkout that this folder is a part of. Raises GitFailed with the cause if none is."""
    repository = await git.repository()
    if repository.folder:
        ignored = await git.at(repository.top)(
            "check-ignore", "-q", "--", f"./{repository.folder[:-1]}", check=False
        )
        if ignored.ok:
            raise GitFailed(f"The repository at {repository.top} ignores {repository.folder}.")
    return repository


async def of_commit(git: Git, repository: Repository, name: str) -> Snapshot:
    """`name` is as git takes it, so "A...B" is a merge base."""
    there, trees = git.at(repository.top), dict[str, GitTree]()
    left, dots, right = name.partition("...")
    if dots and left != right:
        pair = [await _commit(there, side or "HEAD") for side in (left, right)]
        if not (name := (await there("merge-base", *pair, check=False)).line):
            raise TaskFailed(
                f"{left} and {right or 'HEAD'} have no commit in common. If this clone is shallow, "
                "run `git fetch --unshallow`."
            )
    elif dots:
        name = left
    if name == "HEAD" and not await there.resolve("HEAD"):
        trees[""] = GitTree(await there.empty_tree(), repository.git_dir)  # It has no commit yet.
    else:
        await _add_commit(there, repository, "", await _commit(there, name), trees)
    return Snapshot(repository.top, repository.folder, trees, includes_sparse=True)


async def _commit(git: Git, name: str) -> str:
    if commit := await git.resolve(f"{name}^{{commit}}"):
        return commit
    raise TaskFailed(
        f"There is no commit `{name}` in {git.context.cwd}. Fetch it, or name another."
    )


async def _add_commit(
    git: Git, repository: Repository, folder: str, commit: str, trees: dict[str, GitTree]
) -> None:
    trees[folder] = GitTree(commit, repository.git_dir)
    for line in (await git.at(repository.top)("ls-tree", "-rdz", commit)).items:
        entry, _, path = line.partition("\t")
        if entry.startswith(SUBMODULE) and (
            inner := await repository_at(git, f"{repository.top}/{path}")
        ):
            if not await git.at(inner.top).resolve(f"{(wanted := entry.split()[2])}^{{commit}}"):
                raise TaskFailed(
                    f"The submodule {folder}{path} lacks the commit {wanted}. Fetch it."
                )
            await _add_commit(git, inner, f"{folder}{path}/", wanted, trees)
