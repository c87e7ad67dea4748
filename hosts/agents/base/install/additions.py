"""The kinds of thing that Creche adds to a host's files. Each has three methods.

`add` puts it in a draft. `preexisting` names what is there before that, and would later pass for
ours, such as an empty list. `remove` takes it back, except for those names, given as `preserved`.
"""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from creche.hosts.agents.base import jsonc
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.base.install.draft import SettingsDraft, is_hard_linked
from creche.hosts.agents.base.install.launcher import RELAY_NAME, is_status_command
from creche.hosts.agents.base.install.settings_file import Keys, SettingsFile, refusal

MARK = "Written by `creche install`"  # In each file that is all ours.
_BLANK = ("<blank>",)  # Stands for a JSON file that had not even an empty object.


@dataclass(frozen=True)
class OwnFile:
    """A file that is all ours, as `mark` in its text shows."""

    file: Path
    text: str
    mark: str
    keys = ()

    def add(self, draft: SettingsDraft) -> None:
        present = draft.read(self.file)
        if present and self.mark not in present:
            raise refusal(self.file, "is in the way, and was not written by `creche install`")
        draft.write(self.file, self.text)

    def remove(self, draft: SettingsDraft, preserved: Set[str]) -> None:
        if self.mark in (draft.read(self.file) or ""):
            draft.write(self.file, None)

    def preexisting(self, draft: SettingsDraft) -> Iterator[str]:
        yield from ()


@dataclass(frozen=True)
class OwnEntry:
    """An object under a key of ours. What a person adds to it stays until it is removed."""

    file: Path
    keys: Keys
    value: Json

    def add(self, draft: SettingsDraft) -> None:
        with draft.edit(self.file) as document:
            _merge(document, self.keys, self.value)

    def remove(self, draft: SettingsDraft, preserved: Set[str]) -> None:
        if draft.document(self.file).get(self.keys) is not None:
            _delete(draft, self.file, self.keys, preserved)

    def preexisting(self, draft: SettingsDraft) -> Iterator[str]:
        return _empty_along(draft, self.file, self.keys[:-1])


@dataclass(frozen=True)
class Default:
    """A value for a setting, unless the person has chosen one."""

    file: Path
    keys: Keys
    value: object

    def add(self, draft: SettingsDraft) -> None:
        with draft.edit(self.file) as document:
            if document.get(self.keys) is None:
                _put(document, self.keys, self.value)

    def remove(self, draft: SettingsDraft, preserved: Set[str]) -> None:
        is_as_written = draft.document(self.file).get(self.keys) == self.value
        if is_as_written and place_name(self.file, self.keys) not in preserved:
            _delete(draft, self.file, self.keys, preserved)

    def preexisting(self, draft: SettingsDraft) -> Iterator[str]:
        yield from _empty_along(draft, self.file, self.keys[:-1])
        if draft.document(self.file).get(self.keys) is not None:
            yield place_name(self.file, self.keys)


@dataclass(frozen=True)
class StatusLine:
    """The host's one status line. `others` are the files whose line this one would hide."""

    file: Path
    keys: Keys
    command: str
    others: Sequence[Path] = ()

    def theirs(self, draft: SettingsDraft) -> Path | None:
        """The file that has a line of the person's own, if any has."""
        lines = {file: draft.document(file).get(self.keys) for file in (self.file, *self.others)}
        return next((file for file, line in lines.items() if line and not _is_our_line(line)), None)

    def is_there(self, draft: SettingsDraft) -> bool:
        return _is_our_line(draft.document(self.file).get(self.keys))

    def add(self, draft: SettingsDraft) -> None:
        with draft.edit(self.file) as document:
            if self.is_there(draft):
                _merge(document, self.keys, {"command": self.command})
            else:  # A host refreshes it only at its own events otherwise, and a hold has none.
                line = {"type": "command", "command": self.command, "refreshInterval": 2}
                _put(document, self.keys, line)

    def remove(self, draft: SettingsDraft, preserved: Set[str]) -> None:
        if self.is_there(draft):
            _delete(draft, self.file, self.keys, preserved)

    def preexisting(self, draft: SettingsDraft) -> Iterator[str]:
        return _empty_along(draft, self.file, self.keys[:-1])


@dataclass(frozen=True)
class Rules:
    """Strings in a list that the person has too."""

    file: Path
    keys: Keys
    rules: Sequence[str]

    def add(self, draft: SettingsDraft) -> None:
        with draft.edit(self.file) as document:
            for rule in self.rules:
                if rule not in _list_at(document, self.keys):
                    _append(document, self.keys, rule)

    def remove(self, draft: SettingsDraft, preserved: Set[str]) -> None:
        for rule in self.rules:
            present = _list_at(draft.document(self.file), self.keys)
            if rule in present and place_name(self.file, (*self.keys, rule)) not in preserved:
                _delete(draft, self.file, (*self.keys, present.index(rule)), preserved)

    def preexisting(self, draft: SettingsDraft) -> Iterator[str]:
        yield from _empty_along(draft, self.file, self.keys)
        present = _list_at(draft.document(self.file), self.keys)
        for rule in self.rules:
            if rule in present:
                yield place_name(self.file, (*self.keys, rule))


