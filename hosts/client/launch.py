"""Launches the local daemon, and takes it away again if the command that did so fails.

It imports little, so that a command can do this before all else.
"""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from creche.actors.home import Home
from creche.actors.locks import open_private, try_lock
from creche.actors.system.guardian import OWNER_VARIABLE
from creche.protocol.base.errors import CrecheError

READY = "ready"  # What a daemon prints once it listens. Anything else is why it could not.
DAEMON_MODULE = "creche._daemon"
# The homes in which this program found no daemon, so that it or another client has started one.
# A command clears this once it has given that daemon a run to keep.
newly_started: set[Home] = set()


def launch(home: Home, env: Mapping[str, str], stdout: int) -> None:
    """Start the daemon. The caller must hold the home's `start_lock`.

    The daemon closes `stdout` once it listens, or has failed.
    """
    own = {name: value for name, value in env.items() if name != OWNER_VARIABLE}
    # The shell leaves it an orphan, out of reach of a host that ends its own descendants.
    with open_for_writing(home.daemon_log) as log:
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", "-m", DAEMON_MODULE],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=log,
            cwd="/",
            env=own | {"CRECHE_HOME": str(home.path)},
            start_new_session=True,
        )


def launch_ahead() -> None:
    """If there is no daemon, let one load while this program does. It does not wait.

    The daemon's stdout is the start lock itself, so whoever dials waits until it listens. If it
    fails, they launch another, and hear why.
    """
    with contextlib.suppress(OSError, CrecheError):
        env = os.environ
        home = Home.find(None, env)
        if env.get("CRECHE_URL") or home.socket.exists():
            return
        home.create()
        newly_started.add(home)
        read_only = os.open(home.start_lock, os.O_CREAT | os.O_RDONLY, 0o600)
        with open(read_only, "rb") as lock:
            if try_lock(lock) and home.holder() is None:
                launch(home, env, lock.fileno())


def unwind_at_signals() -> None:
    """Take SIGTERM and SIGHUP for Ctrl-C, so that the command gets to `leave_no_daemon`."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def leave_no_daemon() -> None:
    """Stop a daemon that was started for this program, unless it has work or another client."""
    with contextlib.suppress(CrecheError, KeyboardInterrupt):  # It would end by itself in time.
        for home in newly_started:
            import trio

            from creche.hosts.client.daemons import stop_if_unused

            trio.run(stop_if_unused, home, os.environ)


def open_for_writing(path: Path) -> BinaryIO:
    try:
        return open_private(path)
    except OSError as error:
        raise CrecheError(f"Cannot write {path}: {error.strerror}.", "unavailable") from None
