"""A person's settings file, edited in place so that its comments and layout stay.

An edit is made in the text, which is then read again. Unless it holds the value that was meant, and
every comment that it had, the edit is refused.
"""

import contextlib
import functools
import json
import re
import tomllib
from collections import Counter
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
_LINE_END = re.compile(r"[ \t]*[\r\n]")
# A pattern matches these first, so that nothing inside one is taken for syntax.
_TOML_STRING_OR_COMMENT = (
    r'"""(?s:[^\\]|\\.)*?"{3,5}|"(?:[^"\\]|\\.)*"|' r"'''(?s:.*?)'{3,5}|'[^']*'|#[^\r\n]*"
)
# A first paragraph of comments, or else directives such as `#:schema`.
_TOML_PREAMBLE = re.compile(r"(#.*\n)+\r?\n|(#:.*\n)*")
_decode_at = json.JSONDecoder().raw_decode
_float = functools.cache(float)  # A `nan` equals only the very same object.


class SettingsFile:
    """A settings file's text, edited by key so that the rest stays as it was."""

    def __init__(self, file: Path, text: str) -> None:
        self.file = file
        self._bom = _BOM if text.startswith(_BOM) else ""
        # A file with both kinds of line ending keeps each where it is.
        is_all_crlf = 0 < text.count("\n") == text.count("\r\n")
        self._newline = "\r\n" if is_all_crlf else "\n"
        self._text = text.removeprefix(_BOM).replace(self._newline, "\n")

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
        return self._bom + self._text.replace("\n", self._newline)

    def get(self, keys: Keys) -> Any:
        """The value under `keys`, or None where there is nothing."""
        value = self._load(self._text)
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

    def _load(self, text: str) -> Any:
        raise NotImplementedError

    def _comments(self, text: str) -> list[str]:
        raise NotImplementedError

    def _lost_comments(self, text: str) -> list[str]:
        """The file's comments that `text` lacks."""
        lost = Counter(self._comments(self._text)) - Counter(self._comments(text))
        return list(lost.elements())

    def _is_faithful(self, text: str, meant: object) -> bool:
        """Whether `text` holds just the value that is meant, and all the file's comments."""
        with contextlib.suppress(ValueError):
            return self._load(text) == meant and not self._lost_comments(text)
        return False


def refusal(file: Path, fault: str) -> CrecheError:
    """The error for a file that Creche cannot use. `fault` goes on from the file's name."""
    return CrecheError(f"{file} {fault}. Correct it and try again; nothing was changed.")


def _parent(whole: Any, keys: Keys) -> Any:
    """The container in `whole` of what `keys` name."""
    for key in keys[:-1]:
        whole = whole[key]
    return whole


@dataclass(frozen=True)
class _Span:
    """Where one member of an object or a list lies in the text."""

    key: str | int
    start: int
    value_start: int
    end: int


