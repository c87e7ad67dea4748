"""pytest and unittest. Their hooks are in `redirect/_creche_runners`."""

import ast
import contextlib
import copy
import os
import re
import shlex
from pathlib import Path

from creche.actors.workspace.guard.redirection import keeping_python_startup, python_startup
from creche.actors.workspace.guard.runners.runner import Runner, Scene, files_that_passed
from creche.actors.workspace.guard.runners.shims import shim
from creche.protocol.guard.results import CANARY, Results

_SCRIPTS = ("Makefile", "makefile", "GNUmakefile", "justfile", "package.json", ".env")
_SCRIPT_CHARS = 200_000
_SETS_PATH = re.compile(r"PYTHONPATH\s*[:+?]*=")
_DEFAULTS_PATH = re.compile(r"PYTHONPATH(\s*\?=|:?-[^}]|:=[^\n]*\})|(-z|ifndef) .{0,3}PYTHONPATH")
_STARTERS = ("python", "python3", "pytest", "coverage", "uv", "poetry", "pdm", "tox", "nox")

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def _environment(scene: Scene) -> dict[str, str]:
    """Our folder on PYTHONPATH. Where the project's scripts set that, shims add it after them."""
    scripts = _scripts(scene)
    if _DEFAULTS_PATH.search(scripts) or _DEFAULTS_PATH.search(scene.command):
        added = {}  # With ours set, the default would not be.
    elif _SETS_PATH.search(scripts):
        added = python_startup(scene.env)
    else:
        return python_startup(scene.env)
    ours = shlex.quote(python_startup({})["PYTHONPATH"])
    script = (
        f'case ${{PYTHONPATH-}} in {ours} | {ours}:*) ;; *) export PYTHONPATH={ours}"'
        '${PYTHONPATH:+:$PYTHONPATH}" ;; esac'
    )
    for program in _STARTERS:
        added |= shim(program, script, {**scene.env, **added}, scene.scratch)
    return added


def _scripts(scene: Scene) -> str:
    """The text of the files that the command names, and of those that it is likely to read."""
    texts = []
    for name in {*_SCRIPTS, *re.findall(r"[\w./-]+", scene.command)}:
        path = scene.folder / name
        if os.path.isfile(path):
            with contextlib.suppress(OSError), path.open(errors="replace") as file:
                texts.append(file.read(_SCRIPT_CHARS))
    return "\n".join(text for text in texts if "\0" not in text)


def _add_canary(results: Results, top: Path) -> bool:
    """Add a twin of a test that passed, so that the same classes, marks and filters admit it."""
    passed = results.named("passed")
    for path in files_that_passed(results, top, ".py"):
        source = path.read_bytes()
        file = path.relative_to(top).as_posix()
        names = {name.partition("[")[0] for name in passed if name.startswith(f"{file}::")}
        with contextlib.suppress(SyntaxError, ValueError):  # It may be for a later Python.
            if model := _find_test(ast.parse(source), file, names):
                is_unittest = "pytest" not in results.runners or "self.assert" in ast.unparse(model)
                lines = source.splitlines(keepends=True)
                indent = lines[model.lineno - 1][: model.col_offset]
                twin = _failing_twin(model, is_unittest).encode().splitlines(keepends=True)
                end = model.end_lineno
                lines[end:end] = [b"\n\n", *(indent + line for line in twin), b"\n"]
                path.write_bytes(b"".join(lines))
                return True
    return False


def _find_test(scope: ast.Module | ast.ClassDef, prefix: str, names: set[str]) -> _Function | None:
    for node in scope.body:
        if isinstance(node, _Function) and f"{prefix}::{node.name}" in names:
            return node
        if isinstance(node, ast.ClassDef) and (
            found := _find_test(node, f"{prefix}::{node.name}", names)
        ):
            return found
    return None


def _failing_twin(model: _Function, is_unittest: bool) -> str:
    """It asserts in its model's way, since a change may have disarmed just that."""
    twin = copy.copy(model)
    twin.name = f"{model.name}_{CANARY}"
    twin.body = ast.parse("self.assertEqual(1, 2)" if is_unittest else "assert 1 == 2").body
    return ast.unparse(twin)


PYTEST = Runner("pytest", _environment, _add_canary, keeping_python_startup)
UNITTEST = Runner("unittest", _environment, _add_canary, keeping_python_startup)
