"""pytest and unittest. Their hooks are in `redirect/_creche_runners`."""

import ast
import contextlib
import copy
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from creche.actors.workspace.guard import installs
from creche.actors.workspace.guard.commands import scripts
from creche.actors.workspace.guard.redirection import (
    STARTUP_FOLDER,
    checkouts_in,
    own_python_path,
    python_startup,
)
from creche.actors.workspace.guard.runners import launcher, mentions
from creche.actors.workspace.guard.runners.runner import Runner, Scene, files_that_passed
from creche.protocol.guard.results import CANARY, Results

_STARTERS = ("python", "python3", "pytest", "coverage", "uv", "poetry", "pdm", "tox", "nox")
_SHEBANG_BYTES = 512
_PAST_SHIMS = re.compile(r"/(activate|python[\d.]*|pytest|coverage)\b|\bconda (run|activate)")

_ADD_OURS = """
case ${PYTHONPATH-} in
OURS | OURS:*) ;;
*) export PYTHONPATH=OURS"${PYTHONPATH:+:$PYTHONPATH}" ;;
esac"""
# Whether the launcher is about to start Python, with no script or env file still to come.
_IS_PYTHON = """
is_python() {
    case ${1##*/} in
    python* | pytest | coverage | tox | nox) ;;
    uv | poetry | pdm | pipenv | hatch | dotenv)
        case " $* ${UV_ENV_FILE:+--env-file}" in
        *" --env-file"*) false ;;
        *" python"* | *" pytest "* | *" coverage "*) ;;
        *) false ;;
        esac ;;
    *) head -n 2 "$(command -v "$1")" 2> /dev/null | grep -Eq "^(#!|...exec' ).*python" ;;
    esac
}"""

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def _environment(scene: Scene) -> dict[str, str | None]:
    """Our folder on PYTHONPATH. Where the project uses that, the launcher adds it afterwards."""
    added = python_startup(scene.env)
    if not mentions.is_named("PYTHONPATH", scene.mentions):
        return {**added}
    step = _ADD_OURS.replace("OURS", shlex.quote(STARTUP_FOLDER))
    path: str | None = added["PYTHONPATH"]
    if _is_for_python_only(scene):
        step = f'{_IS_PYTHON}\nif is_python "$@"; then {step}\nfi'
        path = os.pathsep.join(own_python_path(scene.env)) or None
    programs = {*_STARTERS, *_beside_python(scene.env.get("PATH", ""))}
    return {"PYTHONPATH": path, **launcher.add_step(step, programs, scene.env, scene.scratch)}


def _is_for_python_only(scene: Scene) -> bool:
    """Whether ours is to be kept from scripts, since it might displace a default of theirs.

    But a script that starts Python past the shims needs it, and counts for more than another
    folder's script, which the command may never run. And where an install leads to other files,
    any Python that went without ours would test those, which is worse than a check that fails.
    """
    if installs.leads_elsewhere(scene.env, checkouts_in(scene.env)):
        return False
    behind = scripts.behind(scene.command, scene.folder)
    relevant = scene.mentions
    if _PAST_SHIMS.search(behind) and "PYTHONPATH" not in behind:
        relevant = [mention for mention in relevant if "/" not in (mention.file or "")]
    return mentions.may_be_read("PYTHONPATH", relevant)


def _beside_python(path: str) -> Iterator[str]:
    """The Pythons and the Python programs in the folder of the one that is first on `path`."""
    python = shutil.which("python3", path=path)
    for program in Path(python).parent.iterdir() if python else []:
        if program.is_file():
            with contextlib.suppress(OSError), program.open("rb") as file:
                is_script = re.match(rb"#!.*(\n.*)?python", file.read(_SHEBANG_BYTES))
                if is_script or re.fullmatch(r"python[\d.]*", program.name):
                    yield program.name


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


PYTEST = Runner("pytest", _environment, _add_canary)
UNITTEST = Runner("unittest", _environment, _add_canary)
