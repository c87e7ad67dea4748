"""Replaces the links by which a checkout would use another's packages or build.

A `setup` often makes one, to spare an install. But the project's own packages in a linked
`node_modules` are the other checkout's, and an install or a build writes through the link.

    a Python environment    becomes a link to its overlay
    Cargo's `target`        becomes empty, since Cargo would trust a build that is newer
    anything else           becomes a copy

As a program, it does that for the link that `ln` has just made with the same arguments.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import trio

from creche.actors.workspace.copying import copy_path
from creche.actors.workspace.files import own_folder, remove_now
from creche.actors.workspace.guard.own_builds import overlays
from creche.actors.workspace.guard.redirection import checkouts_in

_NEVER_SHARED = ("node_modules", "target")
# A project may keep one of these on another disk, so it counts only if it is an original's.
_BUILDS = ("build", "_build", "dist", "vendor", "deps", ".tox", ".nox", ".next")


def replace_shared(paths: Iterable[Path], checkouts: Sequence[Path]) -> None:
    """Replace those of the first checkout's `paths` that are such links. Call it in a thread."""
    top, *originals = checkouts
    for link in paths:
        if not (link.is_symlink() and link.is_dir() and link.is_relative_to(top)):
            continue
        real = link.resolve()
        name = link.relative_to(top)
        is_own = real.is_relative_to(top) or real.is_relative_to(own_folder(top))
        if is_own or "node_modules" in name.parent.parts:
            continue
        is_originals = any(real.is_relative_to(original) for original in originals)
        if overlays.is_environment(real) and (overlay := overlays.overlay_of(real, top)):
            link.unlink()
            link.symlink_to(overlay)
        elif link.name in _NEVER_SHARED or (is_originals and link.name in _BUILDS):
            _replace_by_copy(link, real, checkouts)


def _replace_by_copy(link: Path, real: Path, checkouts: Sequence[Path]) -> None:
    top, *originals = checkouts
    name = link.relative_to(top)
    text = link.readlink()
    link.unlink()
    try:
        if (real / ".rustc_info.json").exists():
            link.mkdir()
        elif holders := [original for original in originals if original / name == real]:
            copy_path(str(holders[0]), str(top), str(name))
        else:
            copy_path(str(real), str(link), "")
    except BaseException:  # Half a copy would pass for a whole one.
        remove_now(str(link))
        link.symlink_to(text)
        raise


def with_shim(env: Mapping[str, str], top: Path) -> dict[str, str]:
    """`env` with our `ln` first on PATH, since `ln -s … && npm install` would not wait for us."""
    path = env.get("PATH", "")
    real = shutil.which("ln", path=path)
    shim = own_folder(top) / "bin/ln"
    if real is None or real == str(shim):
        return dict(env)
    if not (shim.exists() and shim.stat().st_size):  # A full disk leaves it empty.
        patterns = " | ".join(f"*{name}*" for name in (*_NEVER_SHARED, *_BUILDS, "env"))
        replace = shlex.join([sys.executable, "-E", "-P", "-m", __name__])
        script = f'{shlex.quote(real)} "$@" || exit\n'
        script += f'case "$*" in {patterns}) exec {replace} "$@" ;; esac\n'
        shim.parent.mkdir(exist_ok=True)
        shim.write_bytes(os.fsencode(f"#!/bin/sh\n{script}"))
    shim.chmod(0o700)
    return {**env, "PATH": f"{shim.parent}{os.pathsep}{path}"}


def _made_by_ln(arguments: Sequence[str]) -> set[Path]:
    """Where the links may be. The last argument is the link, its folder, or what it leads to."""
    paths = [Path(argument) for argument in arguments if not argument.startswith("-")]
    places = paths[-1:] + [folder / path.name for path in paths for folder in (paths[-1], Path())]
    return {place.parent.resolve() / place.name for place in places}


if __name__ == "__main__" and (checkouts := checkouts_in(os.environ)):
    trio.run(trio.to_thread.run_sync, replace_shared, _made_by_ln(sys.argv[1:]), checkouts)
