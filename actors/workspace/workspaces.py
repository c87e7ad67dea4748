"""All that the rest of Creche asks of this package."""

import contextlib
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from weakref import WeakValueDictionary

import msgspec
import trio

from creche.actors.home import Home
from creche.actors.system.contexts import ExecContext, ExecContexts, require_workspace
from creche.actors.system.git.command import GitFailed
from creche.actors.system.output import Log
from creche.actors.system.secrets import Secrets
from creche.actors.workspace import whole_change
from creche.actors.workspace.files import load, remove
from creche.actors.workspace.git import diffs, refs, snapshots
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.guard import checks, installs
from creche.actors.workspace.guard.redirection import redirection
from creche.actors.workspace.worktree import apply, checkout, landing
from creche.actors.workspace.worktree.swap import Swap
from creche.actors.workspace.worktree.worktrees import Ledger, Worktree, ledger_path, path_of
from creche.protocol.base.errors import CrecheError, TaskFailed
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.base.values import encode
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import Changes, FileChange, GitTree, Snapshot
from creche.protocol.journal.tasks import CheckResult
from creche.protocol.run import rules
from creche.protocol.run.pending import Effect
from creche.protocol.run.state import RunState


class Workspaces:
    """Does runs' work on their files. `environments` has each family's, by its root run."""

    def __init__(
        self, home: Home, contexts: ExecContexts, environments: Mapping[str, Mapping[str, str]]
    ) -> None:
        self._home = home
        self._contexts = contexts
        self._environments = environments
        self._timeouts = contexts.settings.timeouts
        self._locks = WeakValueDictionary[str, trio.Lock]()

    def git(self, run: RunState) -> Git:
        return self._git(run.id, run.start.workspace, self._environments.get(run.root_id))

    async def perform(self, effect: Effect, run: RunState) -> ev.EffectResolved:
        """Raises TaskFailed."""
        require_workspace(run.start.workspace)
        git, request = self.git(run), effect.request
        try:
            if isinstance(request, fx.CheckpointRequest):
                return await self._checkpoint(git, effect.id, request)
            if isinstance(request, fx.ChangesRequest):
                return await self._changes(git, effect, request)
            assert isinstance(request, fx.WorktreeRequest)
            return await self._worktree(git, effect, request)
        except OSError as error:
            raise TaskFailed(f'"{effect.title}" failed: {error}.') from None

    async def check(
        self, run: RunState, request: fx.ShellRequest, context: ExecContext, execute: checks.Run
    ) -> tuple[CheckResult, tuple[str, ...]]:
        git = self.git(run)
        if not (found := self._worktree_at(os.path.join(context.cwd, request.cwd or ""))):
            return await checks.check(git, request, context, execute)
        ledger, path = found
        Worktree(git, path.name).reclaim_installs(ledger)  # An agent may have run pip.
        return await checks.check_in_worktree(
            git, ledger.workspace, str(path), request, context, execute
        )

    def redirection(self, cwd: str, env: Mapping[str, str]) -> dict[str, str]:
        """What a task needs in its environment if it works in a worktree."""
        found = self._worktree_at(cwd)
        return redirection(env, found[0].workspace, str(found[1])) if found else {}

    async def back_up(self, git: Git, folder: str, now: Snapshot | None = None) -> tuple[str, ...]:
        """For a folder that may be in a worktree with a `backup`. Gives a warning if that fails."""
        if not ((found := self._worktree_at(folder)) and found[0].request.backup):
            return ()
        worktree = Worktree(git, found[1].name)
        try:
            ledger = await worktree.ledger()
            if not (now and now.top == str(worktree.path)):
                now = await worktree.scan(ledger)
            await worktree.back_up(ledger, now)
            head = await git.at(worktree.path)("symbolic-ref", "-q", "--short", "HEAD", check=False)
        except (TaskFailed, OSError) as error:
            return (f"the worktree is not backed up: {str(error).rstrip('.')}.",)
        if head.ok and head.line != ledger.request.branch:
            return (f"a task has checked out the branch `{head.line}`, and may have moved it.",)
        return ()

    async def prepare(
        self,
        run: RunState,
        worktrees: Iterable[str],
        exists: Callable[[str], Awaitable[bool]],
        is_loaded: trio.Event,
    ) -> None:
        """For a run that is about to be stored. A fork takes up `worktrees`, or is refused.

        Any other run may call it early, and leaves nothing until its process `is_loaded`.
        """
        git, forked_from = self.git(run), run.start.forked_from
        if forked_from and (records := self._home.records_folder(forked_from)).exists():
            (records / f"{run.root_id}.fork").touch()
            async with contextlib.AsyncExitStack() as undo:  # A refused fork leaves nothing.
                undo.push_async_callback(self._forget, git, forked_from)
                for worktree in worktrees:
                    await self._revive(git, worktree, forked_from, exists, undo)
                undo.pop_all()
        if not (run.start.ancestors or run.is_embedded):
            await whole_change.note_start(git, forked_from, is_loaded)

    def revivable(self, run_id: str) -> set[str]:
        """The worktrees of a finished run that a fork of it can take up."""
        paths = self._home.records_folder(run_id).glob("*.worktree")
        return {path.stem for path in paths if (ledger := load(path, Ledger)) and ledger.final}

    async def recover(self, run_ids: Iterable[str]) -> None:
        """Settle any `apply` that a crash cut off, without waiting for its run to be resumed."""
        for run_id in run_ids:
            for folder in self._home.records_folder(run_id).glob("*.swap"):
                with contextlib.suppress(CrecheError):  # Its run meets the same, and says so.
                    await apply.finish(Swap(folder))

    def has_records(self, run_id: str) -> bool:
        return self._home.records_folder(run_id).exists()

    async def conclude(self, run: RunState) -> None:
        """For a run whose cleanups are done."""
        await whole_change.note_end(git := self.git(run))
        with contextlib.suppress(TaskFailed, OSError):  # What is left goes with `prune`.
            await remove(git.records / "scratch")
            if run.ending and run.ending.status == "completed":
                await refs.unpin(git, "working")

    async def whole_change(self, root: RunState) -> Changes:
        return await whole_change.read(self.git(root), root.finished)

    def forks_of(self, run_id: str) -> list[str]:
        """The root runs that may use this one's worktrees, patches and checkpoints."""
        return [path.stem for path in self._home.records_folder(run_id).glob("*.fork")]

    async def delete(self, run_id: str) -> None:
        """All that a run has left, in Creche's home and in repositories."""
        git = self._git(run_id, "/", None)
        try:
            for path in git.records.glob("*.worktree"):
                if _user_of(worktree := path_of(self._home, path.stem)) in (None, run_id):
                    await checkout.discard(git, worktree, refs.repositories(git))
            await remove(self._home.run_folder(run_id))
            await refs.unpin(git)
            await remove(git.records)
        except (TaskFailed, OSError) as error:
            raise CrecheError(
                f"Run {run_id} is pruned, but not all of its files: {error}"
            ) from None

    def _git(self, run_id: str, workspace: str, env: Mapping[str, str] | None) -> Git:
        context = self._contexts.at(workspace, env)
        return Git(context, self._home, run_id, self._timeouts.git, self._locks)

    def _worktree_at(self, folder: str) -> tuple[Ledger, Path] | None:
        runs = self._home.run_folder("").resolve()
        match os.path.relpath(os.path.realpath(folder), runs).split("/"):
            case [run_id, worktree, *_] if run_id != "..":
                ledger = load(ledger_path(self._home, run_id, worktree), Ledger)
                return (ledger, runs / run_id / worktree) if ledger else None
        return None

    async def _checkpoint(
        self, git: Git, effect_id: str, request: fx.CheckpointRequest
    ) -> ev.EffectResolved:
        if not os.path.isdir(folder := os.path.join(git.context.cwd, request.cwd or "")):
            raise TaskFailed(f"There is no folder {folder}.")
        try:
            repository = await snapshots.find(git.at(folder))
        except GitFailed:
            return ev.EffectResolved(effect_id, None)
        # A worktree's checkpoint may be applied, and must not delete what was never checked out.
        is_sparse = bool(self._worktree_at(folder)) and await snapshots.is_sparse(git)
        scan = Scan(git, includes_sparse=is_sparse)
        if request.at:
            snapshot = await snapshots.of_commit(git, repository, request.at)
        else:
            snapshot = await scan.take(repository)
        await refs.pin(git, snapshot.trees.values(), "kept")
        warnings = scan.warnings + (() if request.at else await self.back_up(git, folder, snapshot))
        return ev.EffectResolved(effect_id, _stored(snapshot), warnings=warnings)

    async def _changes(
        self, git: Git, effect: Effect, request: fx.ChangesRequest
    ) -> ev.EffectResolved:
        since, scan = request.since, Scan(git, request.since, request.since.includes_sparse)
        now: Snapshot = request.to or await scan.take(await git.at(since.top).repository())
        patch = self._home.run_folder(git.run_id) / f"{effect.id}.patch"
        found = await diffs.changes(git, since, now, patch, request.limit, request.relative)
        if len(encode(found)) > MAX_VALUE_BYTES // 2:
            raise TaskFailed(
                f"{len(found.files):,} files have changed, which is too many to list. If they are "
                f"installed or built, have git ignore them. The whole patch is {patch}."
            )
        diff = Secrets(git.context.env).hide(found.diff)
        done = rules.resolved(effect, found.diff, diff)
        value = _stored(msgspec.structs.replace(found, diff=diff))
        return msgspec.structs.replace(done, value=value, warnings=done.warnings + scan.warnings)

    async def _worktree(
        self, git: Git, effect: Effect, request: fx.WorktreeRequest
    ) -> ev.EffectResolved:
        worktree, value = Worktree(git, request.worktree or effect.id), None
        match request.action:
            case "create":
                with Log(self._home.log_of(effect.id), Secrets(git.context.env)) as output:
                    value = await worktree.create(request, self._timeouts.shell, output.write)
                frozen = installs.frozen_copies(
                    git.context.env, (await worktree.ledger()).workspace
                )
                warnings = tuple(
                    f"{name} is installed from your checkout without `-e`, so a check may test "
                    "that install, and not a worktree's files. Use `pip install -e`."
                    for name in frozen
                )
                return ev.EffectResolved(effect.id, value, warnings=warnings)
            case "patch":
                patch, warnings = await worktree.patch()
                done = rules.resolved(effect, patch, Secrets(git.context.env).hide(patch))
                return msgspec.structs.replace(done, warnings=done.warnings + warnings)
            case "apply":
                await worktree.apply(effect.id, request.at)
            case "revert":
                await worktree.revert(effect.id)
            case "commit":
                value = await worktree.commit(effect.id, request.message or "")
            case "restore" if request.at:
                await worktree.restore(request.at)
            case "update":
                with Log(self._home.log_of(effect.id), Secrets(git.context.env)) as output:
                    how = (request.branch or "", self._timeouts.shell, output.write)
                    updated = await landing.update(worktree, effect.id, *how)
                return ev.EffectResolved(effect.id, _stored(updated))
            case "land":
                where = (request.branch or "", request.message or "")
                if commit := await landing.land(worktree, effect.id, *where):
                    files = await self._files_of(git, effect.id, commit)
                    return ev.EffectResolved(effect.id, commit, files=files)
            case "remove":
                await worktree.remove()
                value = await worktree.backup()
        return ev.EffectResolved(effect.id, value)

    async def _files_of(self, git: Git, effect_id: str, commit: str) -> tuple[FileChange, ...]:
        top, _, git_dir, _ = await git.repository()
        old, new = (Snapshot(top, "", {"": GitTree(c, git_dir)}) for c in (f"{commit}^", commit))
        patch = self._home.run_folder(git.run_id) / f"{effect_id}.patch"
        files = (await diffs.changes(git, old, new, patch, limit=0)).files
        return msgspec.convert(_stored(files), tuple[FileChange, ...])

    async def _revive(
        self,
        git: Git,
        worktree: str,
        forked_from: str,
        exists: Callable[[str], Awaitable[bool]],
        undo: contextlib.AsyncExitStack,
    ) -> None:
        path, home = path_of(self._home, worktree), self._home
        user = _user_of(path) or ev.run_of(worktree)
        if user not in (forked_from, git.run_id) and path.exists() and await exists(user):
            problem = f"Run {user} has the worktree {path}. Go on with that run, or prune it."
            raise CrecheError(problem, "conflict")
        ledger = load(ledger_path(home, forked_from, worktree), Ledger)
        assert ledger and ledger.final
        undo.callback(path.with_suffix(".user").write_text, user)
        if not (ledger.refusal and path.exists()):  # One that was kept holds more than its patch.
            git_dirs = [tree.git_dir for tree in ledger.final.trees.values()]
            undo.push_async_callback(checkout.discard, git, path, git_dirs)
        try:
            path.with_suffix(".user").write_text(git.run_id)
            patch = home.run_folder(forked_from) / f"{worktree}.patch"
            await Worktree(git, worktree).revive(ledger, patch, self._timeouts.shell)
        except (TaskFailed, OSError) as error:
            problem = Secrets(git.context.env).hide(str(error))
            raise CrecheError(f"The worktree {path} cannot be brought back. {problem}") from None

    async def _forget(self, git: Git, forked_from: str) -> None:
        await refs.unpin(git)
        await remove(git.records)
        (self._home.records_folder(forked_from) / f"{git.run_id}.fork").unlink(missing_ok=True)


def _user_of(worktree: Path) -> str | None:
    """The fork that last took a worktree up."""
    file = worktree.with_suffix(".user")
    return file.read_text() if file.exists() else None


def _stored(record: object) -> object:
    """A name that is not UTF-8 shows as an escape."""
    return msgspec.json.decode(encode(record))
