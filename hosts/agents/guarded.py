"""Keeps an agent's commands out of `.creche` and agents' settings, whether those exist or not.

A sandbox can guard only what exists, so each that is missing gets a placeholder. That is what a
project's tools would expect under its name: an empty folder, an empty `.env`, or a JSON object.
"""

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.actors.system.placeholders import Placeholders, make_blank
from creche.actors.system.sandbox.policy import Sandbox, is_within
from creche.hosts.agents.base.dispatch.checkouts import checkouts_around
from creche.hosts.agents.registry import CONFIGURATION_NAMES

# A script for an agent that takes its key from the nearest `.env`, which a placeholder would hide.
PAST_BLANK_DOTENV = """\
{
  const fs = require("node:fs"), { existsSync } = fs;
  const isBlank = (status) => status.isDirectory() || status.size === 0;
  fs.existsSync = (path) =>
    existsSync(path) && !(String(path).endsWith("/.env") && isBlank(fs.statSync(path)));
  require("node:module").syncBuiltinESMExports();
}
"""
_NAMES = [name for name in CONFIGURATION_NAMES if name != ".git"]  # The policy sees to that one.
_EXAMPLES = ("example", "sample", "template", "dist")
_WILDCARD = re.compile(r"[][*?]")


def top_of(context: ExecContext) -> Path:
    """The outermost folder of the project that the task's commands may write to."""
    return Path(os.path.realpath(context.worktree or context.cwd))


def paths(context: ExecContext) -> list[Path]:
    """The settings in the task's folder, in the workspace's copy, and above those in a worktree."""
    top = top_of(context)
    cwd = Path(os.path.realpath(context.cwd))
    inner = [cwd]
    if context.worktree and context.workspace:
        workspace = Path(os.path.realpath(context.workspace))
        if theirs := next(checkouts_around(workspace), None):
            inner.append(top / workspace.relative_to(theirs.top))
    folders = {folder for start in inner for folder in (start, *start.parents)}
    folders = {folder for folder in folders if folder.is_relative_to(top) and folder.is_dir()}
    return [folder / name for folder in sorted(folders) for name in _NAMES]


def placeholders(context: ExecContext) -> Placeholders:
    """Those that `sandbox_of` may make, for the launch to claim."""
    settings = paths(context)
    files = [path for path in settings if _is_file(path)]
    folders = [str(path) for path in settings if path not in files]
    made = Placeholders(
        paths=[*folders, *(str(file.parent) for file in files)],
        read_only=list(map(str, files)),
        folders=folders,
    )
    if checkout := next(checkouts_around(top_of(context)), None):
        return made._replace(top=str(checkout.top), repository=str(checkout.repository))
    return made


def sandbox_of(context: ExecContext, without_placeholder: Sequence[str] = ()) -> Sandbox:
    """The task's policy at `edit`, with the settings guarded. It makes their placeholders."""
    sandbox = _policy(context)
    settings = paths(context)
    for path in settings:
        is_spared = any(map(path.match, without_placeholder)) or _has_example(path)
        if not is_spared and os.path.realpath(path) == str(path):  # None is made through a link.
            _make_placeholder(path)
    sandbox = sandbox.guarding(*settings)
    # Or a command could rename `.github`, and make another. A mount cannot be renamed.
    top = top_of(context)
    parents = {parent for path in settings for parent in path.parents if top in parent.parents}
    return sandbox.allowing(*filter(sandbox.may_write, sorted(parents)))


def expressible(sandbox: Sandbox, cwd: str) -> Sandbox:
    """As much of a policy as an agent's own settings can say, which is never more open.

    They would make a placeholder for a missing path, and take a name such as `[id]` for a pattern.
    A path in the task's folder can be given from there.
    """

    def is_plain(path: str) -> bool:
        return not _WILDCARD.search(path.removeprefix(cwd) if is_within(path, cwd) else path)

    read_only = list(filter(os.path.exists, sandbox.read_only))
    lost = [path for path in read_only if not is_plain(path)]
    writable = [
        path
        for path in filter(is_plain, sandbox.writable)
        if os.path.exists(path) and not any(is_within(each, path) for each in lost)
    ]
    return replace(sandbox, writable=tuple(writable), read_only=tuple(filter(is_plain, read_only)))


def _policy(context: ExecContext) -> Sandbox:
    """The dispatch's policy. A caller that gives none gets the task's folder, less `.git`."""
    return context.sandbox or Sandbox().allowing(context.cwd).guarding(Path(context.cwd, ".git"))


def _has_example(path: Path) -> bool:
    """Whether it is a `.env` that the project expects to be made, perhaps by its tests."""
    return path.name == ".env" and any(os.path.exists(f"{path}.{kind}") for kind in _EXAMPLES)


def _is_file(path: Path) -> bool:
    """Whether its placeholder is a file. Tools that seek a `.env` upwards pass over a folder."""
    if path.name == ".env":
        above = (folder / path.name for folder in path.parent.parents)
        return not any(os.path.isfile(file) and os.path.getsize(file) for file in above)
    return bool(path.suffix)


def _make_placeholder(path: Path) -> None:
    with contextlib.suppress(OSError):  # It exists, or a command could not make it either.
        if _is_file(path):
            path.parent.mkdir(exist_ok=True)
            make_blank(path)
        else:
            path.mkdir(parents=True)
