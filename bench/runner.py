"""Runs each row in a process of its own, so that one that fails or hangs costs no other."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from bench.lab import ROOT, cleared_environment
from bench.peers import install
from bench.results import Outcome, Result

_LIMIT_S = 420


@dataclass(frozen=True)
class Row:
    peer: install.Installer | None = None
    offline: bool = False  # It starts real agents, which must reach nothing but loopback.


ROWS = {
    "hook": Row(install.babysitter),
    "startup": Row(),
    "ask": Row(offline=True),
    "step": Row(install.babysitter),
    "w1": Row(install.engines),
    "w2": Row(install.engines),
    "w3": Row(install.engines),
    "load": Row(),
    "recovery": Row(install.babysitter),
    "scale": Row(),
    "replay": Row(),
    "memory": Row(),
    "discovery": Row(offline=True),
    "queue": Row(),
    "git": Row(),
    "backlog": Row(),
    "evidence": Row(),
}


def run_row(name: str, scratch: Path, quick: bool, versions: dict[str, str]) -> Outcome:
    """Its peer's versions are added to `versions`."""
    row, began = ROWS[name], time.monotonic()
    with tempfile.TemporaryDirectory(prefix="", dir=scratch, ignore_cleanup_errors=True) as path:
        (results := Path(path, "results.jsonl")).touch()
        argv = [str(ROOT / "tests" / "rig" / "offline")] if row.offline else []
        argv += [sys.executable, "-m", "bench.rows", name, str(scratch), path]
        try:
            versions |= row.peer(scratch) if row.peer else {}
            error = _run([*argv, "quick" if quick else "full"], Path(path))
        except (OSError, subprocess.CalledProcessError) as problem:
            error = f"It could not be set up: {problem}"
        found = msgspec.json.Decoder(Result).decode_lines(results.read_bytes())
    return Outcome(name, round(time.monotonic() - began, 1), found, error)


def _run(argv: list[str], folder: Path) -> str | None:
    env = cleared_environment(folder)
    tools = [os.path.dirname(path) for name in ("node", "ip") if (path := shutil.which(name))]
    env["PATH"] = os.pathsep.join([*tools, env["PATH"]])
    if agents := os.environ.get("CRECHE_TEST_AGENTS"):
        env["CRECHE_TEST_AGENTS"] = os.path.abspath(agents)
    # Its own session spares it a second interrupt, from the terminal, while it tidies up.
    with subprocess.Popen(argv, cwd=ROOT, env=env, stdout=2, start_new_session=True) as child:
        try:
            status = child.wait(_LIMIT_S)
        except subprocess.TimeoutExpired:
            return f"It was stopped after {_LIMIT_S} s."
        finally:
            if child.poll() is None:
                _end_tree(psutil.Process(child.pid))
    return f"It exited with status {status}, and said why on stderr." if status else None


def _end_tree(root: psutil.Process) -> None:
    tree = [root, *root.children(recursive=True)]
    root.send_signal(signal.SIGINT)  # So that it stops PostgreSQL, which is not in its tree.
    psutil.wait_procs([root], timeout=20)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                end(process)
        _, tree = psutil.wait_procs(tree, timeout=10)
