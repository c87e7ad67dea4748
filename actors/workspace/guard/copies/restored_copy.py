"""A copy of a checkout with some files as they were, and a command that is run in it."""

import contextlib
import dataclasses
import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from pathlib import Path

import msgspec
import trio

from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.actors.system.git.command import GitFailed
from creche.actors.system.own_failures import raising_own_failures
from creche.actors.workspace.copying import copy_path
from creche.actors.workspace.files import is_file_in, remove_now, scratch
from creche.actors.workspace.git import diffs, private
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.diffs import Delta
from creche.actors.workspace.guard import installs
from creche.actors.workspace.guard.copies.surroundings import (
    Surroundings,
    lines_that_go_up,
    named_in,
)
from creche.actors.workspace.guard.own_builds.entering import enter
from creche.actors.workspace.guard.redirection import Retargeting
from creche.actors.workspace.plain_paths import plain_records
from creche.protocol.base.errors import TaskFailed, TaskTimeout
from creche.protocol.guard.trials import TIMED_OUT
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult

# Given a file's name, what it held and what it holds, it gives what the copy is to have.
Merge = Callable[[str, bytes, bytes], bytes]


class CannotCopy(TaskFailed):
    """No copy can be made that would stand for the checkout, and leave the person's files alone."""


@dataclasses.dataclass(frozen=True)
class RestoredCopy:
    """The tops of a checkout and of its copy."""

    original: str
    path: str
    around: Path  # The scratch folder that holds it, and what it rests on.
    left_out: list[str]  # The names of the neighbours that it lacks.

    def missed_in(self, output: str) -> set[str]:
        """The neighbours that it lacks, and that a command's output names."""
        return named_in(output.replace(os.path.dirname(self.path), ".."), self.left_out)

    async def run(
        self, request: ShellRequest, context: ExecContext, execute: Execute, folder: str
    ) -> ShellResult:
        """Run a command in the copy's `folder`. Its output names the original's paths."""
        given = {**context.env, **request.env}
        retargeting = Retargeting(given, self.original, self.path)
        env = {name: retargeting.of_text(value) for name, value in given.items()}
        command = retargeting.of_command(request.command)
        in_copy = msgspec.structs.replace(request, command=command, cwd=None, env={})
        cwd = os.path.normpath(f"{self.path}/{folder}")
        os.makedirs(cwd, exist_ok=True)
        context = dataclasses.replace(context, cwd=cwd, env=env).allowing(self.around)
        try:
            result = await execute(in_copy, await enter(context, self.original, self.path))
        except TaskTimeout as error:  # A test that hangs is one that an agent might remove.
            result = ShellResult(TIMED_OUT, error.partial, str(error))
        finally:
            installs.reclaim(given, self.original, re.escape(self.path))
        stdout = result.stdout.replace(self.path, self.original)
        stderr = result.stderr.replace(self.path, self.original)
        return ShellResult(result.exit_code, stdout, stderr)


@contextlib.asynccontextmanager
async def restored_copy(
    git: Git,
    repository: Repository,
    changed: Sequence[Delta],
    *,
    merge: Merge | None,
    command: str,
    may_link: bool,
) -> AsyncIterator[RestoredCopy]:
    """For the block, a copy of all that is in the checkout, with `changed` as it was.

    `command` is the text of what will run there. With `may_link`, whatever it rests on that is not
    copied is linked. Raises CannotCopy.
    """
    top = repository.top
    async with contextlib.AsyncExitStack() as stack:
        try:
            with raising_own_failures():
                temp = await stack.enter_async_context(scratch(plain_records(git.home, git.run_id)))
                copy = os.path.realpath(temp / "copy" / os.path.basename(top))
                await _clone(git, repository, copy)
                await trio.to_thread.run_sync(partial(copy_path, top, copy, "", link_large=True))
                await diffs.export(git, top, changed, "old", temp / "old")
                await trio.to_thread.run_sync(_restore, changed, temp / "old", copy, merge)
                surroundings = Surroundings(top, copy, spare=temp / "elsewhere", may_link=may_link)
                left_out = await _surround(git, surroundings, command)
                await _outdate_builds(git.at(top), copy)
        except (OSError, GitFailed) as error:
            raise CannotCopy(f"Cannot copy {top}, to guard the check: {error}.") from None
        yield RestoredCopy(top, copy, temp, left_out)


async def _clone(git: Git, repository: Repository, copy: str) -> None:
    """Give the copy its own repository. A check may use git, and must not find the person's."""
    there = git.at(repository.top)
    branch = await there("symbolic-ref", "--quiet", "HEAD", check=False)
    head = branch.line if branch.ok else await there.resolve("HEAD")
    assert head
    await private.make(git, repository, Path(copy), head=head)
    private.copy_index(repository.own_dir, Path(copy))


async def _surround(git: Git, surroundings: Surroundings, command: str) -> list[str]:
    """Give the copy what it rests on. Gives the names of the neighbours that are left out."""
    text = f"{command}\n{await lines_that_go_up(git.at(surroundings.copy))}"
    return await trio.to_thread.run_sync(surroundings.make, text)


def _restore(changed: Sequence[Delta], old: Path, copy: str, merge: Merge | None) -> None:
    """Replace the changed files of the copy by their versions in the folder `old`."""
    for delta in changed:
        if not is_file_in(copy, delta.path):
            continue
        was = old / delta.path
        file = Path(copy, delta.path)
        if merge and delta.old and not was.is_symlink() and file.is_file():
            was.write_bytes(merge(file.name, was.read_bytes(), file.read_bytes()))
        file.unlink()
        with contextlib.suppress(OSError):  # Even an empty folder can hide a Python package.
            os.removedirs(file.parent)
    for delta in changed:
        if delta.old:
            _put_back(old, copy, delta.path)


def _put_back(old: Path, copy: str, path: str) -> None:
    for parent in reversed(Path(path).parents[:-1]):
        if is_file_in(copy, str(parent)):  # A link here could lead out of the copy.
            os.unlink(f"{copy}/{parent}")
    target = f"{copy}/{path}"
    remove_now(target)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.move(old / path, target)


async def _outdate_builds(git: Git, copy: str) -> None:
    """Touch each source, so that what the first run built does not pass for the second's work."""
    paths = await git.unignored()
    await trio.to_thread.run_sync(_touch, copy, paths)


def _touch(top: str, paths: list[str]) -> None:
    now = time.time()
    for path in paths:
        if is_file_in(top, path):
            os.utime(f"{top}/{path}", (now, now), follow_symlinks=False)
