"""Tries a project's commands one by one, as a night does before it pays an agent."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from creche import Context, Supervisor, Tests
from creche._init.project import Setting, Step
from creche._runtime.embedding import open_unconfigured
from creche.protocol.base.record import Record
from creche.work import Baseline


class Tried(Record, frozen=True):
    """How one step went, on the project's untouched files."""

    setting: str  # Or "hooks" or "commit", which no command stands for.
    command: str
    status: Literal["passed", "failed", "untried"]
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

    async def run(self, folder: Path) -> None:
        async with _scratch_supervisor() as supervisor:
            run = await supervisor.start(self._process, workspace=folder)
            await run.result()
            self.warnings = (await run.view()).warnings

    async def _process(self, _: None, ctx: Context) -> None:
        baseline = Baseline(ctx)
        setup = " && ".join(step.command for step in self.steps if step.setting == "setup")
        self.on_start(setup or "a worktree")
        fault = await baseline.try_setup(setup or None)
        if setup or fault:
            self._note(_ended("setup", setup, fault))
        for setting in get_args(Setting)[1:]:
            for step in (step for step in self.steps if step.setting == setting):
                untried = Tried(step.setting, step.command, "untried")
                self._note(untried if fault else await self._try(step, baseline))
        if fault := await baseline.try_landing(self.inputs.get("branch")):
            self._note(_ended("commit", "", fault))

    async def _try(self, step: Step, baseline: Baseline) -> Tried:
        self.on_start(step.command)
        tests = None
        if step.setting == "check":
            protect, junit = self.inputs.get("protect"), self.inputs.get("junit")
            fault = await baseline.try_check(step.command, protect=protect, junit=junit)
            tests = baseline.tests if baseline.tests.runners and not fault else None
        else:
            fault = await baseline.try_tool(step.setting, step.command)
        if fault and step.otherwise:
            return await self._try(Step(step.setting, step.otherwise), baseline)
        return _ended(step.setting, step.command, fault, tests)

    def _note(self, tried: Tried) -> None:
        self.tried.append(tried)
        self.on_end(tried)


def _ended(setting: str, command: str, fault: str | None, tests: Tests | None = None) -> Tried:
    return Tried(setting, command, "failed" if fault else "passed", fault, tests)


@contextlib.asynccontextmanager
async def _scratch_supervisor() -> AsyncIterator[Supervisor]:
    with tempfile.TemporaryDirectory(prefix="creche-init-") as home:
        async with open_unconfigured(Path(home).resolve()) as supervisor:
            yield supervisor
