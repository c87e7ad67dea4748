"""Finds in git which tickets have landed. A branch is all the memory that a backlog has."""

import re
import subprocess
from collections.abc import Sequence

import msgspec

from creche._tickets.ticket import TRAILER, Ticket, TicketList

_DEFAULT_BRANCH = re.compile(r"creche/[0-9a-f]{12}")
_LANDED = re.compile(rf"^\s*{TRAILER}: .* ([0-9a-f]{{12}})\s*$", re.MULTILINE)
_REVERTS = re.compile(r"^This reverts commit ([0-9a-f]+)", re.MULTILINE)


class Progress(msgspec.Struct, frozen=True):
    branch: str | None  # The one to go on with, if it exists.
    tip: str  # Its last commit, or else that of HEAD.
    commits: dict[str, str]  # By id, those of the tickets that `tip` has.
    behind: int = 0  # How many of HEAD's commits it lacks.


def find_progress(listed: TicketList, branch: str | None = None) -> Progress:
    """With no `branch`: the newest of an earlier run that has some of these, which HEAD lacks."""
    tickets, known = listed.tickets, [*listed.tickets, *listed.done]
    if not (head := _git("rev-parse", "--quiet", "--verify", "HEAD").strip()):
        raise ValueError("Tickets land on a branch, so this needs a git repository with a commit.")
    in_head = _landed(head)
    fields = "--format=%(refname:lstrip=2)%00%(objectname)%00%(worktreepath)"
    for line in _git("for-each-ref", "--sort=-committerdate", fields, "refs/heads").splitlines():
        name, tip, checkout = line.split("\0")
        is_earlier = not branch and _DEFAULT_BRANCH.fullmatch(name)
        beyond = _landed(f"{head}..{tip}").keys() - in_head if is_earlier else ()
        if name == branch or any(ticket.digest in beyond for ticket in known):
            if checkout:
                raise ValueError(
                    f"The branch `{name}` is checked out in {checkout}, and no checkout is ever "
                    "changed. Switch to another there, or name another `branch`."
                )
            behind = int(_git("rev-list", "--count", f"{tip}..{head}"))
            return Progress(name, tip, find_landed(tickets, tip), behind)
    return Progress(None, head, _by_id(tickets, in_head))


def find_landed(tickets: Sequence[Ticket], revisions: str) -> dict[str, str]:
    """The tickets' commits among those of `git log revisions`, by id."""
    return _by_id(tickets, _landed(revisions))


def _by_id(tickets: Sequence[Ticket], landed: dict[str, str]) -> dict[str, str]:
    return {ticket.id: landed[ticket.digest] for ticket in tickets if ticket.digest in landed}


def _landed(revisions: str) -> dict[str, str]:
    """Commits by their tickets' digests."""
    # Not git's trailers, since a squashed commit has many such lines, and indented.
    options = (
        "-z",
        "--no-show-signature",
        "--topo-order",
        f"--grep={TRAILER}: ",
        "--grep=^This reverts commit ",
        "--format=%H%n%B",
    )
    entries = _git("log", *options, "--end-of-options", revisions, "--").split("\0")
    landed, reverted = dict[str, str](), set[str]()
    for commit, _, message in (entry.partition("\n") for entry in entries):  # The newest first.
        if commit not in reverted:
            reverted.update(_REVERTS.findall(message))
            landed |= dict.fromkeys(_LANDED.findall(message), commit)
    return landed


def _git(*arguments: str) -> str:
    ended = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    if ended.returncode and arguments[0] != "rev-parse":
        raise ValueError(f"`git {arguments[0]}` failed: {ended.stderr.strip()}")
    return ended.stdout
