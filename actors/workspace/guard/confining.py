"""Runs a worktree's check in the tightest sandbox in which the project's own tests work.

    closed      it has a loopback of its own, and writes only to its worktree
    network     it also has the machine's network, as for a database
    outside     it has no sandbox

The level is settled once for each check of a run and its children, by trials of the files that the
worktree began with. So nothing that an author writes can open the sandbox.
"""

import dataclasses
import os
from pathlib import Path
from typing import Literal

from creche.actors.system.sandbox import probe
from creche.actors.system.sandbox.policy import SETTINGS, Sandbox
from creche.actors.workspace.guard import checks
from creche.actors.workspace.guard.checks import Warnings
from creche.actors.workspace.guard.memory import command_of, record_of
from creche.actors.workspace.guard.trying import Trier
from creche.actors.workspace.records import load, save
from creche.protocol.base.errors import TaskTimeout
from creche.protocol.guard.trials import Trial, does_better
from creche.protocol.journal.changes import Snapshot
from creche.protocol.journal.sandbox_settings import SandboxSettings
from creche.protocol.journal.tasks import CheckResult

Level = Literal["closed", "network", "outside"]
_HOW_IT_RAN = {
    "network": (
        "it needs this machine's network, as for a database or a download. So its sandbox has "
        "that, and checks take turns. Authors' own commands lack it, unless you set "
        f"`network = true` {SETTINGS}."
    ),
    "outside": (
        "it works only outside the sandbox. So it runs there, with the code that agents write, and "
        "checks take turns. If it writes to a folder outside the project, add that to `writable` "
        f"{SETTINGS}. `creche logs` shows how it failed."
    ),
}


@dataclasses.dataclass(frozen=True)
class ConfinedCheck:
    """One check in a worktree."""

    trier: Trier
    sandbox: Sandbox  # As the project's settings have it.
    settings: SandboxSettings | None
    since: Snapshot | None
    base: Snapshot | None  # The worktree, before any work.

    async def run(self) -> tuple[CheckResult, Warnings]:
        if not self.sandbox.is_enforced:
            result, warnings = await self._check("outside")
            return result, (*self._once(await self._lack()), *warnings)
        if self._level is None:
            try:
                result, warnings = await self._check("closed")
            except TaskTimeout:  # It may have waited for a server that it cannot reach.
                if not await self._settle():
                    raise
            else:
                if result.ok and not (result.tests.failed_before or result.tests.skipped):
                    self._keep(self._level or "closed")
                    return result, warnings
                if not await self._settle():
                    return result, warnings
        level = self._level or "closed"
        result, warnings = await self._check(level)
        return result, (*self._once(_HOW_IT_RAN.get(level)), *warnings)

    async def _check(self, level: Level) -> tuple[CheckResult, Warnings]:
        return await checks.check(self._at(level), self.since)

    def _at(self, level: Level) -> Trier:
        with_network = dataclasses.replace(self.sandbox, network=True)
        sandboxes = {"closed": self.sandbox, "network": with_network, "outside": None}
        return self.trier.within(sandboxes[level])

    async def _settle(self) -> bool:
        """Settle the level. Gives whether the check may do better now than it has done."""
        async with self.trier.git.lock(str(self._record)):
            if self._level:
                return self._level != "closed"
            level, trial = await self._best()
            if trial is None or level == "closed":
                self._keep("closed")
                return False
            # A test may be flaky, or the network may only have filled a cache.
            again = await self._try_base("closed", earlier=trial, is_again=True)
            is_needed = again is None or self._does_better(trial, again)
            self._keep(level if is_needed else "closed")
            return True

    async def _best(self) -> tuple[Level, Trial | None]:
        """The tightest level at which the base does best. A test may skip for want of a server."""
        level: Level = "closed"
        best = await self._try_base(level)
        if best is None or (self.settings and self.settings.network is False):
            return level, best
        if not self.sandbox.network and (not best.has_passed or best.results.named("skipped")):
            trial = await self._try_base("network", earlier=best)
            if trial and self._does_better(trial, best):
                level = "network"
                best = trial
        if not best.has_passed:
            trial = await self._try_base("outside", earlier=best)
            if trial and does_better(trial, best):
                return "outside", trial
        return level, best

    def _does_better(self, trial: Trial, closed: Trial) -> bool:
        """Of two that fail alike, as before a bug is fixed, one that reaches its server does."""
        is_cut_off = self.sandbox.may_have_cut_off
        gets_through = is_cut_off(closed.complaints) and not is_cut_off(trial.complaints)
        return does_better(trial, closed) or (gets_through and not does_better(closed, trial))

    async def _try_base(
        self, level: Level, *, earlier: Trial | None = None, is_again: bool = False
    ) -> Trial | None:
        if self.base is None:
            return None
        trier = self._at(level)
        if level != "closed":
            how = "with the network" if level == "network" else "outside the sandbox"
            trier.say(f"To see whether the sandbox is in the way, the next trial is {how}.")
        return await checks.try_start(trier, self.base, earlier=earlier, is_again=is_again)

    async def _lack(self) -> str | None:
        """Why there is no sandbox, unless the project wants none."""
        lack = await probe.lack(self.trier.git.context) if self.settings else None
        return (
            lack and f"it ran with no sandbox, and checks take turns: {lack.cause}. {lack.remedy}"
        )

    @property
    def _record(self) -> Path:
        request = self.trier.request
        top = self.base.top if self.base else "/"
        command = command_of(request, top, os.path.relpath(self.trier.top, top))
        git = self.trier.git
        of_root = dataclasses.replace(git, run_id=git.root_id)
        return record_of(of_root, ["level", command, self.sandbox.network])

    @property
    def _level(self) -> Level | None:
        return load(self._record, Level)  # type: ignore[arg-type]

    def _keep(self, level: Level) -> None:
        save(self._record, level)

    def _once(self, warning: str | None) -> Warnings:
        """The warning, unless the run has had it."""
        record = record_of(self.trier.git, ["warned", warning])
        if warning is None or record.exists():
            return ()
        save(record, True)
        return (warning,)
