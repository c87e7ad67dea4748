"""Overlays: a checkout's own virtualenvs, each of which sees the packages of another, its base.

An installer writes only to the overlay, so `pip install -e .` leaves the person's environment as
it is. Making one copies no package. It has a `.pth` file that adds the base's `site-packages`, and
a script for each of the base's programs. No file but Python itself is a link, since an installer
may write through one.

A base that lies in the original checkout, as `.venv` does, has a twin: the same path in this one.
`uv sync` installs there whatever is active, so the overlay sees the twin's packages first.
"""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from creche.actors.workspace.copying import interpreter_of, retargeted_script
from creche.actors.workspace.files import own_folder
from creche.actors.workspace.guard.installs import BASE_RECORD
from creche.actors.workspace.guard.redirection import Retargeting

# Each virtualenv and then its overlay, each on a line. `redirect/` reads it too.
_VARIABLE = "CRECHE_OVERLAYS"
_NAMES_ENVIRONMENT = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_NAMES_PYTHON = ("UV_PYTHON", "PIP_PYTHON", "PDM_PYTHON", "PYTHON")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_CONDAS_OWN = re.compile(r"conda.*|mamba.*|(de)?activate")  # They find conda by their Python.
_DATA = ("share/jupyter", "etc/jupyter")  # What is looked for under `sys.prefix`.
_HEAD_BYTES = 1024


def is_environment(folder: Path) -> bool:
    """Whether a folder is a virtualenv or a conda environment, with a Python that works."""
    has_mark = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    return has_mark and _site_packages(folder) is not None


def for_checkout(given: Mapping[str, str], original: Path, top: Path) -> dict[str, str]:
    """`given`, with an overlay for each Python that it names. Call it in a thread."""
    env = dict(given)
    conda = env.get("CONDA_PREFIX")
    if conda and env.get("CONDA_DEFAULT_ENV") != "base" and is_environment(Path(conda)):
        env.setdefault("VIRTUAL_ENV", conda)  # uv and Poetry take the one for want of the other.
    inherited = _listed_in(env)
    found = {}
    for base in {*_bases(env, original), *inherited.values()} - inherited.keys():
        twin = top / base.relative_to(original) if base.is_relative_to(original) else None
        if overlay := overlay_of(base, top, twin):
            found[base] = overlay
    found |= {base: found.get(overlay, overlay) for base, overlay in inherited.items()}

    for base, overlay in found.items():
        retargeting = Retargeting(env, str(base), str(overlay), if_present=True)
        for name in env.keys() & {*_NAMES_ENVIRONMENT, *_NAMES_PYTHON}:
            env[name] = retargeting.of_text(env[name])
    if found:
        env["PATH"] = _with_overlays(env.get("PATH", ""), found)
        virtualenvs = (base for base in found if (base / "pyvenv.cfg").exists())
        env[_VARIABLE] = "\n".join(f"{base}\n{found[base]}" for base in virtualenvs)
    return env


def in_command(command: str | list[str], env: Mapping[str, str]) -> str | list[str]:
    """A command in which the path of a virtualenv stands for its overlay."""
    for base, overlay in _listed_in(env).items():
        command = Retargeting(env, str(base), str(overlay), if_present=True).of_command(command)
    return command


def overlay_of(base: Path, top: Path, twin: Path | None = None) -> Path | None:
    """The checkout's overlay of the Python in the folder `base`. None if it needs none."""
    own = own_folder(top)
    site = _site_packages(base)
    if site is None or base.is_relative_to(top) or base.is_relative_to(own):
        return None
    if not (is_environment(base) or os.access(site, os.W_OK)):
        return None
    overlay = own / f"venv-{hashlib.sha256(os.fsencode(base)).hexdigest()[:8]}"
    if not (overlay / "pyvenv.cfg").exists():
        _make(base, site, overlay, twin)
    return overlay


def _bases(env: Mapping[str, str], original: Path) -> list[Path]:
    """The folders that may hold a Python which a task would use."""
    pythons = [shutil.which(name, path=env.get("PATH", "")) for name in ("python", "python3")]
    pythons += [env.get(name) for name in _NAMES_PYTHON]
    folders = [os.path.dirname(os.path.dirname(python)) for python in pythons if python]
    folders += [env.get(name, "") for name in (*_NAMES_ENVIRONMENT, *_NAMES_PYTHON)]
    folders += [f"{original}/.venv", f"{original}/venv"]
    return [Path(os.path.realpath(folder)) for folder in folders if os.path.isabs(folder)]


