"""The sandbox in which an ACP agent's whole program runs, since it may act without asking.

It must reach its model, and keep its conversations and its login. Where it keeps those is unknown,
so it may write wherever programs keep such things, and nowhere that a person keeps their work.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

from creche.actors.home import Home
from creche.actors.system.contexts import ExecContext
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace.plain_paths import plain_home
from creche.hosts.agents.base.dispatch.checkouts import checkouts_around
from creche.hosts.agents.base.dispatch.files import user_home
from creche.hosts.agents.registry import CONFIGURATION_NAMES

_STATE_IN_HOME = re.compile(r"\..+|Library|snap")
_NO_STATE = re.compile(r"\.(git|gitconfig|ssh|gnupg|profile|(bash|z)\w+)")
_NAMES_STATE = re.compile(r"\w+_(HOME|DIR)")  # As XDG_DATA_HOME does.
_MOST_MOUNTS = 500  # Each slows the start, so in a cluttered home only folders may get one.


def around_agent(context: ExecContext) -> Sandbox | None:
    """The task's sandbox, with the network and the agent's state. None if there is no sandbox."""
    if not (context.sandbox and context.sandbox.is_enforced):
        return None
    home = user_home(context).resolve()
    entries = sorted(home.glob("*"), key=os.path.isfile)[:_MOST_MOUNTS]
    sandbox = context.sandbox.guarding(*(Path(context.cwd, name) for name in CONFIGURATION_NAMES))
    sandbox = _closing(sandbox, _project(context))

    # A project that is the whole home must still leave the agent its folders.
    closed = [folder for folder in sandbox.read_only if not home.is_relative_to(folder)]
    state = _state_folders(context, home, entries)
    opened = [folder for folder in state if not any(map(folder.is_relative_to, closed))]
    if not any(map(home.is_relative_to, sandbox.read_only)):
        opened.append(home)  # On its first run it makes its folder there.
    work = [entry for entry in entries if not (_is_state(entry.name) or entry.is_symlink())]
    return replace(_closing(sandbox, work).allowing(*opened), network=True)


def _closing(sandbox: Sandbox, paths: list[Path]) -> Sandbox:
    """The same, in which these stay read-only when a folder above them is opened."""
    return sandbox.guarding(*(path for path in paths if not sandbox.may_write(path)))


def _state_folders(context: ExecContext, home: Path, entries: list[Path]) -> list[Path]:
    """Where a program may keep its state: among the home's `entries`, or as a variable says."""
    paths = [entry for entry in entries if _is_state(entry.name)]
    paths += [Path(value) for name, value in context.env.items() if _NAMES_STATE.fullmatch(name)]
    folders = [path.resolve() for path in paths if path.is_absolute() and os.path.isdir(path)]
    return [folder for folder in folders if not home.is_relative_to(folder)]


def _is_state(name: str) -> bool:
    """Whether a program may keep its state under this name in the home."""
    return bool(_STATE_IN_HOME.fullmatch(name)) and not _NO_STATE.fullmatch(name)


def _project(context: ExecContext) -> list[Path]:
    """The task's folder and the run's, their checkouts and repositories, and other worktrees."""
    folders = [Path(folder).resolve() for folder in (context.cwd, context.workspace) if folder]
    checkouts = filter(None, [next(checkouts_around(folder), None) for folder in folders])
    worktrees = plain_home(Home.find(None, context.env)).path
    return [worktrees, *folders, *(path for checkout in checkouts for path in checkout)]
