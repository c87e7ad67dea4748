"""Finds an old test whose words stay, while one of its names has come to mean something else."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.source.assertions import is_assertion
from creche.protocol.guard.source.bindings import bound, imports
from creche.protocol.guard.source.edits import Edit
from creche.protocol.guard.source.inline_tests import code_of_tests
from creche.protocol.guard.source.scopes import is_test, reach_of
from creche.protocol.guard.source.statements import Statement


def rebound_names(edit: Edit) -> Iterator[Trick]:
    """The first in a file, since a move of code may change many."""
    old = code_of_tests(edit.role, edit.old)
    new = code_of_tests(edit.role, edit.new) if old else []
    kept = {(each.scope, each.text) for each in old}

    def is_old(statement: Statement) -> bool:
        return (statement.scope, statement.text) in kept and statement.lines[0] not in edit.added

    for statement, name in (*_imported_anew(old, new), *_bound_anew(old, new)):
        if any(map(is_old, _readers(statement, name, new))):
            lines = (number for number in statement.lines if number in edit.added)
            line = next(lines, statement.lines[0])
            text = f"{edit.new.quote(line)} gives `{name}` a new meaning in old tests."
            yield Trick("rebound", edit.path, text, line)
            return


def _imported_anew(
    old: Sequence[Statement], new: Sequence[Statement]
) -> Iterator[tuple[Statement, str]]:
    """The standard library holds no stand-ins, so what now comes from there is left out."""
    known = {pair for each in old for pair in imports(each)}
    for statement in new:
        for name, origin in imports(statement):
            package = re.split(r"[.:]", origin)[0]
            is_standard = package in sys.stdlib_module_names or package in ("node", "std", "core")
            is_new = name != "_" and (name, origin) not in known
            if is_new and not (is_standard and origin.endswith(name)):
                yield statement, name


def _bound_anew(
    old: Sequence[Statement], new: Sequence[Statement]
) -> Iterator[tuple[Statement, str]]:
    """The names that a scope binds more often than it did. An altered binding is an edit."""
    before = Counter((each.scope, name) for each in old for name in bound(each))
    after = Counter((each.scope, name) for each in new for name in bound(each))
    kept = {(each.scope, each.text) for each in old}
    for statement in (each for each in new if (each.scope, each.text) not in kept):
        for name in bound(statement):
            key = (statement.scope, name)
            if after[key] > before[key] and name not in ("_", "err", "self"):
                yield statement, name


def _readers(binding: Statement, name: str, file: Sequence[Statement]) -> Iterator[Statement]:
    """The statements that use a name, with no other binding of it in their own function first."""
    if binding.name == name and is_test(binding):
        return
    is_parameter = binding.name not in (None, name)
    reach = list(binding.walk()) if is_parameter else reach_of(binding, file)
    word = r"\w+" if name == "*" else re.escape(name)
    use = re.compile(rf"(^|[^\w.]|\b(self|cls|this)\.){word}(?!\w|=[^=]|:[^:])")
    hidden: set[tuple[str, ...]] = set()
    for statement in reach:
        is_earlier = statement.scope == binding.scope and statement.position <= binding.position
        if is_earlier or statement.is_import or statement.scope in hidden:
            continue
        if name in bound(statement) and not statement.name:
            hidden.add(statement.scope)
        elif use.search(statement.code) or _hands_on_owner(statement, name):
            yield statement


def _hands_on_owner(statement: Statement, name: str) -> bool:
    """Whether it asserts on or returns the object of an attribute, as `order` for `order.total`."""
    is_result = statement.words[0] in ("return", "yield") or is_assertion(statement)
    return "." in name and is_result and name.partition(".")[0] in statement.words
