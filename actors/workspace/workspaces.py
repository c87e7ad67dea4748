"""All that the rest of Creche asks of this package."""

import contextlib
import dataclasses
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import trio
from msgspec.structs import replace

from creche.actors.home import Home
from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext, ExecContexts, require_workspace
from creche.actors.system.git.version import VersionCheck
from creche.actors.system.own_failures import own_failure_of
from creche.actors.system.retries import with_retries
from creche.actors.system.sandbox import building
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace import checkpoints, strays, whole_change
from creche.actors.workspace.files import remove
from creche.actors.workspace.git import ignored, old_refs, rehearsal, repositories, store
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.guard import checks, memory
from creche.actors.workspace.guard.confining import ConfinedCheck
from creche.actors.workspace.guard.own_builds import entering, git_config
from creche.actors.workspace.guard.redirection import Retargeting
from creche.actors.workspace.guard.trying import Trier
from creche.actors.workspace.guard.turns import Turns
from creche.actors.workspace.plain_paths import plain_records, remove_plain_folders
from creche.actors.workspace.worktree import (
    actions,
    apply,
    backup,
    committing,
    forks,
    instructions,
    mending,
    removal,
)
from creche.actors.workspace.worktree.ledger import FoundWorktree, worktree_around, worktree_path
from creche.actors.workspace.worktree.setup import WorktreeSetup
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import CrecheError, OwnFailure, TaskFailed
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import Changes
from creche.protocol.journal.tasks import CheckResult
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import RunState


