"""Reads a change for what a check cannot show: edits to old tests, and tricks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Delta
from creche.protocol.guard.evidence import ChangedTests, Trick
from creche.protocol.guard.protected_paths import Protection
from creche.protocol.journal.changes import Snapshot


class Inspection(NamedTuple):
    """What reading a change has found."""

    edited: tuple[ChangedTests, ...] = ()
    tricks: tuple[Trick, ...] = ()
    names_runner: bool = False  # A line that it adds to an unprotected file names a test runner.
    may_hide_runner: bool = False  # An unprotected file that it changes may start one.


async def inspect(
    git: Git,
    since: Snapshot,
    deltas: Sequence[Delta],
    *,
    top: str,
    protection: Protection,
    env: Mapping[str, str],
) -> Inspection:
    """Read `deltas`, which are all that differs between `since` and the checkout at `top`."""
    return Inspection()
