"""What a project says of the variables that carry our hooks, anywhere in its files.

A script can only set a variable, or give it a default, by naming it. So a search of the whole
checkout finds every such script, with no need to know which of them a command goes on to run.
"""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

_WORDS = ("PYTHONPATH", "NODE_OPTIONS", "-permission")
# Prose, what runs elsewhere, and programs that start only once our hooks are in place.
_IRRELEVANT = (
    *("*.md", "*.mdx", "*.rst", "*.txt", "*.html", "*.ipynb", "*.log", "*.map"),
    *("*.github/*", "*.gitlab-ci.yml", "*Dockerfile*", "*node_modules/*", "*site-packages/*"),
    *("*.py", "*.[jt]s", "*.[cm][jt]s", "*.[jt]sx", "*.go", "*.rs"),
)
# What is set in one of these yields to a variable that is set already.
_FILE_OF_DEFAULTS = re.compile(r"(?i)(\b|_)env(\b|_)|taskfile")
_MOST_CHARS = 200_000
_PATIENCE_S = 10


class Mention(NamedTuple):
    """A line with one of those words. The command's own lines have no file."""

    file: str | None
    line: str


def find(command: str, folder: Path, top: str, env: Mapping[str, str]) -> list[Mention]:
    """Those of a command that runs in `folder`, of the checkout at `top`."""
    lines = [Mention(None, line) for line in command.splitlines()]
    lines += [*_in_checkout(top, env), *_in_named_files(command, folder, top)]
    return [
        mention
        for mention in lines
        if any(word in mention.line for word in _WORDS) and not re.match(r"\s*#", mention.line)
    ]


def is_named(variable: str, mentions: list[Mention]) -> bool:
    return any(variable in mention.line for mention in mentions)


def may_be_read(variable: str, mentions: list[Mention]) -> bool:
    """Whether any does more than assign to it or add to it. It may give a default, for one."""
    assignment = rf"""(?<![{{(]){variable}["']?\s*(?:[:+]?=|:\s)\s*(?:\\"[^"]*"|"[^"]*"|\S)*"""
    default = rf"\{{{variable}:?[-=][^}}]"
    for file, line in mentions:
        rest, assigned = re.subn(assignment, "", line)
        if variable in rest or re.search(default, line):
            return True
        if assigned and file and _FILE_OF_DEFAULTS.search(os.path.basename(file)):
            return True
    return False


def _in_checkout(top: str, env: Mapping[str, str]) -> Iterator[Mention]:
    argv = ["git", "grep", "--no-index", "--exclude-standard", "-IFz", "--no-color"]
    argv += ["--no-line-number", "--no-column", *(f"-e{word}" for word in _WORDS)]
    argv += ["--", ".", *(f":!{pattern}" for pattern in _IRRELEVANT)]
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        found = subprocess.run(
            argv,
            cwd=top,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_S,
        )
        for row in os.fsdecode(found.stdout).split("\n"):
            file, _, line = row.partition("\0")
            yield Mention(file, line)


def _in_named_files(command: str, folder: Path, top: str) -> Iterator[Mention]:
    """These may be ignored by git, or lie outside the checkout."""
    paths = {folder / word for word in re.findall(r"[\w./-]+", command)}
    for path in paths | {*folder.glob(".env*"), *Path(top).glob(".env*")}:
        if os.path.isfile(path) and not any(map(path.match, _IRRELEVANT)):
            with contextlib.suppress(OSError), path.open(errors="replace") as file:
                text = file.read(_MOST_CHARS)
                if "\0" not in text:
                    yield from (Mention(path.name, line) for line in text.splitlines())
