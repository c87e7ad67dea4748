"""A person's settings file, edited in place so that its comments and layout stay."""

import contextlib
import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from creche.hosts.agents.base import jsonc
from creche.protocol.base.errors import CrecheError

Keys = tuple[str | int, ...]

_BOM = "\ufeff"
_SEPARATORS = re.compile(r"[\s,:]*")
_decode_at = json.JSONDecoder().raw_decode


class SettingsFile:
    """A settings file's text, edited by key so that the rest stays as it was."""

    def __init__(self, file: Path, text: str) -> None:
        self.file = file
        self._bom = _BOM if text.startswith(_BOM) else ""
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._text = text.removeprefix(_BOM)

    @staticmethod
    def parse(file: Path, text: str) -> "SettingsFile":
        document = _Toml(file, text) if file.suffix == ".toml" else _Json(file, text)
        try:
            whole = document.get(())
        except (ValueError, RecursionError) as error:
            raise refusal(file, f"cannot be parsed: {error}") from None
        if not isinstance(whole, dict):
            raise refusal(file, "does not hold an object")
        return document

    @property
    def text(self) -> str:
        return self._bom + self._text

    def get(self, keys: Keys) -> Any:
        """The value under `keys`, or None where there is nothing."""
        value = self._value()
        for key in keys:
            try:
                value = value[key]
            except (LookupError, TypeError):
                return None
        return value

    def put(self, keys: Keys, value: object) -> None:
        """Replace or add a member of a container that exists."""
        raise NotImplementedError

    def delete(self, keys: Keys) -> None:
        raise NotImplementedError

    def _value(self) -> Any:
        raise NotImplementedError


def refusal(file: Path, fault: str) -> CrecheError:
    """The error for a file that Creche cannot use. `fault` goes on from the file's name."""
    return CrecheError(f"{file} {fault}. Correct it and try again; nothing was changed.")


@dataclass(frozen=True)
class _Span:
    """Where one member of an object or a list lies in the text."""

    key: str | int
    start: int
    value_start: int
    end: int


class _Json(SettingsFile):
    """JSON with comments, which some hosts allow."""

    def put(self, keys: Keys, value: object) -> None:
        if not jsonc.blank_comments(self._text).strip():
            self._text += "{}" + self._newline
        opening, members, closing = self._container(keys[:-1])
        outer = self._indent_at(opening)
        indent = self._indent_at(members[-1].start) if members else outer + self._indent_unit()
        written = json.dumps(value, indent=self._indent_unit(), ensure_ascii=False)
        written = written.replace("\n", self._newline + indent)
        if any(member.key == keys[-1] for member in members):
            present = _member(members, keys[-1])
            self._splice(present.value_start, present.end, written)
            return
        if isinstance(keys[-1], str):
            written = f"{json.dumps(keys[-1])}: {written}"
        end = len(self._text[:closing].rstrip())  # After any comment on the last member.
        is_tight = not members and end == closing
        tail = self._newline + outer if is_tight else ""
        self._splice(end, end, self._newline + indent + written + tail)
        if members:
            self._splice(members[-1].end, members[-1].end, ",")

    def delete(self, keys: Keys) -> None:
        opening, members, closing = self._container(keys[:-1])
        member = _member(members, keys[-1])
        bare = jsonc.blank_comments(self._text)
        start = len(self._text[: member.start].rstrip())
        follows_comment = bare[start - 1].isspace()
        if follows_comment and "\n" not in self._text[member.end : closing]:
            start = member.start  # What follows must not move onto the comment's line.
        cuts = [(start, member.end)]
        if len(members) > 1:
            before_comma = members[-2] if member is members[-1] else member
            comma = bare.index(",", before_comma.end)
            cuts.append((comma, comma + 1))
        elif start == opening + 1 and not self._text[member.end : closing].strip():
            cuts = [(start, closing)]
        for cut in sorted(cuts, reverse=True):
            self._splice(*cut, "")

    def _value(self) -> Any:
        return jsonc.loads(self._text)

    def _container(self, keys: Keys) -> tuple[int, list[_Span], int]:
        """The offset of a container's opening bracket, its members, and that of its closing one."""
        bare = jsonc.blank_comments(self._text)
        opening = bare.index("{")
        for key in keys:
            opening = _member(_members(bare, opening), key).value_start
        _, end = _decode_at(bare, opening)
        return opening, _members(bare, opening), end - 1

    def _indent_at(self, position: int) -> str:
        line = self._text[self._text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _indent_unit(self) -> str:
        indented_key = re.search(r'\n([ \t]+)"', self._text)
        return indented_key[1] if indented_key else "  "

    def _splice(self, start: int, end: int, text: str) -> None:
        self._text = self._text[:start] + text + self._text[end:]


def _members(bare: str, opening: int) -> list[_Span]:
    """The members of the container that opens at `opening`, in text without comments."""

    def skip(position: int) -> int:
        found = _SEPARATORS.match(bare, position)
        return found.end() if found else position

    members: list[_Span] = []
    start = skip(opening + 1)
    while bare[start] not in "]}":
        key = len(members)
        value_start = start
        if bare[opening] == "{":
            key, after_key = _decode_at(bare, start)
            value_start = skip(after_key)
        _, end = _decode_at(bare, value_start)
        members.append(_Span(key, start, value_start, end))
        start = skip(end)
    return members


def _member(members: list[_Span], key: str | int) -> _Span:
    """The member with this key. Of two, it is the last, which is the one that counts."""
    return next(member for member in reversed(members) if member.key == key)


class _Toml(SettingsFile):
    """TOML. Tables come and go as text, since tomlkit would move a neighbour's comments."""

    def put(self, keys: Keys, value: object) -> None:
        table = value
        for key in reversed(keys):
            table = {key: table}
        assert isinstance(table, dict)
        written = tomlkit.dumps(table)
        if not self._text:
            appended = written
        elif self._text.endswith("\n"):
            appended = f"{self._text}\n{written}"
        else:
            appended = f"{self._text}\n\n{written.rstrip()}"
        self._change(keys, appended, lambda parent: parent.update({keys[-1]: value}))

    def delete(self, keys: Keys) -> None:
        name = re.escape(".".join(map(str, keys)))
        # A header with the blank line before it, and its lines up to the last that holds a key.
        tables = rf"\n?(?:\n|\A)\[{name}[.\]].*(?:(?:\n[ \t]*(?:#.*)?)*\n[ \t]*[^\s#\[].*)*"
        cut = re.sub(tables, "", self._text.replace("\r\n", "\n"))
        self._change(keys, cut if cut.strip() else "", lambda parent: parent.pop(keys[-1]))

    def _value(self) -> Any:
        return tomllib.loads(self._text)

    def _change(self, keys: Keys, attempt: str, change: Callable[[Any], object]) -> None:
        """Keep `attempt`, or else tomlkit's edit, if it makes just this change."""
        wanted = self._value()
        edited = tomlkit.parse(self._text)
        parents: list[Any] = [wanted, edited]
        for parent in parents:
            for key in keys[:-1]:
                parent = parent[key]
            change(parent)
        for text in (attempt, tomlkit.dumps(edited)):
            with contextlib.suppress(tomllib.TOMLDecodeError):
                if tomllib.loads(text) == wanted:
                    self._text = re.sub(r"\r?\n", self._newline, text)
                    return
        raise refusal(self.file, f"needs `{keys[0]}` written as [tables], for Creche to edit it")
