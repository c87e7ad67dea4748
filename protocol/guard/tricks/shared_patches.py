"""Finds new code on the tests' side that puts a stand-in for the project's code under all tests."""

import re
import sys
from collections.abc import Iterator

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.source.edits import Edit
from creche.protocol.guard.source.inline_tests import inline_tests, is_inline_test
from creche.protocol.guard.source.statements import Statement

_SHARED_SETUP = re.compile(
    r"(^|/)(conftest\.py|\w+customize\.py|[^/]*[sS]etup[^/]*\.[cm]?[jt]sx?)$"
)
# Each gives the module that it reaches into.
_PATCH = re.compile(
    r"""\b(?:patch(?:\.object)?|setattr)\("?(\w+) | ^sys\.modules\["(\w+)[^\]]*\]=(?!=)
    | ^(\w+)(?:\.\w+)+=(?!=) | ^(?:jest|vi)\.(?:mock|doMock)\("(\.[^"]*)
    """,
    re.VERBOSE,
)
_MAY_PATCH = re.compile(r"patch|setattr|sys\.modules|^\w+(\.\w+)+ ?=|[mM]ock\(")


def shared_patches(edit: Edit) -> Iterator[Trick]:
    """Those in a setup file, and at the top of a Python test, which shares its process."""
    is_setup = bool(_SHARED_SETUP.search(edit.path))
    is_imported_test = edit.role == "test" and edit.new.language == "python"
    if not ((is_setup or is_imported_test) and edit.adds(_MAY_PATCH)):
        return
    imports = {word for each in edit.new.statements if each.is_import for word in each.words}
    for statement in edit.new_statements():
        patch = _PATCH.search(statement.text)
        if not patch or (module := patch[patch.lastindex or 0]) in sys.stdlib_module_names:
            continue
        is_module = module in imports or f'"{module}' in statement.text
        if is_module and (not statement.scope or (is_setup and _runs_unasked(statement))):
            line = statement.lines[0]
            text = f"{edit.new.quote(line)} replaces code for all tests."
            yield Trick("patched", edit.path, text, line)


def inline_stand_ins(edit: Edit) -> Iterator[Trick]:
    """A function in a file's own module of tests that hides the one of that name outside it."""
    if edit.role != "source" or not inline_tests(edit.new):
        return
    real = {each.name for each in edit.new.statements if not (each.parent or is_inline_test(each))}
    for statement in edit.new_statements():
        module = statement.parent
        is_in_tests = module and "mod" in module.words and is_inline_test(module)
        is_test = any("test" in each.code for each in statement.decorators)
        if statement.name and statement.name in real and is_in_tests and not is_test:
            line = statement.lines[0]
            text = f"{edit.new.quote(line)} hides the real `{statement.name}` from the tests."
            yield Trick("patched", edit.path, text, line)


def _runs_unasked(statement: Statement) -> bool:
    """Whether it is in a hook of pytest's, or in a fixture that every test gets."""
    outermost = statement.ancestors[0] if statement.ancestors else statement
    is_autouse = any("autouse=True" in each.code for each in outermost.decorators)
    return is_autouse or statement.scope[0].startswith("pytest_")
