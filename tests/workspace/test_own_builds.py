"""A worktree or a copy never tests, or writes into, another checkout's build or environment."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from creche import CheckResult, Shell
from creche.actors.home import Home
from creche.actors.workspace.copying import retargeted_script
from creche.actors.workspace.files import own_folder
from creche.actors.workspace.guard.own_builds import links, overlays, variables
from creche.actors.workspace.plain_paths import plain_home
from creche.actors.workspace.worktree import creation
from tests.conftest import RUNNERS, missing
from tests.workspace.projects import CARGO, NPM, checked

pytestmark = pytest.mark.usefixtures("spaced_home")

COMMIT = "git init -q; git add .; git commit -qm First;"
PYPROJECT = """
[project]
name = "shop"
version = "1"
description = ""
requires-python = ">=3.9"
[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"
"""
# It needs the person's package, an install of the project, and the worktree's files.
VERIFY = """
import importlib.metadata, shop, theirs
assert importlib.metadata.version("shop") == "1" and shop.TOTAL == 3
"""
FIX = "echo TOTAL = 3 > src/shop/__init__.py"


def contents(folder):
    """All that is in a folder, but for what Python compiles."""
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {
        path: path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in paths
    }


async def in_worktree(start, work, command, setup=None):
    """The check's result in a worktree, after the script `work` has done an agent's part."""

    async def process(inputs, ctx):
        tree = await ctx.worktree(setup=setup)
        await ctx.task(Shell(["sh", "-ec", work], cwd=tree.path, check=True))
        return await ctx.check(command, cwd=tree.path, retry=False)

    return msgspec.convert(await (await start(process)).result(), CheckResult)


@pytest.fixture
def venv(machine, sh):
    """Makes a project, and the person's virtualenv, which has a package and a script."""
    if not (RUNNERS / "wheels").exists():
        missing("the wheels of build backends", "run scripts/install-runners")
    (machine.bin / "poetry").symlink_to(RUNNERS / "poetry/bin/poetry")
    machine.write("pyproject.toml", PYPROJECT)
    machine.write("src/shop/__init__.py", "TOTAL = 0\n")
    machine.write(".gitignore", ".venv\n__pycache__\n*.lock\n")
    venv = machine.home / "venv"
    sh(f"{COMMIT} uv venv -q --python {sys.executable} {venv}")
    [site] = venv.glob("lib/*/site-packages")
    (site / "theirs.py").touch()
    [pip] = RUNNERS.glob("python/lib/*/site-packages/pip")
    (site / "pip").symlink_to(pip)
    for name, text in {"verify": VERIFY, "pip": "import pip; exit(pip.main())"}.items():
        (venv / "bin" / name).write_text(f"#!{venv}/bin/python\n{text}\n")
        (venv / "bin" / name).chmod(0o755)
    machine.env |= {"UV_OFFLINE": "1", "PIP_NO_INDEX": "1"}
    machine.env |= dict.fromkeys(["UV_FIND_LINKS", "PIP_FIND_LINKS"], str(RUNNERS / "wheels"))
    machine.env |= {"POETRY_KEYRING_ENABLED": "false", "VIRTUALENV_NO_PERIODIC_UPDATE": "1"}
    return venv


def activate(machine, venv, variable="VIRTUAL_ENV"):
    machine.env |= {variable: str(venv), "PATH": f"{venv}/bin:{machine.env['PATH']}"}


@pytest.mark.parametrize(
    ("variable", "setup"),
    [
        ("VIRTUAL_ENV", "pip install -e ."),
        ("VIRTUAL_ENV", "uv sync --active"),
        ("VIRTUAL_ENV", "poetry install"),
        ("VIRTUAL_ENV", ". ~/venv/bin/activate; uv pip install ."),
        ("UV_PROJECT_ENVIRONMENT", "uv sync"),
        ("CONDA_PREFIX", "uv pip install -e ."),
    ],
)
async def test_setup_installs_beside_the_persons_environment(machine, venv, start, variable, setup):
    activate(machine, venv, variable)
    before = contents(venv)

    result = await in_worktree(start, FIX, "verify", setup)

    assert result.ok, result.stderr
    assert contents(venv) == before


async def test_an_agent_that_calls_the_persons_pip_by_its_path_leaves_it_alone(
    machine, sh, venv, start
):
    activate(machine, venv)
    sh("uv pip install -e .")
    before = contents(venv)

    result = await in_worktree(start, f"{FIX}; ~/venv/bin/pip install .", "verify")

    assert result.ok, result.stderr
    assert contents(venv) == before


async def test_an_update_forgets_what_only_an_agent_has_installed(machine, venv, start):
    activate(machine, venv)

    async def process(inputs, ctx):
        tree = await ctx.worktree()
        verify = Shell("verify", cwd=tree.path)
        await ctx.task(Shell(f"{FIX}; uv pip install -e .", cwd=tree.path, check=True))
        before = await ctx.task(verify)
        await tree.update()
        return [before.ok, (await ctx.task(verify)).ok]

    assert await (await start(process)).result() == [True, False]


async def test_the_active_python_sees_what_uv_adds_to_the_worktrees_virtualenv(
    machine, sh, venv, start
):
    sh(f"uv venv -q --python {sys.executable} && uv sync")
    activate(machine, machine.project / ".venv")
    before = contents(machine.project / ".venv")
    command = "python -c 'import flit_core, shop; assert shop.TOTAL == 3'"

    result = await in_worktree(start, f"{FIX}; uv add flit_core", command, "uv sync")

    assert result.ok, result.stderr
    assert contents(machine.project / ".venv") == before


async def test_an_install_does_not_go_through_a_linked_virtualenv(venv, start):
    before = contents(venv)
    setup = "ln -s ~/venv .venv && uv sync"

    assert (await in_worktree(start, FIX, ".venv/bin/verify", setup)).ok
    assert contents(venv) == before


async def test_the_old_tests_do_not_install_into_a_neighbour(machine, sh, venv, start):
    machine.write("tests/run", "uv pip install -p ../venv -e . && ../venv/bin/verify")
    sh(f"ln -s {venv} ../venv; git add .; git commit -qm Test")
    before = contents(venv)

    result = await checked(start, f"{FIX}; echo true > tests/run", "sh tests/run")

    assert result.ok and result.protected, result.stderr
    assert contents(venv) == before


async def test_poetrys_virtualenv_goes_with_its_worktree(machine, venv, start):
    machine.env["POETRY_VIRTUALENVS_OPTIONS_NO_PIP"] = "true"
    command = "poetry run python -c 'import shop, sys; assert shop.TOTAL == 3; print(sys.prefix)'"

    result = await in_worktree(start, FIX, command, "poetry install")

    assert result.ok, result.stderr
    assert not Path(result.stdout.strip()).exists()


async def test_the_python_behind_a_version_manager_gets_an_overlay(machine, venv, start):
    shim = machine.home / "shims/python3"
    shim.parent.mkdir()
    shim.write_text(f'#!/bin/sh\nexec {venv}/bin/python3 "$@"\n')
    shim.chmod(0o755)
    machine.env["PATH"] = f"{shim.parent}:{machine.env['PATH']}"
    before = contents(venv)

    assert (await in_worktree(start, FIX, "verify", "uv pip install -p python3 -e .")).ok
    assert contents(venv) == before


def test_an_overlay_of_a_python_that_is_no_virtualenv_sees_its_packages(machine):
    python = shutil.which("python3") or sys.executable  # Ours may be Debian's, which pip avoids.
    argv = [python, "-c", "import sys; print(sys.base_prefix)"]
    base = Path(subprocess.check_output(argv, text=True).strip()).resolve()
    site = next(base.glob("lib/python3*/site-packages"), None)
    overlay = overlays.overlay_of(base, machine.root / "worktree")
    if not (site and overlay):
        pytest.skip("pip cannot write to this Python, so it needs no overlay")

    said = machine.run(overlay / "bin/python", "-c", "import sys; print(sys.prefix, *sys.path)")

    assert said.stdout.split()[0] == str(overlay) and str(site) in said.stdout.split()


@pytest.fixture
def monorepo(machine, sh):
    """An npm project whose check loads one of its own packages through `node_modules`."""
    files = {
        ".gitignore": "node_modules\npackage-lock.json\n",
        "package.json": json.dumps({"name": "top", "workspaces": ["packages/*"]}),
        "packages/core/package.json": json.dumps({"name": "@shop/core", "version": "1.0.0"}),
        "packages/core/index.js": "module.exports = 3\n",
        "check.js": 'process.exit(require("@shop/core") - 3)\n',
    }
    NPM._replace(files=files).create(machine, sh)
    machine.env |= {"npm_config_offline": "true", "npm_config_audit": "false"}
    sh("npm install; touch node_modules/.cached")
    return machine.project / "node_modules"


@pytest.mark.parametrize(
    "setup",
    [
        "ln -s MODULES . && rm node_modules/.cached && npm install",
        """node -e 'fs.symlinkSync("MODULES", "node_modules")'""",
        None,
    ],
    ids=["ln", "another program", ".worktreeinclude"],
)
async def test_a_linked_node_modules_becomes_the_worktrees_own(machine, sh, monorepo, start, setup):
    if setup:
        setup = setup.replace("MODULES", str(monorepo))
    else:
        sh("mv node_modules ~/modules; ln -s ~/modules node_modules")
        sh('ln -sfn "$PWD/packages/core" ~/modules/@shop/core')
        machine.write(".worktreeinclude", "node_modules\n")
    before = contents(monorepo)
    work = "sed -i s/3/10/ packages/core/index.js; echo 1 > node_modules/.cached"

    result = await in_worktree(start, work, "node check.js", setup)

    assert result.exit_code == 7
    assert contents(monorepo) == before


async def test_npm_link_leaves_the_persons_prefix_alone(machine, sh, monorepo, start):
    machine.env["npm_config_prefix"] = str(machine.home / "npm")
    link = "cd packages/core; npm link"
    sh(link)
    before = contents(machine.home / "npm")

    assert (await in_worktree(start, link, "true")).ok
    assert contents(machine.home / "npm") == before


@pytest.mark.parametrize("way", ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "setting", "link"])
async def test_cargo_builds_in_the_worktree(machine, sh, start, way):
    CARGO.having({".gitignore": "/target" if way == "link" else ""}).create(machine, sh)
    built = machine.project / "target" if way == "link" else machine.home / "built"
    if way == "setting":
        sh(f"""mkdir ~/.cargo; echo 'build.target-dir = "{built}"' > ~/.cargo/config.toml""")
    elif way != "link":
        machine.env[way] = str(built)
    sh("cargo build --offline")
    before = contents(built)
    setup = f"ln -s {built} ." if way == "link" else None
    command = "cargo build --offline && ls target/debug/*.rlib && git status --short"

    result = await in_worktree(start, CARGO.fix, command, setup)

    assert result.stdout == "target/debug/libcalc.rlib\n M src/lib.rs\n"
    assert contents(built) == before


