"""pytest and unittest. Their hooks are in `redirect/_creche_runners`."""

from collections.abc import Mapping
from pathlib import Path

from creche.actors.workspace.guard.redirection import keeping_python_startup, python_startup
from creche.actors.workspace.guard.runners.runner import Runner, files_that_passed
from creche.protocol.guard.results import CANARY, Results


def _environment(env: Mapping[str, str], scratch: Path) -> dict[str, str]:
    return python_startup(env)


def _add_canary(results: Results, top: Path) -> bool:
    for path in files_that_passed(results, top, ".py"):
        with path.open("a") as file:
            file.write(f"\n\ndef test_{CANARY}():\n    assert 1 == 2\n")
        return True
    return False


PYTEST = Runner("pytest", _environment, _add_canary, keeping_python_startup)
