"""The sandbox in which an ACP agent's whole program runs, since it may act without asking.

It must reach its model, and keep its conversations and its login. Where it keeps those is unknown,
so it may write wherever programs keep such things. It may not where a person keeps their work or
their programs, nor to what is named for another agent.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from creche.actors.home import Home
from creche.actors.system.contexts import ExecContext
from creche.actors.system.placeholders import Placeholders
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace.plain_paths import plain_home
from creche.hosts.agents import guarded
from creche.hosts.agents.base.dispatch.checkouts import checkouts_around
from creche.hosts.agents.base.dispatch.files import user_home
from creche.hosts.agents.base.host.dialect import Dialect
from creche.hosts.agents.registry import BUILT_IN

_STATE_IN_HOME = re.compile(r"\..+|Library|snap")
_NO_STATE = re.compile(r"\.(git|gitconfig|ssh|gnupg|profile|(bash|z)\w+)")
_NAMES_STATE = re.compile(r"\w+_(HOME|DIR)")  # As XDG_DATA_HOME does.
_MOST_MOUNTS = 500  # Each slows the start, so in a cluttered home only folders may get one.


def placeholders(context: ExecContext) -> Placeholders:
    """Those that `around_agent` may make."""
    is_writing = context.sandbox and context.sandbox.may_write(context.cwd)
    return guarded.placeholders(context) if is_writing else Placeholders()


def around_agent(context: ExecContext, names: Sequence[str]) -> Sandbox | None:
    """The task's sandbox, with the network and the agent's state. None if there is no sandbox.

    `names` are its own and the words of its command. They tell whether it is a built-in agent.
    """
    if not (context.sandbox and context.sandbox.is_enforced):
        return None
    home = user_home(context).resolve()
    entries = sorted(home.glob("*"), key=os.path.isfile)[:_MOST_MOUNTS]
    words = set(_words(" ".join(names)))
    others = {_short_name(dialect) for dialect in BUILT_IN} - words
    sandbox = context.sandbox
    if sandbox.may_write(context.cwd):
        # It would read a placeholder as its own settings, or as the `.env` that has its key.
        own = (dialect for dialect in BUILT_IN if _short_name(dialect) in words)
        spared = [".env", *(name for dialect in own for name in dialect.configuration)]
        sandbox = guarded.sandbox_of(context, without_placeholder=spared)
    sandbox = _closing(sandbox, _project(context))
    sandbox = _closing(sandbox, _programs_and_settings(context, home, {"git", *others}))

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


def _programs_and_settings(context: ExecContext, home: Path, programs: set[str]) -> list[Path]:
    """The folders on PATH, and what is named for these programs in the home or by a variable."""
    config = Path(context.env.get("XDG_CONFIG_HOME") or home / ".config")
    named = [(path.name, path) for path in (*home.glob(".*"), *config.glob("*"))]
    variables = filter(_NAMES_STATE.fullmatch, context.env)
    named += [(name, Path(context.env[name])) for name in variables]
    paths = [path for name, path in named if programs.intersection(_words(name)[:1])]
    paths += map(Path, os.get_exec_path(context.env))
    real = [path.resolve() for path in paths if path.is_absolute() and os.path.exists(path)]
    return [path for path in real if not home.is_relative_to(path)]


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.lower())


def _short_name(dialect: Dialect) -> str:
    return dialect.alias or dialect.host.name


def _is_state(name: str) -> bool:
    """Whether a program may keep its state under this name in the home."""
    return bool(_STATE_IN_HOME.fullmatch(name)) and not _NO_STATE.fullmatch(name)


def _project(context: ExecContext) -> list[Path]:
    """The task's folder and the run's, their checkouts and repositories, and other worktrees."""
    folders = [Path(folder).resolve() for folder in (context.cwd, context.workspace) if folder]
    checkouts = filter(None, [next(checkouts_around(folder), None) for folder in folders])
    worktrees = plain_home(Home.find(None, context.env)).path
    return [worktrees, *folders, *(path for checkout in checkouts for path in checkout)]
