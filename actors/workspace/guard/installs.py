"""Installs, which tie a Python environment to one checkout: by its path, or as it once was."""

import ast
import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from creche.actors.workspace.copying import EDITABLE_RECORD

# The file by which an overlay sees its base. Python reads it last, so the overlay's own come first.
BASE_RECORD = "zzz_creche_base.pth"


def reclaim(env: Mapping[str, str], original: str, copies: str) -> None:
    """Lead back to `original` what an editable install has tied to a copy.

    That is for an install which got past the overlays, as `uv pip install --python PATH` in a
    script does, and for the worktrees of a release that had none. `copies` is a regular expression
    for their paths.
    """
    copy = re.compile(rf"{copies}(?![\w.-])")
    for file, text in _editable_records(env, original):
        if copy.search(text) and not copy.match(str(file)):
            file.write_bytes(os.fsencode(copy.sub(lambda _: original, text)))


def editable_folders(env: Mapping[str, str], project: Path, checkout: Path) -> Iterator[str]:
    """The folders of `checkout`, from its top, that `project`'s editable installs lead to."""
    inside = re.compile(rf"{re.escape(str(checkout))}(?![\w.-])[^\n'\"]*")
    for _, text in _editable_records(env, str(project)):
        yield from (os.path.relpath(path, checkout) for path in inside.findall(text))


def leads_elsewhere(env: Mapping[str, str], checkouts: Sequence[Path]) -> bool:
    """Whether an install would have the first checkout's Python import other files than its own."""
    if not checkouts:
        return False
    top, *originals = checkouts
    is_tied = any(any(editable_folders(env, top, original)) for original in originals)
    return is_tied or any(non_editable(env, checkouts))


def non_editable(env: Mapping[str, str], checkouts: Sequence[Path]) -> Iterator[Path]:
    """The `.dist-info` of what the first checkout's Python has from any of them, without `-e`."""
    urls = tuple(f"{checkout.as_uri()}/" for checkout in checkouts)
    for folder in site_packages(env, str(checkouts[0])):
        for file in folder.glob("*.dist-info/direct_url.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                origin = json.loads(file.read_bytes())
                is_editable = origin.get("dir_info", {}).get("editable")
                if f"{origin['url']}/".startswith(urls) and not is_editable:
                    yield file.parent


def _editable_records(env: Mapping[str, str], project: str) -> Iterator[tuple[Path, str]]:
    """The files in which an editable install names its project, each with its text."""
    for folder in site_packages(env, project):
        for file in folder.glob("*"):
            if EDITABLE_RECORD.match(file.name):
                with contextlib.suppress(OSError):
                    yield file, os.fsdecode(file.read_bytes())


def site_packages(env: Mapping[str, str], project: str) -> set[Path]:
    """The `site-packages` of each Python on PATH, and of the project's own virtualenv."""
    prefixes = [os.path.dirname(folder.rstrip("/")) for folder in env.get("PATH", "").split(":")]
    prefixes += [env.get("VIRTUAL_ENV", ""), f"{project}/.venv", f"{project}/venv"]
    real = {Path(os.path.realpath(prefix)) for prefix in prefixes if os.path.isabs(prefix)}
    sites = (site for prefix in real for site in prefix.glob("lib/python*/site-packages"))
    return {each for site in sites for each in _with_bases(site)}


def _with_bases(site: Path) -> Iterator[Path]:
    """A `site-packages`, and if it is an overlay's, those that it sees."""
    yield site
    with contextlib.suppress(OSError):
        if base := re.search(r"addsitedir\((.*)\)", (site / BASE_RECORD).read_text()):
            yield from _with_bases(Path(ast.literal_eval(base[1])))
