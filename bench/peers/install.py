"""Installs the pinned peers in the scratch folder, once for each set of pins."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")
_BABYSITTER, _BABYSITTER_VERSION = "@a5c-ai/babysitter-sdk", "0.0.187"


def python_of(scratch: Path) -> Path:
    return scratch / "peers" / "bin" / "python"


def babysitter_of(scratch: Path) -> Path:
    return scratch / "babysitter" / "node_modules" / ".bin" / "babysitter"


def engines(scratch: Path) -> dict[str, str]:
    """Install DBOS and LangGraph, and give their versions."""
    # Without -I, pip would find a checkout's metadata on PYTHONPATH, and miss its dependencies.
    pip = [str(python_of(scratch)), "-I", "-m", "pip", "--disable-pip-version-check"]
    _once(
        scratch / "peers",
        _REQUIREMENTS.read_text(),
        [sys.executable, "-m", "venv", scratch / "peers"],
        [*pip, "install", "--quiet", "--requirement", _REQUIREMENTS],
    )
    frozen = subprocess.check_output([*pip, "freeze"], text=True)
    versions = dict(line.split("==") for line in frozen.split())
    return {name: versions[name] for name in ("dbos", "langgraph", "langgraph-checkpoint-sqlite")}


def babysitter(scratch: Path) -> dict[str, str]:
    folder, pin = scratch / "babysitter", f"{_BABYSITTER}@{_BABYSITTER_VERSION}"
    flags = ["--ignore-scripts", "--no-audit", "--no-fund"]
    _once(folder, pin, ["npm", "install", "--prefix", folder, *flags, pin])
    node = subprocess.check_output(["node", "--version"], text=True).strip()
    return {_BABYSITTER: _BABYSITTER_VERSION, "node": node}


def _once(folder: Path, pins: str, *commands: list[str | Path]) -> None:
    stamp = folder / "installed"
    if stamp.exists() and stamp.read_text() == pins:
        return
    print(f"Installing into {folder}", file=sys.stderr)
    for command in commands:
        subprocess.run(command, check=True, stdout=sys.stderr)
    stamp.write_text(pins)


Installer = Callable[[Path], dict[str, str]]
