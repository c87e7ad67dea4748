"""Finds an old assertion that has come to be inside something new, such as a decorator."""

import re
from collections.abc import Iterator, Sequence

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.source.assertions import is_assertion
from creche.protocol.guard.source.edits import Edit
from creche.protocol.guard.source.inline_tests import code_of_tests
from creche.protocol.guard.source.statements import Statement

# `edited_tests` answers for branches and tables. The rest cannot hide a failure.
_HARMLESS = re.compile(r"try\b|@(pytest\.mark\.(?!usefixtures)|\w+method)|#\[|[\w.]*\.(each|for)\(")
# Of a test: a call that is handed its body, a body that a call does not run, a default value.
_IN_HEAD = re.compile(r"(?<=,)(?!function|async)[\w.]+\(|=>[\w()]*=>|function\*|\w+=(?![=>])")


def wrapped_assertions(edit: Edit) -> Iterator[Trick]:
    """The first new thing around an old assertion. It may never run it, or hide its failure."""
    old = _assertions(code_of_tests(edit.role, edit.old))
    for key, assertion in _assertions(edit.new.statements if old else []).items():
        around = _wrappers(assertion)
        known = _wrappers(old[key]) if key in old else around
        if head := next((head for part, head in around.items() if part not in known), None):
            line = head.lines[0]
            text = f"{edit.new.quote(line)} now encloses {edit.new.quote(assertion.lines[0])}."
            yield Trick("wrapped", edit.path, text, line)
            return


def _assertions(code: Sequence[Statement]) -> dict[tuple[str, ...], Statement]:
    return {(*each.scope, each.text): each for each in code if is_assertion(each)}


def _wrappers(statement: Statement) -> dict[str, Statement]:
    """What has a say in how it is run, each with the head or the decorator that holds it."""
    found: dict[str, Statement] = {}
    for block in statement.ancestors:
        if block.words[0] == "class":
            found |= dict.fromkeys(block.words[2:], block)
        elif block.name:
            found |= dict.fromkeys(_IN_HEAD.findall(block.code), block)
        for head in block.decorators if block.name or block.is_branch else [block]:
            if not _HARMLESS.match(head.code):
                found[re.split(r"[({]", head.code)[0]] = head
    return found
