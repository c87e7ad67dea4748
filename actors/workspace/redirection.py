"""The environment in which a command works on a copy of a project, and not on the original."""

import os
from collections.abc import Mapping

_FOLDER = os.path.join(os.path.dirname(__file__), "redirect")
_VARIABLE = "CRECHE_REDIRECT"  # The copy, and then its originals, each on a line.


def redirection(env: Mapping[str, str], original: str, copy: str) -> dict[str, str]:
    """What to add to `env`. The original may itself be a copy."""
    others = [path for path in env.get("PYTHONPATH", "").split(os.pathsep) if path != _FOLDER]
    earlier = env.get(_VARIABLE, "").split("\n")[1:]
    return {
        "PYTHONPATH": os.pathsep.join([_FOLDER, *(others if env.get("PYTHONPATH") else [])]),
        _VARIABLE: "\n".join([copy, original, *earlier]),
    }
