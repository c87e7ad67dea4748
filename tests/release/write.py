"""Writes a release's folder. Run it once, in a checkout of that release:

    scripts/venv test && .venv/bin/python -m tests.release.write

It needs git and PostgreSQL's server, and never replaces a folder.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path

from tests import postgres
from tests.machine import Machine
from tests.release import installation, runs

REPOSITORY = Path(__file__).parents[2]
PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["setuptools"]["package-dir"]


def on_a_machine(describe):
    with (
        tempfile.TemporaryDirectory() as root,
        contextlib.closing(Machine(Path(root))) as machine,
    ):
        return describe(machine)


def anonymous(member):
    is_wanted = not member.name.endswith((".lock", "daemon.log", "token", ".png"))
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member if is_wanted else None


def write_manual(file):
    with tarfile.open(file, "x:gz") as archive:
        for name in ("README.md", "docs"):
            archive.add(REPOSITORY / name, name, filter=anonymous)
        [brief] = (REPOSITORY / "app").rglob("*reference.md")
        archive.add(brief, "brief.md", filter=anonymous)


def write_runs(file, store_url=None):
    with runs.machine_at_root(store_url) as machine:
        # Journals hold a built-in's path, which must not be one of this machine's.
        for name, folder in PACKAGES.items():
            shutil.copytree(REPOSITORY / folder, runs.SITE_PACKAGES / name.replace(".", "/"))
        machine.env["PYTHONPATH"] = str(runs.SITE_PACKAGES)
        (runs.ROOT / "runs.json").write_text(json.dumps(runs.leave_runs(machine)))
        with tarfile.open(file, "x:gz") as archive:
            for name in ("home", "project", "state", "runs.json"):
                archive.add(runs.ROOT / name, name, filter=anonymous)


def write(folder):
    write_manual(folder / "manual.tar.gz")
    (folder / "installed.txt").write_text(on_a_machine(installation.record))
    write_runs(folder / "sqlite.tar.gz")
    with postgres.private_postgres() as server:
        write_runs(folder / "postgres.tar.gz", url := server.fresh_url())
        dump = [postgres.programs() / "pg_dump", "--no-owner", "--no-privileges", url]
        (folder / "postgres.sql").write_bytes(subprocess.check_output(dump))


if __name__ == "__main__":
    target = Path(__file__).with_name(version("creche"))
    if target.exists():
        sys.exit(f"{target} exists, and what a release wrote is never replaced.")
    with tempfile.TemporaryDirectory() as draft:
        write(Path(draft))
        shutil.copytree(draft, target)
