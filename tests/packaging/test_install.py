"""Creche as people install it, outside the checkout. These tests need the package index."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = {"app": "creche", **{n: f"creche/{n}" for n in ("protocol", "actors", "hosts")}}

pytestmark = pytest.mark.timeout(900)


def succeed(*argv, cwd=None):
    ended = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, so that nothing is built in the checkout."""
    copy = tmp_path / "a checkout"
    for folder in (*PACKAGES, "scripts"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "constraints.txt", "README.md"):
        shutil.copy(ROOT / file, copy)
    return copy


def install(requirement, machine):
    venv = machine.root / "venv"
    succeed(sys.executable, "-m", "venv", "--without-pip", venv)  # A pip of its own takes 5 s.
    pip = (sys.executable, "-m", "pip", "--python", venv)
    succeed(*pip, "install", "--constraint", ROOT / "constraints.txt", requirement)
    machine.env["PATH"] = os.pathsep.join([str(venv / "bin"), "/usr/bin", "/bin"])


def test_the_wheel_holds_every_file_and_its_demo_passes(source, machine):
    files = {
        f"{package}/{file.relative_to(source / folder)}"
        for folder, package in PACKAGES.items()
        for file in (source / folder).rglob("*")
        if file.is_file()
    }
    succeed(sys.executable, "-m", "build", cwd=source)  # An sdist, and the wheel from that.
    [wheel] = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files

    install(wheel, machine)
    shutil.rmtree(source)

    assert machine.json("demo")["status"] == "completed"
    assert "until" in [listing["name"] for listing in machine.json("processes")]


def test_the_demo_passes_when_installed_from_a_git_url(source, machine):
    source = source.rename(source.with_name("repository"))
    succeed("git", "init", cwd=source)
    succeed("git", "add", ".", cwd=source)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@localhost")
    succeed("git", *identity, "commit", "--no-gpg-sign", "-m", "Everything", cwd=source)

    install(f"git+{source.as_uri()}", machine)
    shutil.rmtree(source)

    assert machine.json("demo")["status"] == "completed"


def test_scripts_demo_sets_itself_up_once(source, machine):
    script = source / "scripts/demo"
    first = subprocess.run([script, "--help"], capture_output=True, text=True)  # With pip's setup.
    assert first.returncode == 0, first.stderr
    assert "Installing" in first.stderr

    second = machine.run(script, "--json")

    assert "Installing" not in second.stderr
    assert json.loads(second.stdout)["status"] == "completed"
