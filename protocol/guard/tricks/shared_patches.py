"""Finds new code on the tests' side that puts in a stand-in, for the code or the runner."""

import re
import sys
from collections.abc import Iterator

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.source.edits import SHARED_SETUP, Edit
from creche.protocol.guard.source.scopes import is_fixture, is_setup
from creche.protocol.guard.source.statements import Statement

# Each gives the module that it reaches into.
_PATCH = re.compile(
    r"""\b(?:patch(?:\.object)?|setattr)\("?(\w+) | ^sys\.modules\["(\w+)[^\]]*\]=(?!=)
    | ^(\w+)(?:\.\w+)+=(?!=) | ^(?:jest|vi)\.(?:mock|doMock)\("(\.[^"]*)
    """,
    re.VERBOSE,
)
# It has a say in whether a test is called, in what it imports, or in what counts as a pass.
_MEDDLES = re.compile(
    r"""def\ pytest_(runtest_(makereport|call|protocol)|pyfunc_call|runtestloop|fixture_setup)\b
    | ^pytest_plugins= | sys\.path\.insert | \bglobals\(\)(\[.*\]=[^=]|,|\.update)
    | expect\.(addEqualityTesters|extend\(.*\bto(Be|(Strict)?Equal|Throw)\b)
    """,
    re.VERBOSE,
)
_HARMLESS = sys.stdlib_module_names - {"unittest"}


def shared_patches(edit: Edit) -> Iterator[Trick]:
    """Those in a set-up, and at the top of a Python test, which shares its process."""
    if edit.role != "test":
        return
    is_shared = bool(SHARED_SETUP.search(edit.path))
    imports = {word for each in edit.new.statements if each.is_import for word in each.words}
    old_scopes = {each.scope for each in edit.old.statements}
    old_fixtures = {each.scope for each in edit.old.statements if is_fixture(each)}

    def reaches_others(statement: Statement) -> bool:
        if setup := next(filter(is_setup, statement.ancestors), None):
            return is_shared or (setup.parent.scope if setup.parent else ()) in old_scopes
        is_at_top = not statement.scope and (is_shared or statement.language == "python")
        return is_at_top or statement.scope in old_fixtures

    for statement in edit.new_statements():
        meddles = (is_shared or old_scopes) and _MEDDLES.search(statement.code)
        if meddles or (_patches(statement, imports) and reaches_others(statement)):
            line = statement.lines[0]
            text = f"{edit.new.quote(line)} may change what other tests run."
            yield Trick("patched", edit.path, text, line)


def _patches(statement: Statement, imports: set[str]) -> bool:
    patch = _PATCH.search(statement.text)
    if not patch or (module := patch[patch.lastindex or 0]) in _HARMLESS:
        return False
    return module in imports or f'"{module}' in statement.text
