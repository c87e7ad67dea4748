"""A scratch machine: a home, a project and a cleared environment for the programs under test."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

PRELUDE = "from creche import *\n"


def survivors(processes, timeout):
    """Waits for them to end, and gives those that have not.

    Unlike `psutil.wait_procs` it does not wait for init to reap an orphan, which can take 2 s.
    """
    deadline = time.monotonic() + timeout
    while (processes := list(filter(_lives, processes))) and time.monotonic() < deadline:
        time.sleep(0.01)
    return processes


def _lives(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        # A zombie holds its files and locks until its other threads have ended too.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    return False


class Machine:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.project = root / "project"
        self.state = root / "state"
        self.bin = root / "bin"
        for folder in (self.home, self.project, self.bin, root / "tmp"):
            folder.mkdir()
        folders = [self.bin, Path(sys.executable).parent, "/usr/bin", "/bin"]
        self.env = {
            "HOME": str(self.home),
            "CRECHE_HOME": str(self.state),
            "TMPDIR": str(root / "tmp"),
            "PATH": os.pathsep.join(map(str, folders)),
            "LANG": "C.UTF-8",
        }

    def point_at(self, url, *programs):
        """Set the real agents up to use the scripted model. Do this before `creche install`."""
        for program in programs:
            rig = importlib.import_module(f"tests.rig.agents.{program}")
            self.env |= rig.environment(self.home, url)

    def write(self, name, text):
        file = self.project / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def process(self, text, name="flow.py"):
        """Write a process file that has Creche's names imported, and return its name."""
        self.write(name, PRELUDE + textwrap.dedent(text))
        return name

    def configure(self, text):
        self.state.mkdir(mode=0o700, exist_ok=True)
        (self.state / "config.toml").write_text(textwrap.dedent(text))

    def open_sandbox(self, *folders):
        """Let the project's checks and setups write to the home, as to keep a count, and more."""
        writable = json.dumps([str(folder) for folder in (self.home, *folders)])
        self.write(".creche/config.toml", f"[sandbox]\nwritable = {writable}\n")

    def turn_sandbox_off(self):
        self.write(".creche/config.toml", "sandbox = false\n")

    def run(self, *argv, stdin="", env=None, timeout=150):
        return subprocess.run(
            argv,
            input=stdin,
            cwd=self.project,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def creche(self, *arguments, **options):
        return self.run("creche", *arguments, **options)

    def json(self, *arguments, **options):
        ended = self.creche(*arguments, "--json", **options)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return json.loads(ended.stdout)

    def events(self, run_id, kind=None):
        lines = self.creche("events", run_id, "--json").stdout.splitlines()
        return [event for event in map(json.loads, lines) if kind in (None, event["type"])]

    def until(self, run_id, is_awaited):
        """Wait for such an event in a run's journal."""
        argv = ("creche", "events", run_id, "--follow", "--json")
        with subprocess.Popen(argv, cwd=self.project, env=self.env, stdout=subprocess.PIPE) as feed:
            try:
                assert any(map(is_awaited, map(json.loads, feed.stdout)))
            finally:
                feed.kill()

    def until_at_work(self, run_id):
        """Wait until the journal knows that an agent has its task. Its tool may start sooner."""
        self.until(run_id, lambda event: event.get("soFar", {}).get("hasTask"))

    def processes(self):
        """What was started on this machine and still lives, known by its scratch HOME."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    def _shut_down(self, living):
        """A signal where the daemon is plain to see, since starting the command takes 0.5 s."""
        daemons = []
        for process in living:
            with contextlib.suppress(psutil.Error):
                if process.cmdline()[-1:] == ["creche._daemon"]:
                    process.terminate()
                    daemons.append(process)
        survivors(daemons, timeout=60)
        if not daemons:
            self.creche("shutdown")

    def close(self):
        if self.state.exists() and (living := self.processes()):
            self._shut_down(living)
        left = []
        for process in survivors(self.processes(), timeout=10):
            with contextlib.suppress(psutil.Error):
                left.append(process.cmdline())
                process.kill()
        assert not left, "processes were left behind"
