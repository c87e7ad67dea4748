"""The brief and the lint, in the surroundings of whoever calls: the CLI or a host's model."""

import os

from creche._authoring.brief import brief
from creche._authoring.lint import linter
from creche._authoring.lint.findings import LintFault, LintReport
from creche._authoring.lint.imports import Surroundings
from creche._runtime.effective_inputs import effective_inputs
from creche.actors.home import Home
from creche.actors.project_settings import settings_file
from creche.hosts.agents.loader import discover
from creche.hosts.config import load_settings
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.parties import Discovery
from creche.protocol.wire import Caller


async def agents_for(home: Home, caller: Caller) -> Discovery:
    return await discover(home, caller.workspace or ".", caller.env or {})


async def brief_for(home: Home, caller: Caller) -> str:
    return brief(caller.host, await agents_for(home, caller), caller.workspace or ".")


async def lint_for(home: Home, caller: Caller, process: str) -> LintReport:
    workspace = os.path.realpath(caller.workspace or ".")
    source = linter.source_of(process, workspace)
    agents = await agents_for(home, caller) if linter.names_agents(source) else Discovery()
    env = {**(caller.env or {}), **load_settings(home).added_env(workspace)}
    python_path = tuple(folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder)
    report = linter.lint(source, agents, Surroundings(workspace, home, python_path))
    if report.ok and (fault := _fault_in_settings(process, workspace)):
        return LintReport(ok=False, faults=[*report.faults, fault])
    return report


def _fault_in_settings(process: str, workspace: str) -> LintFault | None:
    """What in the project's settings would keep the process from starting."""
    if file := settings_file(workspace):
        try:
            effective_inputs(process, None, workspace, may_lack=True)
        except CrecheError as error:
            return LintFault(str(file), 1, "error", str(error).removeprefix(f"{file}: "))
    return None
