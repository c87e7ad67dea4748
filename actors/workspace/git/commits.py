"""Makes commits, and reads one as a snapshot."""

from creche.actors.workspace.git import repositories
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.snapshots import SUBMODULE
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree, Snapshot

CRECHE_EMAIL = "creche@localhost"
_UNCOMMITTED = "The workspace as it was"
_AS_CRECHE = {
    "GIT_AUTHOR_NAME": "Creche",
    "GIT_AUTHOR_EMAIL": CRECHE_EMAIL,
    "GIT_COMMITTER_NAME": "Creche",
    "GIT_COMMITTER_EMAIL": CRECHE_EMAIL,
}


def as_creche(git: Git) -> Git:
    """The same git, with Creche as its commits' author."""
    return git.with_env(**_AS_CRECHE)


async def has_identity(git: Git) -> bool:
    return (await git("var", "GIT_COMMITTER_IDENT", check=False)).ok


async def with_author(git: Git) -> Git:
    """Git as the person, or else as Creche. A night's work in CI must not fail for a name."""
    return git if await has_identity(git) else as_creche(git)


async def make(git: Git, tree: str, parent: str | None, message: str) -> str:
    """A commit for the person to keep. It is signed if they sign their own."""
    signing = ["-S"] if await git.is_set("commit.gpgSign") else []
    text = f"{message.strip()}\n".encode()
    parents = ["-p", parent] if parent else []
    return (await git("commit-tree", *signing, *parents, tree, stdin=text)).line


async def make_own(git: Git, tree: str, parent: str | None, message: str) -> str:
    """An unsigned commit by Creche, which only stores files."""
    parents = ["-p", parent] if parent else []
    return (await as_creche(git)("commit-tree", *parents, "-m", message, tree)).line


async def make_uncommitted(git: Git, tree: str, head: str | None) -> str:
    """A commit on top of `head` that holds the person's uncommitted and untracked files."""
    return await make_own(git, tree, head, _UNCOMMITTED)


async def last_committed(git: Git, commit: str) -> str | None:
    """The commit itself, or if `make_uncommitted` made it, the person's commit under it."""
    fields = await git("log", "-1", "--format=%ce%x00%s%x00%P", commit, "--")
    email, subject, parent = fields.line.split("\0")
    if (email, subject) == (CRECHE_EMAIL, _UNCOMMITTED):
        return parent or None
    return commit


async def snapshot_of(git: Git, repository: Repository, name: str) -> Snapshot:
    """The files of a commit and its submodules. As in `git diff`, "A...B" is a merge base."""
    await git.keep(repository)
    there = git.of(repository)
    left, dots, right = name.partition("...")
    if dots:
        name = left if left == right else await _merge_base(there, left, right)
    if name == "HEAD" and not await there.resolve("HEAD"):  # It has no commit yet.
        trees = {"": GitTree(await there.empty_tree(), repository.git_dir)}
    else:
        trees = await _trees_of(there, repository, "", await _required(there, name))
    return Snapshot(repository.top, repository.folder, trees, includes_sparse=True)


async def _merge_base(git: Git, left: str, right: str) -> str:
    pair = [await _required(git, side or "HEAD") for side in (left, right)]
    if base := (await git("merge-base", *pair, check=False)).line:
        return base
    raise TaskFailed(
        f"{left} and {right or 'HEAD'} have no commit in common. If this clone is shallow, "
        "run `git fetch --unshallow`."
    )


async def _required(git: Git, name: str) -> str:
    if commit := await git.resolve(f"{name}^{{commit}}"):
        return commit
    raise TaskFailed(
        f"There is no commit `{name}` in {git.context.cwd}. Fetch it, or name another."
    )


async def _trees_of(
    git: Git, repository: Repository, folder: str, commit: str
) -> dict[str, GitTree]:
    """The commit, and those that it names for the submodules which are checked out, by folder."""
    trees = {folder: GitTree(commit, repository.git_dir)}
    for line in (await git.of(repository)("ls-tree", "-rdz", commit)).items:
        entry, _, path = line.partition("\t")
        mode, _, wanted = entry.split()
        if mode != SUBMODULE:
            continue
        if inner := await repositories.at(git, f"{repository.top}/{path}"):
            await git.keep(inner)
            if not await git.of(inner).resolve(f"{wanted}^{{commit}}"):
                raise TaskFailed(
                    f"The submodule {folder}{path} lacks the commit {wanted}. Fetch it."
                )
            trees |= await _trees_of(git, inner, f"{folder}{path}/", wanted)
    return trees
