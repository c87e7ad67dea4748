"""A run's whole change to its workspace, from its start to its end, for `creche diff`.

The process knows nothing of it, so a failure here harms no run: it is kept, and told to a reader.
The start also guards a check that has no `since`.
"""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import trio

from creche.actors.system.retries import with_retries
from creche.actors.workspace.files import remove_now
from creche.actors.workspace.git import patches, repositories
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.records import load, save
from creche.protocol.base.errors import CrecheError, TaskFailed
from creche.protocol.journal.changes import Changes, Snapshot

_PATIENCE_S = 20  # A run waits so long to start, and to end.
_MOST_NEW_BYTES = 256 * 2**20  # Nobody asked for these to be stored.


class _Record(msgspec.Struct):
    """What is stored: the start, then the change, or why there is none."""

    start: Snapshot | None = None
    change: Changes | None = None
    problem: str | None = None
    is_late: bool = False  # It is a fork's own start, after work that the fork has inherited.


async def note_start(git: Git, forked_from: str | None, is_loaded: trio.Event) -> None:
    """Record the files that a run starts from. A fork takes those of the run that it forks.

    The files are read at once, and nothing is left of that unless the process `is_loaded`.
    """
    earlier = load(_path(git, forked_from), _Record) if forked_from else None
    if not repositories.may_be_in_git(git.context.cwd):
        return
    record = _Record()
    try:
        with _noting_failure(record):
            inherited = earlier.start if earlier else None
            record.start = await with_retries(partial(_start_of, git, inherited))
        await is_loaded.wait()
    except BaseException:
        if not forked_from:
            remove_now(str(git.records))
        raise
    with _recording(git, record):
        if forked_from:
            record.is_late = not earlier or earlier.is_late or record.start is not earlier.start


async def note_end(git: Git) -> None:
    record = load(_path(git), _Record)
    if record and record.start and not record.change:
        with _recording(git, record):
            record.change = await with_retries(partial(_until_now, git, record.start))


def start_around(git: Git, root_id: str, folder: str) -> Snapshot | None:
    """The files that a root run started from, if they were recorded and `folder` is among them."""
    record = load(_path(git, root_id), _Record)
    if not (record and record.start) or record.is_late:
        return None
    tops = {Path(record.start.top, inner) for inner in record.start.trees}
    checkouts = (path for path in Path(folder, ".git").parents if (path / ".git").exists())
    return record.start if next(checkouts, None) in tops else None


async def read(git: Git, is_finished: bool) -> Changes:
    """The change so far. Raises CrecheError if there is none to read."""
    record = load(_path(git), _Record) or _Record()
    if record.change:
        return record.change
    if record.start and not is_finished:
        try:
            return await _until_now(git, record.start)
        except TaskFailed as error:
            raise CrecheError(str(error), "unavailable") from None
    why = record.problem or "That is done for a run that starts from a file, in a git repository."
    raise CrecheError(f"No change was recorded here for run {git.run_id}. {why}", "not_found")


async def _start_of(git: Git, inherited: Snapshot | None) -> Snapshot:
    repository = await repositories.find(git)
    if inherited and await git.of(repository).resolve(f"{inherited.trees[''].id}^{{tree}}"):
        return inherited
    return await Scan(git, most_new_bytes=_MOST_NEW_BYTES).take(repository)


async def _until_now(git: Git, start: Snapshot) -> Changes:
    scan = Scan(git, start, most_new_bytes=_MOST_NEW_BYTES)
    now = await scan.take(await git.at(start.top).repository())
    changes = await patches.write(git, start, now, git.patch_path(git.run_id), limit=0)
    return Changes(files=changes.files, patch_path=changes.patch_path)


@contextlib.contextmanager
def _recording(git: Git, record: _Record) -> Iterator[None]:
    """Save the record after the block, however that went."""
    with _noting_failure(record):
        yield
    with contextlib.suppress(OSError):
        save(_path(git), record)


@contextlib.contextmanager
def _noting_failure(record: _Record) -> Iterator[None]:
    """Bound the block's time, and note in the record why it failed."""
    try:
        with trio.fail_after(_PATIENCE_S):
            yield
    except trio.TooSlowError:
        record.problem = f"Reading the workspace took more than {_PATIENCE_S} s."
    except (TaskFailed, CrecheError, OSError) as error:
        record.problem = str(error)


def _path(git: Git, run_id: str | None = None) -> Path:
    return git.home.records_folder(run_id or git.run_id) / "change"
