"""A command does what it would without us, whatever it makes of the variables that we use."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from creche.actors.workspace.guard.commands import shell_text
from creche.actors.workspace.guard.redirection import redirection
from tests.runners.project import Project, outcomes

TEST = "import unittest, lib\nclass T(unittest.TestCase):\n    def test(self): pass\n"
FILES = {"src/lib.py": "", "test_a.py": TEST, "ci.txt": "PYTHONPATH=src\npython -I x.py\n"}
UNITTEST = "python -m unittest -q test_a"
BY_PATH = f"{sys.executable} -m unittest -q test_a"
PASSED = {"test_a.py::T::test": "passed"}


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("A=1 B='x y' a b | c 2>&1 && ! d; (e) & f", "a c d e f"),
        ("if env A=$(x; y) timeout 5 a; then > log b; fi", "a b fi"),
        ('a \'b; c\' "d $(e "; f")" g\\;h \\\n i # it\'s; j\nk', "a k"),
        ("a <<EOF | b <<-'END'\nc\nEOF\nd\n\tEND\ne", "a b e"),
        ("env -u A b", ""),
        ("a; case $b in\nc/d) e ;; esac", ""),
        ("a() { b; }; a", ""),
        ("a=(b c); d", ""),
        ("a; b 'c", ""),
    ],
)
def test_programs_are_told_from_text(command, programs):
    assert [call[0].text for call in shell_text.calls(command)] == programs.split()


@pytest.mark.parametrize(
    "command",
    [
        "grep -c 'PYTHONPATH=src' ci.txt; grep -c 'python -I x.py' ci.txt",
        ["grep", "-c", "PYTHONPATH=src", "ci.txt"],
        "cat <<EOF\nPYTHONPATH=src\nx; NODE_OPTIONS=1\npython -I x.py\nEOF",
        "export PYTHONPATH=src; ls $PYTHONPATH; sh -c 'ls $PYTHONPATH'",
        "cd src; PYTHONPATH= python -P -c 'import lib'",
        ["sh", "-c", 'echo "$0"; NODE_OPTIONS=--x; echo $NODE_OPTIONS', "a b", ""],
        "echo 'ls() { echo own; }' > lib.sh; . ./lib.sh; PYTHONPATH=src ls",
        "python -Ic 'import sys; print(sys.argv, sys.path, sorted(globals()))' a",
        "echo 'import sys; print(__file__, sys.argv, sys.path)' > a.py; python -E -W error a.py b",
        "python -E -c 'import sys; print(sys.path)'; python -I -S -c 'print(1)'",
    ],
)
def test_it_prints_and_ends_as_it_would(tmp_path, command):
    project = Project(tmp_path, FILES)
    observed, _ = project.observe(command)
    plain = project.run(command)
    assert (observed.exit_code, observed.stdout) == (plain.exit_code, plain.stdout)


@pytest.mark.parametrize(
    "command",
    [
        f"PYTHONPATH=src {BY_PATH}",
        f"export PYTHONPATH=src; ls $PYTHONPATH && timeout 60 {BY_PATH}",
        ["sh", "-ec", f"PYTHONPATH='src' {BY_PATH}"],
        f'sh -c "HOME=$HOME PYTHONPATH=src {BY_PATH}"',
        "PYTHONPATH=src make",
        "cp src/lib.py .; python -Em unittest -q test_a",
    ],
)
def test_a_python_that_no_shim_reaches_gives_results(tmp_path, command):
    project = Project(tmp_path, FILES | {"Makefile": f"all:\n\t{BY_PATH}\n"})
    assert outcomes(project.observe(command)[1]) == PASSED


DEFAULTS = {
    "make -C sub": {"sub/Makefile": f"export PYTHONPATH ?= src\nall:\n\tcd ..; {UNITTEST}\n"},
    "sh outer": {
        "outer": "sh ci/inner",
        "ci/inner": f'[ -n "$PYTHONPATH" ] || export PYTHONPATH=src\n{UNITTEST}',
    },
    "sh load": {
        ".gitignore": ".env",
        ".env": "PYTHONPATH=src",
        "load": f'printenv "$(cut -d= -f1 .env)" || export "$(cat .env)"\n{UNITTEST}',
    },
}


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.parametrize("command", DEFAULTS)
def test_a_default_is_not_displaced(tmp_path, command, is_copy):
    project = Project(tmp_path, FILES | DEFAULTS[command])
    if is_copy:
        project.env |= redirection(project.env, str(tmp_path / "original"), str(project.top))
    assert outcomes(project.observe(command)[1]) == PASSED


def test_a_default_that_is_not_used_costs_no_results(tmp_path):
    files = {"lib.py": "", "Makefile": f"all:\n\t{BY_PATH}\n", **DEFAULTS["make -C sub"]}
    assert outcomes(Project(tmp_path, FILES | files).observe("make")[1]) == PASSED


def test_tests_do_not_see_ours_where_there_is_nothing_to_redirect(tmp_path):
    project = Project(tmp_path, FILES | {"lib.py": "import os"})
    project.write({"test_a.py": TEST.replace("pass", "assert 'PYTHONPATH' not in lib.os.environ")})
    project.env["CRECHE_REDIRECT"] = str(project.top)
    assert outcomes(project.observe(UNITTEST)[1]) == PASSED


def old_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    return found[0] or pytest.skip(f"needs Python {version}")


@pytest.mark.parametrize("version", ["2.7", "3.6", "3.7"])
@pytest.mark.parametrize("options", ["", "-E"])
def test_an_old_python_says_nothing_of_us(tmp_path, version, options):
    project = Project(tmp_path, FILES | {"lib.py": ""})
    project.env["CRECHE_REDIRECT"] = str(project.top)
    result, _ = project.observe(f"{old_python(version)} -B {options} -m unittest -q test_a")
    assert result.ok and result.stderr.startswith("-----")


def test_python_3_6_imports_from_a_copy(tmp_path):
    project = Project(tmp_path, {"src/lib.py": "print('copy')"})
    project.env["PYTHONPATH"] = str(tmp_path / "original/src")
    project.env |= redirection(project.env, str(tmp_path / "original"), str(project.top))
    assert project.observe(f"{old_python('3.6')} -c 'import lib'")[0].stdout == "copy\n"
