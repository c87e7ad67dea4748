"""What Creche remembers of each installation, so that it takes back just what that one added."""

import os
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

import msgspec

from creche.hosts.agents.base.dispatch.files import contents
from creche.hosts.agents.base.install.additions import Addition, Rules, place_name
from creche.hosts.agents.base.install.draft import SettingsDraft, identity_of
from creche.hosts.agents.base.install.launcher import Launcher, hosts_in
from creche.hosts.agents.base.install.settings_file import refusal
from creche.hosts.agents.base.install.setup import Setup, Target
from creche.protocol.base.record import Record


class Receipt(Record, frozen=True):
    """One host in one profile or project. Its lists name places in files, and folders."""

    theirs: list[str]  # What was there before, and would pass for ours.
    uses: list[str] = []  # Another installation may use the same.
    host: str = ""
    root: str = ""  # The home folder, or the project.
    hook_file: str = ""

    def is_of(self, setup: Setup, target: Target) -> bool:
        """Whether this is the receipt of that host at that target.

        A link may lead to the root. But two profiles whose settings are linked are still two.
        """
        return (
            self.host == setup.name
            and os.path.realpath(self.root) == os.path.realpath(target.root)
            and os.path.relpath(self.hook_file, self.root)
            == os.path.relpath(setup.hook_files(target)[0], target.root)
        )

    @property
    def is_in_use(self) -> bool:
        return os.path.isdir(self.root) and self.host in _hooked_hosts(Path(self.hook_file))


class Receipts:
    """The receipts in one home. They are saved with the draft that holds the changes."""

    def __init__(self, launcher: Launcher, draft: SettingsDraft) -> None:
        self.file = launcher.relay.with_name("installed.json")
        self._draft = draft
        try:
            # Up to 0.2.0 a receipt was only a list, and one served all of a host's profiles.
            stored = msgspec.json.decode(
                draft.read(self.file) or "{}", type=dict[str, Receipt | list[str]]
            )
        except msgspec.DecodeError as error:
            raise refusal(self.file, f"is damaged ({error}), and may be deleted") from None
        self._all = {
            key: Receipt(theirs=value) if isinstance(value, list) else value
            for key, value in stored.items()
        }

    def add(self, setup: Setup, target: Target, additions: list[Addition]) -> None:
        """Record an installation. Call it before the files change."""
        used = {_resolved(name) for receipt in self._all.values() for name in receipt.uses}
        names = [place_name(addition.file, addition.keys) for addition in additions]
        was_installed = is_installed(setup, target)
        # What an earlier install added must not be taken for the person's own.
        fresh = (
            addition
            for addition, name in zip(additions, names, strict=True)
            if not (was_installed and (name in used or isinstance(addition, Rules)))
        )
        theirs = set(_preexisting(fresh, SettingsDraft()))
        theirs.update(self._take(setup, target))
        root = str(target.root)
        hook_file = str(setup.hook_files(target)[0])
        receipt = Receipt(
            theirs=sorted(theirs), uses=names, host=setup.name, root=root, hook_file=hook_file
        )
        self._all[f"{setup.name} in {root}, with {hook_file}"] = receipt
        self._save()

    def remove(self, setup: Setup, target: Target) -> None:
        """Forget an installation."""
        theirs = self._take(setup, target)
        for key, other in self._all.items():  # The last to use a file must know what to keep.
            files = {_resolved(name).partition("#")[0] for name in other.uses}
            shared = {name for name in theirs if any(_concerns(name, file) for file in files)}
            self._all[key] = msgspec.structs.replace(other, theirs=sorted({*other.theirs, *shared}))
        self._save()

    def preserved(self) -> set[str]:
        """The names of the places and folders that were there before Creche, and must stay."""
        return {_resolved(name) for receipt in self._all.values() for name in receipt.theirs}

    def users(self) -> dict[Hashable, str]:
        """For each `place_identity` that an installation still uses, which one that is."""
        return {
            _identity(name): f"{receipt.host} ({receipt.root}, with {receipt.hook_file})"
            for receipt in self._all.values()
            if receipt.is_in_use
            for name in receipt.uses
        }

    def _take(self, setup: Setup, target: Target) -> list[str]:
        """Remove the installation's receipt, and give what it lists as the person's own."""
        keys = [key for key, receipt in self._all.items() if receipt.is_of(setup, target)]
        if not keys and is_installed(setup, target):
            key_of_list = f"{setup.name} in {target.root}"  # As up to 0.2.0.
            keys = [key_of_list] if key_of_list in self._all else []
        return [name for key in keys for name in self._all.pop(key).theirs]

    def _save(self) -> None:
        text = msgspec.json.format(msgspec.json.encode(self._all)).decode()
        self._draft.write(self.file, text if self._all else None)


def is_installed(setup: Setup, target: Target) -> bool:
    return setup.name in _hooked_hosts(setup.hook_files(target)[0])


def _hooked_hosts(file: Path) -> set[str]:
    return hosts_in(contents(file).decode(errors="replace"))


def place_identity(addition: Addition) -> Hashable:
    """A key for the place that an addition takes, the same by every name of its file."""
    return _identity(place_name(addition.file, addition.keys))


def _identity(name: str) -> Hashable:
    file, _, keys = name.partition("#")
    return identity_of(Path(file)), keys


def _resolved(name: str) -> str:
    """A place's name with its links followed: the person may have moved the file since."""
    file, mark, keys = name.partition("#")
    return os.path.realpath(file) + mark + keys


def _concerns(name: str, file: str) -> bool:
    """Whether `name` is a place in `file`, or a folder above it."""
    return Path(file).is_relative_to(_resolved(name).partition("#")[0])


def _preexisting(additions: Iterable[Addition], draft: SettingsDraft) -> Iterator[str]:
    for addition in additions:
        yield from addition.preexisting(draft)
        nearest = next(folder for folder in addition.file.parents if os.path.isdir(folder))
        if not any(nearest.iterdir()):
            yield str(nearest)
