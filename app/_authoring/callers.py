"""The brief and the lint, in the surroundings of whoever calls: the CLI or a host's model."""

import os

from creche._authoring.brief import brief
from creche._authoring.lint import linter
from creche._authoring.lint.findings import LintReport
from creche._authoring.lint.imports import Surroundings
from creche.actors.home import Home
from creche.hosts.agents.loader import discover
from creche.hosts.config import load_settings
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
    return linter.lint(source, agents, Surroundings(workspace, home, python_path))
