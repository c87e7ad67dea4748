"""Tells whether a worktree still is what a fresh checkout of its work would be after `setup`.

It is, if three things hold since `setup` last ran:

- Nothing that git leaves out has been written, but for caches. That includes git's own config.
- Git has stored each changed file with the very bytes that it has.
- No file has changed that `setup` may have read. One that only installs dependencies is taken to
  read no source code. Any other may have built from it. `lock` reads the manifests.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import trio

from creche.actors.system.git.command import nul_separated
from creche.actors.workspace.files import own_folder, scratch
from creche.actors.workspace.git import diffs
from creche.actors.workspace.git.diffs import Delta
from creche.actors.workspace.git.snapshots import COPIED, is_as_on_disk
from creche.actors.workspace.guard import installs
from creche.actors.workspace.worktree.ledger import AfterSetup, Ledger
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.guard.package_files import is_lock_file, is_package_file
from creche.protocol.journal.changes import Snapshot

_CACHE = re.compile(
    r"__pycache__|\.(\w+_)?cache|\.coverage(\..+)?|\.(hypothesis|nyc_output|eslintcache|DS_Store)"
    r"|\.vite(st|-temp)?"
)
_SOURCE = re.compile(r".*\.(pyi?|[cm]?[jt]sx?|vue|svelte|s?css|html|go|rs|rb|java|kt|php|md|rst)")
_INSTALL_SCRIPT = re.compile(r"(?i).*(setup|install|build|prepare|bootstrap|pnpmfile).*")
_INSTALLED = re.compile(r"node_modules|.+\.egg-info")
# What is installed in the worktree's own folder: in an overlay, or in a store such as Poetry's.
_PACKAGES = ("*/lib/*/site-packages/*.dist-info", "*/*/lib/*/site-packages/*.dist-info")


async def note(worktree: RunWorktree, ledger: Ledger, files: Snapshot) -> None:
    """Record in the ledger how `setup` has left the worktree, whose files are `files`."""
    left_out = await _left_out(worktree, files)
    ledger.after_setup = AfterSetup(
        files=files,
        left_out=await trio.to_thread.run_sync(_digest, worktree.path, left_out),
        only_installs=await _only_installs(worktree, ledger, files, left_out),
    )


async def is_fresh(worktree: RunWorktree, ledger: Ledger) -> bool:
    if not (then := ledger.after_setup):
        return False
    now = await worktree.scan(ledger)
    setup = ledger.request.setup
    for delta in await diffs.deltas(worktree.git, then.files, now):
        if setup and (not then.only_installs or _may_guide_install(delta, setup.line)):
            return False
        if ledger.request.lock and is_package_file(delta.path):
            return False
        if delta.new and not is_as_on_disk(f"{worktree.path}/{delta.path}", delta.new.entry):
            return False
    left_out = await _left_out(worktree, now)
    return then.left_out == await trio.to_thread.run_sync(_digest, worktree.path, left_out)


def _may_guide_install(delta: Delta, command: str) -> bool:
    name = os.path.basename(delta.path)
    if name == "__init__.py" and not (delta.old and delta.new):
        return True  # An editable install may list the packages.
    return not _SOURCE.fullmatch(name) or bool(_INSTALL_SCRIPT.fullmatch(name)) or name in command


async def _only_installs(
    worktree: RunWorktree, ledger: Ledger, files: Snapshot, left_out: list[str]
) -> bool:
    """Whether all that `setup` has written is dependencies. If it wrote nothing, who knows."""
    if not ledger.request.setup:
        return False
    by_setup = [delta.path for delta in await diffs.deltas(worktree.git, files.work, files)]
    listed = worktree.path / ".git" / COPIED
    copied = nul_separated(listed.read_bytes()) if listed.exists() else []
    written = [
        worktree.path / path
        for path in (*left_out, *by_setup)
        if path not in copied and not _CACHE.fullmatch(Path(path).name)
    ]
    are_installs = all(map(_is_installed, written))
    own_source = any(installs.non_editable({"PATH": _programs(written)}, [worktree.path]))
    return bool(written) and are_installs and not own_source


def _is_installed(path: Path) -> bool:
    return bool(_INSTALLED.fullmatch(path.name)) or is_lock_file(path.name) or _is_venv(path)


def _programs(folders: list[Path]) -> str:
    return os.pathsep.join(f"{folder}/bin" for folder in folders if _is_venv(folder))


def _is_venv(path: Path) -> bool:
    return (path / "pyvenv.cfg").exists()


async def _left_out(worktree: RunWorktree, files: Snapshot) -> list[str]:
    """What is on disk and not in the snapshot: ignored files and folders, and empty folders."""
    async with scratch(worktree.git.records) as temp:
        git = worktree.git.at(worktree.path, GIT_INDEX_FILE=f"{temp}/index")
        await git("read-tree", files.trees[""].id)
        return (await git("ls-files", "-z", "--others", "--directory")).items


def _digest(top: Path, paths: list[str]) -> str:
    lines = [line for path in (*paths, ".git/config") for line in _stamps(top / path)]
    lines += [str(package) for pattern in _PACKAGES for package in own_folder(top).glob(pattern)]
    return hashlib.sha256(os.fsencode("\0".join(sorted(lines)))).hexdigest()


def _stamps(path: Path) -> Iterator[str]:
    """A line for each file and folder, which differs once the file is written."""
    if _CACHE.fullmatch(path.name) or _is_cargo_cache(path):
        return
    with contextlib.suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            info = path.lstat()  # Not its ctime, which moves when a package store links it again.
            yield f"{path} {info.st_ino} {info.st_mode} {info.st_size} {info.st_mtime_ns}"
            return
        if path.name != "node_modules":  # A tool may make it just to hold a cache.
            yield str(path)
        for child in path.iterdir():
            yield from _stamps(child)


def _is_cargo_cache(path: Path) -> bool:
    return path.name == "target" and (path / "CACHEDIR.TAG").exists()
