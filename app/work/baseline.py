"""Tries a project's commands on its untouched files, so that no agent is paid to find a fault."""

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from creche import Agent, CheckResult, Context, HookResult, TaskFailed, TaskTimeout, Tests, Worktree
from creche.work import diagnosis
from creche.work.described import NO_NAME, with_trailers
from creche.work.files import Files
from creche.work.wording import cut, named, paragraphs, quoted

_MOST_OUTPUT_CHARS = 1500  # Of each fault, since one error holds them all.
_WITHOUT_HOOKS = "Or set `hooks = false` in .creche/config.toml, to commit without them."
_LEFT_OUT = (
    "The project has commit hooks that you have not installed. They fail before any work, so "
    "commits are made without them. To be rid of this warning, mend that or set `hooks = false`."
)
_OLD_FAULTS = (
    "The commit hooks object to files that are committed already. A ticket that changes such files "
    "cannot land unless it mends this."
)
_NO_MESSAGE = (
    "They accept no message that was tried, not even your own last ones. If they go by the "
    "branch's name, give another `branch`. If by a new rule, make one commit that keeps to it, for "
    "authors to follow."
)
_TRIAL_SUBJECTS = ("fix: try the commit hooks", "fix(hooks): try the commit hooks (#1)")
_TRIAL_BODY = "This commit only tries the hooks, and is thrown away."
_HOW_TO_SETTLE = "Run it yourself, and commit what it changes."


