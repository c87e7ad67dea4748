"""The folder where Creche keeps its state."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from creche.actors.locks import is_at, open_private, try_lock
from creche.actors.places import LOCK, socket_of, state_folder
from creche.protocol.base.errors import CrecheError

if TYPE_CHECKING:  # The launch of a daemon waits for this module, so it does without the events.
    from creche.protocol.journal.events import Thread


class Home(NamedTuple):
    """The state folder, and the paths in it."""

    path: Path

    @classmethod
    def find(cls, given: str | os.PathLike[str] | None, env: Mapping[str, str]) -> "Home":
        return cls(Path(state_folder(given, env)))

    def create(self) -> None:
        try:
            for folder in (self.path, self.bound, self.socket.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.socket.parent.lstat().st_uid != os.getuid():
                raise PermissionError(0, "It belongs to another user", str(self.socket.parent))
        except OSError as error:
            raise CrecheError(
                f"Cannot use {error.filename} for Creche's state: {error.strerror}. "
                "Set CRECHE_HOME to a folder of your own.",
                "unavailable",
            ) from None

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def store(self) -> Path:
        return self.path / "journal.db"

    @property
    def lock(self) -> Path:
        return self.path / LOCK

    @property
    def start_lock(self) -> Path:
        """The lock on launching a daemon, so that clients that race launch only one."""
        return self.path / "start.lock"

    @property
    def token(self) -> Path:
        return self.path / "token"

    @property
    def daemon_log(self) -> Path:
        return self.path / "daemon.log"

    @property
    def socket(self) -> Path:
        return Path(socket_of(str(self.path)))

    @property
    def bound(self) -> Path:
        """The folder with a marker for each session that has a run."""
        return self.path / "bound"

    @property
    def any_bound(self) -> Path:
        """A marker for all sessions. With a shared store, another supervisor may engage any."""
        return self.bound / "any"

    @property
    def environments(self) -> Path:
        """The dependencies of processes. Whatever is deleted there is installed again."""
        return self.path / "environments"

    @property
    def placeholders(self) -> Path:
        """The folder with a claim for each launch whose sandbox may leave files in a checkout."""
        return self.path / "placeholders"

    def holder(self) -> int | None:
        """The pid of the supervisor that holds the lock, or 0 if it could not write that down."""
        with contextlib.suppress(OSError), self.lock.open("rb") as lock:
            if not try_lock(lock, shared=True):
                return int(lock.read() or 0)
        return None

    def log_of(self, effect_id: str) -> Path:
        from creche.protocol.journal.events import run_of

        return self.run_folder(run_of(effect_id)) / f"{effect_id}.log"

    def lock_of(self, thread: "Thread") -> Path:
        """The lock of whoever goes on with a conversation: a dispatch, or a person."""
        import hashlib

        name = hashlib.sha256(f"{thread.adapter} {thread.conversation_id}".encode()).hexdigest()
        return self.path / "conversations" / f"{name[:32]}.lock"

    def run_folder(self, run_id: str) -> Path:
        """The folder of a run's logs, patches and worktrees."""
        return self.path / "runs" / run_id

    def records_folder(self, run_id: str) -> Path:
        """What Creche itself must remember of a run's work on files."""
        return self.path / "records" / run_id


class HomeInUse(CrecheError):
    """Another supervisor holds the home's lock."""


@contextlib.contextmanager
def locked(home: Home) -> Iterator[Callable[[], bool]]:
    """Hold the lock that makes this process the home's only supervisor.

    What it yields tells whether that is still so: a lock's file can be removed or replaced.
    """
    home.create()
    with open_private(home.lock) as lock:
        if not try_lock(lock):
            remedy = "It is embedded in a program: wait for that, or use another home."
            if home.socket.exists():
                remedy = "Use `creche.connect()`, `creche shutdown` or another home."
            holder = f"Another supervisor (pid {lock.read().decode() or 'unknown'})"
            raise HomeInUse(f"{holder} is using {home.path}. {remedy}", "conflict")
        with contextlib.suppress(OSError):  # A full disk should be reported by the store.
            lock.truncate()
            lock.write(str(os.getpid()).encode())
        yield lambda: is_at(home.lock, lock)
