"""What Creche remembers of each installation, so that it takes back just what that one added."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from creche.hosts.agents.base.additions import Addition, name_of
from creche.hosts.agents.base.documents import refusal
from creche.hosts.agents.base.draft import Draft
from creche.hosts.agents.base.launcher import Launcher, hosts_in
from creche.hosts.agents.base.program import contents
from creche.hosts.agents.base.setup import Setup, Target
from creche.protocol.record import Record


class Receipt(Record, frozen=True):
    """One host in one profile or project. Its lists name places in files, and folders."""

    theirs: list[str]  # What was there before, and would pass for ours.
    uses: list[str] = []  # Another installation may use the same.
    host: str = ""
    hook_file: str = ""


class Receipts:
    """They are saved with the draft that holds the installation's changes."""

    def __init__(self, launcher: Launcher, draft: Draft) -> None:
        self.file = launcher.relay.with_name("installed.json")
        self._draft = draft
        try:
            # Up to 0.2.0 a receipt was only a list, and one served all of a host's profiles.
            stored = msgspec.json.decode(
                draft.read(self.file) or "{}", type=dict[str, Receipt | list[str]]
            )
        except msgspec.DecodeError as error:
            raise refusal(self.file, f"is damaged ({error}), and may be deleted") from None
        self._all = {k: Receipt(v) if isinstance(v, list) else v for k, v in stored.items()}

    def add(self, setup: Setup, target: Target, additions: list[Addition]) -> None:
        """Call it before the files change."""
        before, hook_file = Draft(), setup.hook_files(target)[0]
        theirs = [] if is_installed(setup, target) else _preexisting(additions, before)
        theirs = sorted({*theirs, *self._take(setup, target)})
        uses = [name_of(addition.file, addition.keys) for addition in additions]
        self._all[_key(setup, target)] = Receipt(theirs, uses, setup.name, str(hook_file))
        self._save()

    def remove(self, setup: Setup, target: Target) -> None:
        theirs = self._take(setup, target)
        for key, other in self._all.items():  # The last to use a file must know what to spare.
            files = {_real(name).partition("#")[0] for name in other.uses}
            shared = {name for name in theirs if any(_concerns(name, file) for file in files)}
            self._all[key] = msgspec.structs.replace(other, theirs=sorted({*other.theirs, *shared}))
        self._save()

    def spared(self) -> set[str]:
        return {_real(name) for receipt in self._all.values() for name in receipt.theirs}

    def users(self) -> dict[str, str]:
        """For each place that an installation still uses, which one that is."""
        return {
            _real(name): f"{receipt.host} in {Path(receipt.hook_file).parent}"
            for receipt in self._all.values()
            if receipt.uses and _has_hooks(receipt.host, Path(receipt.hook_file))
            for name in receipt.uses
        }

    def _take(self, setup: Setup, target: Target) -> list[str]:
        receipt = self._all.pop(_key(setup, target), None)
        if not receipt and is_installed(setup, target):
            receipt = self._all.pop(f"{setup.name} in {target.root}", None)
        return receipt.theirs if receipt else []

    def _save(self) -> None:
        text = msgspec.json.format(msgspec.json.encode(self._all)).decode()
        self._draft.write(self.file, text if self._all else None)


def is_installed(setup: Setup, target: Target) -> bool:
    return _has_hooks(setup.name, setup.hook_files(target)[0])


def _has_hooks(host: str, file: Path) -> bool:
    return host in hosts_in(contents(file).decode(errors="replace"))


def _key(setup: Setup, target: Target) -> str:
    return f"{setup.name} in {target.root}, with {setup.hook_files(target)[0]}"


def _real(name: str) -> str:
    """The person may have moved the file since, and left a link."""
    file, mark, keys = name.partition("#")
    return os.path.realpath(file) + mark + keys


def _concerns(name: str, file: str) -> bool:
    return Path(file).is_relative_to(_real(name).partition("#")[0])


def _preexisting(additions: Iterable[Addition], draft: Draft) -> Iterator[str]:
    for addition in additions:
        yield from addition.preexisting(draft)
        nearest = next(folder for folder in addition.file.parents if os.path.isdir(folder))
        if not any(nearest.iterdir()):
            yield str(nearest)
