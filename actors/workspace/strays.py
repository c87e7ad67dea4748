"""The effect of asking a checkpoint for its strays."""

import os

from msgspec.structs import replace

from creche.actors.workspace.git import diffs, handover, ignored, junk, leaks
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import TreePair
from creche.actors.workspace.records import as_stored
from creche.actors.workspace.worktree.ledger import worktree_around
from creche.protocol.guard.strays import Stray
from creche.protocol.journal.changes import Snapshot, without_setup
from creche.protocol.journal.effects import StraysRequest
from creche.protocol.journal.events import EffectResolved

_MOST = 2000  # So that they fit in a value. Secrets come first.


async def find(git: Git, effect_id: str, request: StraysRequest) -> EffectResolved:
    """Resolves to the secrets and the junk in a change, and the source that it leaves behind."""
    await handover.require(git, request.since, request.to)
    found = await _left_behind(git, request.since)
    async for pair in diffs.tree_pairs(git, *without_setup(request.since, request.to)):
        strays = await _added(git.objects_of(pair.git_dir), pair)
        found += [replace(stray, path=pair.folder + stray.path) for stray in strays]
    found.sort(key=lambda stray: stray.kind != "secret")
    secrets = git.context.secrets
    told = [replace(stray, path=secrets.redact(stray.path)) for stray in found[:_MOST]]
    return EffectResolved(effect_id, as_stored(told))


async def _added(git: Git, pair: TreePair) -> list[Stray]:
    changed = await diffs.entries(git, pair.old, pair.new)
    added = await leaks.added_by(git, changed)
    # Either alone may have a secret: the one in an untracked file, the other by an author's commit.
    new = {*await leaks.unless_in(git, added, pair.old), *await leaks.unless_in(git, added, "HEAD")}
    secrets = leaks.as_strays((leak for leak in added if leak in new), git.context.secrets)
    return [*secrets, *await junk.added_by(git, changed, pair.old)]


async def _left_behind(git: Git, old: Snapshot) -> list[Stray]:
    checkout = git.at(old.top)
    paths = await ignored.authored(checkout)
    if not worktree_around(git.home, old.top):  # The older ones are the person's.
        paths = [path for path in paths if _is_written_since(old, path)]
    return [Stray("ignored", path) for path in await ignored.handwritten(checkout, paths)]


def _is_written_since(snapshot: Snapshot, path: str) -> bool:
    try:
        written_at = os.stat(f"{snapshot.top}/{path}").st_mtime
    except OSError:
        return False
    return snapshot.taken_at is not None and written_at > snapshot.taken_at
