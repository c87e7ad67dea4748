"""A check tests the files of the checkout that it runs in, or it does not pass.

What is installed may lead elsewhere: to the checkout that this one is a copy of, or to the files
as they once were. It is led back where that can be done, and no install of the person's is changed.

    Python's imports               `redirect/`, which runs in the project's own Python
    a Python out of its reach      `unreached.py`
    Python's stale bytecode        `bytecode.py`
    a virtualenv found by path     `environments.py`
    links in `node_modules`        `node_links.py`
    the project's programs on PATH here
"""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

import trio
from msgspec.structs import replace

from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.actors.workspace.files import scratch
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.guard import redirection
from creche.actors.workspace.guard.commands import scripts
from creche.actors.workspace.guard.own_builds import overlays
from creche.actors.workspace.guard.own_builds.entering import replace_links
from creche.actors.workspace.guard.own_files import bytecode, environments, node_links, unreached
from creche.actors.workspace.guard.own_files.place import Place
from creche.actors.workspace.plain_paths import plain_records
from creche.protocol.base.errors import TaskFailed
from creche.protocol.guard.protected_paths import Protection
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult


async def run_on_own_files(
    request: ShellRequest, context: ExecContext, *, execute: Execute, git: Git, is_throwaway: bool
) -> ShellResult:
    """Run a check's command. Raises TaskFailed if it has tested other files.

    It is for `execute` to have Python run our `sitecustomize`.
    """
    env = {**context.env, **request.env}
    cwd = Path(context.cwd, request.cwd or "").resolve()
    if not cwd.is_dir():
        return await execute(request, context)  # Which says so.
    place = await _place_around(git, cwd, env, is_throwaway)
    behind = scripts.behind(request.line, cwd)
    script = f"{request.line}\n{behind}"
    if place.originals:
        await replace_links(git, [place.top, *place.originals])
    await trio.to_thread.run_sync(node_links.mend, place)
    await trio.to_thread.run_sync(bytecode.drop_stale, place)

    async with scratch(plain_records(git.home, git.run_id)) as temp:
        added = redirection.into([place.top, *place.originals])
        added |= {"CRECHE_NOTES": str(temp), "CRECHE_CHECK_BEGAN": str(time.time())}
        added |= await environments.variables(place, script, execute, git.context)
        added |= _own_programs(place, script, env.get("PATH", ""), temp / "bin")
        command = overlays.in_command(request.command, env)
        request_with_ours = replace(request, command=command, env=request.env | added)
        result = await execute(request_with_ours, context.allowing(temp))
        # Only now, since the command may have installed afresh.
        problem = await trio.to_thread.run_sync(
            _problem, place, request.line, behind, env | added, temp
        )
    if problem:
        raise TaskFailed(f"The check would not test the files that it is meant to: {problem}")
    return result


async def _place_around(git: Git, cwd: Path, env: Mapping[str, str], is_throwaway: bool) -> Place:
    checkouts = redirection.checkouts_in(env)
    if not (checkouts and cwd.is_relative_to(checkouts[0])):
        tops = (folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists())
        checkouts = [next(tops, cwd)]
    top, *originals = checkouts
    files = await git.at(top).unignored(check=False) if (top / ".git").exists() else []
    return Place(top, originals, cwd, files, is_throwaway)


def _own_programs(place: Place, script: str, path: str, folder: Path) -> dict[str, str]:
    """Put first on PATH the place's programs that PATH has from an original, as by `npm link`."""
    if not place.originals:
        return {}
    for word in {word for word in scripts.words_of(script) if "/" not in word}:
        program = shutil.which(word, path=path)
        if program and (name := place.name_in_original(Path(program).resolve())) in place.files:
            folder.mkdir(exist_ok=True)
            (folder / word).symlink_to(f"{place.top}/{name}")
    return {"PATH": f"{folder}{os.pathsep}{path}"} if folder.exists() else {}


def _problem(
    place: Place, command: str, behind: str, env: Mapping[str, str], notes: Path
) -> str | None:
    """Why other files were tested. `notes` holds what the project's Python had to say."""
    refusal = notes / "refusal"
    if place.is_throwaway:
        # Its original has been vetted. Older code is only for comparison, but older tests must run.
        is_test = Protection(None, "", "./").is_test
        files = [name for name in place.files if is_test(name) or name.endswith("package.json")]
        place = place._replace(files=files)
    elif refusal.exists():
        return refusal.read_text("utf-8")
    was_reached = (notes / "reached").exists()
    out_of_reach = unreached.problem(place, command, behind, env, was_reached)
    return out_of_reach or node_links.problem(place)