@dataclass(frozen=True)
class HookGroups:
    """One group of handlers for each event, under `hooks`. Ours are those that run the relay."""

    file: Path
    groups: Mapping[str, Json]
    keys = ("hooks",)

    def add(self, draft: SettingsDraft) -> None:
        # In place, or at the end: a host may know a trusted hook by its position.
        places: set[Keys] = set()
        with draft.edit(self.file) as document:
            for event, group in self.groups.items():
                keys = ("hooks", event)
                present = _list_at(document, keys)
                index = next((i for i, g in enumerate(present) if _is_our_group(g)), len(present))
                if index == len(present):
                    _append(document, keys, group)
                elif present[index] != group:
                    document.put((*keys, index), group)
                places.add((*keys, index))
        self._remove_all_but(places, draft, frozenset())

    def remove(self, draft: SettingsDraft, preserved: Set[str]) -> None:
        self._remove_all_but(set(), draft, preserved)

    def preexisting(self, draft: SettingsDraft) -> Iterator[str]:
        for event in self.groups:
            yield from _empty_along(draft, self.file, ("hooks", event))

    def _remove_all_but(self, places: Set[Keys], draft: SettingsDraft, preserved: Set[str]) -> None:
        ours = list(_our_hooks(draft.document(self.file).get(("hooks",))))
        for keys in reversed(ours):  # So that no deletion moves a place that is still to come.
            if keys not in places:
                _delete(draft, self.file, keys, preserved)


Addition = OwnFile | OwnEntry | Default | StatusLine | Rules | HookGroups


def place_name(file: Path, keys: Keys) -> str:
    """A name for one place in a file, which is the same whichever links lead to it."""
    return "#".join(map(str, (os.path.realpath(file), *keys)))


def _our_hooks(events: object) -> Iterator[Keys]:
    """The place of each group that is all ours, and of our handlers in the other groups."""
    if not isinstance(events, dict):
        return
    for event, groups in events.items():
        if not isinstance(groups, list):
            continue
        for index, group in enumerate(groups):
            if _is_our_group(group):
                yield ("hooks", event, index)
                continue
            for position, handler in enumerate(_handlers(group)):
                if _is_our_handler(handler):
                    yield ("hooks", event, index, "hooks", position)


def _handlers(group: object) -> list[object]:
    handlers = group.get("hooks") if isinstance(group, dict) else None
    return handlers if isinstance(handlers, list) else []


def _is_our_handler(handler: object) -> bool:
    return isinstance(handler, dict) and RELAY_NAME in str(handler.get("command"))


def _is_our_group(group: object) -> bool:
    handlers = _handlers(group)
    return bool(handlers) and all(map(_is_our_handler, handlers))


def _is_our_line(line: object) -> bool:
    return isinstance(line, dict) and is_status_command(str(line.get("command")))


def _list_at(document: SettingsFile, keys: Keys) -> list[Any]:
    present = document.get(keys)
    if present is not None and not isinstance(present, list):
        raise _wrong_kind(document, keys, "a list")
    return present or []


def _wrong_kind(document: SettingsFile, keys: Keys, kind: str) -> Exception:
    return refusal(document.file, f"has a `{'.'.join(map(str, keys))}` that is not {kind}")


def _append(document: SettingsFile, keys: Keys, value: object) -> None:
    if (present := document.get(keys)) is None:
        _put(document, keys, [value])
    else:
        document.put((*keys, len(present)), value)


def _put(document: SettingsFile, keys: Keys, value: object) -> None:
    """Set a value, and make any objects that are missing on the way to it."""
    parent = document.get(keys[:-1])
    if parent is None:
        _put(document, keys[:-1], {keys[-1]: value})
    elif isinstance(parent, dict):
        document.put(keys, value)
    else:
        raise _wrong_kind(document, keys[:-1], "an object")


def _merge(document: SettingsFile, keys: Keys, value: object) -> None:
    """Set a value, and keep any other keys in the objects that are there."""
    present = document.get(keys)
    if isinstance(present, dict) and isinstance(value, dict):
        for key, inner in value.items():
            _merge(document, (*keys, key), inner)
    elif present != value:
        _put(document, keys, value)


def _delete(draft: SettingsDraft, file: Path, keys: Keys, preserved: Set[str]) -> None:
    """Delete a value, and each container that this leaves empty, up to the file itself."""
    with draft.edit(file) as document:
        while keys[:-1] and len(document.get(keys[:-1])) == 1:
            if place_name(file, keys[:-1]) in preserved:
                break
            keys = keys[:-1]
        document.delete(keys)
    text = document.text.rstrip()
    if place_name(file, _BLANK) in preserved and jsonc.blank_comments(text).endswith("{}"):
        draft.write(file, text.removesuffix("{}"))
        return
    is_empty = document.text.strip() in ("", "{}")
    if is_empty and place_name(file, ()) not in preserved and not is_hard_linked(file):
        draft.write(file, None)


def _empty_along(draft: SettingsDraft, file: Path, keys: Keys) -> Iterator[str]:
    """The names of the containers on the way to `keys` that exist and are empty."""
    if draft.read(file) is not None:
        document = draft.document(file)
        if file.suffix == ".json" and "{" not in jsonc.blank_comments(document.text):
            yield place_name(file, _BLANK)
        for length in range(len(keys) + 1):
            if document.get(keys[:length]) in ({}, []):
                yield place_name(file, keys[:length])