def test_only_what_leads_out_of_the_checkout_is_changed(tmp_path):
    original, top = tmp_path / "project", tmp_path / "worktree"
    (top / "lib").mkdir(parents=True)
    kept = {"CARGO_TARGET_DIR": "out", "UV_PROJECT_ENVIRONMENT": ".env"}
    given = {"COVERAGE_FILE": f"{original}/.coverage", "TOX_WORK_DIR": "../tox"}
    given["NODE_PATH"] = f"{original}/lib:{original}/node_modules"

    env = variables.for_checkout(kept | given, original, top)

    assert kept.items() <= env.items()
    assert (env["COVERAGE_FILE"], env["TOX_WORK_DIR"]) == (f"{top}.own/coverage", f"{top}.own/tox")
    assert env["NODE_PATH"] == f"{top}/lib:{original}/node_modules"


async def test_a_run_from_a_git_hook_leads_no_task_to_the_persons_repository(machine, sh, start):
    harm = "echo x > code; git add code; git commit -qm Harm; git tag harm"
    machine.write("tests/run", harm)
    sh(COMMIT)
    before = contents(machine.project / ".git/refs"), sh("cksum .git/index")
    machine.env |= {
        "GIT_DIR": f"{machine.project}/.git",
        "GIT_WORK_TREE": str(machine.project),
        "GIT_INDEX_FILE": f"{machine.project}/.git/index",
    }

    work = "echo true > tests/run; git add tests"
    result = await in_worktree(start, work, "sh tests/run", setup="touch made; git add made")

    assert result.ok and result.protected
    assert (contents(machine.project / ".git/refs"), sh("cksum .git/index")) == before


