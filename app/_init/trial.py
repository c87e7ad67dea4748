"""Tries a project's commands one by one, as a night does before it pays an agent."""

import contextlib
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from creche import Context, Supervisor, Tests
from creche._init.project import Setting, Step
from creche._runtime.embedding import open_unconfigured
from creche.protocol.base.record import Record
from creche.work import Baseline


class Tried(Record, frozen=True):
    """How one step went, on the project's untouched files."""

    setting: str  # Or "hooks" or "commit", which no command stands for.
    command: str
    status: Literal["passed", "failed", "skipped", "untried"]  # A guess that fails is skipped.
    fault: str | None = None  # The cause and the remedy.
    tests: Tests | None = None  # If a test runner gave results.


@dataclass
class Trial:
    """One trial of some steps. It needs no agent, and its state is gone when it ends."""

    steps: Sequence[Step]
    inputs: Mapping[str, Any]  # Those of `backlog`, for what it takes besides the commands.
    on_start: Callable[[str], None]
    on_end: Callable[[Tried], None]
    tried: list[Tried] = field(default_factory=list)
    warnings: Sequence[str] = ()
    _left_out: set[str] = field(default_factory=set)  # Tools of which a guess has failed.

    async def run(self, folder: Path) -> None:
        async with _scratch_supervisor() as supervisor:
            run = await supervisor.start(self._process, workspace=folder)
            await run.result()
            self.warnings = [_without_pointers(each) for each in (await run.view()).warnings]

    async def _process(self, _: None, ctx: Context) -> None:
        baseline = Baseline(ctx)
        is_ready = await self._set_up(baseline)
        for step in (*self._of("fix"), *self._of("check")):
            untried = Tried(step.setting, step.command, "untried")
            self._note(await self._try(step, baseline) if is_ready else untried)
        branch = self.inputs.get("branch")
        signoff = self.inputs.get("signoff", False)
        if is_ready and self.inputs.get("hooks", True):
            self.on_start("the commit hooks")
            fault = await baseline.try_hooks(branch or f"creche/{ctx.run_id}", signoff=signoff)
            if baseline.has_hooks:
                self._note(_ended("hooks", "git commit", fault))
        if fault := await baseline.try_landing(branch, signoff=signoff):
            self._note(_ended("commit", "", fault))

    def _of(self, setting: Setting) -> list[Step]:
        return [step for step in self.steps if step.setting == setting]

    async def _set_up(self, baseline: Baseline) -> bool:
        """Try `setup` and `lock`, which make the worktree. Gives whether there is one."""
        setup = " && ".join(step.command for step in self._of("setup"))
        usual = " && ".join(step.command for step in self._of("lock"))
        other = " && ".join(step.otherwise or step.command for step in self._of("lock"))
        self.on_start(setup or "a worktree")
        lock_fault = None
        for lock in dict.fromkeys([usual, other, ""]):
            fault = await baseline.try_setup(setup or None, lock or None)
            if "lock" not in baseline.faults:
                break
            lock_fault = baseline.faults.pop("lock")
        if setup or fault:
            self._note(_ended("setup", setup, fault))
        if usual and fault:
            self._note(Tried("lock", usual, "untried"))
        elif usual:
            self._note(_ended("lock", lock or other, None if lock else lock_fault))
        return not fault

    async def _try(self, step: Step, baseline: Baseline) -> Tried:
        if step.tool in self._left_out:  # To see a check fail can take minutes.
            return Tried(step.setting, step.command, "skipped")
        self.on_start(step.command)
        tests = None
        if step.setting == "check":
            protect, junit = self.inputs.get("protect"), self.inputs.get("junit")
            fault = await baseline.try_check(step.command, protect=protect, junit=junit)
            tests = baseline.tests if baseline.tests.runners and not fault else None
        else:
            fault = await baseline.try_tool(step.setting, step.command)
        if fault and step.otherwise:
            return await self._try(step._replace(command=step.otherwise, otherwise=None), baseline)
        if fault and step.is_guess:
            if step.tool:
                self._left_out.add(step.tool)
            cause = _without_pointers(fault).partition("\n")[0]
            return Tried(step.setting, step.command, "skipped", cause)
        return _ended(step.setting, step.command, fault, tests)

    def _note(self, tried: Tried) -> None:
        self.tried.append(tried)
        self.on_end(tried)


def _ended(setting: str, command: str, fault: str | None, tests: Tests | None = None) -> Tried:
    if fault:
        return Tried(setting, command, "failed", _without_pointers(fault))
    return Tried(setting, command, "passed", tests=tests)


def _without_pointers(text: str) -> str:
    """A text that sends nobody to `creche logs` or `creche events`, since the run is not kept."""
    text = re.sub(r"\[[^][]*`creche (logs|events)`[^][]*\]", "[…]", text)
    return re.sub(r" `creche logs` shows [^.]*\.", "", text)


@contextlib.asynccontextmanager
async def _scratch_supervisor() -> AsyncIterator[Supervisor]:
    with tempfile.TemporaryDirectory(prefix="creche-init-") as home:
        async with open_unconfigured(Path(home).resolve()) as supervisor:
            yield supervisor
