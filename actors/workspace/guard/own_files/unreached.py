"""A Python that a script starts in such a way that our `sitecustomize` never runs.

It imports whatever is installed, which is fine only where that is the same as the place's files.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from creche.actors.workspace.guard import installs
from creche.actors.workspace.guard.commands import isolated, shell_text
from creche.actors.workspace.guard.own_files.place import Place, is_same

_OPTIONS = r"(?: +-[WX] *\S+| +-[bBdOPqsSuvIE]+(?= ))*"
# A Python with `-I` or `-E`, up to what it runs. An installer imports nothing of the project's.
_ISOLATED_PYTHON = re.compile(
    rf"(?:\bpython[\d.]*|\$\{{?PYTHON\}}?)\"?{_OPTIONS} +-[a-zA-Z]*?[IE][bBdOPqsSuvIE]*{_OPTIONS}"
    r"[mc]?(?!\S)(?! *(-\w*m +)?(pip|venv|build|ensurepip)\b)"
)
_OWN_PYTHONPATH = re.compile(r"\bPYTHONPATH=(?!\S*PYTHONPATH(?!:?-))((?:\$\(.*?\)|\S)*)")
_ELSEWHERE = re.compile(r"\b(docker|podman|kubectl|ssh)\b")  # A container, or another machine.
_PWD = re.compile(r"\$+[({]?(?:PWD|CURDIR|(?:shell )?pwd)[)}]?|`pwd`")
_OWN_VENV = re.compile(r"\.venv/|\b(uv|poetry|pdm) run")
_TEST = re.compile(r"tests?/|(conftest|test_[^/]*)\.py$")  # A runner finds these by their path.


def problem(
    place: Place, command: str, behind: str, env: Mapping[str, str], was_reached: bool
) -> str | None:
    """Why it would import other files, and the remedy.

    `behind` is the text of the scripts that the command runs. `was_reached` says that some Python
    with our `sitecustomize` has imported the project.
    """
    script = f"{command}\n{behind}"
    if _ELSEWHERE.search(script):
        return None
    if python := _ISOLATED_PYTHON.search(f"{_left_as_it_is(command)}\n{behind}"):
        ahead = [] if re.search(r" -\w*I", python[0]) else ["."]
        cause = "Python's `-I` or `-E`"
    elif (values := _OWN_PYTHONPATH.findall(behind)) and not was_reached:
        ahead = re.findall(r"[\w./][\w./-]*", _PWD.sub(".", " ".join(values)))
        cause = "a PYTHONPATH that leaves out `$PYTHONPATH`"
    else:
        return None
    if _OWN_VENV.search(script) and (place.top / ".venv").exists():
        env = {}  # Then it uses no Python that is on PATH.
    roots = {os.path.normpath(place.cwd / entry) for entry in ahead}
    for name, other in (*_unlike_in_originals(place, env), *_unlike_in_site(place, env)):
        if str(_root_of(place.top / name)) not in roots:
            return (
                f"{name} is not as it is in {other}, where Python would import it from. Creche "
                f"cannot change that, since the check uses {cause}. Drop that, or install the "
                "project with `-e` into its own `.venv`, which in a worktree is for `setup` to do."
            )
    return None


def _left_as_it_is(command: str) -> str:
    """The calls in which no isolated Python is reached, less the text that they quote."""
    calls = shell_text.calls(command)
    left = (call for call in calls if not isolated.reaching(call))
    lines = (" ".join(word.text for word in call if " " not in word.text) for call in left)
    return "\n".join(lines) if calls else command


def _unlike_in_originals(place: Place, env: Mapping[str, str]) -> Iterator[tuple[str, Path]]:
    """The modules that differ where an editable install leads, each with that checkout."""
    for original in place.originals:
        for folder in installs.editable_folders(env, place.top, original):
            for name in place.files_in(folder):
                is_module = name.endswith(".py") and not _TEST.match(name)
                if is_module and not is_same(place.top / name, original / name):
                    yield name, original


def _unlike_in_site(place: Place, env: Mapping[str, str]) -> Iterator[tuple[str, Path]]:
    """The modules that differ from their installed copies, each with that `site-packages`."""
    for info in installs.non_editable(env, [place.top, *place.originals]):
        record = (info / "RECORD").read_text("utf-8")
        for file in re.findall(r"(?m)^([^.,][^,]*\.py),", record):
            sources = [name for name in place.files if f"/{name}".endswith(f"/{file}")]
            if sources and not any(is_same(place.top / n, info.parent / file) for n in sources):
                yield sources[0], info.parent


def _root_of(module: Path) -> Path:
    """The folder that must be on Python's path, for a module to be found."""
    return next(folder for folder in module.parents if not (folder / "__init__.py").exists())
