"""The oldest git that Creche works with, and whether the one on PATH will do."""

import re

from creche.actors.system.contexts import ExecContext
from creche.actors.system.git import supervised
from creche.actors.system.git.command import GitCommand, GitFailed

OLDEST = "2.30"  # The first with `rev-parse --end-of-options`.
REMEDY = f"Install git {OLDEST} or later, and put it first on PATH"


async def on_path(context: ExecContext) -> str | None:
    """Its version, such as "2.39.5". None if there is no git that says."""
    try:
        said = await supervised.run(GitCommand(["version"], cwd="/"), context)
    except GitFailed:
        return None
    found = re.search(r"\d+(\.\d+)+", said.text)
    return found[0] if found else None


def is_too_old(version: str) -> bool:
    return _numbers(version) < _numbers(OLDEST)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]