class Baseline:
    """A worktree of the project before any work, and all that is wrong there.

    Each `try_` method gives its fault, as the cause and the remedy, or else None.
    """

    def __init__(self, ctx: Context, base: str = "HEAD") -> None:
        self.ctx = ctx
        self.base = base
        self.faults: dict[str, str] = {}  # By what was tried, such as "setup" or "signing".
        self.result: CheckResult | None = None  # Of the latest check.
        self.has_hooks = False  # Whether `try_hooks` found any that are not left out.
        self._setup: str | None = None
        self._worktree: Worktree | None = None

    @property
    def tests(self) -> Tests:
        return self.result.tests if self.result else Tests()

    def require_sound(self) -> None:
        """Raises RuntimeError with all the faults so far, if there are any."""
        if self.faults:
            raise RuntimeError("\n\n".join(self.faults.values()))

    async def try_all(
        self,
        check: str,
        *,
        setup: str | None = None,
        lock: str | None = None,
        fix: str | None = None,
        protect: Sequence[str] | None = None,
        junit: str | Sequence[str] | None = None,
        hooks_on: str | None = None,
        signoff: bool = False,
    ) -> dict[str, str]:
        """Try all that runs in a worktree, and remove that. Gives `faults`.

        `hooks_on` is the branch for which the commit hooks are to run, if they are.
        """
        if await self.try_setup(setup, lock):
            return self.faults
        if fix:
            await self.try_tool("fix", fix)
        if hooks_on:
            await self.try_hooks(hooks_on, signoff=signoff)
        await self.try_check(check, protect=protect, junit=junit)
        await self.remove()
        return self.faults

    async def try_agents(self, *tasks: Agent[Any]) -> str | None:
        """See that an agent is installed and logged in for each of these tasks."""
        try:
            await self.ctx.require_agents(*tasks)
        except TaskFailed as error:
            return self._note("agents", str(error))
        return None

    async def try_landing(self, branch: str | None = None, *, signoff: bool = False) -> str | None:
        """See that a commit could be signed, and go on `branch`. This needs no worktree."""
        obstacles = await self.ctx.obstacles(branch)
        if signoff and "identity" in obstacles:
            obstacles["identity"] = NO_NAME
        elif identity := obstacles.pop("identity", None):
            self.ctx.log(identity)
        if "branch" in obstacles:
            obstacles["branch"] += " To land on another, give that as `branch`."
        self.faults |= obstacles
        return "\n\n".join(obstacles.values()) or None

    async def try_setup(self, setup: str | None, lock: str | None = None) -> str | None:
        """Make the worktree, which the other commands are tried in. That tries `lock` too."""
        self._setup = setup
        try:
            self._worktree = await self.ctx.worktree(self.base, setup=setup, lock=lock)
        except TaskFailed as error:
            if lock and f"lock, `{lock}`" in str(error):
                remedy = "Mend it, or give another `lock`."
                return self._note("lock", f"`lock` fails before any work. {remedy}\n{error}")
            if not (setup and f"`{setup}`" in str(error)):
                return self._note("setup", str(error))
            cause = await self._uncommitted() or "Mend it, or give another `setup`."
            return self._note("setup", f"`setup` fails before any work. {cause}\n{error}")
        return None

    async def try_tool(self, name: str, command: str) -> str | None:
        """Run a command whose edits would be kept, such as `fix`. It must pass, and make none."""
        worktree = self._require_worktree()
        untouched = await self.ctx.checkpoint(worktree.path)
        assert untouched
        about = f"`{name}` (`{command}`)"
        try:
            result = await self.ctx.check(
                command, protect=[], cwd=worktree.path, title=f"Try {name}", retry=False
            )
        except TaskTimeout as error:
            return self._note(name, diagnosis.of_hang(about, error))
        files = Files(self.ctx, worktree.path, since=untouched, now=untouched)
        if edited := await files.take_edits(worktree):
            await worktree.restore(untouched)
            effect = "so those edits would be in every ticket's commit"
            fault = f"{about} changes {named(edited)} before any work, {effect}. {_HOW_TO_SETTLE}"
            return self._note(name, fault)
        if result.ok:
            return None
        cause = diagnosis.of_missing_tool(result, self._setup) or "Mend what it names, and commit."
        return self._note(name, f"{about} fails before any work. {cause}\n{_brief(result)}")

    async def try_hooks(self, branch: str, *, signoff: bool = False) -> str | None:
        """See that the commit hooks could accept a commit to `branch`."""
        recent, person = await self._require_worktree().conventions()
        unsigned = _trial_messages(recent)
        signed = [with_trailers(message, [f"Signed-off-by: {person}"]) for message in unsigned]
        result = await self._try_commit(branch, signed if signoff else unsigned)
        self.has_hooks = result is not None and not result.left_out
        if result is None:
            return None
        if result.ok:
            if result.old_faults:
                self.ctx.warn(f"{_OLD_FAULTS}\n{_excerpt(result.old_faults)}")
            return None
        if result.is_hopeless:
            cause = f"{result.cause} Mend that." if result.cause else "Mend what they name."
        elif not signoff and (again := await self._try_commit(branch, signed)) and again.ok:
            cause = "They want your sign-off, so set `signoff = true`."
        else:
            cause = _NO_MESSAGE
        fault = f"The commit hooks refuse a commit to {branch} before any work. {cause}"
        return self._note("hooks", f"{fault} {_WITHOUT_HOOKS}\n{_excerpt(result.objection)}")

    async def _try_commit(self, branch: str, messages: Sequence[str]) -> HookResult | None:
        """What the hooks make of the first message that they accept, or else of the last."""
        for message in messages:
            result = await self._require_worktree().run_hooks(branch, message)
            if result and result.left_out:
                self.ctx.warn(f"{_LEFT_OUT}\n{_excerpt(result.left_out)}")
            if result is None or result.ok or result.is_hopeless:
                break
        return result

    async def try_check(
        self,
        command: str,
        *,
        protect: Sequence[str] | None = None,
        junit: str | Sequence[str] | None = None,
    ) -> str | None:
        """See that the check can judge work. A few tests may fail, if all the others run."""
        check = partial(self.ctx.check, command, protect=protect, junit=junit, allow_failing=True)
        try:
            self.result = await check(cwd=self._require_worktree().path, title="Check the start")
        except TaskTimeout as error:
            return self._note("check", diagnosis.of_hang(f"`{command}`", error))
        if self.result.ok:
            return None
        with_own_files = partial(check, title="Check with your own files")
        cause = await self._uncommitted(with_own_files)
        cause = cause or diagnosis.of_check(self.result, self._setup)
        fault = f"`{command}` fails before any work. {cause}\n{_brief(self.result)}"
        return self._note("check", fault)

    async def remove(self) -> None:
        """Remove the worktree now, and not when the run ends."""
        if self._worktree:
            await self._worktree.remove()
            self._worktree = None

    async def _uncommitted(
        self, check: Callable[..., Awaitable[CheckResult]] | None = None
    ) -> str | None:
        """The cause, if `setup` and any `check` pass with the person's files as they are."""
        committed = await self.ctx.checkpoint(at=self.base)
        changed = (await committed.changes(limit=1000)).files if committed else ()
        paths = [file.path for file in changed if diagnosis.may_matter(file.path)]
        if not paths:
            return None
        try:
            worktree = await self.ctx.worktree(setup=self._setup)
            passes = not check or (await check(cwd=worktree.path)).ok
            await worktree.remove()
        except TaskFailed:
            return None
        if not passes:
            return None
        cause = f"It passes with your files as they are, but agents start from {self.base:.12}"
        head = await self.ctx.checkpoint(at="HEAD")
        if head and committed and head.tree != committed.tree:
            return (
                f"{cause}, the last commit of their branch. That differs in {named(paths)}. "
                "Commit what it needs and merge it into that branch, or give a new `branch`."
            )
        return f"{cause}, which lacks your changes to {named(paths)}. Commit those that it needs."

    def _require_worktree(self) -> Worktree:
        if self._worktree is None:
            raise ValueError("a command is tried in the worktree that `try_setup` has made")
        return self._worktree

    def _note(self, name: str, fault: str) -> str:
        self.faults[name] = fault
        return fault


def _trial_messages(recent: Sequence[str]) -> list[str]:
    """Some in the person's style and in the commonest, and then their own, less any sign-off."""
    subjects = [*(message.partition("\n")[0] for message in recent[:1]), *_TRIAL_SUBJECTS]
    own = [re.sub(r"\nSigned-off-by: .*", "", message).strip() for message in recent[:2]]
    return [*(paragraphs(subject, _TRIAL_BODY) for subject in subjects), *filter(None, own)]


def _excerpt(output: str) -> str:
    return quoted(cut(output, _MOST_OUTPUT_CHARS))


def _brief(result: CheckResult) -> str:
    return cut(result.feedback, _MOST_OUTPUT_CHARS)
