"""The resolver of names, which finds both a bundle's files and a step's changes."""

import ast

import pytest

from creche.actors.worker.scopes import Scopes

# Each binds `x` on some lines, and then uses it as `use(x)`.
CASES = {
    "a local hides a global": ("x = 1\ndef f():\n x = 2\n use(x)", [3]),
    "a closure": ("def f(x):\n return lambda: use(x)", [1]),
    "a default": ("x = 1\ndef f(x=use(x)):\n x = 2", [1]),
    "an import": ("x = 1\ndef f():\n import x.y\n use(x)", [3]),
    "a definition": ("def x(): pass\nclass x: pass\nuse(x)", [1, 2]),
    "a method": ("x = 1\nclass C:\n x = 2\n def f(self): use(x)", [1]),
    "a class's body": ("x = 1\nclass C:\n x = 2\n use(x)", [1, 3]),
    "global": ("x = 1\ndef f(x):\n def g():\n  global x\n  x = 2\nuse(x)", [1, 5]),
    "nonlocal": ("x = 1\ndef f():\n def g(): nonlocal x; x = 2\n x = 3\n use(x)", [3, 4]),
    "a built-in": ("def f(): use(x)", []),
}


@pytest.mark.parametrize(("code", "lines"), CASES.values(), ids=CASES)
def test_a_name_has_the_bindings_that_python_gives_it(code, lines):
    module = ast.parse(code)
    [use] = [node for node in ast.walk(module) if isinstance(node, ast.Call)]
    bindings = Scopes([module]).bindings_of(use.args[0])
    assert sorted(node.lineno for node in bindings) == lines
