"""The daemon: a supervisor with a gateway, until it is told to stop or has nothing to keep."""

import contextlib
import gc
import logging
import os
import resource
import signal
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.

import trio
from msgspec.structs import replace

from creche._runtime.assembly import assemble, settings_of
from creche.actors.home import Home, HomeInUse, locked
from creche.actors.kernel.clock import AwakeClock
from creche.actors.kernel.supervision import ALWAYS, Child, supervise
from creche.actors.root import Root
from creche.actors.system.log_files import trim
from creche.hosts.agents.identity import without_marks
from creche.hosts.agents.registry import DISPATCHED
from creche.hosts.client.dial import answers
from creche.hosts.client.launch import READY
from creche.hosts.handshake import AccessPolicy
from creche.hosts.server.gateway import Gateway
from creche.hosts.server.listeners import (
    WATCH_INTERVAL_S,
    Dashboard,
    HomeSocket,
    TcpOptions,
    listen_on_tcp,
    serving,
)
from creche.protocol.base.errors import CrecheError

_PAGES = Path(__file__).with_name("_dashboard")
_PREDECESSOR_S = 30
_TRIM_EVERY_S = 60
_MOST_FILES = 65536


async def serve(
    home: Home,
    on_ready: Callable[[str], None],
    listen: TcpOptions | None = None,
    exit_when_idle: bool = False,
    use_own_environment: bool = False,
) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    _allow_many_files()
    settings = settings_of(home)
    if use_own_environment:
        settings = replace(settings, use_own_environment=True)
    with contextlib.ExitStack() as held:
        holds_lock = await _lock(home, held)
        signals = held.enter_context(
            trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        )
        socket = HomeSocket(home, holds_lock)
        held.callback(socket.unlink)
        async with assemble(home, settings) as root:
            dashboard = Dashboard(home)
            gateway: Gateway = Gateway(
                root.api,
                _PAGES,
                lambda asked: dashboard.answer(asked, gateway),
                settings.store,
                may_exit=lambda: exit_when_idle and root.is_idle,
            )
            children = [serving("socket", [socket], gateway, AccessPolicy())]
            address = str(home.socket)
            if listen:
                port, address = await listen_on_tcp(listen, home, gateway)
                children.append(port)

            def stop_after(name: str, cause: Callable[[], Awaitable[object]]) -> Child:
                return Child(name, partial(_then, cause, root.stopping.set), ALWAYS)

            children.append(stop_after("lock watch", partial(_loss_of_lock, home, holds_lock)))
            children.append(stop_after("signals", lambda: anext(signals)))
            children.append(Child("log watch", partial(_keep_trimmed, home.daemon_log), ALWAYS))
            if exit_when_idle:
                idleness = partial(_idleness, root, gateway, settings.timeouts.idle)
                children.append(stop_after("idle watch", idleness))
            if not await socket.listen():
                problem = f"Another daemon answers at {home.socket}."
                raise HomeInUse(f"{problem} Run `creche shutdown`.", "conflict")
            async with supervise(dashboard.pool, *children):
                await dashboard.reopen(gateway)
                _tune_garbage_collector()
                on_ready(address)
                await root.stopping.wait()
                await trio.sleep(0.01)  # For the reply to a shutdown.


async def _lock(home: Home, held: contextlib.ExitStack) -> Callable[[], bool]:
    """Take the home's lock, waiting for a daemon that is stopping. Gives a test that it is held.

    A daemon that is stopping keeps its socket's file until its last process has gone.
    """
    deadline = trio.current_time() + _PREDECESSOR_S
    while True:
        is_stopping = home.socket.exists()
        try:
            return held.enter_context(locked(home))
        except HomeInUse:
            if not is_stopping:
                deadline = min(deadline, trio.current_time() + 1)
            if trio.current_time() > deadline or await answers(home):
                raise
        await trio.sleep(0.05)


async def _then(cause: Callable[[], Awaitable[object]], effect: Callable[[], None]) -> None:
    await cause()
    effect()


async def _loss_of_lock(home: Home, holds_lock: Callable[[], bool]) -> None:
    """Return once the home's lock is lost.

    A second supervisor could then start, and nobody could reach this one to stop it.
    """
    while holds_lock():
        await trio.sleep(WATCH_INTERVAL_S)
    logging.warning("%s was removed or replaced, so the daemon stops", home.lock)


async def _keep_trimmed(log: Path) -> None:
    while True:
        with contextlib.suppress(OSError):
            trim(log)
        await trio.sleep(_TRIM_EVERY_S)


async def _idleness(root: Root, gateway: Gateway, limit: float) -> None:
    while True:
        await trio.sleep(limit / 4)
        quiet = not gateway.connections and trio.current_time() - gateway.last_active >= limit
        if quiet and root.is_idle:
            return


def _tune_garbage_collector() -> None:
    """Make full collections rare. One stops every run, for longer the more there are."""
    gc.freeze()
    gc.set_threshold(10_000, 10, 50)


def _allow_many_files() -> None:
    """Raise the limit on open files, since each dispatch takes four."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (_MOST_FILES, hard, 10240):  # The last is what macOS allows.
        with contextlib.suppress(ValueError, OSError):
            return resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return None


def _forget_launcher() -> None:
    """Drop the variables that name the session which started the daemon, as it serves them all."""
    own = without_marks(os.environ).keys() - DISPATCHED.keys()
    for name in os.environ.keys() - own:
        del os.environ[name]


def _tell_client(words: str) -> None:
    with contextlib.suppress(OSError):
        os.write(1, words.encode(errors="replace"))
    os.dup2(2, 1)


if __name__ == "__main__":
    _forget_launcher()
    try:
        home = Home.find(None, os.environ)
        main = partial(serve, home, lambda _: _tell_client(READY), exit_when_idle=True)
        trio.run(main, clock=AwakeClock())
    except CrecheError as error:
        _tell_client(str(error))
        sys.exit(1)
