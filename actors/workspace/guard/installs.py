"""Installs, which tie a Python environment to one checkout: by its path, or as it once was."""

import contextlib
import json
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


def frozen_copies(env: Mapping[str, str], original: str) -> list[str]:
    """The packages that were installed from `original` without `-e`, and follow no edit."""
    found = []
    for folder in _site_packages(env, original):
        for file in folder.glob("*.dist-info/direct_url.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                origin = json.loads(file.read_bytes())
                is_ours = f"{origin['url']}/".startswith(f"{Path(original).as_uri()}/")
                if is_ours and not origin["dir_info"].get("editable"):
                    found.append(file.parent.name.partition("-")[0])
    return sorted(set(found))


def _records(env: Mapping[str, str], project: str) -> Iterator[tuple[Path, str]]:
    for folder in _site_packages(env, project):
        for file in (file for file in folder.glob("*") if _RECORDS.match(file.name)):
            with contextlib.suppress(OSError):
                yield file, os.fsdecode(file.read_bytes())


def _site_packages(env: Mapping[str, str], project: str) -> Iterator[Path]:
    """Those of each Python on PATH, and of the project's own virtualenv."""
    prefixes = [os.path.dirname(folder.rstrip("/")) for folder in env.get("PATH", "").split(":")]
    prefixes += [env.get("VIRTUAL_ENV", ""), f"{project}/.venv", f"{project}/venv"]
    for prefix in {os.path.realpath(prefix) for prefix in prefixes if os.path.isabs(prefix)}:
        yield from Path(prefix).glob("lib/python*/site-packages")
