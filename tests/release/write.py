"""Writes a release's folder. Run it once, from the repository's root, with that release's Python:

    python -m venv /tmp/new && /tmp/new/bin/pip install 'creche[postgres]==VERSION'
    /tmp/new/bin/python -m tests.release.write

It needs git and PostgreSQL's server, and never replaces a folder.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import creche
from tests import postgres
from tests.machine import Machine
from tests.release import installation, runs, surface

WIDTH = 120


def laid_out(value, indent=""):
    """JSON with as much on each line as fits."""
    line, inner = json.dumps(value), indent + " "
    if len(line) <= WIDTH or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {laid_out(item, inner)}" for key, item in value.items()]
    elif any(isinstance(item, dict) for item in value):
        items = [laid_out(item, inner) for item in value]
    else:
        return line
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{line[-1]}"


def on_a_machine(describe):
    with (
        tempfile.TemporaryDirectory() as root,
        contextlib.closing(Machine(Path(root))) as machine,
    ):
        return describe(machine)


def write_runs(file, store_url=None):
    def anonymous(member):
        is_wanted = not member.name.endswith((".lock", "daemon.log", "token"))
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member if is_wanted else None

    with runs.machine_at_root(store_url) as machine:
        # Journals hold a built-in's path, which must not be one of this machine's.
        shutil.copytree(Path(creche.__file__).parent, runs.SITE_PACKAGES / "creche")
        machine.env["PYTHONPATH"] = str(runs.SITE_PACKAGES)
        (runs.ROOT / "runs.json").write_text(json.dumps(runs.leave_runs(machine)))
        with tarfile.open(file, "x:gz") as archive:
            for name in ("home", "project", "state", "runs.json"):
                archive.add(runs.ROOT / name, name, filter=anonymous)


def write(folder):
    for name, describe in surface.PARTS.items():
        (folder / f"{name}.json").write_text(laid_out(on_a_machine(describe)) + "\n")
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
