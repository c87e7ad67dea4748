"""Brings checkpoints along when a run moves to another supervisor, and so to another home."""

import os
from pathlib import Path

from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.store import ObjectStore
from creche.protocol.base.errors import OwnFailure
from creche.protocol.journal.changes import Snapshot


async def require(git: Git, *snapshots: Snapshot | None) -> None:
    """Have this home's stores hold checkpoints. Raises OwnFailure if one is out of reach."""
    for snapshot in snapshots:
        if snapshot and snapshot.stores:
            await _take_in(git, snapshot, Path(snapshot.stores))


async def _take_in(git: Git, snapshot: Snapshot, stores: Path) -> None:
    if stores != git.stores:
        for tree in snapshot.trees.values():
            await git.store_of(tree.git_dir).adopt(str(ObjectStore(stores, tree.git_dir).path))
    top = snapshot.trees[""]
    objects = git.objects_of(top.git_dir)
    if os.path.isdir(top.git_dir) and not await objects.resolve(f"{top.id}^{{tree}}"):
        raise OwnFailure(
            f"its checkpoint is not in {stores}. If another supervisor took it, copy that folder "
            "from its machine to this one"
        )
