"""Carries the hooks through tox and nox, which give each command an environment of their making."""

from __future__ import annotations

import os
import subprocess
from typing import Any

from .reporting import STARTUP_FOLDER, VARIABLE


def patch(module: Any) -> None:
    start = subprocess.Popen.__init__

    def start_observed(*args: Any, **kwargs: Any) -> None:
        env = kwargs.get("env")
        if env is not None and VARIABLE in os.environ:
            path = os.pathsep.join(filter(None, [STARTUP_FOLDER, env.get("PYTHONPATH")]))
            kwargs["env"] = {**env, VARIABLE: os.environ[VARIABLE], "PYTHONPATH": path}
        start(*args, **kwargs)

    subprocess.Popen.__init__ = start_observed  # type: ignore[method-assign]
