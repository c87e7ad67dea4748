"""Finds changes to what a check consists of: its stages, and the settings of its tools.

The check passes both with and without such a change, so no trial shows it. Yet the next ticket is
held to the new one.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.runner_mentions import is_script
from creche.protocol.guard.source.edits import Edit, FileText

# A tool of a check, a usual name for a stage, or a switch that bears on all of them.
_TOOL = re.compile(
    r"""(?<![a-z])(pytest|unittest|tox|nox|ruff|mypy|pyright|flake8|black|isort|bandit|ty
        | jest|vitest|mocha|ava|c8|nyc|tsc|tsconfig|biome|prettier|(go|rust)?fmt|vet|clippy|nextest
        | rspec|rubocop|golangci|cov(erage)?|\w*lint\w*?|\w*check\w*?|pre-commit|test
        | (?-i:SHELL$) | set\ -\w*e\w* | alias | rustflags
    )(rc|config|ignore)?(?![a-z])
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SETTINGS_FILE = re.compile(r"^(\.|tsconfig)|\.ini$|^ruff\.toml$")
_CHECK_SCRIPT = re.compile(r"\b(ci|scripts?|verify|validate)\b")
_DEPENDENCIES = re.compile(
    r"(?i)dependenc|cache|requires?\b|\b(deps|rev|install|keywords|classifiers)\b"
)
_COMMENT = re.compile(r"(^|\s)(#|//).*")
_TARGET = re.compile(r"[\w-]+ ?:(?!=)")  # Of make, with its prerequisites.
_VARIABLE = re.compile(r"(export )?\w+ *[:?+]?=")
_NPM_SCRIPT = re.compile(r'\s*"[^"]*": *')
_SECTION = re.compile(r"\[.*\]$")
# An option that only changes what a tool prints.
_DISPLAY = re.compile(r"(?<![\w-])-(q+|v+|ra|-(quiet|verbose|color|tb|durations)(=\w+)?)\b")
_LAYOUT = re.compile(r"""[\s"',@{}\[\]]""")


class _Setting(NamedTuple):
    """A stage of a command or a line of settings, with no layout."""

    headings: tuple[str, ...]  # Its section, and the lines under which it is indented.
    text: str
    runs_tool: bool


def changed_settings(edit: Edit) -> Iterator[Trick]:
    """One trick for a file. A script may gain a stage, but any new setting may loosen a tool."""
    if not _may_shape_check(edit):
        return
    old = dict(_settings(edit.path, edit.old))
    new = dict(_settings(edit.path, edit.new))
    lost = [line for each, line in old.items() if each not in new]
    added = {each: line for each, line in new.items() if each not in old}
    gained = [line for each, line in added.items() if lost or not each.runs_tool]
    parts = []
    if lost:
        parts.append(f"lost {edit.old.quotes(lost)}")
    if gained:
        parts.append(f"gained {edit.new.quotes(gained)}")
    if parts:
        text = f"What a check runs, or holds the code to, has {', and '.join(parts)}."
        yield Trick("settings", edit.path, text)


def _may_shape_check(edit: Edit) -> bool:
    """A script that is not protected may be called by one that is."""
    if _is_creches(edit.path):
        return True
    if edit.role == "test":
        name = posixpath.basename(edit.path)
        return bool(_SETTINGS_FILE.search(name) and _TOOL.search(name))
    if edit.role == "source" and edit.old.text and is_script(edit.path, edit.old):
        return bool(_TOOL.search(edit.path) or _CHECK_SCRIPT.search(edit.path))
    return edit.role == "setup"


def _settings(path: str, source: FileText) -> Iterator[tuple[_Setting, int]]:
    """Those that name a tool, or stand under a heading or in a file that does, with their lines."""
    if _is_creches(path):  # Any line there may loosen the next run, as `sandbox = false` does.
        for number, headings, line in _outline(source):
            yield _Setting(headings, _LAYOUT.sub("", line), runs_tool=False), number
        return
    name = posixpath.basename(path)
    is_commands = is_script(path, source) and not name.endswith((".ini", ".json"))
    for number, headings, line in _outline(source):
        key = _key(line)
        if _DEPENDENCIES.search(" ".join([*headings, key])):
            continue
        if "scripts" in headings and (label := _NPM_SCRIPT.match(line)):
            headings = (*headings, key)
            line = line[label.end() :]
        is_command = "scripts" in headings or (is_commands and not _VARIABLE.match(line))
        for part in _stages(line) if is_command else [line]:
            words = " ".join([name, *headings, part if is_command else key])
            if _TOOL.search(words) and (text := _LAYOUT.sub("", _DISPLAY.sub("", part))):
                yield _Setting(headings, text, is_command and bool(_TOOL.search(part))), number


def _is_creches(path: str) -> bool:
    return ".creche" in path.split("/")


def _outline(source: FileText) -> Iterator[tuple[int, tuple[str, ...], str]]:
    """Each line's number, headings and text, less its comment."""
    above: list[tuple[int, str]] = []  # Each heading, after its indentation.
    for number, whole in enumerate(source.lines, 1):
        if line := _COMMENT.sub("", whole).rstrip():
            indentation = -1 if _SECTION.match(line) else len(line) - len(line.lstrip())
            above = [each for each in above if each[0] < indentation]
            yield number, tuple(heading for _, heading in above), line
            above.append((indentation, _key(line)))


def _stages(line: str) -> list[str]:
    """A line's commands, or a target's prerequisites."""
    if _TARGET.match(line):
        return [f"{_key(line)}: {word}" for word in line.partition(":")[2].split()]
    return line.split("&&")


def _key(line: str) -> str:
    return re.split(r"[:=]", line)[0].strip(" \t\"'")