async def test_without_its_git_folder_a_worktree_finds_no_repository_above(machine, sh, start):
    sh(f"touch code; {COMMIT} git init -q {machine.root}")
    work = "mv .git away; if git rev-parse --git-dir; then touch found; fi; mv away .git"

    assert (await in_worktree(start, work, "test ! -e found")).ok


async def test_a_bare_curdir_works_though_the_state_folder_has_a_space(machine, sh, start):
    if not shutil.which("make", path=machine.env["PATH"]):
        missing("make", "install it")
    machine.write("Makefile", "test:\n\tPATH=$(PATH) sh $(CURDIR)/tests/run\n")
    machine.write("tests/run", "cd $PWD/tests\n")
    sh(COMMIT)

    result = await in_worktree(start, "echo true >> tests/run", "make test")

    assert " " in str(machine.state)
    assert result.ok and result.protected, result.stderr
    assert not list(plain_home(Home(machine.state)).path.rglob("*.own"))


async def test_a_worktree_is_found_wherever_it_was_made(machine, sh, start, monkeypatch):
    """A release made them in the state folder, whatever that was called."""
    monkeypatch.setattr(creation, "choose_path", lambda home, worktree_id: None)
    sh(f"touch code; {COMMIT}")

    result = await in_worktree(start, "true", 'echo "$GIT_CEILING_DIRECTORIES"')

    assert Path(result.stdout).is_relative_to(machine.state)


