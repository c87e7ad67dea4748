"""A swap that is cut off at any call is finished or undone, and replaces nobody's work."""

import itertools
import os

import pytest

from creche.actors.workspace.files import remove_now
from creche.actors.workspace.worktree import swap
from creche.actors.workspace.worktree.swap import Swap, Version

FILE = 0o644
OLD = {"edit": b"old", "gone": b"g", "deep/er/gone": b"g", "file": b"f", "folder/in": b"i"}
NEW = {"edit": b"new", "fresh/one": b"1", "file/in": b"i", "folder": b"f"}


class Killed(BaseException):
    pass


def planned(root):
    paths = sorted(OLD.keys() | NEW.keys())
    for side, versions in (("old", OLD), ("new", NEW)):
        (root / "swap" / side).mkdir(parents=True)
        for path, content in versions.items():
            swap.write(root / "swap" / side / str(paths.index(path)), Version(FILE, content))
    for path, content in OLD.items():
        (root / "top" / path).parent.mkdir(parents=True, exist_ok=True)
        swap.write(root / "top" / path, Version(FILE, content))
    (files := Swap(root / "swap")).plan(str(root / "top"), paths)
    files.begin("new")
    return files


def contents(root):
    top = root / "top"
    return {str(f.relative_to(top)): f.read_bytes() for f in top.rglob("*") if f.is_file()}


def finish_until(files, monkeypatch, fatal_call, error):
    """Whether it got to its end before that call."""
    calls = itertools.count()

    def mortal(function):
        def call(*arguments, **options):
            if next(calls) == fatal_call:
                raise error
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("unlink", "rmdir", "mkdir", "replace", "fchmod"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        try:
            files.finish()
        except (Killed, OSError):
            return False
    return next(calls) <= fatal_call


@pytest.mark.parametrize("edits", [False, True], ids=["left alone", "edited meanwhile"])
def test_a_kill_at_any_call_leaves_all_or_nothing_once_it_is_finished(tmp_path, monkeypatch, edits):
    for call in itertools.count():
        files = planned(root := tmp_path / str(call))
        if finish_until(files, monkeypatch, call, Killed()):
            break
        if edits:
            (root / "top/edit").write_bytes(b"mine")
        files.finish()
        expected = ("old", OLD | {"edit": b"mine"}) if edits else ("new", NEW)
        assert (files.side, contents(root), files.is_moving) == (*expected, False), call
    assert call > 10 and contents(root) == NEW


def test_a_full_disk_at_any_call_leaves_all_or_nothing(tmp_path, monkeypatch):
    sides = set()
    for call in itertools.count():
        files = planned(root := tmp_path / str(call))
        if finish_until(files, monkeypatch, call, OSError(28, "No space left on device", "x")):
            break
        files.finish()
        assert contents(root) == {"old": OLD, "new": NEW}[files.side], call
        assert files.side == "new" or files.problem == "x: No space left on device"
        sides.add(files.side)
    assert "old" in sides


def test_read_only_folders_are_removed_by_their_owner(tmp_path):
    """It is done in a child, which gives up root, since root may remove anything."""
    if (child := os.fork()) == 0:
        try:
            tmp_path.chmod(0o777)
            os.chdir(tmp_path)
            if os.getuid() == 0:
                os.setuid(65534)
            os.makedirs("tree/cache/module")
            os.mkdir("outside", 0o555)
            os.symlink("../../outside", "tree/cache/link")
            for folder, mode in (("tree/cache/module", 0), ("tree/cache", 0o555), ("tree", 0o555)):
                os.chmod(folder, mode)
            remove_now("tree")
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert [(f.name, f.stat().st_mode & 0o777) for f in tmp_path.iterdir()] == [("outside", 0o555)]