def _listed_in(env: Mapping[str, str]) -> dict[Path, Path]:
    paths = [Path(line) for line in env.get(_VARIABLE, "").split("\n") if line]
    return dict(zip(paths[::2], paths[1::2], strict=False))


def _with_overlays(path: str, overlays: Mapping[Path, Path]) -> str:
    """A PATH on which each overlay comes just before its base."""
    by_programs = {f"{base}/bin": f"{overlay}/bin" for base, overlay in overlays.items()}
    folders = []
    for folder in path.split(os.pathsep):
        if overlay := by_programs.get(os.path.realpath(folder)):
            folders.append(overlay)
        folders.append(folder)
    return os.pathsep.join(dict.fromkeys(folders))


def _site_packages(base: Path) -> Path | None:
    if not os.path.exists(base / "bin/python3"):
        return None
    version = (base / "bin/python3").resolve().name
    sites = [site for site in base.glob("lib/*/site-packages") if not site.parent.is_symlink()]
    return max(sites, key=lambda site: site.parent.name == version, default=None)


def _make(base: Path, site: Path, overlay: Path, twin: Path | None) -> None:
    """Make it. Its `pyvenv.cfg` comes last, so one that a crash cut short is made again."""
    python = (base / "bin/python3").resolve()
    is_virtualenv = (base / "pyvenv.cfg").exists()
    own_site = overlay / site.relative_to(base)
    own_site.mkdir(parents=True, exist_ok=True)
    (overlay / "bin").mkdir(exist_ok=True)
    pythons = {"python", "python3", site.parent.name}
    links = {"lib64": Path("lib")} | {f"bin/{name}": python for name in pythons}
    for name, end in links.items():
        with contextlib.suppress(FileExistsError):
            (overlay / name).symlink_to(end)
    for program in (base / "bin").iterdir():
        if program.is_file() and not _PYTHON.fullmatch(program.name):
            with contextlib.suppress(PermissionError):
                _add_program(program, overlay, is_virtualenv)
    for folder in _DATA:
        with contextlib.suppress(FileNotFoundError):
            shutil.copytree(base / folder, overlay / folder, dirs_exist_ok=True)

    if is_virtualenv:
        record = f"import site; site.addsitedir({str(site)!a})\n"
        if twin:  # Its `.pth` files are not read, since it may become a link to this overlay.
            twins_site = twin / site.relative_to(base)
            record = f"import sys; sys.path.append({str(twins_site)!a})\n{record}"
        (own_site / BASE_RECORD).write_text(record)
        settings = (base / "pyvenv.cfg").read_bytes()
    else:
        settings = os.fsencode(f"home = {python.parent}\ninclude-system-site-packages = true\n")
    (overlay / "pyvenv.cfg").write_bytes(settings)


def _add_program(program: Path, overlay: Path, is_virtualenv: bool) -> None:
    """Give the overlay one of its base's programs, which is to run on the overlay's Python."""
    base = program.parent.parent
    with program.open("rb") as file:
        interpreter = interpreter_of(os.fsdecode(file.read(_HEAD_BYTES)))
    if not is_virtualenv and _CONDAS_OWN.fullmatch(program.name):
        return
    if interpreter and interpreter.parent.resolve() == program.parent:
        if not _PYTHON.fullmatch(interpreter.name):  # The base may have a shell of its own.
            return
        spelled = str(interpreter.parent.parent)
        script = retargeted_script(os.fsdecode(program.read_bytes()), spelled, str(overlay))
    elif not is_virtualenv:  # It has much besides Python, and stays on PATH.
        return
    elif program.name.startswith("activate"):
        script = retargeted_script(os.fsdecode(program.read_bytes()), str(base), str(overlay))
    else:
        script = f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'
    own = overlay / "bin" / program.name
    own.write_bytes(os.fsencode(script))
    own.chmod(program.stat().st_mode | 0o200)
