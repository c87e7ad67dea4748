"""The program that owns every OS process that Creche starts.

Process groups miss children that call `setsid`, and a parent-death signal fires when the
spawning thread retires. So the guardian forks one keeper for each task. The keeper adopts the
task's orphans and watches a socket to the supervisor. When the task exits, or that socket closes
for any reason, `kill -9` included, the keeper ends every process below it. If the keeper itself is
killed, the task's processes are known by the mark that they inherit: see `marks.py`.

The supervisor sends the guardian a keeper's descriptors, and is answered with one byte: an errno,
or zero. It then sends the keeper a request, and gets reports:

    ("started", pid), and then ("exited", code, how many processes had outlived the first)
    ("refused", errno, text, file name), if the program could not be started
    ("failed", why), at any time, if the keeper cannot go on

It runs as `python -I -S`, on the standard library alone, to stay small and quick to fork. Most of
a keeper's cost is the copying of each page of memory that its code touches. So it calls the
built-in halves of `signal` and `socket`, and reads its request without a file object.
"""

from __future__ import annotations

import contextlib
import errno
import marshal
import os
import resource
import select
import sys
import time

TYPE_CHECKING = False  # The first program waits for these imports, and `typing` is the slowest.
if TYPE_CHECKING:
    import signal
    import socket
    from collections.abc import Callable, Container
    from typing import Any
else:
    import _signal as signal
    import _socket as socket

OWNER_VARIABLE = "CRECHE_OWNER"  # Holds a process's mark.
LENGTH_BYTES = 4
_INT_BYTES = 4
_PR_SET_CHILD_SUBREAPER = 36
_RLIMIT_LOCKS = 10  # Linux does not enforce it, so it can hold a mark that outlasts `env -i`.
_DESCRIPTORS = 4  # A keeper's socket, and its program's three standard streams.


def main(channel_fd: int, use_subreaper: bool) -> None:
    adopt_orphans = _subreaper() if use_subreaper else lambda: False
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    channel = socket.socket(fileno=channel_fd)
    channel.setblocking(True)
    while True:
        message, attached, _, _ = channel.recvmsg(1, socket.CMSG_LEN(_DESCRIPTORS * _INT_BYTES))
        if not message:
            return
        descriptors = memoryview(attached[0][2]).cast("i").tolist() if attached else []
        code = 0
        try:
            if len(descriptors) < _DESCRIPTORS:  # The kernel drops those that do not fit.
                code = errno.EMFILE
            elif os.fork() == 0:
                try:
                    channel.close()
                    _keep(descriptors, adopt_orphans)
                finally:
                    os._exit(0)
        except OSError as error:
            code = error.errno or errno.EAGAIN
        channel.send(bytes([code]))
        for descriptor in descriptors:
            os.close(descriptor)


def frame(message: Any) -> bytes:
    """A request or a report, led by its length."""
    encoded = marshal.dumps(message)
    return len(encoded).to_bytes(LENGTH_BYTES) + encoded


