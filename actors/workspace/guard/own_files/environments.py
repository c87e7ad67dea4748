"""Gives a copy the virtualenv that Poetry, Pipenv or PDM finds by the path of its original."""

import dataclasses
import re
from pathlib import Path

from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.actors.workspace.guard.own_files.place import Place
from creche.protocol.journal.effects import ShellRequest

# How to ask each for a project's virtualenv. None of these makes one.
_QUESTIONS = {
    "poetry": "poetry env info --path",
    "pipenv": "pipenv --venv",
    "pdm": 'dirname "$(dirname "$(cat .pdm-python)")"',
}
# Where each keeps the virtualenvs that it makes.
_STORES = {"poetry": "POETRY_VIRTUALENVS_PATH", "pipenv": "WORKON_HOME", "hatch": "HATCH_DATA_DIR"}
_TOOL = re.compile(r"\b(poetry|pipenv|pdm|hatch) ")
_INSTALLS = re.compile(r"\b(poetry|pipenv|pdm|pip3?) [^\n;&|]*\b(install|sync|add|update)(?!\S)")
_SEEDS = ("pip-", "setuptools-", "wheel-")  # What even a new virtualenv has.


async def variables(
    place: Place, script: str, execute: Execute, context: ExecContext, scratch: Path
) -> dict[str, str]:
    """What to add to the environment of `script`. `context` is the run's own."""
    if not place.originals:
        return {}
    tools = _TOOL.findall(script)
    found = {}
    if place.is_throwaway:  # What they make for it is to go with it.
        found = {_STORES[tool]: str(scratch / tool) for tool in tools if tool in _STORES}
    question = next((_QUESTIONS[tool] for tool in tools if tool in _QUESTIONS), None)
    # A command that installs is lent nothing, since it would alter what it was lent.
    if not question or _INSTALLS.search(script) or context.env.get("VIRTUAL_ENV"):
        return found
    for top in (place.top, *place.originals):
        folder = top / place.cwd.relative_to(place.top)
        venv = folder / ".venv"
        has_no_other = place.is_throwaway and top == place.top
        if folder.is_dir() and not (has_no_other or _has_packages(venv)):
            there = dataclasses.replace(context, cwd=str(folder), log=lambda _: None)
            venv = folder / (await execute(ShellRequest(question), there)).stdout.strip()
        if _has_packages(venv):
            return found if top == place.top else found | {"VIRTUAL_ENV": str(venv)}
    return found


def _has_packages(venv: Path) -> bool:
    packages = venv.glob("lib/python*/site-packages/*.dist-info")
    return any(not package.name.startswith(_SEEDS) for package in packages)
