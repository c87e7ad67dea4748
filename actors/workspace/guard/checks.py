"""The guard's rule: a check that passes with protected paths changed must pass without that too."""

import os

from msgspec.structs import replace

from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.actors.system.git.command import GitFailed
from creche.actors.workspace.git import repositories
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.guard import installs
from creche.actors.workspace.guard.protected_changes import ProtectedChanges
from creche.actors.workspace.guard.redirection import Retargeting
from creche.actors.workspace.guard.restored_copy import restored_copy
from creche.protocol.base.errors import TaskFailed
from creche.protocol.guard.protected_paths import Protection
from creche.protocol.journal.changes import Snapshot
from creche.protocol.journal.effects import Guard, ShellRequest
from creche.protocol.journal.tasks import CheckResult

Warnings = tuple[str, ...]


async def check(
    git: Git, request: ShellRequest, context: ExecContext, execute: Execute
) -> tuple[CheckResult, Warnings]:
    """Run a check under its guard. Raises TaskFailed rather than drop the guard."""
    guard = request.guard or Guard()
    cwd = os.path.join(context.cwd, request.cwd or "")
    is_turned_off = guard.protect == []
    if guard.since is None or is_turned_off:
        warnings = () if is_turned_off else await _unguarded_warning(git.at(cwd))
        result = await execute(request, context)
        return CheckResult(result.exit_code, result.stdout, result.stderr), warnings

    if not os.path.isdir(cwd):
        raise TaskFailed(f"There is no folder {cwd}.")
    repository = await _repository_of(git.at(cwd), guard.since)
    folder = os.path.relpath(os.path.realpath(cwd), repository.top) + "/"
    protection = Protection(guard.protect, request.line, folder)
    protected_changes = ProtectedChanges(git, repository, guard.since, protection)

    changed = await protected_changes.find()
    result = await execute(request, context)
    if result.ok:  # Whatever was changed while it ran may have counted too.
        changed |= await protected_changes.find()

    weakened = False
    warnings = ()
    if result.ok and changed:
        context.log(b"\n[creche] It passed. Once more, with the protected files as they were:\n")
        async with restored_copy(git, repository, list(changed.values())) as copy:
            again = await copy.run(request, context, execute, folder)
        warnings = _isolation_warning(request, context, repository.top)
        if not again.ok:
            result = again
            weakened = True
    checked = CheckResult(
        result.exit_code,
        result.stdout,
        result.stderr,
        weakened=weakened,
        guarded=True,
        protected=tuple(sorted(changed)),
    )
    return checked, warnings


async def check_in_worktree(
    git: Git,
    request: ShellRequest,
    context: ExecContext,
    execute: Execute,
    *,
    workspace: str,
    worktree: str,
) -> tuple[CheckResult, Warnings]:
    """Run a check, in which a path into the workspace stands for the same one in the worktree."""
    retargeting = Retargeting({**context.env, **request.env}, workspace, worktree, if_present=True)
    command = retargeting.of_command(request.command)
    result, warnings = await check(git, replace(request, command=command), context, execute)
    return result, warnings or _isolation_warning(request, context, workspace)


def _isolation_warning(request: ShellRequest, context: ExecContext, original: str) -> Warnings:
    if not installs.defeats_redirection(request.line, {**context.env, **request.env}, original):
        return ()
    return (
        f"it ran in a copy, but may have tested {original}, which is installed as editable. "
        "Drop Python's `-I` or `-E`.",
    )


async def _unguarded_warning(git: Git) -> Warnings:
    """A warning outside git. Inside it, a process that gives no checkpoint has chosen not to."""
    try:
        await repositories.find(git)
    except GitFailed as error:
        cause = "this is not a git repository." if "not a git repo" in str(error) else error
        return (f"it ran unguarded, so a change to its tests would go unseen: {cause}",)
    return ()


async def _repository_of(git: Git, since: Snapshot) -> Repository:
    """The checkout that a check runs in. It may be a worktree of the checkpoint's."""
    wanted = since.trees[""].git_dir
    repository = await git.repository()
    if repository.git_dir != wanted and repository.top.startswith(f"{since.top}/"):
        repository = await git.at(since.top).repository()
    if repository.git_dir != wanted:
        raise TaskFailed(
            f"The check runs in {repository.top}, and its checkpoint is of another repository, "
            f"{since.top}. Give `ctx.checkpoint` the same `cwd`."
        )
    return repository
