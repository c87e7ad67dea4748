"""`creche install` and `creche uninstall`."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from creche.actors.home import Home
from creche.hosts.agents.base.additions import Addition
from creche.hosts.agents.base.draft import Change, Draft
from creche.hosts.agents.base.launcher import RELAY_NAME, Launcher
from creche.hosts.agents.base.setup import Setup, Target
from creche.hosts.agents.registry import dialect_named, load_classes
from creche.hosts.install.launcher import write_hook
from creche.protocol.errors import CrecheError
from creche.protocol.record import Record

SETUPS: list[Setup] = [kind() for kind in load_classes("setup", Setup)]

_OUR_COMMAND = re.compile(rf"{re.escape(RELAY_NAME)}|\bcreche['\"]? hook\b")


class Report(Record, frozen=True):
    """What an install or an uninstall changed."""

    hosts: list[str]
    scope: str
    dry_run: bool
    changes: list[Change]
    approvals: dict[str, list[str]] = {}  # By host: what remains for the person to allow.


class _Receipts:
    """For each installation, what was there before that uninstalling would take for ours."""

    def __init__(self, launcher: Launcher, target: Target) -> None:
        self._draft = Draft()
        self._file = launcher.relay.with_name("installed.json")
        self._root = target.root
        self.all: dict[str, list[str]] = self._draft.document(self._file).get(())

    def key(self, setup: Setup) -> str:
        return f"{setup.name} in {self._root}"

    def save(self) -> None:
        self._draft.write(self._file, json.dumps(self.all, indent=2) if self.all else None)
        self._draft.save()


def install(names: Sequence[str], target: Target, home: Home, dry_run: bool = False) -> Report:
    """With no names, every host that is on PATH."""
    setups = named(names) or present(target)
    if not setups:
        programs = ", ".join(f"`{setup.program}`" for setup in SETUPS)
        raise CrecheError(
            f"None of {programs} is on PATH. Install one, or name it: "
            f"`creche install {SETUPS[0].name}`.",
            "not_found",
        )
    launcher, before, draft = Launcher(home), Draft(), Draft()
    receipts = _Receipts(launcher, target)
    for setup in setups:
        additions = setup.additions(target, launcher)
        theirs = [] if is_installed(setup, target) else _preexisting(additions, before)
        receipts.all.setdefault(receipts.key(setup), sorted(set(theirs)))
        for addition in additions:
            addition.add(draft)
    if not dry_run:
        write_hook(launcher)
        draft.save()
        receipts.save()
    approvals = {setup.name: setup.approvals(target) for setup in setups}
    return Report(list(approvals), target.scope, dry_run, draft.changes(), approvals)


def uninstall(names: Sequence[str], target: Target, home: Home, dry_run: bool = False) -> Report:
    """With no names, every host. Runs and their journals stay."""
    setups = named(names) or SETUPS
    launcher, draft = Launcher(home), Draft()
    receipts = _Receipts(launcher, target)
    staying = [setup for setup in SETUPS if setup not in setups and is_installed(setup, target)]
    shared = {addition.file for setup in staying for addition in setup.additions(target, launcher)}
    spared = {name for names in receipts.all.values() for name in names}
    hosts = [setup.name for setup in setups if is_installed(setup, target)]
    for setup in setups:
        receipts.all.pop(receipts.key(setup), None)
        for addition in setup.additions(target, launcher):
            if addition.file not in shared:
                addition.remove(draft, spared)
    changes = draft.changes()
    if not dry_run:
        draft.save()
        receipts.save()
        deleted = [Path(change.file) for change in changes if change.action == "delete"]
        _remove_empty_folders(deleted, spared | {str(target.root)})
        if not (receipts.all or staying):
            launcher.relay.unlink(missing_ok=True)
            launcher.python.unlink(missing_ok=True)
    return Report(hosts, target.scope, dry_run, changes)


def present(target: Target) -> list[Setup]:
    return [s for s in SETUPS if shutil.which(s.program, path=target.env.get("PATH", ""))]


def is_installed(setup: Setup, target: Target) -> bool:
    return RELAY_NAME in (Draft().read(setup.hook_files(target)[0]) or "")


def hook_commands(file: Path) -> list[str]:
    """The commands in a host's file that run Creche's hook, whoever wrote them."""
    hooks = Draft().document(file).get(("hooks",))
    return [text for text in _strings(hooks) if _OUR_COMMAND.search(text)]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def named(names: Sequence[str]) -> list[Setup]:
    wanted = {dialect_named(name).host.name for name in names}
    if "generic" in wanted:
        raise CrecheError(
            "A generic host has no settings that Creche knows. Give it `creche mcp` as an MCP "
            "server, and the output of `creche hook generic --print-command` as its stop hook."
        )
    return [setup for setup in SETUPS if setup.name in wanted]


def _preexisting(additions: Iterable[Addition], draft: Draft) -> Iterator[str]:
    for addition in additions:
        yield from addition.preexisting(draft)
        nearest = next(folder for folder in addition.file.parents if folder.is_dir())
        if not any(nearest.iterdir()):
            yield str(nearest)


def _remove_empty_folders(deleted: Iterable[Path], spared: set[str]) -> None:
    for file in deleted:
        with contextlib.suppress(OSError):  # The first that holds anything ends the climb.
            for folder in file.parents:
                if str(folder) in spared:
                    break
                folder.rmdir()
