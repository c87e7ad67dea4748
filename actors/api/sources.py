"""Makes the bundles that new runs begin with, off the event loop."""

from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

import trio

from creche.actors.worker import bundle
from creche.protocol.journal.events import Source


@dataclass
class _Line:
    """Those who wait for a bundle of one process."""

    turn: trio.Lock = field(default_factory=trio.Lock)
    begun: int = 0  # How many bundles have been begun.
    latest: Source | None = None
    latest_number: int = 0


class Sources:
    """Makes bundles. Whoever asks while one is being made shares the next.

    So each gets the files as they were after it asked, and a burst of starts reads them twice.
    """

    def __init__(self, library: Path) -> None:
        self._library = library  # The folder of the built-in processes.
        self._lines = WeakValueDictionary[tuple[str, str], _Line]()

    async def take(self, reference: str, workspace: str) -> Source:
        line = self._lines.setdefault((reference, workspace), _Line())
        too_early = line.begun
        async with line.turn:
            if not line.latest or line.latest_number <= too_early:
                line.begun += 1
                line.latest = await trio.to_thread.run_sync(
                    bundle.make, reference, workspace, self._library
                )
                line.latest_number = line.begun
            return line.latest
