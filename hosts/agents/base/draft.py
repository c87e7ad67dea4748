"""Changes to files, gathered in memory so that a refusal leaves every file as it was."""

import contextlib
import difflib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from creche.hosts.agents.base.documents import Document, refusal
from creche.protocol.errors import CrecheError
from creche.protocol.record import Record


class Change(Record, frozen=True):
    """What a draft does to one file."""

    file: str
    action: Literal["create", "edit", "delete"]
    diff: str


class Draft:
    """Files as they are, and as they will be once it is saved."""

    def __init__(self) -> None:
        self._before: dict[Path, str | None] = {}
        self._after: dict[Path, str | None] = {}

    def read(self, file: Path) -> str | None:
        """None for a file that does not exist."""
        if file not in self._after:
            self._before[file] = self._after[file] = _read(file)
        return self._after[file]

    def write(self, file: Path, text: str | None) -> None:
        self.read(file)
        self._after[file] = text

    def document(self, file: Path) -> Document:
        return Document.parse(file, self.read(file) or "")

    @contextlib.contextmanager
    def edit(self, file: Path) -> Iterator[Document]:
        document = self.document(file)
        yield document
        if document.text != (self.read(file) or ""):
            self.write(file, document.text)

    def changes(self) -> list[Change]:
        changes = []
        for file, before, after in self._changed():
            # No context lines, since a settings file can hold keys.
            old, new = (before or "").splitlines(), (after or "").splitlines()
            diff = "\n".join(list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:])
            if after is None:
                changes.append(Change(str(file), "delete", diff))
            else:
                changes.append(Change(str(file), "create" if before is None else "edit", diff))
        return changes

    def save(self) -> None:
        for file, _, _ in self._changed():
            target = file.resolve()
            folder = next(folder for folder in target.parents if folder.exists())
            for path in (folder, target):
                if path.exists() and not os.access(path, os.W_OK):
                    raise refusal(path, "is not writable")
        for file, _, after in self._changed():
            try:
                if after is None:
                    file.unlink()
                else:
                    replace_file(file, after)
            except OSError as error:
                remedy = "Correct that and run the command again."
                raise CrecheError(f"Cannot write {file}: {error.strerror}. {remedy}") from None

    def _changed(self) -> list[tuple[Path, str | None, str | None]]:
        states = ((file, self._before[file], after) for file, after in self._after.items())
        return [(file, before, after) for file, before, after in states if before != after]


def replace_file(file: Path, text: str) -> None:
    """All or nothing, keeping the file's mode and any link that leads to it."""
    target = file.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as stream:
            stream.write(text.encode())
            stream.flush()
            os.fsync(descriptor)
        if target.exists():
            os.chmod(temporary, stat.S_IMODE(target.stat().st_mode))
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _read(file: Path) -> str | None:
    try:
        return file.read_bytes().decode()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise refusal(file, f"cannot be read ({error.strerror})") from None
    except UnicodeDecodeError:
        raise refusal(file, "is not saved as UTF-8") from None
