"""What a change does to a project's dependencies, and whether its lock files have followed."""

import posixpath
from collections.abc import Collection

from msgspec.structs import replace

from creche.actors.workspace.git import blobs, diffs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Versions
from creche.protocol.guard.addresses import archive_hosts_in
from creche.protocol.guard.dependencies import declared_in, new_in, outdates_lock_file
from creche.protocol.guard.package_files import is_derived_from, is_lock_file, is_manifest
from creche.protocol.journal.changes import Changes, Snapshot

_MOST_BYTES = 64 * 2**20


async def noted_in(changes: Changes, git: Git, old: Snapshot, new: Snapshot) -> Changes:
    """The `changes` from `old` to `new`, with what their `manifests` mean."""
    manifests = tuple(file.path for file in changes.files if is_manifest(file.path))
    if not manifests:
        return changes
    added: list[str] = []
    stale: set[str] = set()
    async for pair in diffs.tree_pairs(git, old, new):
        objects = git.objects_of(pair.git_dir)
        changed = await diffs.entries(objects, pair.old, pair.new)
        for path in filter(is_manifest, changed):
            before, after = (declared_in(path, t) for t in await _texts(objects, changed[path]))
            added += [f"{each} ({pair.folder}{path})" for each in new_in(before, after)]
            if outdates_lock_file(path, before, after):
                left = await _left_behind(objects, pair.new, path, changed)
                stale.update(pair.folder + each for each in left)
        for path in filter(is_lock_file, changed):
            known, hosts = map(archive_hosts_in, await _texts(objects, changed[path]))
            added += [f"packages from {h} ({pair.folder}{path})" for h in sorted(hosts - known)]
    dependencies = tuple(map(git.context.secrets.redact, added))
    return replace(
        changes, manifests=manifests, dependencies=dependencies, stale_locks=tuple(sorted(stale))
    )


async def _texts(git: Git, versions: Versions) -> list[str]:
    """A file's old text and its new one. Where there is no file, that is empty."""
    texts = await blobs.texts(git, [blob.id for blob in versions if blob], most_bytes=_MOST_BYTES)
    return [texts.get(blob.id, "") if blob else "" for blob in versions]


async def _left_behind(git: Git, tree: str, manifest: str, changed: Collection[str]) -> list[str]:
    """The lock files of a manifest, if none has changed. A workspace's names its members."""
    paths = (await git("ls-tree", "-r", "-z", "--name-only", tree)).items
    locks = []
    for path in paths:
        if is_lock_file(path) and is_derived_from(path, [manifest]):
            member = posixpath.dirname(manifest).removeprefix(posixpath.dirname(path)).strip("/")
            naming = ("grep", "--quiet", "-F", "-w", "-e", member, f"{tree}:{path}")
            if not member or (await git(*naming, check=False)).ok:
                locks.append(path)
    return [] if any(path in changed for path in locks) else locks
