"""Editable installs, which tie a Python environment to one checkout by its path."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

_RECORDS = re.compile(r".*\.(pth|egg-link)$|__editable__.*\.py$")
_ISOLATED = re.compile(r"\bpython[\d.]*\s+(-\w+\s+)*-[a-zA-Z]*[IE]")


def reclaim(env: Mapping[str, str], original: str, copies: str) -> None:
    """Lead back to `original` what `pip install -e` has tied to a copy.

    The person's environment would otherwise test that copy, and break once it is gone. `copies` is
    a regular expression for their paths.
    """
    copy = re.compile(rf"{copies}(?![\w.-])")
    for file, text in _records(env, original):
        if copy.search(text) and not copy.match(str(file)):
            file.write_bytes(os.fsencode(copy.sub(lambda _: original, text)))


def defeats_redirection(command: str, env: Mapping[str, str], original: str) -> bool:
    """Whether it would import from `original` wherever it runs, as `python -I` does."""
    return bool(_ISOLATED.search(command)) and any(
        original in t for _, t in _records(env, original)
    )


def _records(env: Mapping[str, str], project: str) -> Iterator[tuple[Path, str]]:
    """Those of each Python on PATH, and of the project's own virtualenv."""
    prefixes = [os.path.dirname(folder.rstrip("/")) for folder in env.get("PATH", "").split(":")]
    prefixes += [env.get("VIRTUAL_ENV", ""), f"{project}/.venv", f"{project}/venv"]
    for prefix in {os.path.realpath(prefix) for prefix in prefixes if os.path.isabs(prefix)}:
        for file in Path(prefix).glob("lib/python*/site-packages/*"):
            if _RECORDS.match(file.name):
                with contextlib.suppress(OSError):
                    yield file, os.fsdecode(file.read_bytes())