def _subreaper() -> Callable[[], bool]:
    if sys.platform != "linux":
        return lambda: False
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: bool(prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _keep(descriptors: list[int], adopt_orphans: Callable[[], bool]) -> None:
    """A keeper's whole life."""
    control, *stdio = descriptors

    def report(*message: object) -> None:
        with contextlib.suppress(OSError):  # With the supervisor gone, the work is the same.
            os.write(control, frame(message))

    try:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        os.set_blocking(control, True)
        request = marshal.loads(_read(control, int.from_bytes(_read(control, LENGTH_BYTES))))
        try:
            keeper = _Keeper(request["mark"], adopt_orphans())
            keeper.launch(request, stdio)
        except OSError as error:
            return report("refused", error.errno, error.strerror, error.filename)
        except ValueError as error:  # Such as a null byte in an argument.
            return report("refused", errno.EINVAL, str(error), None)
        report("started", keeper.pid)
        for descriptor in stdio:
            os.close(descriptor)
        while keeper.exit_code is None and not keeper.wait(None, control):
            pass
        was_terminated = keeper.got_sigterm
        left_running = keeper.end_all(request["polite"], request["grace_s"])
        if was_terminated:
            return report("failed", "was ended by SIGTERM; look for what sent it")
        report("exited", keeper.exit_code or 0, left_running)
    except Exception as error:
        report("failed", f"crashed with {type(error).__name__}: {error}")


def _read(descriptor: int, count: int) -> bytes:
    """`count` bytes, or fewer at the stream's end."""
    data = b""
    while len(data) < count and (more := os.read(descriptor, count - len(data))):
        data += more
    return data


class _Keeper:
    """The parent of one program, and of the orphans that it leaves."""

    def __init__(self, mark: int, adopts_orphans: bool) -> None:
        self.pid = 0
        self.exit_code: int | None = None
        self.got_sigterm = False
        self._mark = mark
        self._adopts_orphans = adopts_orphans
        self._childless = False
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def launch(self, request: dict[str, Any], stdio: list[int]) -> None:
        """Start the program as the leader of a process group, in a session of the keeper's."""
        os.setsid()  # Not left to posix_spawnp, which cannot do it in conda's and uv's builds.
        if self._adopts_orphans:
            with contextlib.suppress(OSError, ValueError):  # The hard limit may be lower.
                _, hard = resource.getrlimit(_RLIMIT_LOCKS)
                resource.setrlimit(_RLIMIT_LOCKS, (self._mark, hard))
        os.chdir(request["cwd"])
        os.putenv("PATH", request["env"].get("PATH", os.defpath))  # posix_spawnp searches ours.
        self.pid = os.posix_spawnp(
            request["argv"][0],
            request["argv"],
            request["env"],
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(stdio)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGHUP),
        )

    def wait(self, seconds: float | None, *others: int) -> bool:
        """Sleep until a child ends, and reap. True if told to stop."""
        ready, _, _ = select.select([self._signals, *others], [], [], seconds)
        if self._signals in ready and signal.SIGTERM in os.read(self._signals, 4096):
            self.got_sigterm = True
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    self.exit_code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            self._childless = True
        return self.got_sigterm or any(fd in ready for fd in others)

    def end_all(self, polite: int, grace_s: float) -> int:
        """End every process of the task. Returns how many had outlived its first one."""
        found = self._survivors()
        if not found and self._childless:
            return 0
        left_running = 0 if self.exit_code is None else len(found)
        # A shell's background jobs ignore SIGINT, so only the first process gets that.
        send(found - {self.pid}, signal.SIGTERM)
        send(found & {self.pid}, polite)
        deadline = time.monotonic() + grace_s
        while found or not self._childless:
            self.wait(0.05)
            found = self._survivors()
            if time.monotonic() >= deadline and not send(found, signal.SIGKILL) and found:
                break  # What is left belongs to another user.
        return left_running

    def _survivors(self) -> set[int]:
        if self._adopts_orphans and self._childless:
            return set()
        marked = set() if self._adopts_orphans else marked_with({self._mark})
        return with_descendants({os.getpid(), *marked})


def send(pids: set[int], number: int) -> int:
    """Signal each process, and return how many took it."""
    reached = 0
    for pid in sorted(pids):  # Parents first, as a rule, so that no shell begins its next command.
        with contextlib.suppress(PermissionError):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
            reached += 1
    return reached


def marked_with(marks: Container[int]) -> set[int]:
    """The processes that bear one of `marks`, in their environment or as their limit on locks."""
    if sys.platform == "linux":
        rows = [(pid, environ.split(b"\0")) for pid, environ in _proc("environ")]
        limits = [(pid, text.partition(b"Max file locks")[2]) for pid, text in _proc("limits")]
        found = [(pid, soft) for pid, text in limits for soft in text.split()[:1]]
    else:
        rows = [(int(row[0]), row) for row in _ps("-E", "-o", "pid=,command=")]
        found = []
    name = f"{OWNER_VARIABLE}=".encode()
    found += [(pid, v.removeprefix(name)) for pid, row in rows for v in row if v.startswith(name)]
    return {pid for pid, mark in found if mark.isdigit() and int(mark[:20]) in marks}


def with_descendants(roots: set[int]) -> set[int]:
    """Those of `roots` and their descendants that still run, without the caller itself."""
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
    return set(found) - zombies - {os.getpid()}


def _proc(name: str) -> list[tuple[int, bytes]]:
    contents = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{entry}/{name}", "rb", 0) as file:
                contents.append((int(entry), file.read()))
        except OSError as error:  # It may have gone, or be another user's.
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise
    return contents


def _ps(*options: str) -> list[list[bytes]]:
    import subprocess

    with subprocess.Popen(["/bin/ps", "-axww", *options], stdout=subprocess.PIPE) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    return [row for row in rows if int(row[0]) != ps.pid]


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):  # The supervisor was killed.
        main(int(sys.argv[1]), sys.argv[2] == "subreaper")
