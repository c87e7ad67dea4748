"""Moves the person's branches: never one that is checked out, or over somebody else's commit."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from creche.actors.workspace.git import sending
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.commits import CRECHE_EMAIL
from creche.protocol.base.errors import TaskFailed


class Branch(NamedTuple):
    """How a branch stood when it was read."""

    name: str
    tip: str | None = None  # None if there is no such branch.
    is_by_creche: bool = False  # Whether its last commit is.
    checkout: str | None = None  # The folder that has it checked out.


async def read(git: Git, name: str) -> Branch:
    fields = "--format=%(refname)%00%(objectname)%00%(committeremail)%00%(worktreepath)"
    for line in (await git("for-each-ref", fields, f"refs/heads/{name}")).line.splitlines():
        ref, tip, email, checkout = line.split("\0")
        if ref == f"refs/heads/{name}":
            return Branch(name, tip, email == f"<{CRECHE_EMAIL}>", checkout or None)
    return Branch(name)


async def require_valid(git: Git, name: str) -> None:
    valid = await git("check-ref-format", f"refs/heads/{name}", check=False)
    if not valid.ok or name.startswith("-") or name == "HEAD":
        raise TaskFailed(f"Git does not take `{name}` as the name of a branch.")
    # Git keeps branches as files, so none can be the folder of another.
    listing = await git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
    for other in listing.line.splitlines():
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise TaskFailed(f"Git cannot have a branch `{name}` beside the branch `{other}`.")


async def require_new(git: Git, name: str) -> None:
    await require_valid(git, name)
    if await git.resolve(f"refs/heads/{name}"):
        raise TaskFailed(f"The branch `{name}` exists. Delete it, or name another.")


def require_not_checked_out(branch: Branch) -> None:
    if branch.checkout:  # If it moved, its files there would look like changes that undo that.
        raise TaskFailed(
            f"The branch `{branch.name}` is checked out in {branch.checkout}, so it is left alone. "
            "Switch to another there."
        )


async def move(
    git: Git, branch: Branch, commit: str | None, allow_secrets: Sequence[str] = ()
) -> bool:
    """Move it to `commit`, or with None delete it. Gives False if it has moved meanwhile."""
    require_not_checked_out(branch)
    ref = f"refs/heads/{branch.name}"
    change = (ref, commit) if commit else ("-d", ref)
    expected = branch.tip or ""  # To git, an empty one means that the branch must not exist.
    async with sending.sent(git, commit, allow_secrets) if commit else contextlib.nullcontext():
        updated = await git.at(git.context.cwd)(
            "update-ref", "--no-deref", *change, expected, check=False
        )
    if updated.ok:
        return True
    if (await read(git, branch.name)).tip != branch.tip:
        return False
    raise TaskFailed(f"The branch `{branch.name}` cannot be moved: {updated.error}")
