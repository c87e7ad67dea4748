"""Changes to files, gathered in memory and then made all together, or not at all."""

import contextlib
import difflib
import os
import stat
import tempfile
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from creche.hosts.agents.base.install.settings_file import SettingsFile, refusal
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Record


class DraftChange(Record, frozen=True):
    """What a draft does to one file."""

    file: str
    action: Literal["create", "edit", "delete"]
    diff: str


@dataclass
class _File:
    """One file, however many links lead to it. A text is None where the file does not exist."""

    name: Path  # As it was first asked for.
    before: str | None
    after: str | None


class SettingsDraft:
    """Files as they are, and as they will be once it is saved."""

    def __init__(self) -> None:
        self._files: dict[Hashable, _File] = {}

    def read(self, file: Path) -> str | None:
        """The file's text as it will be, or None if it will not exist."""
        return self._open(file).after

    def write(self, file: Path, text: str | None) -> None:
        """Set the text that the file will have. None deletes it."""
        self._open(file).after = text

    def document(self, file: Path) -> SettingsFile:
        return SettingsFile.parse(file, self.read(file) or "")

    @contextlib.contextmanager
    def edit(self, file: Path) -> Iterator[SettingsFile]:
        """The file as a document, whose edits become part of the draft."""
        document = self.document(file)
        yield document
        if document.text != (self.read(file) or ""):
            self.write(file, document.text)

    def changes(self) -> list[DraftChange]:
        return [_describe(file) for file in self._changed()]

    def save(self) -> None:
        """Make all the changes. If one fails, those before it are undone."""
        for file in self._changed():
            _require_writable(file.name)
        with contextlib.ExitStack() as undo:
            for file in self._changed():
                try:
                    _store(file.name, file.after)
                except OSError as error:
                    raise refusal(file.name, f"cannot be written ({error.strerror})") from None
                undo.callback(_restore, file)
            undo.pop_all()

    def _open(self, file: Path) -> _File:
        identity = identity_of(file)
        if identity not in self._files:
            text = _read(file)
            self._files[identity] = _File(file, before=text, after=text)
        return self._files[identity]

    def _changed(self) -> list[_File]:
        return [file for file in self._files.values() if file.before != file.after]


def read_setting(file: Path, *keys: str) -> Any:
    """What a settings file has under `keys`, or None. With no keys, all that it has."""
    return SettingsDraft().document(file).get(keys)


def is_hard_linked(file: Path) -> bool:
    return os.path.isfile(file) and file.stat().st_nlink > 1


def identity_of(file: Path) -> Hashable:
    """A key that is the same for every name of a file."""
    if is_hard_linked(file):
        return file.stat().st_dev, file.stat().st_ino
    return os.path.realpath(file)


def replace_file(file: Path, text: str, mode: int | None = None) -> None:
    """Write a file atomically. Without a `mode`, it keeps the one that it has."""
    file.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with open(descriptor, "wb") as stream:
            stream.write(text.encode())
            stream.flush()
            os.fsync(descriptor)
        if mode or file.exists():
            os.chmod(temporary, mode or stat.S_IMODE(file.stat().st_mode))
        os.replace(temporary, file)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _describe(file: _File) -> DraftChange:
    old_lines = (file.before or "").splitlines()
    new_lines = (file.after or "").splitlines()
    # No context lines, since a settings file can hold keys.
    lines = list(difflib.unified_diff(old_lines, new_lines, n=0, lineterm=""))
    diff = "\n".join(lines[2:])  # The first two are a header.
    if file.after is None:
        return DraftChange(str(file.name), "delete", diff)
    return DraftChange(str(file.name), "create" if file.before is None else "edit", diff)


def _store(file: Path, text: str | None) -> None:
    """Write the file, or delete it for None. Every link that leads to it stays."""
    target = Path(os.path.realpath(file))
    if text is None:
        target.unlink()
    elif is_hard_linked(target):
        before = target.read_bytes()
        try:
            _overwrite(target, text.encode())
        except OSError:
            _overwrite(target, before)
            raise
    else:
        replace_file(target, text)


def _overwrite(file: Path, data: bytes) -> None:
    """Write in place. It frees no space first, so on a full disk the old bytes still fit."""
    with file.open("r+b") as stream:
        stream.write(data)
        stream.truncate()


def _restore(file: _File) -> None:
    try:
        _store(file.name, file.before)
    except OSError as error:
        problem = f"A write failed, and {file.name} could not be put back: {error.strerror}."
        raise CrecheError(f"{problem} Correct that, and run the command again.") from None


def _require_writable(file: Path) -> None:
    target = Path(os.path.realpath(file))
    folder = next(folder for folder in target.parents if os.path.exists(folder))
    if not folder.is_dir():
        raise refusal(folder, "is not a folder")
    for path in (folder, target):
        if path.exists() and not os.access(path, os.W_OK):
            raise refusal(path, "is not writable")


def _read(file: Path) -> str | None:
    try:
        return file.read_bytes().decode()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise refusal(file, f"cannot be read ({error.strerror})") from None
    except UnicodeDecodeError:
        raise refusal(file, "is not saved as UTF-8") from None
