"""Keeps our own files out of what coverage.py measures, or they would lower a project's total."""

from __future__ import annotations

import os
from typing import Any

from .reporting import STARTUP_FOLDER


def patch(module: Any) -> None:
    ours = os.path.realpath(STARTUP_FOLDER) + os.sep

    def without_ours(add: Any) -> Any:
        def add_theirs(data: Any, by_file: dict[str, Any]) -> Any:
            theirs = [file for file in by_file if not os.path.realpath(file).startswith(ours)]
            return add(data, {file: by_file[file] for file in theirs})

        return add_theirs

    module.CoverageData.add_lines = without_ours(module.CoverageData.add_lines)
    module.CoverageData.add_arcs = without_ours(module.CoverageData.add_arcs)
