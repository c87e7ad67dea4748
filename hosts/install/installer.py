"""`creche install` and `creche uninstall`."""

import contextlib
import os
import re
import shutil
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path

from creche.actors.home import Home
from creche.hosts.agents.base.dispatch.files import contents
from creche.hosts.agents.base.install.additions import Addition, StatusLine
from creche.hosts.agents.base.install.draft import DraftChange, SettingsDraft, read_setting
from creche.hosts.agents.base.install.launcher import RELAY_NAME, Launcher, hosts_in
from creche.hosts.agents.base.install.settings_file import refusal
from creche.hosts.agents.base.install.setup import Setup, Target
from creche.hosts.agents.registry import dialect_named, load_classes
from creche.hosts.install.receipts import Receipts, is_installed, place_identity
from creche.hosts.install.relay_files import write_hook
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Record
from creche.protocol.present.phrases import counted

SETUPS: list[Setup] = [kind() for kind in load_classes("install", Setup)]

_OUR_COMMAND = re.compile(rf"{re.escape(RELAY_NAME)}|\bcreche['\"]? hook\b")


class InstallReport(Record, frozen=True):
    """What an install or an uninstall changed."""

    hosts: list[str]
    scope: str
    dry_run: bool
    changes: list[DraftChange]
    approvals: dict[str, list[str]] = {}  # By host: what remains for the person to allow.
    notes: list[str] = []  # What was left as it is, and why.


def install(
    names: Sequence[str],
    target: Target,
    home: Home,
    dry_run: bool = False,
    status_line: bool = False,
) -> InstallReport:
    """Add Creche to the hosts named, or else to every host that is on PATH."""
    setups = named(names) or present(target)
    if not setups:
        programs = ", ".join(f"`{setup.program}`" for setup in SETUPS)
        raise CrecheError(
            f"None of {programs} is on PATH. Install one, or name it: "
            f"`creche install {SETUPS[0].name}`.",
            "not_found",
        )
    launcher = Launcher(home)
    draft = SettingsDraft()
    receipts = Receipts(launcher, draft)
    notes = []
    for setup in setups:
        _require_own_hook_file(setup, target, draft)
        additions = setup.additions(target, launcher)
        line = setup.status_line(target, launcher)
        if line and line.is_there(draft):
            additions.append(line)  # It is kept up to date, asked for or not.
        elif status_line:
            if obstacle := _status_line_obstacle(setup, target, line, draft):
                notes.append(obstacle)
            elif line:
                additions.append(line)
        receipts.add(setup, target, additions)
        for addition in additions:
            addition.add(draft)
    for setup in setups:
        notes += _switched_off_notes(setup, target)
    if not dry_run:
        write_hook(launcher)
        draft.save()
    return InstallReport(
        hosts=[setup.name for setup in setups],
        scope=target.scope,
        dry_run=dry_run,
        changes=_changes(draft, receipts),
        approvals={setup.name: setup.approvals(target) for setup in setups},
        notes=notes,
    )


def uninstall(
    names: Sequence[str], target: Target, home: Home, dry_run: bool = False
) -> InstallReport:
    """Take Creche out of the hosts named, or else out of every host.

    Runs stay, and so does the relay, which a host in another profile may still use.
    """
    setups = named(names) or SETUPS
    launcher = Launcher(home)
    draft = SettingsDraft()
    receipts = Receipts(launcher, draft)
    preserved = receipts.preserved()
    installed = [setup.name for setup in setups if is_installed(setup, target)]
    for setup in setups:
        receipts.remove(setup, target)
    users = receipts.users() | _users_besides(setups, target, launcher)
    kept: dict[str, Path] = {}  # For each installation that stays, a file that it shares.
    for setup in setups:
        for addition in _all_additions(setup, target, launcher):
            if user := users.get(place_identity(addition)):
                if setup.name in installed:
                    kept.setdefault(user, addition.file)
            elif setup.name in installed or b"creche" in contents(addition.file):
                addition.remove(draft, preserved)  # Any other file need not even be valid.
    changes = _changes(draft, receipts)
    if not dry_run:
        draft.save()
        deleted = [Path(change.file) for change in changes if change.action == "delete"]
        _remove_empty_folders(deleted, preserved | _linked_folders(target, launcher))
    notes = [f"Kept {file}, and all else that {user} still uses." for user, file in kept.items()]
    engaged = list(home.bound.glob("[0-9]*"))
    if installed and engaged:
        notes.append(
            f"{counted(len(engaged), 'session')} had unfinished work, which a host without Creche "
            "is not held to. See `creche runs`."
        )
    return InstallReport(installed, target.scope, dry_run, changes, notes=notes)


