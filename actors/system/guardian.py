"""The program that owns every OS process that Creche starts.

Process groups miss children that call `setsid`, and a parent-death signal fires when the
spawning thread retires. So the guardian forks one keeper for each task. The keeper adopts the
task's orphans and watches a socket to the supervisor. When the task exits, or that socket closes
for any reason, `kill -9` included, the keeper ends every process below it.

It runs as `python -I -S`, on the standard library alone, to stay small and quick to fork.
"""

import contextlib
import fcntl
import marshal
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

OWNER_VARIABLE = "CRECHE_OWNER"  # Finds a task's processes where no subreaper adopts them.
_PR_SET_CHILD_SUBREAPER = 36
_PREDECESSOR_WAIT_S = 10


def main(channel_fd: int, lock_path: str, use_subreaper: bool) -> None:
    _wait_for_predecessor(lock_path)
    adopt_orphans = _subreaper() if use_subreaper else lambda: False
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    channel = socket.socket(fileno=channel_fd)
    channel.setblocking(True)
    while True:
        message, descriptors, _, _ = socket.recv_fds(channel, 1, 4)
        if not message:
            return
        # If the fork fails, the supervisor sees the task's socket close and reports it.
        with contextlib.suppress(OSError):
            if os.fork() == 0:
                try:
                    channel.close()
                    _keep(descriptors, adopt_orphans())
                finally:
                    os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _wait_for_predecessor(lock_path: str) -> None:
    """Keepers inherit this lock, so no retry starts while a crashed attempt is still dying."""
    lock = os.open(lock_path, os.O_CREAT | os.O_RDWR, 0o600)
    deadline = time.monotonic() + _PREDECESSOR_WAIT_S
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
    return None


def _subreaper() -> Callable[[], bool]:
    if sys.platform != "linux":
        return lambda: False
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: bool(prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _keep(descriptors: list[int], adopts_orphans: bool) -> None:
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    control, *stdio = descriptors
    os.set_blocking(control, True)
    with open(control, "rb", closefd=False) as reader:
        order = marshal.loads(reader.read(int.from_bytes(reader.read(4), "big")))
    keeper = _Keeper(order["env"][OWNER_VARIABLE], adopts_orphans)
    try:
        keeper.launch(order, stdio)
    except (OSError, ValueError) as error:
        os.write(control, b"error %d\n" % (getattr(error, "errno", None) or 0))
        return
    with contextlib.suppress(OSError):
        os.write(control, b"pid %d\n" % keeper.pid)
    for descriptor in stdio:
        os.close(descriptor)
    while keeper.exit_code is None and not keeper.nap(None, control):
        pass
    left_running = keeper.end_all(order["polite"], order["grace_s"])
    os.write(control, b"exit %d %d\n" % (keeper.exit_code or 0, left_running))


class _Keeper:
    def __init__(self, owner: str, adopts_orphans: bool) -> None:
        self.pid = 0
        self.exit_code: int | None = None
        self._mark = f"{OWNER_VARIABLE}={owner}".encode()
        self._adopts_orphans = adopts_orphans
        self._childless = False
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def launch(self, order: dict[str, Any], stdio: list[int]) -> None:
        os.chdir(order["cwd"])
        os.environ["PATH"] = order["env"].get("PATH", os.defpath)  # posix_spawnp searches ours.
        self.pid = os.posix_spawnp(
            order["argv"][0],
            order["argv"],
            order["env"],
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(stdio)],
            setsid=True,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGHUP),
        )

    def nap(self, seconds: float | None, *others: int) -> bool:
        """Sleep until a child ends, and reap. True if told to stop."""
        ready, _, _ = select.select([self._signals, *others], [], [], seconds)
        received = os.read(self._signals, 4096) if self._signals in ready else b""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    self.exit_code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            self._childless = True
        return signal.SIGTERM in received or any(fd in ready for fd in others)

    def end_all(self, polite: int, grace_s: float) -> int:
        """End every process of the task. Returns how many had outlived its first one."""
        found = self._survivors()
        left_running = 0 if self.exit_code is None else len(found)
        # A shell starts its background jobs deaf to SIGINT, so only the first process gets that.
        send(found - {self.pid}, signal.SIGTERM)
        send(found & {self.pid}, polite)
        deadline = time.monotonic() + grace_s
        while found or not self._childless:
            self.nap(0.05)
            found = self._survivors()
            if time.monotonic() >= deadline and not send(found, signal.SIGKILL) and found:
                break  # What is left belongs to another user.
        return left_running

    def _survivors(self) -> set[int]:
        if self._adopts_orphans and self._childless:
            return set()
        marked = set() if self._adopts_orphans else marked_with(self._mark)
        return (_descendants({os.getpid(), *marked}) | marked) - {os.getpid()}


def send(pids: set[int], number: int) -> int:
    """Signal each process, and return how many took it."""
    reached = 0
    for pid in pids:
        with contextlib.suppress(PermissionError):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
            reached += 1
    return reached


def marked_with(mark: bytes) -> set[int]:
    """The processes whose environment holds `mark`, a `NAME=value` unique to one task."""
    if sys.platform != "linux":
        return {int(row[0]) for row in _ps("-E", "-o", "pid=,command=") if mark in row}
    return {pid for pid, environ in _proc("environ") if mark in environ.split(b"\0")}


def _descendants(roots: set[int]) -> set[int]:
    if sys.platform == "linux":
        rows = [(pid, stat.rpartition(b")")[2].split()) for pid, stat in _proc("stat") if stat]
    else:
        rows = [(int(row[0]), row[1:]) for row in _ps("-o", "pid=,state=,ppid=")]
    children: dict[int, list[int]] = {}
    for pid, (_, parent, *_) in rows:
        children.setdefault(int(parent), []).append(pid)
    zombies = {pid for pid, fields in rows if fields[0].startswith(b"Z")}
    found = list(roots)
    for pid in found:
        found += children.pop(pid, [])
    return set(found) - roots - zombies


def _proc(name: str) -> list[tuple[int, bytes]]:
    contents = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{entry}/{name}", "rb", 0) as file:
            contents.append((int(entry), file.read()))
    return contents


def _ps(*options: str) -> list[list[bytes]]:
    import subprocess

    with subprocess.Popen(["/bin/ps", "-axww", *options], stdout=subprocess.PIPE) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    return [row for row in rows if int(row[0]) != ps.pid]


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3] == "subreaper")
