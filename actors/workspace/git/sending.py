"""Sends a commit from Creche's store to the person's repository. Nothing else is ever put there."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import trio

from creche.actors.workspace.files import copy_whole
from creche.actors.workspace.git import blobs, leaks
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.store import ObjectStore

_LFS_POINTER = re.compile(r"^oid sha256:([0-9a-f]{64})$", re.MULTILINE)
_MOST_POINTER_BYTES = 1024


@contextlib.asynccontextmanager
async def sent(git: Git, commit: str, allow_secrets: Sequence[str]) -> AsyncIterator[None]:
    """Send all that the commit needs. `git` is in the person's repository, and has its store.

    A branch that the block moves to it has all of that, even beside `git gc --prune=now`.
    Raises TaskFailed, and sends nothing, if it adds a secret to any file but `allow_secrets`.
    """
    store = git.store
    assert store
    lacking = await git("rev-list", "--objects", "--missing=allow-any", commit, "--not", "--all")
    if not lacking.stdout:
        yield
        return
    await leaks.require_none(git, commit, allow_secrets)
    object_ids = [line.partition(" ")[0] for line in lacking.line.split("\n")]
    await _send_large_files(git, store, object_ids)
    pack = await git("pack-objects", "--quiet", "--stdout", stdin=lacking.stdout)
    name = pack.stdout[-len(commit) // 2 :].hex()  # A pack is named by the checksum at its end.
    try:
        await _put(git, store.git_dir, pack.stdout)
        yield
        await _put(git, store.git_dir, pack.stdout)  # A `git gc` may have begun meanwhile.
    finally:
        Path(store.git_dir, f"objects/pack/pack-{name}.keep").unlink(missing_ok=True)


async def _put(git: Git, git_dir: str, pack: bytes) -> None:
    """Add a pack's objects as loose ones, since a pack for each commit would slow git down.

    A `git gc` that is running may prune those, so then the pack stays whole, with a `.keep`.
    """
    is_collecting = Path(git_dir, "gc.pid").exists()
    command = ("index-pack", "--stdin", "--keep") if is_collecting else ("unpack-objects", "-q")
    await git.at(git.context.cwd)(*command, stdin=pack)


async def _send_large_files(git: Git, store: ObjectStore, object_ids: list[str]) -> None:
    """Copy the files that LFS keeps beside git, for those of the objects that point to one."""
    ours = store.path / "lfs/objects"
    if not ours.is_dir():
        return
    storage = (await git.at(git.context.cwd)("config", "lfs.storage", check=False)).line
    theirs = Path(store.git_dir, storage or "lfs", "objects")
    pointers = await blobs.texts(git, object_ids, most_bytes=_MOST_POINTER_BYTES)
    for oid in _LFS_POINTER.findall("\n".join(pointers.values())):
        path = f"{oid[:2]}/{oid[2:4]}/{oid}"
        if (ours / path).exists() and not (theirs / path).exists():
            await trio.to_thread.run_sync(copy_whole, ours / path, theirs / path)