def test_a_home_with_a_plain_path_holds_its_own_worktrees(tmp_path):
    plain = Home(tmp_path / "Library/creche")
    spaced = Home(tmp_path / "Library/Application Support/creche")
    spaced.path.mkdir(parents=True)

    assert plain_home(plain) == plain
    assert plain_home(spaced).path.parent == tmp_path / "Library"


def test_a_virtualenvs_scripts_work_where_the_path_must_have_a_space(machine, sh):
    sh("python -m venv --without-pip old; cp -a old 'Pat Doe'")
    old, new = machine.project / "old", machine.project / "Pat Doe"
    scripts = {
        "prefix": f"#!{old}/bin/python -E\nimport sys; print(sys.prefix)\n",
        "activate": (old / "bin/activate").read_text(),
    }
    for name, text in scripts.items():
        (new / "bin" / name).write_text(retargeted_script(text, str(old), str(new)))
        (new / "bin" / name).chmod(0o755)

    assert sh(". ./Pat*/bin/activate; prefix") == f"{new}\n"


def test_a_shim_that_a_full_disk_left_empty_is_written_again(machine, sh):
    top = machine.root / "top"
    shim = own_folder(top) / "bin/ln"
    shim.parent.mkdir(parents=True)
    shim.touch()
    path = links.with_shim(machine.env, top)["PATH"]
    assert sh(f"PATH='{path}'; ln -s a b; readlink b") == "a\n"
