"""Changes the entries of an index or a tree, and no file."""

from collections.abc import Mapping

from creche.actors.system.git.command import nul_terminated
from creche.actors.workspace.files import scratch
from creche.actors.workspace.git.client import Git
from creche.protocol.journal.changes import GitTree

Entries = Mapping[str, str | None]  # By path: its mode and its id, or None to remove it.


async def write_entries(git: Git, entries: Entries, id_length: int) -> None:
    """Write entries to the index afresh, which clears their flags."""
    absent = "0 " + "0" * id_length
    lines = (f"{entry or absent}\t{path}" for path, entry in entries.items())
    await git("update-index", "-z", "--index-info", stdin=nul_terminated(lines))


async def distrust_staged(git: Git) -> None:
    """Have git read again each file whose entry is not as in HEAD."""
    staged = ("diff-index", "--cached", "-z", "--diff-filter=AMT", "HEAD", "--")
    items = (await git(*staged, check=False)).items
    entries = {}
    for change, path in zip(items[::2], items[1::2], strict=True):
        _, mode, _, object_id, _ = change.split()
        entries[path] = f"{mode} {object_id}"
    if entries:
        await write_entries(git, entries, len(object_id))


async def edited_tree(git: Git, tree: GitTree, entries: Entries) -> GitTree:
    if not entries:
        return tree
    async with scratch(git.records) as temp:
        there = git.objects_of(tree.git_dir).with_env(GIT_INDEX_FILE=f"{temp}/index")
        await there("read-tree", tree.id)
        await write_entries(there, entries, len(tree.id))
        return GitTree((await there("write-tree", "--missing-ok")).line, tree.git_dir)
