"""Lends a copy the virtualenv that Poetry, Pipenv or PDM finds by the path of its original."""

import dataclasses
import re
from pathlib import Path

import trio

from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.actors.workspace.guard.own_builds.overlays import overlay_of
from creche.actors.workspace.guard.own_builds.variables import stores
from creche.actors.workspace.guard.own_files.place import Place
from creche.protocol.journal.effects import ShellRequest

# How to ask each for a project's virtualenv. None of these makes one.
_QUESTIONS = {
    "poetry": "poetry env info --path",
    "pipenv": "pipenv --venv",
    "pdm": 'dirname "$(dirname "$(cat .pdm-python)")"',
}
_TOOL = re.compile(r"\b(poetry|pipenv|pdm) ")
_INSTALLS = re.compile(r"\b(poetry|pipenv|pdm|pip3?) [^\n;&|]*\b(install|sync|add|update)(?!\S)")
_SEEDS = ("pip-", "setuptools-", "wheel-")  # What even a new virtualenv has.


async def variables(
    place: Place, script: str, execute: Execute, context: ExecContext
) -> dict[str, str]:
    """What to add to the environment of `script`. `context` is the run's own."""
    tool = _TOOL.search(script)
    # A command that installs needs none.
    if not (tool and place.originals) or _INSTALLS.search(script) or context.env.get("VIRTUAL_ENV"):
        return {}
    for top in (place.top, *place.originals):
        folder = top / place.cwd.relative_to(place.top)
        venv = folder / ".venv"
        has_no_other = place.is_throwaway and top == place.top
        if folder.is_dir() and not (has_no_other or _has_packages(venv)):
            env = {} if top == place.originals[-1] else stores(top)
            question = ShellRequest(_QUESTIONS[tool[1]], env=env)
            there = dataclasses.replace(context, cwd=str(folder), log=lambda _: None)
            venv = folder / (await execute(question, there)).stdout.strip()
        if _has_packages(venv):
            lent = await trio.to_thread.run_sync(overlay_of, venv.resolve(), place.top)
            return {"VIRTUAL_ENV": str(lent)} if lent else {}
    return {}


def _has_packages(venv: Path) -> bool:
    packages = venv.glob("lib/python*/site-packages/*.dist-info")
    return any(not package.name.startswith(_SEEDS) for package in packages)
