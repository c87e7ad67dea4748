"""A run stores `creche.work`, and that copy must go on working in every later release."""

import ast
import sys
from pathlib import Path

import creche
import creche.tickets
import creche.work


def imports():
    """Each module that the package imports, with each name that it takes from there."""
    for path in Path(creche.work.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, None) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.module, alias.name) for alias in node.names)


def test_it_imports_only_public_names_of_creche():
    outside = {(m, name) for m, name in imports() if not f"{m}.".startswith("creche.work.")}
    taken = {(m, name) for m, name in outside if m.partition(".")[0] == "creche"}

    assert ("creche", "Context") in taken
    public = {(m.__name__, name) for m in (creche, creche.tickets) for name in m.__all__}
    assert taken <= public
    others = {module.partition(".")[0] for module, _ in outside - taken}
    assert others - sys.stdlib_module_names == {"msgspec"}
