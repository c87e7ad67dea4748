"""Makes a tree fit for a branch that nobody has judged: with no junk, and its secrets hidden."""

from creche.actors.workspace.git import diffs, junk, leaks
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Blob
from creche.actors.workspace.git.index import edited_tree
from creche.actors.workspace.git.leaks import Leak
from creche.protocol.journal.changes import GitTree


async def cleaned(git: Git, tree: GitTree, parent: str) -> GitTree:
    """The tree less what it may not add to `parent`. A binary file with a secret is as it was."""
    changed = await diffs.entries(git, parent, tree.id)
    entries: dict[str, str | None] = {}
    for files in (await junk.added_by(git, changed, parent)).values():
        entries |= dict.fromkeys(files)
    rest = {path: versions for path, versions in changed.items() if path not in entries}
    by_path: dict[str, list[Leak]] = {}
    for leak in await leaks.unless_in(git, await leaks.added_by(git, rest), parent):
        by_path.setdefault(leak.path, []).append(leak)
    for path, found in by_path.items():
        old, new = changed[path]
        assert new
        blob = await _hidden(git, new, found) or old
        entries[path] = None
        entries[git.context.secrets.redact(path)] = blob.entry if blob else None
    return await edited_tree(git, tree, entries)


async def without_env_files(git: Git, tree: GitTree, parent: str) -> GitTree:
    """The tree less the private `.env` files that it adds to `parent`."""
    added = await junk.added_by(git, await diffs.entries(git, parent, tree.id), parent)
    return await edited_tree(git, tree, {each.path: None for each in added if each.kind == "env"})


async def _hidden(git: Git, blob: Blob, found: list[Leak]) -> Blob | None:
    data = leaks.hidden((await git("cat-file", "blob", blob.id)).stdout, found)
    if data is None:
        return None
    return Blob(blob.mode, (await git("hash-object", "-w", "--stdin", stdin=data)).line)
