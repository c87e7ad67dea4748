"""The guard: a check that passes with protected paths changed must pass without that too."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from dataclasses import replace as varied
from pathlib import Path

import trio
from msgspec.structs import replace

from creche.actors.system.contexts import ExecContext
from creche.actors.system.git.command import GitFailed, nul_terminated
from creche.actors.workspace.files import is_file_in, remove_now, scratch, transplant
from creche.actors.workspace.git import diffs, snapshots
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.diffs import Delta
from creche.actors.workspace.guard import installs
from creche.actors.workspace.guard.manifests import is_manifest, with_dependencies
from creche.actors.workspace.guard.redirection import Retargeting, redirection
from creche.protocol.base.errors import TaskFailed, TaskTimeout
from creche.protocol.guard.protection import DERIVED, Protection
from creche.protocol.journal.changes import Snapshot
from creche.protocol.journal.effects import Guard, ShellRequest
from creche.protocol.journal.tasks import CheckResult, ShellResult

Run = Callable[[ShellRequest, ExecContext], Awaitable[ShellResult]]  # It may raise TaskTimeout.
_TIMED_OUT = 124  # As `timeout` exits.
_MOST_NEIGHBOURS = 1000
_CLOCK_LAG_S = 0.02  # A file's times come from a coarser clock.


async def check(
    git: Git, request: ShellRequest, context: ExecContext, run: Run
) -> tuple[CheckResult, tuple[str, ...]]:
    """The result, and its warnings. Raises TaskFailed rather than drop the guard."""
    guard = request.guard or Guard()
    here = git.at(os.path.join(context.cwd, request.cwd or ""))
    if guard.since is None or guard.protect == []:
        warnings = () if guard.protect == [] else await _why_unguarded(here)
        result = await run(request, context)
        return CheckResult(result.exit_code, result.stdout, result.stderr), warnings
    if not os.path.isdir(here.context.cwd):
        raise TaskFailed(f"There is no folder {here.context.cwd}.")
    repository = await _repository_of(here, guard.since)
    folder = os.path.relpath(os.path.realpath(here.context.cwd), repository.top) + "/"
    protection = Protection(guard.protect, request.line, folder)
    watch = _Watch(git, repository, guard.since, protection)
    changed = await watch.changed()
    result = await run(request, context)
    if result.ok:  # Whatever was changed while it ran may have counted too.
        changed |= await watch.changed()
    weakened, warnings = False, ()
    if result.ok and changed:
        context.log(b"\n[creche] It passed. Once more, with the protected files as they were:\n")
        async with scratch(git.records) as spare:
            copy = await watch.restored_copy(spare, list(changed.values()))
            again = await _run_in_copy(request, context, run, repository.top, copy, folder)
        warnings = _isolation_warning(request, context, repository.top)
        result, weakened = (result, False) if again.ok else (again, True)
    protected = tuple(sorted(changed))
    return CheckResult(
        result.exit_code, result.stdout, result.stderr, weakened, True, protected
    ), warnings


async def check_in_worktree(
    git: Git, workspace: str, worktree: str, request: ShellRequest, context: ExecContext, run: Run
) -> tuple[CheckResult, tuple[str, ...]]:
    """A path that leads into the workspace stands for the same one in the worktree."""
    retargeting = Retargeting({**context.env, **request.env}, workspace, worktree, if_present=True)
    command = retargeting.of_command(request.command)
    result, warnings = await check(git, replace(request, command=command), context, run)
    return result, warnings or _isolation_warning(request, context, workspace)


def _isolation_warning(
    request: ShellRequest, context: ExecContext, original: str
) -> tuple[str, ...]:
    if not installs.defeats_redirection(request.line, {**context.env, **request.env}, original):
        return ()
    return (
        f"it ran in a copy, but may have tested {original}, which is installed as editable. "
        "Drop Python's `-I` or `-E`.",
    )


async def _why_unguarded(git: Git) -> tuple[str, ...]:
    """Inside git, a process that gives no checkpoint has chosen to go without."""
    try:
        await snapshots.find(git)
    except GitFailed as error:
        cause = "this is not a git repository." if "not a git repo" in str(error) else error
        return (f"it ran unguarded, so a change to its tests would go unseen: {cause}",)
    return ()


async def _repository_of(git: Git, since: Snapshot) -> Repository:
    """The checkout that a check runs in. It may be a worktree of the checkpoint's."""
    repository = await git.repository()
    if repository.git_dir != since.trees[""].git_dir and repository.top.startswith(f"{since.top}/"):
        repository = await git.at(since.top).repository()
    if repository.git_dir != since.trees[""].git_dir:
        raise TaskFailed(
            f"The check runs in {repository.top}, and its checkpoint is of another repository, "
            f"{since.top}. Give `ctx.checkpoint` the same `cwd`."
        )
    return repository


