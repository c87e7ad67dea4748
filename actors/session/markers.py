"""The files from which a hook learns that it has nothing to do, without asking the daemon.

Each engaged session has an empty file, named by its id in hex. A missing one would let its session
go in silence, so the folder is sealed: the supervisor sets its time of change to `SEAL`, and any
other change sets it to the present. A hook that finds the seal broken asks, and so has it mended.
"""

import contextlib
import os
from collections.abc import Iterable

from creche.actors.home import Home
from creche.protocol.base.errors import CrecheError

SEAL = 1_000_000_000  # The relay has this too.


class Markers:
    """Keeps the folder in step with the sessions."""

    def __init__(self, home: Home, is_shared: bool) -> None:
        self._folder = home.bound
        self._names = {home.any_bound.name} if is_shared else set()
        self._is_whole = False  # No marker is missing.

    def load(self, session_ids: Iterable[str]) -> None:
        self._names |= {_marker_name(session_id) for session_id in session_ids}
        self._rewrite()

    def add(self, session_id: str) -> None:
        self.mend()
        name = _marker_name(session_id)
        try:
            (self._folder / name).touch(0o600)
        except OSError as error:
            problem = f"Cannot write in {self._folder}: {error.strerror}. Free some space."
            raise CrecheError(problem, "unavailable") from None
        self._names.add(name)
        self._seal()

    def remove(self, session_id: str) -> None:
        self.mend()
        name = _marker_name(session_id)
        self._names.discard(name)
        (self._folder / name).unlink(missing_ok=True)
        self._seal()

    def mend(self) -> None:
        """Write the folder afresh, if anything else has changed it."""
        with contextlib.suppress(OSError):
            if self._folder.stat().st_mtime == SEAL:
                return
        self._rewrite()

    def _rewrite(self) -> None:
        self._is_whole = False
        with contextlib.suppress(OSError):  # Then it stays unsealed, and hooks ask.
            self._folder.mkdir(mode=0o700, exist_ok=True)
            present = set(os.listdir(self._folder))
            for name in self._names - present:
                (self._folder / name).touch(0o600)
            self._is_whole = True
            for name in present - self._names:
                (self._folder / name).unlink()
        self._seal()

    def _seal(self) -> None:
        if self._is_whole:
            with contextlib.suppress(OSError):
                os.utime(self._folder, (SEAL, SEAL))


def _marker_name(session_id: str) -> str:
    return session_id.encode().hex()
