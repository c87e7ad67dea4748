"""Carries a run's jobs through the machine's failures. What is left of those pauses the run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from creche.actors.home import Home
from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.system.disks import DiskWatch, is_full
from creche.actors.system.own_failures import raising_own_failures
from creche.actors.system.retries import with_retries
from creche.protocol.base.errors import DiskFull, StoreOutage, TaskFailed
from creche.protocol.run.state import RunState

T = TypeVar("T")


@dataclass(frozen=True)
class Perseverance:
    """Retries, waits and excuses on behalf of one run."""

    run: RunState
    home: Home
    published: Published
    environments: Environments

    async def do(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do work that is free and safe to repeat, through whatever failures may pass."""

        async def attempt() -> T:
            try:
                with raising_own_failures():
                    return await work()
            except TaskFailed as error:
                self.excuse_failure(str(error))
                raise

        while True:
            try:
                return await with_retries(attempt)
            except DiskFull:
                if not self._is_home_full:
                    raise
            await self._wait_for_home()

    async def require_room(self) -> None:
        """Raise DiskFull before work that costs money, unless waiting will do."""
        await self._wait_for_home()
        self._disks().require_room()

    async def _wait_for_home(self) -> None:
        """Wait while Creche's own disk is full, as for the store: no pause could be journaled."""

        async def look() -> None:
            if self._is_home_full:
                problem = f"The disk of {self.home.path} is full. Runs go on once it has room."
                raise StoreOutage(problem, "unavailable")

        await self.published.through_outages(self.run.root_id, look)

    def excuse_failure(self, message: str) -> None:
        """Raise DiskFull if that may be why something has failed with this message."""
        disks = self._disks()
        disks.hear(message.encode(errors="replace"))
        disks.excuse_failure()

    def _disks(self) -> DiskWatch:
        return DiskWatch.around(self.environments.context(self.run), str(self.home.path))

    @property
    def _is_home_full(self) -> bool:
        return is_full(str(self.home.path), may_write=True)
