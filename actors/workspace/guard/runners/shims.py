"""Shims: scripts that stand first on PATH in place of a program, and start the real one.

Go and Cargo have no hooks, so theirs run the real program through `relay`, with the options that
make it name each test. A `Listener` reports those, and prints what the command as given would have.
"""

import contextlib
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import msgspec

from creche.actors.workspace.guard.runners.events import (
    LENIENT,
    VARIABLE,
    Began,
    RunnerEvent,
    add_up,
)

STDOUT = 1
STDERR = 2
_FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_POLL_S = 0.1


def shim(program: str, script: str, env: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """What to add to `env`, for `script` to run before `program`, whose path it has in `$real`."""
    real = shutil.which(program, path=env.get("PATH", ""))
    # One folder for all, so that the real program gets PATH as it was. Cargo may rebuild otherwise.
    folder = scratch / "shims"
    if real is None or not os.path.isabs(real) or os.pathsep in str(folder):
        return {}
    folder.mkdir(exist_ok=True)
    (folder / program).write_text(
        "#!/bin/sh\n"
        f"real={shlex.quote(real)} here={shlex.quote(f'{folder}:')}\n"
        # The real one may be a version manager's shim, which searches PATH again.
        'case $PATH in *"$here"*) PATH=${PATH%%"$here"*}${PATH#*"$here"} ;; esac\n'
        f'if [ -d "${{{VARIABLE}-}}" ]; then\n{script}\nfi\n'
        'exec "$real" "$@"\n',
        errors="surrogateescape",
    )
    (folder / program).chmod(0o700)
    first = f"{folder}{os.pathsep}"
    return {"PATH": first + env["PATH"].removeprefix(first)}


def handing_tests_to(module: str) -> str:
    """A shim's script, which has a module of ours run what may be `PROGRAM test`."""
    python = f"{shlex.quote(sys.executable)} -E -P"
    can_import = f"{python} -c 'import {module}' < /dev/null > /dev/null 2>&1"
    start = f'exec {python} -m {module} "$real" "$@"'
    return f'case " $* " in *" test "* | *" t "*) {can_import} && {start} ;; esac'


class Listener:
    """Hears each line of a runner's output. Its run begins with the first thing that it reports."""

    def __init__(self, runner: str) -> None:
        self._runner = runner
        self._path = Path(os.environ[VARIABLE], f"{runner}-{os.getpid()}.jsonl")
        self.has_begun = False
        self.is_lenient = self._path.with_name(LENIENT).exists()
        self._reported: list[RunnerEvent] = []
        self._is_retracted = False

    def hear(self, line: str, stream: int) -> None:
        raise NotImplementedError

    def finish(self, exit_code: int) -> None:
        raise NotImplementedError

    def has_only_failed_tests(self) -> bool:
        """Whether all tests were run, and those that failed are all that went wrong."""
        results = add_up(self._reported, os.getcwd(), has_passed=False)
        if results is None or self._is_retracted:
            return False
        return results.has_run_all and bool(results.failures) and not results.unloaded

    def begin(self) -> None:
        if not self.has_begun:
            self.has_begun = True
            self.report(Began(self._runner))

    def report(self, event: RunnerEvent) -> None:
        self.begin()
        if self._is_retracted:
            return
        with contextlib.suppress(OSError, UnicodeError), self._path.open("ab") as file:
            file.write(msgspec.json.encode(event) + b"\n")
            self._reported.append(event)

    def retract(self) -> None:
        """Take back all that was reported, so that the check goes by its exit code."""
        with contextlib.suppress(OSError):
            self._path.unlink()
        self._is_retracted = True


def say(text: str, stream: int = STDOUT) -> None:
    """Print. The tests go on if the reader has left, as `grep -q` does."""
    data = text.encode(errors="surrogateescape")
    with contextlib.suppress(OSError):
        while data:
            select.select([], [stream], [])  # Node leaves a shared pipe non-blocking.
            with contextlib.suppress(BlockingIOError):
                data = data[os.write(stream, data) :]


def printable(text: str) -> str:
    """Output as an event can hold it, though it was not UTF-8."""
    return text.encode(errors="replace").decode()


def run_unobserved(argv: Sequence[str]) -> NoReturn:
    """Become the real program."""
    del os.environ[VARIABLE]
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(argv[0], list(argv))


def relay(argv: Sequence[str], listener: Listener) -> NoReturn:
    """Run the real program while `listener` hears it, and exit as it does, or leniently."""
    del os.environ[VARIABLE]
    is_merged = os.path.sameopenfile(STDOUT, STDERR)
    program = subprocess.Popen(
        argv,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if is_merged else subprocess.PIPE,
        close_fds=False,  # Make's job server is inherited.
    )
    for number in _FORWARDED:
        signal.signal(number, lambda number, _: program.send_signal(number))
    for line, stream in _lines(program):
        try:
            listener.hear(line, stream)
        except Exception:  # Output that we cannot read must not fail the check.
            listener.retract()
            say(line, stream)
    code = program.wait()
    try:
        listener.finish(code)
    except Exception:
        listener.retract()
    if listener.is_lenient and listener.has_only_failed_tests():
        sys.exit(0)
    sys.exit(code if code >= 0 else 128 - code)


def _lines(program: subprocess.Popen[bytes]) -> Iterator[tuple[str, int]]:
    """Each line and its stream. One of stdout follows all that stderr had before it."""
    pipes = {STDOUT: program.stdout, STDERR: program.stderr}
    streams = {pipe.fileno(): stream for stream, pipe in pipes.items() if pipe}
    unfinished = dict.fromkeys(streams.values(), b"")
    has_exited = False
    while streams and not has_exited:  # What it leaves running may keep the pipes open.
        has_exited = program.poll() is not None
        ready = select.select(list(streams), [], [], 0 if has_exited else _POLL_S)[0]
        if not ready:
            continue
        chunks = {}
        for pipe, stream in list(streams.items()):
            if select.select([pipe], [], [], 0)[0]:
                chunks[stream] = os.read(pipe, 1 << 20)  # All that a pipe holds.
                if not chunks[stream]:
                    del streams[pipe]
        for stream, chunk in reversed(chunks.items()):
            *lines, unfinished[stream] = (unfinished[stream] + chunk).split(b"\n")
            for line in lines:
                yield line.decode(errors="surrogateescape") + "\n", stream
    for stream, rest in unfinished.items():
        if rest:
            yield rest.decode(errors="surrogateescape"), stream
