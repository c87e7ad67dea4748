"""Sends a commit from Creche's store to the person's repository. Nothing else is ever put there."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import trio

from creche.actors.workspace.files import copy_whole
from creche.actors.workspace.git import blobs, leaks
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.store import Store

_LFS_POINTER = re.compile(r"^oid sha256:([0-9a-f]{64})$", re.MULTILINE)
_MOST_POINTER_BYTES = 1024


@contextlib.asynccontextmanager
async def sent(git: Git, commit: str, allow_secrets: Sequence[str]) -> AsyncIterator[None]:
    """Send all that the commit needs. `git` is in the person's repository, and has its store.

    For the block, in which a branch can be moved to it, even `git gc --prune=now` leaves it alone.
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
        # Even if it fails, as when `git gc` deletes its temporary file, it may leave a `.keep`.
        await git.at(git.context.cwd)("index-pack", "--stdin", "--keep", stdin=pack.stdout)
        yield
    finally:
        Path(store.git_dir, f"objects/pack/pack-{name}.keep").unlink(missing_ok=True)


async def _send_large_files(git: Git, store: Store, object_ids: list[str]) -> None:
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
