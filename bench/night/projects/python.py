"""A Python project with uv, Ruff, mypy, and commit hooks through pre-commit."""

import subprocess
import sys
from pathlib import Path

from bench.lab import ROOT
from bench.night.projects.project import Project, writes
from bench.night.staging import PIP
from bench.night.tickets import Ticket
from tests.machine import Machine

# Those with no version here have one in constraints.txt, as does what they need.
_PACKAGES = (
    *("mypy", "pytest", "ruff", "flit_core==4.2.0", "inflection==0.5.1", "pre-commit==4.7.0"),
    *("cfgv==3.5.0", "distlib==0.4.5", "filelock==4.7.0", "identify==2.6.20", "nodeenv==1.12.0"),
    *("colorama==0.4.6", "python-discovery==1.9.16", "virtualenv==21.19.0"),
)
_FILES = {
    ".gitignore": ".venv/\n__pycache__/\n",
    "README.md": "# labels\n",
    "pyproject.toml": """\
        [project]
        name = "labels"
        version = "1.0"
        description = "Words for a table's headings."
        requires-python = ">=3.11"
        dependencies = []

        [dependency-groups]
        dev = ["pre-commit", "pytest", "ruff"]
        typing = ["mypy"]

        [build-system]
        requires = ["flit_core"]
        build-backend = "flit_core.buildapi"

        [tool.mypy]
        strict = true
        files = ["src"]

        [tool.ruff.lint]
        select = ["E", "F", "I"]
        """,
    ".pre-commit-config.yaml": r"""
        default_install_hook_types: [pre-commit, commit-msg]
        default_stages: [pre-commit]
        repos:
          - repo: local
            hooks:
              - id: ruff
                name: ruff
                entry: uv run --no-sync ruff check --fix
                language: system
                types: [python]
              - id: trailing-spaces
                name: trailing spaces
                entry: sed -i 's/ *$//'
                language: system
                types: [markdown]
              - id: no-print
                name: no print in the library
                entry: 'print\('
                language: pygrep
                files: ^src/
              - id: subject
                name: the subject begins with feat or fix
                entry: '\A(?!(feat|fix): )'
                args: [--multiline]
                language: pygrep
                stages: [commit-msg]
        """,
    "src/labels/__init__.py": """\
        def heading(name: str) -> str:
            return name.capitalize()
        """,
    "tests/test_heading.py": """\
        from labels import heading


        def test_heading():
            assert heading("name") == "Name"
        """,
}

# It is badly formatted, has an idle import, and leaves spaces for a hook to take away.
_PLURAL = writes(
    {
        "src/labels/plural.py": """\
            import os
            import inflection
            def plural( name:str )->str: return inflection.pluralize( name )
            """,
        "tests/test_plural.py": """\
            from labels.plural import plural
            def test_plural(): assert plural('person')=='people'
            """,
        "README.md": "# labels\n\nThere are plurals.  \n",
    }
)
_ADD_INFLECTION = """sed -i 's/^dependencies = ../dependencies = ["inflection"]/' pyproject.toml"""
_SHORT = {
    "src/labels/short.py": "def short(name):\n    return name[:3]\n",
    "tests/test_short.py": """\
        from labels.short import short
        def test_short(): assert short('number')=='num'
        """,
}
_LOUD = {
    "src/labels/loud.py": "def loud(name: str) -> str:\n    print(name)\n    return name.upper()\n",
    "tests/test_loud.py": """\
        from labels.loud import loud
        def test_loud(): assert loud('a')=='A'
        """,
}
_TICKETS = [
    Ticket(
        "T1",
        "Add plurals",
        f"{_PLURAL}; {_ADD_INFLECTION}",
        subject="feat: add plurals",
        mishap="subject",
    ),
    Ticket(
        "T2",
        "Add short labels",
        writes(_SHORT),
        fix="sed -i 's/short(name):/short(name: str) -> str:/' src/labels/short.py",
        subject="feat: add short labels",
    ),
    Ticket(
        "T3",
        "Add loud labels",
        writes(_LOUD),
        fix="sed -i 's/.*print.*//' src/labels/loud.py",
        subject="feat: add loud labels",
    ),
]


def _fetch(folder: Path) -> None:
    download = ["download", "--constraint", ROOT / "constraints.txt", "--dest", folder]
    subprocess.run([*PIP, *download, *_PACKAGES], check=True)


def _equip(machine: Machine, folder: Path) -> None:
    settings = machine.home / ".config/uv/uv.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text(f'no-index = true\nfind-links = ["{folder}"]\n')
    machine.env["UV_PYTHON"] = f"3.{sys.version_info.minor}"  # The wheels are for this one.


PYTHON = Project(
    files=_FILES,
    tickets=_TICKETS,
    fetch=_fetch,
    equip=_equip,
    install="uv sync --all-groups; uv run --no-sync pre-commit install",
    gates="""
        uv sync --locked --all-groups
        . .venv/bin/activate
        pytest; ruff check .; ruff format --check .; mypy
        pre-commit run --all-files
        git log -1 --format=%B > .git/message
        pre-commit run --hook-stage commit-msg --commit-msg-filename .git/message
        """,
    lock_file="uv.lock",
    added=("inflection",),
    refused_by={"T1": "the subject begins", "T2": "no-untyped-def", "T3": "no print in the"},
)
