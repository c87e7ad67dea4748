"""Brings a worktree's changes into the workspace, all or none, and takes them back again.

`apply_plan.py` works out both versions of each file, and `swap.py` puts one of them in place.
"""

import contextlib
import sys

import trio

from creche.actors.home import Home
from creche.actors.system.exchange import Launch, ProgramExchange, talk
from creche.actors.workspace.files import remove, scratch
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Side
from creche.actors.workspace.worktree import apply_plan, swap
from creche.actors.workspace.worktree.ledger import Ledger
from creche.actors.workspace.worktree.swap import Swap
from creche.actors.workspace.worktree.worktree import ChangeRefused, RunWorktree
from creche.protocol.base.errors import CrecheError, OwnFailure, TaskFailed
from creche.protocol.journal.changes import Snapshot, named
from creche.protocol.journal.events import run_of

_SUFFIX = ".swap"


async def apply(worktree: RunWorktree, effect_id: str, at: Snapshot | None) -> None:
    """Apply what has changed since the last apply, up to `at` or to now."""
    git = worktree.git
    ledger = await worktree.ledger()
    worktree.require_own(at)
    await finish_all(worktree, ledger)
    files = _swap_of(git.home, effect_id)
    if files.side == "new":
        return
    outcome = "The worktree's change is not applied, so no file was changed"
    with worktree.kept_on_failure(ledger, outcome):
        now = await worktree.scan(ledger, must_be_whole=True)
        await worktree.write_patch(ledger, now)
        last = _last_standing(git.home, ledger)
        since = ledger.applies[last] if last else ledger.applied or ledger.base
        assert since
        wanted = at or now
        ledger.applies[effect_id] = wanted
        worktree.save(ledger)

        workspace = await git.at(ledger.workspace).repository()
        change = await apply_plan.compare(git, workspace, base=since, wanted=wanted, now=now)
        await remove(files.folder)
        async with git.lock(workspace.common_dir), scratch(git.records) as temp:
            await apply_plan.write(git, change, files, temp)
            await _move(git, files, "new")


async def revert(worktree: RunWorktree, effect_id: str) -> None:
    """Take back the last apply that still stands."""
    git = worktree.git
    ledger = await worktree.ledger()
    await finish_all(worktree, ledger)
    if effect_id not in ledger.answers:
        last = _last_standing(git.home, ledger)
        if not last:
            raise TaskFailed("Nothing of this worktree is applied, so nothing can be reverted.")
        ledger.answers[effect_id] = last
        worktree.save(ledger)
    try:
        async with git.lock((await git.repository()).common_dir):
            await _move(git, _swap_of(git.home, ledger.answers[effect_id]), "old")
    except ChangeRefused as refusal:
        raise TaskFailed(
            f"The change is not taken back, so it is still applied: {refusal}."
        ) from None


async def finish_all(worktree: RunWorktree, ledger: Ledger) -> None:
    """Settle any swap of this worktree that was cut off."""
    for effect_id in ledger.applies:
        await _finish(_swap_of(worktree.git.home, effect_id))


async def recover(home: Home, run_id: str) -> None:
    """Settle any swap of a run that was cut off, as far as that can be done."""
    for folder in home.records_folder(run_id).glob(f"*{_SUFFIX}"):
        with contextlib.suppress(CrecheError):  # Its run meets the same, and says so.
            await _finish(Swap(folder))


def _swap_of(home: Home, effect_id: str) -> Swap:
    return Swap(home.records_folder(run_of(effect_id)) / f"{effect_id}{_SUFFIX}")


def _last_standing(home: Home, ledger: Ledger) -> str | None:
    """The effect of the latest apply whose files are in place."""
    return next((e for e in reversed(ledger.applies) if _swap_of(home, e).side == "new"), None)


async def _move(git: Git, files: Swap, side: Side) -> None:
    """Put one side of a swap in place. The caller holds the repository's lock."""
    if changed := await trio.to_thread.run_sync(files.changed_by_others):
        raise ChangeRefused(f"these files have been changed since: {named(changed)}")
    with trio.CancelScope(shield=True):  # Half of it would be worse than all of it.
        files.begin(side)
        # If we die it gets SIGTERM, which it ignores, and so has the grace period to finish in.
        mover = Launch([sys.executable, "-I", "-S", swap.__file__, str(files.folder)])
        with contextlib.suppress(OSError, OwnFailure):
            await talk(git.context, mover, ProgramExchange())
        await _finish(files)
    if files.side != side:
        raise ChangeRefused(f"cannot write {files.problem}")


async def _finish(files: Swap) -> None:
    try:
        if files.is_moving:
            await trio.to_thread.run_sync(files.finish)
    except OSError as error:
        raise OwnFailure(
            f"a change is half applied, and can be neither finished nor undone: {error}. Put that "
            f"right, and resume. Both versions of each file are in {files.folder}"
        ) from None
