"""The real agent CLIs, which `scripts/install-agents` installs, pointed at a scripted model."""

import importlib
import os
from collections.abc import Iterable
from pathlib import Path

from bench.lab import ROOT, Machine
from bench.results import require


def set_up_agents(machine: Machine, url: str, names: Iterable[str]) -> None:
    """They run on the Node that was installed with them, since the system's may be too old."""
    agents = Path(os.environ.get("CRECHE_TEST_AGENTS", ROOT / ".agents"))
    programs = agents / "node_modules" / ".bin"
    for name in names:
        require((programs / name).exists(), f"{name} is missing: run scripts/install-agents")
        rig = importlib.import_module(f"tests.rig.agents.{name}")
        machine.env |= rig.environment(machine.root, url)
    folders = [str(programs), str(agents / "node" / "bin"), os.environ["PATH"]]
    machine.env["PATH"] = os.pathsep.join(folders)
