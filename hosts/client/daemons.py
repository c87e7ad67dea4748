"""The local daemon as a process: finding it, stopping it, and replacing it after an upgrade.

The daemon may be of any earlier release, so only what the first one offered is used.
"""

import contextlib
import os
import re
import signal
from collections.abc import Awaitable, Callable, Mapping

import psutil
import trio

from creche.actors.home import Home
from creche.hosts.client.connection import open_connection
from creche.hosts.client.dial import NoDaemon
from creche.hosts.client.launch import DAEMON_MODULE
from creche.hosts.client.socket import Socket
from creche.hosts.config import load_settings
from creche.hosts.handshake import store_mark
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.run.family import Status

_UNFINISHED: tuple[Status, ...] = ("running", "waiting", "paused")
_REACH_S = 15
_STOP_S = 60


async def reach(connect: Callable[[], Awaitable[Socket]], home: Home) -> Socket | None:
    """A socket to the daemon, or None if none runs. It waits for one that starts or stops."""
    deadline = trio.current_time() + _REACH_S
    while True:
        with contextlib.suppress(NoDaemon):
            return await connect()
        pids = [pid for pid in psutil.pids() if _was_started_by_a_client(pid, home)]
        if not pids:
            return None
        if trio.current_time() > deadline:
            raise CrecheError(
                f"The daemon of {home.path} still runs, but cannot be reached. Its socket or its "
                f"home may have been removed. End it with `kill {pids[0]}`.",
                "unavailable",
            )
        await trio.sleep(0.1)


async def stop(socket: Socket | None, home: Home | None) -> None:
    """Stop a supervisor, and wait until it has gone.

    With no `socket`, it is sent a signal. With no `home` it is remote, and is not waited for.
    """
    pid = home.holder() if home else None
    if socket:
        with contextlib.suppress(CrecheError):  # It may be gone before it has replied.
            pid = (await socket.call(wire.Inspect(), None)).pid
            await socket.call(wire.Shutdown(), None)
    elif pid:
        os.kill(pid, signal.SIGTERM)
    if home and pid:
        await _until_gone(pid, home)


async def stop_if_unused(home: Home, env: Mapping[str, str]) -> None:
    """Stop the daemon, and wait until it has gone. Raises CrecheError if it has to stay."""
    async with open_connection(home, env, start=False) as connection:
        if not (socket := await reach(connection.connect, home)):
            return
        pid = home.holder()
        try:
            await socket.call(wire.Shutdown(if_unused=True), None)
        except CrecheError as error:
            if error.code != "disconnected":  # Otherwise it has gone before it could reply.
                raise
    if pid:
        await _until_gone(pid, home)


async def _until_gone(pid: int, home: Home) -> None:
    with trio.move_on_after(_STOP_S):
        while home.holder() == pid or _was_started_by_a_client(pid, home):
            await trio.sleep(0.02)
        return
    raise CrecheError(f"The daemon (pid {pid}) has not stopped. See {home.daemon_log}.")


async def stop_if_outdated(socket: Socket, home: Home, env: Mapping[str, str]) -> str | None:
    """Stop a daemon of an earlier release, if it is idle. Otherwise give the person's remedy."""
    if _version_numbers(socket.release) > _version_numbers(wire.RELEASE):
        return (
            "Upgrade this installation. If you have, restart this program, or the agent that "
            "started it. To go back to this release, run `creche shutdown`."
        )
    try:
        status = await socket.call(wire.Inspect(), None)
        store = env.get("CRECHE_STORE") or load_settings(home).store
        if not _was_started_by_a_client(status.pid) or store_mark(store) != socket.store:
            return (
                f"It was started with `creche serve` or with another store (pid {status.pid}), "
                "so restart it in the same way. `creche shutdown` stops it. Every run is kept."
            )
        if status.live_runs and (run_id := await _unfinished_run(socket)):
            return (
                f"It was left running for the sake of run {run_id}. Let that finish, or run "
                "`creche shutdown` and then `creche resume`. Every run is kept, but a task that "
                "is cut off runs again."
            )
    except CrecheError as error:
        return None if error.code == "disconnected" else str(error)  # Another client stopped it.
    await stop(socket, home)
    return None


async def _unfinished_run(socket: Socket) -> str | None:
    """The id of a run that has not ended. Only the daemon has its environment."""
    runs = await socket.call(wire.ListRuns(statuses=_UNFINISHED, limit=2**30), None)
    return next((str(run.run_id) for run in runs if not run.parent_id), None)


def _was_started_by_a_client(pid: int, home: Home | None = None) -> bool:
    """Whether `pid` is a live daemon that no person or service manager looks after."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.cmdline()[-2:] == ["-m", DAEMON_MODULE]:
            return not home or process.environ().get("CRECHE_HOME") == str(home.path)
    return False


def _version_numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)]
