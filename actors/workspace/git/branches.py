"""Moves branches that no checkout is on, and never over a commit that somebody else has made."""

from typing import NamedTuple

from creche.actors.workspace.git.client import Git
from creche.protocol.base.errors import TaskFailed

_EMAIL = "creche@localhost"
AS_CRECHE = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Creche"), ("EMAIL", _EMAIL))
}


class Branch(NamedTuple):
    """How a branch stood when it was read."""

    name: str
    tip: str = ""  # Empty if there is no such branch.
    is_by_creche: bool = False  # Its last commit is.
    checkout: str = ""  # The folder that has it checked out.


async def read(git: Git, name: str) -> Branch:
    fields = "--format=%(refname)%00%(objectname)%00%(committeremail)%00%(worktreepath)"
    for line in (await git("for-each-ref", fields, f"refs/heads/{name}")).line.splitlines():
        ref, tip, email, checkout = line.split("\0")
        if ref == f"refs/heads/{name}":
            return Branch(name, tip, email == f"<{_EMAIL}>", checkout)
    return Branch(name)


async def require_valid(git: Git, name: str) -> None:
    valid = await git("check-ref-format", f"refs/heads/{name}", check=False)
    if not valid.ok or name.startswith("-") or name == "HEAD":
        raise TaskFailed(f"Git does not take `{name}` as the name of a branch.")


async def require_new(git: Git, name: str) -> None:
    await require_valid(git, name)
    if await git.resolve(f"refs/heads/{name}"):
        raise TaskFailed(f"The branch `{name}` exists. Delete it, or name another.")


async def move(git: Git, branch: Branch, commit: str | None) -> bool:
    """None deletes it. Gives False if it has moved since it was read."""
    if branch.checkout:  # Its files there would then look like changes that undo the commit.
        raise TaskFailed(
            f"The branch `{branch.name}` is checked out in {branch.checkout}, so it is left alone. "
            "Switch to another there."
        )
    ref = f"refs/heads/{branch.name}"
    order = (ref, commit, branch.tip) if commit else ("-d", ref, branch.tip)
    if (reply := await git("update-ref", "--no-deref", *order, check=False)).ok:
        return True
    if (await read(git, branch.name)).tip != branch.tip:
        return False
    raise TaskFailed(f"The branch `{branch.name}` cannot be moved: {reply.error}")


async def new_commit(git: Git, tree: str, parent: str, message: str) -> str:
    """As the person, who signs it if they sign their own."""
    signs = (await git("config", "--bool", "commit.gpgSign", check=False)).line
    make = ("commit-tree", *["-S"] * (signs == "true"), "-p", parent, tree)
    return (await git(*make, stdin=f"{message.strip()}\n".encode())).line