class _Json(SettingsFile):
    """JSON with comments, which some hosts allow. `delete` takes back exactly what `put` adds."""

    def put(self, keys: Keys, value: object) -> None:
        if not jsonc.blank_comments(self._text).strip():
            is_in_line = self._text and not self._text.endswith("\n")
            self._text += "\n{}\n" if is_in_line else "{}\n"
        opening, members, closing = self._container(keys[:-1])
        outer = self._indent_at(opening)
        indent = self._indent_at(members[-1].start) if members else outer + self._indent_unit()
        new_line = "\n" + indent
        written = json.dumps(value, indent=self._indent_unit(), ensure_ascii=False)
        written = written.replace("\n", new_line)
        meant = self._load(self._text)
        parent = _parent(meant, keys)
        if present := _with_key(members, keys[-1]):
            parent[keys[-1]] = value
            old = present[-1]
            comments = jsonc.comments(self._text[old.value_start : old.end])
            self._edit(keys, meant, (old.value_start, old.end, new_line.join([*comments, written])))
            return
        if isinstance(keys[-1], str):
            parent[keys[-1]] = value
            written = f"{json.dumps(keys[-1])}: {written}"
        else:
            parent.append(value)
        if not self._text[opening + 1 : closing].strip():
            self._edit(keys, meant, (closing, closing, f"{new_line}{written}\n{outer}"))
            return
        end = len(self._text[:closing].rstrip(" \t\r\n"))  # After any comment on the last member.
        if line_end := _LINE_END.match(self._text, end):
            end = line_end.end() - 1
        comma = [(last.end, last.end, ",") for last in members[-1:]]
        self._edit(keys, meant, *comma, (end, end, new_line + written))

    def delete(self, keys: Keys) -> None:
        opening, members, closing = self._container(keys[:-1])
        *shadowed, member = _with_key(members, keys[-1])
        bare = jsonc.blank_comments(self._text)
        meant = self._load(self._text)
        del _parent(meant, keys)[keys[-1]]
        if shadowed:
            _parent(meant, keys)[keys[-1]] = _decode_at(bare, shadowed[-1].value_start)[0]
        start = _start_of_indent(self._text, member.start)
        end = member.end
        new_line = "\n" + self._indent_at(member.start)
        kept = "".join(new_line + comment for comment in jsonc.comments(self._text[start:end]))
        cuts = []
        if member is not members[-1]:
            comma = bare.index(",", end)
            if self._text[end:comma].strip():
                cuts.append((comma, comma + 1, ""))
            else:
                end = comma + 1
        elif len(members) > 1:
            comma = bare.index(",", members[-2].end)
            cuts.append((comma, comma + 1, ""))
        elif not (self._text[opening + 1 : start] + kept + self._text[end:closing]).strip():
            end = closing
        if _ends_in_comment(self._text[:start] + kept) and not _LINE_END.match(self._text, end):
            kept += new_line  # What follows must not move onto the comment's line.
        self._edit(keys, meant, *sorted([*cuts, (start, end, kept)]))

    def _load(self, text: str) -> Any:
        return jsonc.loads(text)

    def _comments(self, text: str) -> list[str]:
        return jsonc.comments(text)

    def _edit(self, keys: Keys, meant: object, *splices: tuple[int, int, str]) -> None:
        """Replace stretches of the text, each from its start to its end. They come in order."""
        text = self._text
        for start, end, new in reversed(splices):
            text = text[:start] + new + text[end:]
        if not self._is_faithful(text, meant):
            raise refusal(self.file, f"is laid out so that Creche cannot edit its `{keys[0]}`")
        self._text = text

    def _container(self, keys: Keys) -> tuple[int, list[_Span], int]:
        """The offset of a container's opening bracket, its members, and that of its closing one."""
        bare = jsonc.blank_comments(self._text)
        opening = bare.index("{")
        for key in keys:
            opening = _with_key(_members(bare, opening), key)[-1].value_start
        _, end = _decode_at(bare, opening)
        return opening, _members(bare, opening), end - 1

    def _indent_at(self, position: int) -> str:
        line = self._text[self._text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _indent_unit(self) -> str:
        indented_key = re.search(r'\n([ \t]+)"', self._text)
        return indented_key[1] if indented_key else "  "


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


def _with_key(members: list[_Span], key: str | int) -> list[_Span]:
    """The members that have this key. Of two, the last is the one that counts."""
    return [member for member in members if member.key == key]


def _start_of_indent(text: str, position: int) -> int:
    """Where the blanks before `position` begin, with the line break before them if there is one."""
    before = text[:position].rstrip(" \t")
    if before.endswith("\n"):
        before = before.removesuffix("\n").removesuffix("\r")
    return len(before)


def _ends_in_comment(text: str) -> bool:
    """Whether a comment would swallow what was added to `text`."""
    return not jsonc.blank_comments(text + ",").endswith(",")


class _Toml(SettingsFile):
    """TOML. Entries come and go as text, since tomlkit would move a neighbour's comments."""

    def put(self, keys: Keys, value: object) -> None:
        table = value
        for key in reversed(keys):
            table = {key: table}
        assert isinstance(table, dict)
        written = tomlkit.dumps(table)
        if not written.startswith("["):  # A key of no table comes before them all.
            attempt = _TOML_PREAMBLE.sub(
                lambda preamble: preamble[0] + written, self._text, count=1
            )
        elif not self._text:
            attempt = written
        elif self._text.endswith("\n"):
            attempt = f"{self._text}\n{written}"
        else:
            attempt = f"{self._text}\n\n{written.rstrip()}"
        self._change(keys, attempt, lambda parent: parent.update({keys[-1]: value}))

    def delete(self, keys: Keys) -> None:
        name = re.escape(".".join(map(str, keys)))
        # A header with the blank line before it, and its lines up to the last that holds a key.
        tables = rf"\n?(?:\n|\A)\[{name}[.\]].*(?:(?:\n[ \t\r]*(?:#.*)?)*\n[ \t]*[^\s#\[].*)*"
        line = rf"(?m:^){name} = .*\n"
        cut = re.sub(rf"({_TOML_STRING_OR_COMMENT})|{tables}|{line}", r"\1", self._text)
        if self._text.startswith("["):
            cut = cut.lstrip("\n")
        self._change(keys, cut, lambda parent: parent.pop(keys[-1]))

    def _load(self, text: str) -> Any:
        return tomllib.loads(text, parse_float=_float)

    def _comments(self, text: str) -> list[str]:
        found = re.findall(_TOML_STRING_OR_COMMENT, text)
        return [piece for piece in found if piece.startswith("#")]

    def _change(self, keys: Keys, attempt: str, change: Callable[[Any], object]) -> None:
        """Keep `attempt`, or else tomlkit's edit, if it makes just this change."""
        meant = self._load(self._text)
        edited = tomlkit.parse(self._text)
        change(_parent(meant, keys))
        change(_parent(edited, keys))
        for text in (attempt, tomlkit.dumps(edited)):
            if lost := self._lost_comments(text):  # They stood in what has gone.
                text = "\n".join([text.removesuffix("\n"), *lost, ""])
            if self._is_faithful(text, meant):
                self._text = text
                return
        raise refusal(self.file, f"needs `{keys[0]}` written as [tables], for Creche to edit it")
