"""Adds a tool's edits to a tree, with its lock files as they would be on any machine."""

from collections.abc import Collection

from creche.actors.workspace.git import blobs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Blob, Versions
from creche.actors.workspace.git.index import edited_tree
from creche.protocol.guard import addresses
from creche.protocol.guard.package_files import is_package_file, may_name_registry
from creche.protocol.journal.changes import GitTree

_MOST_BYTES = 64 * 2**20


async def with_edits(git: Git, tree: GitTree, edits: dict[str, Versions], origin: str) -> GitTree:
    """A tree with the new versions of some of its files. Its work rests on the commit `origin`."""
    objects = git.objects_of(tree.git_dir)
    entries = {}
    for path, (old, new) in edits.items():
        if new and is_package_file(path):
            new = await _without_own_addresses(objects, origin, tree.id, old, new)
        entries[path] = new.entry if new else None
    return await edited_tree(git, tree, entries)


async def _without_own_addresses(
    git: Git, origin: str, tree: str, old: Blob | None, new: Blob
) -> Blob:
    """A new host is this machine's own, unless the project has asked for it or for a move."""
    ids = [blob.id for blob in (old, new) if blob]
    data = {key: value async for key, value in blobs.contents(git, ids, most_bytes=_MOST_BYTES)}
    # Latin-1 leaves every byte as it is.
    before = data.get(old.id, b"").decode("latin-1") if old else ""
    after = data.get(new.id, b"").decode("latin-1")
    own = addresses.new_hosts(before, after)
    own -= await _named(git, tree, own)
    gone = addresses.hosts_in(before) - addresses.hosts_in(after)
    if await _named(git, origin, gone) - await _named(git, tree, gone):
        own = set()  # The work leaves a registry, for its tool's usual one.
    shared = addresses.without_own_addresses(before, after, own)
    if shared == after or "\0" in after:
        return new
    stored = await git("hash-object", "-w", "--stdin", stdin=shared.encode("latin-1"))
    return Blob(new.mode, stored.line)


async def _named(git: Git, tree: str, hosts: Collection[str]) -> set[str]:
    """Those of the hosts that a tree's package managers are told to use."""
    hits = await blobs.search(git, tree, hosts) if hosts else []
    return {hit.word for hit in hits if may_name_registry(hit.path)}
