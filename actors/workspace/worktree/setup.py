"""Readies a worktree for work: its ignored files, and its `setup` or `lock` command."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from creche.actors.system.command import run_within
from creche.actors.system.disks import DiskWatch
from creche.actors.system.git.command import nul_terminated
from creche.actors.system.sandbox import building
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace.files import own_folder, remove, scratch
from creche.actors.workspace.git import ignored
from creche.actors.workspace.git.snapshots import COPIED
from creche.actors.workspace.guard.own_builds import git_config, overlays
from creche.actors.workspace.guard.own_builds.entering import enter, replace_links
from creche.actors.workspace.plain_paths import plain_records
from creche.actors.workspace.worktree import instructions
from creche.actors.workspace.worktree.ignored_files import copy_ignored
from creche.actors.workspace.worktree.ledger import Ledger
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.sandbox_settings import SandboxSettings

Step = Literal["setup", "lock"]


@dataclasses.dataclass(frozen=True)
class WorktreeSetup:
    """How long a `setup` or a `lock` may take, where it may write, and where its output goes."""

    timeout_s: float
    sandbox: SandboxSettings | None
    instruction_files: Callable[[], Sequence[str]]  # The patterns of those that agents read.
    log: Callable[[bytes], None] = lambda _: None

    async def run(
        self, worktree: RunWorktree, ledger: Ledger, folder: str, step: Step = "setup"
    ) -> None:
        """Copy in the ignored files, and run the step's command in the worktree's `folder`."""
        patterns = self.instruction_files()
        async with ignored.noting_generated(worktree.inside):
            await _copy_in(worktree, ledger, folder, patterns)
            await self._run(worktree, ledger, folder, step)
        await instructions.note(worktree, ledger, folder, patterns)

    async def _run(self, worktree: RunWorktree, ledger: Ledger, folder: str, step: Step) -> None:
        git = worktree.git
        cwd = worktree.path / folder
        await remove(own_folder(worktree.path))  # What was installed goes with the ignored files.
        checkouts = [worktree.path, Path(ledger.workspace)]
        await replace_links(git, checkouts)
        command = ledger.request.setup if step == "setup" else ledger.request.lock
        if not command:
            return
        context = dataclasses.replace(git.context, cwd=str(cwd), log=self.log)
        context = await enter(context, ledger.workspace, str(worktree.path))
        context = git_config.with_own_global(context, worktree.path)
        words = overlays.in_command(command.command, context.env)
        redirected = msgspec.structs.replace(command, command=words)
        disks = DiskWatch.around(context)
        async with scratch(plain_records(git.home, git.run_id)) as temp:
            context = dataclasses.replace(context, sandbox=await self._sandbox(worktree, temp))
            problem = await run_within(redirected, disks.listening(context), self.timeout_s)
        if problem:
            disks.excuse_failure()  # Now, since its worktree may be removed, and that makes room.
            raise TaskFailed(f"The worktree's {step}, `{command.line}`, {problem}")
        await replace_links(git, checkouts)

    async def _sandbox(self, worktree: RunWorktree, temp: Path) -> Sandbox:
        """It has the network, and all of the worktree's `.git`, in which it may install hooks."""
        sandbox = await building.for_writing(worktree.git.context, self.sandbox, worktree.git.home)
        sandbox = sandbox.allowing(worktree.path, own_folder(worktree.path))
        return dataclasses.replace(sandbox, network=True, temp=str(temp))


async def _copy_in(
    worktree: RunWorktree, ledger: Ledger, folder: str, patterns: Sequence[str]
) -> None:
    """Copy the person's files that git does not carry, and keep them out of snapshots."""
    git = worktree.git.at(ledger.workspace)
    top = worktree.path
    (top / folder).mkdir(parents=True, exist_ok=True)
    copied = await copy_ignored(git, ledger.workspace, folder, ledger.request.copy, top)
    copied += await instructions.copy_in(git, folder, patterns, top)
    listed = top / ".git" / COPIED
    await remove(listed)  # A task may have left a link there.
    listed.write_bytes(nul_terminated(copied))