async def _run_in_copy(
    request: ShellRequest, context: ExecContext, run: Run, top: str, copy: str, folder: str
) -> ShellResult:
    given = {**context.env, **request.env}
    retargeting = Retargeting(given, top, copy)
    env = {name: retargeting.of_text(value) for name, value in given.items()}
    if os.path.isabs(built := env.get("CARGO_TARGET_DIR", "")) and not built.startswith(copy):
        env["CARGO_TARGET_DIR"] = f"{copy}/target"  # Or the person's next run has the old tests.
    command = retargeting.of_command(request.command)
    elsewhere = replace(request, command=command, cwd=None, env=redirection(env, top, copy))
    os.makedirs(cwd := os.path.normpath(f"{copy}/{folder}"), exist_ok=True)
    try:
        result = await run(elsewhere, varied(context, cwd=cwd, env=env))
    except TaskTimeout as error:  # A test that hangs is one that an agent might remove.
        result = ShellResult(_TIMED_OUT, error.partial, str(error))
    finally:
        installs.reclaim(given, top, re.escape(copy))
    return ShellResult(
        result.exit_code, *(t.replace(copy, top) for t in (result.stdout, result.stderr))
    )


@dataclass(frozen=True)
class _Watch:
    """One checkout's protected paths, against a checkpoint."""

    git: Git
    repository: Repository
    since: Snapshot
    protection: Protection

    async def changed(self) -> dict[str, Delta]:
        scan = snapshots.Scan(self.git, self.since, self.since.includes_sparse)
        found = await diffs.deltas(self.git, self.since, await scan.take(self.repository))
        found = [delta for delta in found if not await self._is_new_package(delta)]
        hidden = [Delta(path, None, None, "", "") for path in await self._newly_ignored()]
        return {d.path: d for d in (*hidden, *found) if self.protection.covers(d.path)}

    async def restored_copy(self, spare: Path, changed: list[Delta]) -> str:
        """A copy of all that is in the checkout, with `changed` as it was."""
        top = self.repository.top
        copy = os.path.realpath(spare / "copy" / os.path.basename(top))
        try:
            await self._clone(copy)
            await trio.to_thread.run_sync(transplant, top, copy, "", True)
            _link_neighbours(top, copy)
            await diffs.export(self.git, top, changed, "old", spare / "old")
            await trio.to_thread.run_sync(_restore, changed, spare / "old", copy)
            await self._outdate_builds(copy)
        except OSError as error:
            raise TaskFailed(f"Cannot copy {top} to {copy}, to guard the check: {error}.") from None
        return copy

    async def _clone(self, copy: str) -> None:
        """A check may use git, and must not find the person's."""
        options = ("--quiet", "--shared", "--no-checkout", "--template=")
        await self.git("clone", *options, self.repository.top, copy)
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(
                f"{self.repository.git_dir}/info/exclude", _made(f"{copy}/.git/info/exclude")
            )
        branches = [f"+refs/{kind}/*:refs/{kind}/*" for kind in ("heads", "remotes")]
        fetch = ("fetch", "--quiet", "--update-head-ok", "--no-tags", "--refmap=", "origin")
        await self.git.at(copy)(*fetch, *branches, check=False)
        await self.git.at(copy)("read-tree", "HEAD", check=False)

    async def _outdate_builds(self, copy: str) -> None:
        """What the first run built or stamped must not pass for the second run's own work."""
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        paths = (await self.git.at(self.repository.top)(*listing)).items
        await trio.to_thread.run_sync(_touch, copy, paths)

    async def _is_new_package(self, delta: Delta) -> bool:
        """The build file of a new folder is part of the work, like any other new dependency."""
        folder, name = os.path.split(delta.path.removeprefix(delta.folder))
        tree = self.since.trees.get(delta.folder)
        if delta.old or not (tree and is_manifest(name)) or self.protection.is_aimed_at(delta.path):
            return False
        return not await self.git.objects_of(tree.git_dir).resolve(f"{tree.id}:{folder}")

    async def _newly_ignored(self) -> list[str]:
        """The files that were made since the checkpoint, and are ignored by a rule that was too."""
        git, top = self.git.at(self.repository.top), self.repository.top
        ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        if not self.since.taken_at or not (paths := (await git(*ignored)).items):
            return []
        stdin = nul_terminated(f"./{path.rstrip('/')}" for path in paths)
        rules = (await git("check-ignore", "-z", "-v", "--stdin", stdin=stdin, check=False)).items
        by_new_rule = [
            path[2:]
            for rule, path in zip(rules[::4], rules[3::4], strict=True)
            if self._is_new(rule)
        ]
        return await trio.to_thread.run_sync(
            lambda: [f for path in by_new_rule for f in _files(top, path) if self._is_new(f)]
        )

    def _is_new(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            changed_at = os.lstat(os.path.join(self.repository.top, path)).st_ctime
            return changed_at > (self.since.taken_at or 0) - _CLOCK_LAG_S
        return False


def _files(top: str, path: str) -> Iterator[str]:
    """Those at or below a path, less installed packages and caches."""
    if is_file_in(top, path):
        yield path
    elif os.path.basename(path) not in DERIVED:
        with contextlib.suppress(OSError):
            if {"pyvenv.cfg", "CACHEDIR.TAG"}.isdisjoint(names := os.listdir(f"{top}/{path}")):
                for name in names:
                    yield from _files(top, f"{path}/{name}")


def _touch(top: str, paths: list[str]) -> None:
    now = time.time()
    for path in paths:
        if is_file_in(top, path):
            os.utime(f"{top}/{path}", (now, now), follow_symlinks=False)


def _made(file: str) -> str:
    os.makedirs(os.path.dirname(file), exist_ok=True)
    return file


def _link_neighbours(top: str, copy: str) -> None:
    """A project may rest on `../venv` or `../library`."""
    with contextlib.suppress(PermissionError):
        names = os.listdir(parent := os.path.dirname(top))
        for name in names if len(names) <= _MOST_NEIGHBOURS else ():
            if name not in (os.path.basename(top), ".git"):
                os.symlink(f"{parent}/{name}", f"{os.path.dirname(copy)}/{name}")


def _restore(changed: list[Delta], old: Path, copy: str) -> None:
    for delta in changed:
        was, file = old / delta.path, Path(copy, delta.path)
        if delta.old and not was.is_symlink() and is_file_in(copy, delta.path) and file.is_file():
            was.write_bytes(with_dependencies(file.name, was.read_bytes(), file.read_bytes()))
        if is_file_in(copy, delta.path):
            file.unlink()
            with contextlib.suppress(OSError):  # Even an empty folder can hide a Python package.
                os.removedirs(file.parent)
    for delta in (delta for delta in changed if delta.old):
        for parent in reversed(Path(delta.path).parents[:-1]):
            if is_file_in(copy, str(parent)):  # A link here could lead out of the copy.
                os.unlink(f"{copy}/{parent}")
        remove_now(target := f"{copy}/{delta.path}")
        shutil.move(old / delta.path, _made(target))
