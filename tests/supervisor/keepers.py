"""Finds the keeper and the guardian above a test's own process, in order to kill them."""

import contextlib

import psutil

from creche.actors.system import guardian


def keeper_of(pid):
    while True:
        process = psutil.Process(pid)
        with contextlib.suppress(psutil.NoSuchProcess, StopIteration):  # A parent has just exited.
            return next(p for p in process.parents() if guardian.__file__ in p.cmdline())


def guardian_of(pid):
    found = keeper_of(pid).parent()
    assert guardian.__file__ in found.cmdline()
    return found


def kill_at_once(*processes):
    """None of them gets to act on the death of another."""
    for process in processes:
        process.suspend()
    for process in processes:
        process.kill()