def present(target: Target) -> list[Setup]:
    """The hosts that are on PATH."""
    path = target.env.get("PATH", "")
    return [setup for setup in SETUPS if shutil.which(setup.program, path=path)]


def hook_commands(file: Path) -> list[str]:
    """The commands in a host's file that run Creche's hook, whoever wrote them."""
    hooks = read_setting(file, "hooks")
    return [text for text in _strings(hooks) if _OUR_COMMAND.search(text)]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner)


def named(names: Sequence[str]) -> list[Setup]:
    """The hosts with these names or aliases."""
    wanted = {dialect_named(name).host.name for name in names}
    if "generic" in wanted:
        raise CrecheError(
            "A generic host has no settings that Creche knows. Give it `creche mcp` as an MCP "
            "server, and the output of `creche hook generic --print-command` as its stop hook."
        )
    return [setup for setup in SETUPS if setup.name in wanted]


def _all_additions(setup: Setup, target: Target, launcher: Launcher) -> list[Addition]:
    """All that an install may have added, with the status line."""
    additions = setup.additions(target, launcher)
    line = setup.status_line(target, launcher)
    return [*additions, line] if line else additions


def _users_besides(setups: list[Setup], target: Target, launcher: Launcher) -> dict[Hashable, str]:
    """Which other host uses each place at `target`. An installation may have lost its receipt."""
    return {
        place_identity(addition): other.name
        for other in SETUPS
        if other not in setups and is_installed(other, target)
        for addition in other.additions(target, launcher)
    }


def _require_own_hook_file(setup: Setup, target: Target, draft: SettingsDraft) -> None:
    file = setup.hook_files(target)[0]
    if others := hosts_in(draft.read(file) or "") - {setup.name}:
        problem = f"has Creche's hooks for {min(others)}, and {setup.name} needs a file of its own"
        raise refusal(file, problem)


def _status_line_obstacle(
    setup: Setup, target: Target, line: StatusLine | None, draft: SettingsDraft
) -> str | None:
    """Why Creche's status line cannot be added, or None if it can."""
    if not line:
        return f"{setup.name} has no status line that Creche can add in the {target.scope} scope."
    if not (theirs := line.theirs(draft)):
        return None
    return (
        f"{theirs} has a status line of your own, which stays. To add Creche's to it, have your "
        "command pass its stdin to `creche statusline`, and give it a `refreshInterval`."
    )


def _switched_off_notes(setup: Setup, target: Target) -> list[str]:
    try:
        faults = setup.switched_off(target)
    except CrecheError:
        return []  # A file that we need not write is no reason to refuse. The doctor names it.
    return [f"{setup.name}: {fault.problem}. {fault.fix}" for fault in faults]


def _changes(draft: SettingsDraft, receipts: Receipts) -> list[DraftChange]:
    return [change for change in draft.changes() if change.file != str(receipts.file)]


def _linked_folders(target: Target, launcher: Launcher) -> set[str]:
    """The folders that must stay even if empty: a host cannot write through a broken link."""
    files = (addition.file for setup in SETUPS for addition in setup.additions(target, launcher))
    links = {folder for file in files for folder in file.parents if os.path.islink(folder)}
    return set(map(os.path.realpath, {target.root, *links}))


def _remove_empty_folders(deleted: Iterable[Path], preserved: set[str]) -> None:
    for file in deleted:
        with contextlib.suppress(OSError):  # The first that holds anything ends the climb.
            for folder in file.parents:
                if os.path.realpath(folder) in preserved:
                    break
                if folder.exists():  # An earlier climb may have taken it.
                    folder.rmdir()
