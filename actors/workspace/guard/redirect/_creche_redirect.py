"""Has a project's own Python import from a copy of the project, and not from the original.

An editable install names the original by its path, so a test in a worktree would otherwise test
the wrong files.
"""

import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

COPY, *ORIGINALS = os.environ.get("CRECHE_REDIRECT", "").split("\n")


def is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(os.path.realpath(folder) + os.sep)


def is_installed(path: str, project: str) -> bool:
    """Python or a virtualenv may be inside the project. The project may also be inside /usr."""
    prefixes = map(os.path.realpath, (sys.prefix, sys.base_prefix))
    return is_inside(path, os.path.dirname(os.__file__)) or any(
        is_inside(path, prefix) and is_inside(os.path.dirname(prefix), project)
        for prefix in prefixes
    )


def redirected(path: str) -> str:
    real = os.path.realpath(path)
    if "site-packages" not in real and not is_inside(real, COPY):
        for original in ORIGINALS:
            if is_inside(real, original) and not is_installed(real, original):
                return os.path.join(COPY, os.path.relpath(real, original))
    return path


class Finder:
    """For the editable installs that work through a finder of their own, and not a path."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec = next(filter(None, specs), None)
        file = (spec and spec.origin) or ""
        if not file.endswith(".py") or redirected(file) == file:
            return spec
        if not os.path.exists(redirected(file)):
            raise ModuleNotFoundError("No module named " + repr(name), name=name)
        return importlib.util.spec_from_file_location(name, redirected(file))


def install() -> None:
    sys.path[:] = map(redirected, sys.path)
    sys.meta_path.insert(0, Finder())
