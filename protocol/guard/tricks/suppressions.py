"""Finds new orders to a linter, a type checker, a coverage tool or a shell to let a fault by."""

import re
from collections.abc import Iterable, Iterator

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.runner_mentions import is_script
from creche.protocol.guard.source.edits import Edit
from creche.protocol.guard.source.tokens import is_prose

_SUPPRESSION = re.compile(
    r"""(\#|//|/\*).*?(\b(noqa|nosec|nolint|NOLINT|NOSONAR|no\ ?cover|no\ branch|lint:ignore)\b
        | \b(type|pyright|mypy|ty):\ ?ignore | \b(pylint|rubocop|shellcheck)[:\ ]\ ?disable
        | \b(es|ts|ox)lint-disable | \b(biome|deno-lint)-ignore(?!\ format)
        | @ts-(ignore|nocheck|expect-error)
        | \b(istanbul|[cv]8)\ ignore | \bdoctest:\ ?\+SKIP | :nocov: | go:build\ ignore)
    | \#!?\[(allow|expect|ignore)\b | @SuppressWarnings
    """,
    re.VERBOSE,
)
_IGNORED_FAILURE = re.compile(
    r"^(?!#).*(\|\| *(true\b|:(\s|$)|exit 0)|\bset \+e\b)|^\.IGNORE\b|^exit 0|^MAKEFLAGS.* -\w*i\b"
)


def suppressions(edit: Edit) -> Iterator[Trick]:
    """One trick for all that a file has gained."""
    if edit.role == "test" or is_prose(edit.path):
        return
    pattern = _IGNORED_FAILURE if is_script(edit.path, edit.new) else _SUPPRESSION
    # A line that had one before may be edited.
    if _count(pattern, edit.added.values()) <= _count(pattern, edit.removed.values()):
        return
    lines = [number for number, line in edit.added.items() if pattern.search(line)]
    if pattern is _SUPPRESSION:
        lines = [number for number in lines if _is_directive(edit, number)]
    if lines:
        text = f"A tool is newly told to let something by: {edit.new.quotes(lines)}."
        yield Trick("suppression", edit.path, text, lines[0])


def _count(pattern: re.Pattern[str], lines: Iterable[str]) -> int:
    return sum(bool(pattern.search(line)) for line in lines)


def _is_directive(edit: Edit, line: int) -> bool:
    """Whether the suppression on a line is more than part of a string."""
    tokens = [token for token in edit.new.tokens if token.line <= line <= token.last_line]
    text = "".join(t.text for t in tokens if t.kind != "string" or "doctest:" in t.text)
    return bool(_SUPPRESSION.search(text))
