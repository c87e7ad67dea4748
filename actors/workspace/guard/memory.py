"""Remembers a run's trials by their files, so that none need be made twice."""

import copy
import hashlib
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.records import load, save
from creche.protocol.base.values import encode
from creche.protocol.guard.trials import Trial
from creche.protocol.journal.changes import Snapshot
from creche.protocol.journal.effects import ShellRequest

FOLDER = "trials"  # Among a run's records. It is only a cache, and goes when the run ends.


def files_of(snapshot: Snapshot) -> dict[str, str]:
    """What stands for a snapshot's files, in whichever checkout they lie."""
    return {folder: tree.id for folder, tree in snapshot.trees.items()}


def command_of(request: ShellRequest, top: str, folder: str) -> list[str]:
    """What tells a check from others, and is the same in every worktree."""
    junit = request.guard.junit if request.guard else []
    words = [request.line, folder, *junit, *map("=".join, sorted(request.env.items()))]
    return [word.replace(top, "") for word in words]


def record_of(git: Git, key: object) -> Path:
    """The file for what a run's checks remember under a key, which is any JSON value."""
    return git.records / FOLDER / hashlib.sha256(encode(key)).hexdigest()


class TrialMemory:
    """The trials of one command. `files` is any JSON value that says which files a trial had.

    Strict trials and lenient ones are kept apart, where that made a difference. So are those in
    a sandbox with the network, in one without, and in none.
    """

    def __init__(
        self, git: Git, request: ShellRequest, top: str, folder: str, sandbox: Sandbox | None
    ) -> None:
        self._git = git
        self._command = command_of(request, top, folder)
        self._network = sandbox and sandbox.network
        self._is_lenient = False

    def lenient(self) -> "TrialMemory":
        """The same memory, as a lenient check sees it."""
        memory = copy.copy(self)
        memory._is_lenient = True
        return memory

    def recall(self, files: object) -> Trial | None:
        try:
            return load(self._path(files, self._is_lenient), Trial)
        except msgspec.DecodeError:  # Another release wrote it, or the machine lost power.
            return None

    def keep(self, files: object, trial: Trial) -> None:
        if not trial.is_lenient:
            save(self._path(files, is_lenient=False), trial)
        if not trial.is_stopped_by_tests:
            save(self._path(files, is_lenient=True), trial)

    async def recall_or_make(
        self, files: object, make: Callable[[], Awaitable[Trial | None]]
    ) -> Trial | None:
        """Of several checks that want the same trial at once, one makes it."""
        async with self._git.lock(str(self._path(files, self._is_lenient))):
            trial = self.recall(files)
            if trial is None and (trial := await make()):
                self.keep(files, trial)
            return trial

    def _path(self, files: object, is_lenient: bool) -> Path:
        return record_of(self._git, [self._command, self._network, files, is_lenient])
