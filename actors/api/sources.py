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
    latest: tuple[int, Source] | None = None  # With its number.


class Sources:
    """Whoever asks while a bundle is being made shares the next, as writes share a commit.

    So each gets the files as they were after it asked, and a burst of starts reads them twice.
    """

    def __init__(self, library: Path) -> None:
        self._library = library  # The folder of the built-in processes.
        self._lines = WeakValueDictionary[tuple[str, str], _Line]()

    async def take(self, reference: str, workspace: str) -> Source:
        line = self._lines.setdefault((reference, workspace), _Line())
        too_early = line.begun
        async with line.turn:
            if not line.latest or line.latest[0] <= too_early:
                line.begun += 1
                where = (reference, workspace, self._library)
                line.latest = line.begun, await trio.to_thread.run_sync(bundle.make, *where)
            return line.latest[1]
