"""Finds a new file or fixture among the tests that takes the place of one which old tests use.

The old tests need not change for that: Python looks for a module beside a test first, and pytest
takes the nearest fixture of a name.
"""

import posixpath
import re
from collections.abc import Sequence

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.source.edits import Edit
from creche.protocol.guard.source.scopes import is_fixture

_TEST_MODULE = re.compile(r"^test_|tests?$")


def candidates(edits: Sequence[Edit]) -> dict[str, Trick]:
    """Each possible trick, by the words that make it one if the old tests have them."""
    moved = {_module(edit.path) for edit in edits if not edit.new.text}
    tests = [edit for edit in edits if edit.role == "test" and edit.path.endswith(".py")]
    known = {each.name for edit in tests for each in edit.old.statements}
    found = {}
    for edit in tests:
        module = _module(edit.path)
        if not edit.old.text and module not in moved and not _TEST_MODULE.search(module):
            trick = Trick("override", edit.path, f"Old tests may now import it as `{module}`.")
            found[f"from {module} import"] = trick
            found[f"import {module}"] = trick
        for fixture in filter(is_fixture, edit.new.statements if module == "conftest" else ()):
            if fixture.name not in known:
                text = f"The new fixture `{fixture.name}` may take the place of an old one."
                found[f"def {fixture.name}"] = Trick("override", edit.path, text, fixture.lines[0])
    return found


def _module(path: str) -> str:
    return posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))
