"""What the nights share: a machine with real agents and no network, and a look at its checkout."""

import contextlib
import hashlib
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.lab import ROOT
from bench.night.tickets import Model
from bench.results import require
from tests.conftest import AGENTS_BIN, NODE
from tests.machine import Machine
from tests.rig.server import scripted_model

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def fetch_and_go_offline(module: str, fetch: Callable[[Path], None]) -> int:
    """Fetch into a scratch folder, and then run `module` again with `--fetched` and no network."""
    require((AGENTS_BIN / "codex").exists(), "it needs the agents: run scripts/install-agents")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        fetch(folder)
        again = [sys.executable, "-m", module, *sys.argv[1:], f"--fetched={folder}"]
        return subprocess.run([ROOT / "tests/rig/offline", *again], cwd=ROOT).returncode


@contextlib.contextmanager
def machine_with_agents(folder: Path, model: Model) -> Iterator[Machine]:
    """One that has Claude Code and Codex, both on the scripted model."""
    (folder / "machine").mkdir()
    machine = Machine(folder / "machine")
    (machine.bin / "node").symlink_to(NODE)
    with contextlib.ExitStack() as stack:
        for program in ("claude", "codex"):
            rig = importlib.import_module(f"tests.rig.agents.{program}")
            url = stack.enter_context(scripted_model(partial(model.reply, rig)))
            machine.point_at(url, program)
            rig.subscribe(machine.home, machine.env)
            (machine.bin / program).symlink_to(AGENTS_BIN / program)
        stack.callback(machine.close)
        stack.callback(model.is_killed.set)
        yield machine


def git(machine: Machine, *arguments: str) -> str:
    require((ended := machine.run("git", *arguments)).returncode == 0, ended.stderr)
    return ended.stdout


def sh(machine: Machine, script: str) -> None:
    ended = machine.run("sh", "-exc", script, timeout=600)
    require(ended.returncode == 0, ended.stdout + ended.stderr)


def fingerprint(project: Path) -> dict[Path, str]:
    """Of every file that is the person's. Python compiles what is in the virtualenv as it likes."""
    files = [f for f in project.rglob("*") if not {".git", ".venv"}.intersection(f.parts)]
    files += [project / ".git" / name for name in ("HEAD", "index", "config", "refs/heads/master")]
    return {f: hashlib.sha256(f.read_bytes()).hexdigest() for f in files if f.is_file()}
