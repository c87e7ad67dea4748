"""The oldest git that Creche works with, and whether the one on PATH will do."""

import re

from creche.actors.system.contexts import ExecContext
from creche.actors.system.git import supervised
from creche.actors.system.git.command import GitCommand, GitFailed
from creche.protocol.base.errors import OwnFailure

OLDEST = "2.33"  # The oldest that is tested. Before 2.32 there is no `GIT_CONFIG_GLOBAL`.
REMEDY = f"Install git {OLDEST} or later, and put it first on PATH"


class VersionCheck:
    """Refuses a git that is too old. Each run has its own PATH, and each PATH is tried once."""

    def __init__(self) -> None:
        self._passed: set[str | None] = set()

    async def require(self, context: ExecContext) -> None:
        """Raises OwnFailure. With no git at all it passes, since much can be done without."""
        path = context.env.get("PATH")
        if path in self._passed:
            return
        found = await on_path(context)
        if found and is_too_old(found):
            raise OwnFailure(f"git {found} is too old. {REMEDY}")
        self._passed.add(path)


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
