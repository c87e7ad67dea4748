"""Finds in git which tickets have landed. A branch is all the memory that a backlog has."""

import os
import re
from collections.abc import Sequence

import msgspec

from creche._tickets.ticket import TRAILER, Ticket, TicketList
from creche.actors.system.git import blocking
from creche.actors.system.git.command import GitCommand, GitFailed
from creche.protocol.base.added_fields import ABSENT, Added, added_fields

_DEFAULT_BRANCH = re.compile(r"creche[/-][0-9a-f]{12}")
_LANDED = re.compile(rf"^\s*{TRAILER}: .* ([0-9a-f]{{12}})\s*$", re.MULTILINE)
_REVERTS = re.compile(r"^This reverts commit ([0-9a-f]+)", re.MULTILINE)


# How far earlier runs have got with a list of tickets.
@added_fields(prefix="creche/")
class Progress(msgspec.Struct, frozen=True):
    branch: str | None  # The one to go on with, if it exists.
    tip: str  # Its last commit, or else that of HEAD.
    commits: dict[str, str]  # By id, those of the tickets that `tip` has.
    behind: int = 0  # How many of HEAD's commits it lacks.
    prefix: Added[str] = ABSENT  # How the names of a run's own branches can begin.


def find_progress(listed: TicketList, branch: str | None = None) -> Progress:
    """The branch to go on with, and the tickets that it has.

    With no `branch`, that is the newest of an earlier run that has a ticket which HEAD lacks.
    """
    progress, checkout = progress_of(listed, branch)
    if checkout:
        raise ValueError(
            f"The branch `{progress.branch}` is checked out in {checkout}, and no checkout is ever "
            "changed. Switch to another there, or name another `branch`."
        )
    return progress


def progress_of(listed: TicketList, branch: str | None) -> tuple[Progress, str]:
    """The same for one who only looks, with the folder where that branch is checked out, if any."""
    head = _head()
    in_head = _landed(head)
    absent = (t for t in (*listed.tickets, *listed.done) if not t.commit_in(in_head))
    not_in_head = {digest for t in absent for digest in (*t.digests, *t.parts)} - in_head.keys()

    def is_wanted(name: str, tip: str) -> bool:
        if branch:
            return name == branch
        if not _DEFAULT_BRANCH.fullmatch(name):
            return False
        return not not_in_head.isdisjoint(_landed(f"{head}..{tip}"))

    fields = "--format=%(refname:lstrip=2)%00%(objectname)%00%(worktreepath)"
    listing = git("for-each-ref", "--sort=-committerdate", fields, "refs/heads")
    branches = [line.split("\0") for line in listing.splitlines()]
    # Git can have no `creche/…` beside a branch that is called `creche`.
    names = {name.lower() for name, _, _ in branches}
    prefix = "creche-" if "creche" in names or branch == "creche" else "creche/"
    for name, tip, checkout in branches:
        if not is_wanted(name, tip):
            continue
        behind = int(git("rev-list", "--count", f"{tip}..{head}"))
        return Progress(name, tip, find_landed(listed.tickets, tip), behind, prefix), checkout
    return Progress(None, head, _by_id(listed.tickets, in_head), prefix=prefix), ""


def find_landed(tickets: Sequence[Ticket], revisions: str) -> dict[str, str]:
    """The tickets' commits among those of `git log revisions`, by id."""
    return _by_id(tickets, _landed(revisions))


def _head() -> str:
    """HEAD's commit. Raises ValueError with the cause if there is none."""
    try:
        git("rev-parse", "--git-dir")
    except ValueError as error:
        if "not a git repository" not in str(error):
            raise  # Git gives the remedy itself, as `safe.directory` for another's repository.
        raise ValueError(
            "Tickets land on a branch, and this is no git repository. Go to the project's folder, "
            "or run `git init` and commit."
        ) from None
    if head := git("rev-parse", "--quiet", "--verify", "HEAD", check=False).strip():
        return head
    raise ValueError("This repository has no commit for the tickets to start from. Make one first.")


def _by_id(tickets: Sequence[Ticket], landed: dict[str, str]) -> dict[str, str]:
    return {ticket.id: commit for ticket in tickets if (commit := ticket.commit_in(landed))}


def _landed(revisions: str) -> dict[str, str]:
    """Commits by their tickets' digests."""
    # Not git's trailers, since a squashed commit has many such lines, and indented.
    options = (
        "-z",
        "--topo-order",
        f"--grep={TRAILER}: ",
        "--grep=^This reverts commit ",
        "--format=%H%n%B",
    )
    entries = git("log", *options, "--end-of-options", revisions, "--").split("\0")
    landed: dict[str, str] = {}
    reverted: set[str] = set()
    for entry in entries:  # The newest first.
        commit, _, message = entry.partition("\n")
        if commit not in reverted:
            reverted.update(_REVERTS.findall(message))
            landed |= dict.fromkeys(_LANDED.findall(message), commit)
    return landed


def git(*arguments: str, check: bool = True) -> str:
    try:
        return blocking.run(GitCommand(arguments, cwd=os.getcwd(), check=check)).text
    except GitFailed as error:
        raise ValueError(str(error)) from None