class Workspaces:
    """Does runs' work on their files.

    `context_of` says where a run's programs run, and `instruction_files` what agents read there.
    """

    def __init__(
        self,
        home: Home,
        contexts: ExecContexts,
        context_of: Callable[[RunState], ExecContext],
        instruction_files: Callable[[ExecContext], Sequence[str]],
    ) -> None:
        self._home = home
        self._contexts = contexts
        self._context_of = context_of
        self._instruction_files = instruction_files
        self._timeouts = contexts.settings.timeouts
        self._turns = WeakValueDictionary[str, Turns]()  # By root run.
        self._ports = WeakValueDictionary[str, trio.Lock]()  # By workspace.
        self._locks = WeakValueDictionary[str, trio.Lock]()
        self._version_check = VersionCheck()

    async def perform(self, effect: EffectState, run: RunState) -> ev.EffectResolved:
        """Do the effect of a checkpoint or a worktree. Raises TaskFailed or OwnFailure."""
        require_workspace(run.start.workspace)
        request = effect.request
        folder = self._folder_of(effect, run)
        git = self._git(run, folder)
        await self._require_recent(git)
        try:
            if isinstance(request, fx.CheckpointRequest):
                await mending.mend_around(git, folder)
                return await checkpoints.take(git, effect, request)
            if isinstance(request, fx.ChangesRequest):
                return await checkpoints.changes(git, effect, request)
            if isinstance(request, fx.StraysRequest):
                return await strays.find(git, effect.id, request)
            if isinstance(request, fx.QueryRequest):
                return ev.EffectResolved(effect.id, await rehearsal.obstacles(git, request.branch))
            assert isinstance(request, fx.WorktreeRequest)
            if request.worktree:
                await mending.mend_around(git, folder)
            return await actions.perform(git, effect, request, self._setup(run))
        except OSError as error:
            problem = TaskFailed(f'"{effect.title}" failed: {error}.')
            raise own_failure_of(error) or problem from None

    async def check(
        self, run: RunState, request: fx.ShellRequest, context: ExecContext, execute: Execute
    ) -> tuple[CheckResult, tuple[str, ...]]:
        """Run a check under its guard. Gives the result, and its warnings."""
        cwd = os.path.realpath(os.path.join(context.cwd, request.cwd or ""))
        git = self._git(run, cwd)
        since = request.guard.since if request.guard else None
        found = worktree_around(self._home, cwd)
        turns = self._turns.setdefault(run.root_id, Turns())
        check: Callable[[], Awaitable[tuple[CheckResult, checks.Warnings]]]
        if found is None:
            since = since or whole_change.start_around(git, run.root_id, cwd)
            check = partial(checks.check, Trier(git, request, context, execute, turns, cwd), since)
        else:
            worktree = RunWorktree(git, found.id)
            worktree.reclaim_installs(found.ledger)  # Else it might test a sibling's files.
            request = _retargeted(request, context, found)
            base = (await worktree.find_ledger() or found.ledger).base
            since = since or base
            check = ConfinedCheck(
                trier=Trier(git, request, context, execute, turns, cwd, ports=self.ports(run)),
                sandbox=await self._sandbox_for_check(run, found.path),
                settings=run.start.sandbox,
                since=since,
                base=base,
            ).run
        async with ignored.noting_generated(git.at(since.top if since else cwd)):
            return await check()

    def ports(self, run: RunState) -> trio.Lock:
        """The lock of a project's check that uses the machine's own ports, in any run."""
        return self._ports.setdefault(run.start.workspace, trio.Lock())

    async def redirection(
        self, cwd: str, context: ExecContext, is_unconfined_agent: bool = False
    ) -> ExecContext:
        """`context`, with the environment that a task needs if `cwd` is in a worktree."""
        found = worktree_around(self._home, cwd)
        if not (found and found.path.is_dir()):
            return context
        context = dataclasses.replace(context, worktree=str(found.path))

        async def enter() -> ExecContext:
            await mending.mend_around(self._git_in(context, run_id, run_id), cwd)
            inside = await entering.enter(context, found.ledger.workspace, str(found.path))
            if inside.sandbox and inside.sandbox.may_write(cwd):
                sandbox = entering.opened_to(inside.sandbox, found.path)
                return dataclasses.replace(inside, sandbox=sandbox)
            return git_config.with_own_global(inside, found.path) if is_unconfined_agent else inside

        run_id = ev.run_of(found.id)
        return await with_retries(enter)

    async def restore_instructions(self, run: RunState, cwd: str | None) -> None:
        """Undo what no diff would show of a task's instructions, if its `cwd` is in a worktree."""
        folder = os.path.join(run.start.workspace, cwd or "")
        found = worktree_around(self._home, folder)
        if found and found.path.is_dir():
            worktree = RunWorktree(self._git(run, folder), found.id)
            patterns = self._instruction_files(self._context_of(run))
            await mending.mend_around(worktree.git, folder)
            try:
                await instructions.restore(worktree, found.ledger, folder, patterns)
            except OSError as error:
                problem = TaskFailed(f"The worktree's instructions cannot be put back: {error}.")
                raise own_failure_of(error) or problem from None

    async def back_up(self, run: RunState, folder: str) -> None:
        """Save the work of the worktree that holds `folder`, if it has a `backup` branch."""
        await backup.save_around(self._git(run, folder), folder)

    async def share_branch(self, run: RunState, folder: str) -> None:
        """Pass on what a task has committed in the worktree that holds `folder`, to its branch."""
        found = worktree_around(self._home, folder)
        if found and found.ledger.request.branch:
            worktree = RunWorktree(self._git(run, folder), found.id)
            with contextlib.suppress(TaskFailed, OwnFailure, OSError):  # `commit` says why.
                await committing.share_branch(worktree, await worktree.ledger())

    async def remove_worktree(self, run: RunState, worktree_id: str) -> removal.Removed:
        """Raises TaskFailed or OSError."""
        folder = str(worktree_path(self._home, worktree_id))
        worktree = RunWorktree(self._git(run, folder), worktree_id)
        await mending.mend_around(worktree.git, folder)
        return await removal.remove(worktree)

    async def prepare(
        self,
        run: RunState,
        worktrees: Iterable[str],
        exists: Callable[[str], Awaitable[bool]],
        is_loaded: trio.Event,
    ) -> None:
        """Ready the files of a run that is about to be stored.

        A fork takes up `worktrees`, or is refused. Any other run may call it early, and leaves
        nothing until its process `is_loaded`.
        """
        git = self._git(run)
        await self._require_recent(git)
        forked_from = run.start.forked_from
        if forked_from and self.has_records(forked_from):
            if not run.start.ancestors:
                inherited = self._home.records_folder(forked_from) / store.FOLDER
                store.share(git.records / store.FOLDER, inherited)
            fork = forks.ForkedRun(git, run.root_id, forked_from, self._setup(run))
            await fork.take_up(worktrees, exists)
        if not run.start.ancestors:
            await whole_change.note_start(git, forked_from, is_loaded)

    def revivable(self, run_id: str) -> set[str]:
        """The worktrees of a finished run that a fork of it can take up."""
        return forks.revivable(self._home, run_id)

    def forks_of(self, run_id: str) -> list[str]:
        """The root runs that may use this one's worktrees, patches and checkpoints."""
        return forks.forks_of(self._home, run_id)

    async def recover(self, run_ids: Iterable[str]) -> None:
        """Settle any `apply` that a crash cut off, without waiting for its run to be resumed."""
        for run_id in run_ids:
            await apply.recover(self._home, run_id)

    def has_records(self, run_id: str) -> bool:
        return self._home.records_folder(run_id).exists()

    async def conclude(self, run: RunState) -> None:
        """Record the end of a run whose cleanups are done, and free what only its work needed."""
        git = self._git(run)
        await whole_change.note_end(git)
        with contextlib.suppress(TaskFailed, OwnFailure, OSError):  # The rest goes with `prune`.
            await remove(git.records / "scratch")
            await remove(plain_records(self._home, run.id) / "scratch")
            await remove(git.records / memory.FOLDER)
            if run.start.ancestors:  # A fork of this child finds its root's stores by that.
                store.share(git.records / store.FOLDER, git.stores)
            if run.ending and run.ending.status == "completed":
                await old_refs.delete(git, "working")
                await store.trim(git.records / store.FOLDER)
            if not run.start.ancestors:
                await trio.to_thread.run_sync(store.merge_copies, git.stores, git.records.parent)

    async def whole_change(self, root: RunState) -> Changes:
        return await whole_change.read(self._git(root), root.finished)

    async def delete(self, run_id: str) -> None:
        """Delete all that a run has left, in Creche's home and in repositories."""
        git = self._git_in(self._contexts.at("/", None), run_id, run_id)
        try:
            await forks.discard_worktrees(git)
            await remove(self._home.run_folder(run_id))
            await remove_plain_folders(self._home, run_id)
            await old_refs.delete(git)
            await remove(git.records)
        except (TaskFailed, OSError) as error:
            raise CrecheError(
                f"Run {run_id} is pruned, but not all of its files: {error}"
            ) from None

    def _setup(self, run: RunState) -> WorktreeSetup:
        patterns = partial(self._instruction_files, self._context_of(run))
        return WorktreeSetup(self._timeouts.shell, run.start.sandbox, patterns)

    async def _sandbox_for_check(self, run: RunState, worktree: Path) -> Sandbox:
        settings = run.start.sandbox
        sandbox = await building.for_writing(self._context_of(run), settings, self._home)
        if run.services and settings and settings.network is None:  # They are on the machine's.
            sandbox = dataclasses.replace(sandbox, network=True)
        return entering.opened_to(sandbox, worktree)

    async def _require_recent(self, git: Git) -> None:
        if repositories.may_be_in_git(git.context.cwd):
            await self._version_check.require(git.context)

    def _folder_of(self, effect: EffectState, run: RunState) -> str:
        """The one whose files an effect is about."""
        request = effect.request
        if isinstance(request, fx.CheckpointRequest):
            return os.path.join(self._context_of(run).cwd, request.cwd or "")
        if isinstance(request, fx.ChangesRequest | fx.StraysRequest):
            return request.since.top
        if isinstance(request, fx.QueryRequest):
            return run.start.workspace
        assert isinstance(request, fx.WorktreeRequest)
        return str(worktree_path(self._home, request.worktree or effect.id))

    def _git(self, run: RunState, folder: str | None = None) -> Git:
        """Git in the run's workspace. It knows the secrets of any worktree that holds `folder`."""
        context = self._context_of(run)
        if folder and (found := worktree_around(self._home, folder)):
            context = dataclasses.replace(context, worktree=str(found.path))
        return self._git_in(context, run.id, run.root_id)

    def _git_in(self, context: ExecContext, run_id: str, root_id: str) -> Git:
        return Git(
            context, self._home, run_id, root_id, deadline_s=self._timeouts.git, locks=self._locks
        )


def _retargeted(
    request: fx.ShellRequest, context: ExecContext, worktree: FoundWorktree
) -> fx.ShellRequest:
    """A check in which a path into the workspace stands for the same one in the worktree."""
    env = {**context.env, **request.env}
    retargeting = Retargeting(env, worktree.ledger.workspace, str(worktree.path), if_present=True)
    return replace(request, command=retargeting.of_command(request.command))
