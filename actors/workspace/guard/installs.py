"""Installs, which tie a Python environment to one checkout: by its path, or as it once was."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

_EDITABLE_RECORD = re.compile(r".*\.(pth|egg-link)$|__editable__.*\.py$")
_ISOLATED = re.compile(r"\bpython[\d.]*\s+(-\w+\s+)*-[a-zA-Z]*[IE]")


def reclaim(env: Mapping[str, str], original: str, copies: str) -> None:
    """Lead back to `original` what `pip install -e` has tied to a copy.

    The person's environment would otherwise test that copy, and break once it is gone. `copies` is
    a regular expression for their paths.
    """
    copy = re.compile(rf"{copies}(?![\w.-])")
    for file, text in _editable_records(env, original):
        if copy.search(text) and not copy.match(str(file)):
            file.write_bytes(os.fsencode(copy.sub(lambda _: original, text)))


def defeats_redirection(command: str, env: Mapping[str, str], original: str) -> bool:
    """Whether it would import from `original` wherever it runs, as `python -I` does."""
    if not _ISOLATED.search(command):
        return False
    return any(original in text for _, text in _editable_records(env, original))


def non_editable(env: Mapping[str, str], original: str) -> list[str]:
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


def _editable_records(env: Mapping[str, str], project: str) -> Iterator[tuple[Path, str]]:
    """The files in which an editable install names its project, each with its text."""
    for folder in _site_packages(env, project):
        for file in folder.glob("*"):
            if _EDITABLE_RECORD.match(file.name):
                with contextlib.suppress(OSError):
                    yield file, os.fsdecode(file.read_bytes())


def _site_packages(env: Mapping[str, str], project: str) -> Iterator[Path]:
    """The `site-packages` of each Python on PATH, and of the project's own virtualenv."""
    prefixes = [os.path.dirname(folder.rstrip("/")) for folder in env.get("PATH", "").split(":")]
    prefixes += [env.get("VIRTUAL_ENV", ""), f"{project}/.venv", f"{project}/venv"]
    for prefix in {os.path.realpath(prefix) for prefix in prefixes if os.path.isabs(prefix)}:
        yield from Path(prefix).glob("lib/python*/site-packages")
