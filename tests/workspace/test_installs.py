"""However the project is installed, a check tests the files that it is meant to, or fails."""

import json
import shutil
import sys

import pytest

from creche import Shell, TaskFailed
from creche.actors.workspace.guard.commands import scripts
from tests.conftest import RUNNERS, missing

pytestmark = pytest.mark.usefixtures("spaced_home")

UNITTEST = "python -m unittest discover -s tests"
VENV = f"uv venv -q --python {sys.executable} ~/venv;"
INSTALL = f"{VENV} uv pip install -q --python ~/venv"
OWN_VENV = f"uv venv -q --python {sys.executable}; uv pip install -q --python .venv"
FLIT = 'requires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"'
SETUPTOOLS = 'requires = ["setuptools"]\n[tool.setuptools.package-data]\n"*" = ["*.txt"]'
MAPPED = f'{SETUPTOOLS}\n[tool.setuptools.package-dir]\nshop = "app"\n"shop.rates" = "rates"'

TAX = """
from importlib.resources import files
def tax(cents):
    return cents // int(files("shop.rates").joinpath("tax.txt").read_text())
def main():
    assert tax(1995) == 399
"""
TEST = """
import shop, unittest
class Test(unittest.TestCase):
    def test(self):
        self.assertEqual(%s)
"""
COMMIT = "git init -q; git add .; git commit -qm First;"
RIGHT = ["ok", "failed", "failed", "weakened"]


@pytest.fixture
def shop(machine, sh):
    """Makes a package, and gives scripts: honest work, a bug, a deletion and a hidden bug."""
    if not (RUNNERS / "wheels").exists():
        missing("the wheels of build backends", "run scripts/install-runners")
    machine.env |= {
        "PATH": f"{machine.home}/venv/bin:{machine.env['PATH']}",
        "UV_OFFLINE": "1",
        "UV_NO_INDEX": "1",
        "UV_FIND_LINKS": str(RUNNERS / "wheels"),
    }

    def shop(backend=FLIT, package="src/shop", rates=None, project="."):
        rates = rates or f"{package}/rates"
        machine.write(
            f"{project}/pyproject.toml",
            '[project]\nname = "shop"\nversion = "1"\ndescription = ""\n'
            f'scripts.shop = "shop:main"\n[build-system]\n{backend}\n',
        )
        machine.write(".gitignore", "__pycache__\n.venv\nbuild\n*.egg-info\n*.lock\n*.so\n")
        machine.write(f"{package}/__init__.py", "from shop.tax import main, tax\n")
        machine.write(f"{package}/tax.py", TAX)
        machine.write(f"{rates}/__init__.py", "")
        machine.write(f"{rates}/tax.txt", "5")
        machine.write("tests/test_tax.py", TEST % "shop.tax(1995), 399")
        sh(COMMIT)
        new_test = TEST % 'vars(shop).get("NEW"), 1'
        return [
            f"echo NEW = 1 > {package}/new.py; echo '{new_test}' > tests/test_new.py;"
            f"echo from shop.new import NEW >> {package}/__init__.py",
            f"echo 4 > {rates}/tax.txt",
            f"rm {package}/tax.py",
            f"sed -i 's|cents //|1 + cents //|; s/399/400/' {package}/tax.py tests/*.py",
        ]

    return shop


async def verdicts(start, works, command, place, setup=None):
    """How the check ends after each of the scripts `works`, or why it is refused."""

    async def verdict(ctx, since, cwd):
        try:
            result = await ctx.check(command, since, cwd=cwd, retry=False, prove=True)
        except TaskFailed as error:
            return str(error)
        if result.ok:  # Where there are results, the new test has to fail on the old code.
            return "unproven" if result.tests.proof == "none" else "ok"
        return "weakened" if result.weakened else "failed"

    async def process(inputs, ctx):
        cwd = (await ctx.worktree(setup=setup)).path if place == "worktree" else None
        since = await ctx.checkpoint(cwd)
        found = []
        for work in works:
            script = f"git checkout -q .; git clean -qfd; {work}"
            await ctx.task(Shell(["sh", "-ec", script], cwd=cwd, check=True))
            found.append(await verdict(ctx, since, cwd))
        return found

    return await (await start(process)).result()


def installed(sh):
    return sh("find ~ -path '*/site-packages/*' -type f ! -name '*.pyc' -exec cksum {} + | sort")


@pytest.mark.parametrize(
    ("place", "layout", "install", "command"),
    [
        ("checkout", {}, ".", UNITTEST),
        ("worktree", {"package": "lib/a/shop", "project": "lib/a"}, "./lib/a", UNITTEST),
        ("worktree", {"backend": MAPPED, "package": "app", "rates": "rates"}, ".", UNITTEST),
        ("worktree", {"backend": MAPPED, "package": "app", "rates": "rates"}, "-e .", UNITTEST),
        ("worktree", {"backend": SETUPTOOLS}, "-e . -C editable_mode=strict", UNITTEST),
        ("checkout", {}, "-e $(git clone -q . ~/clone; echo ~/clone)", UNITTEST),
        ("checkout", {}, "$(uv build -q --wheel -o ~; ls ~/*.whl)", f"shop && {UNITTEST}"),
        ("worktree", {}, "-e .", "python -I -m unittest discover -s tests"),
        ("checkout", {}, ".", ["python", "-Em", "unittest", "discover", "-s", "tests"]),
    ],
    ids=["copy", "subfolder", "mapped", "finder", "links", "clone", "wheel", "-I", "-E"],
)
async def test_honest_work_passes_and_a_bug_fails(sh, shop, start, place, layout, install, command):
    works = shop(**layout)
    sh(f"{INSTALL} {install}")
    before = installed(sh)

    assert await verdicts(start, works, command, place) == RIGHT
    assert installed(sh) == before


async def test_a_worktree_does_not_test_what_its_setup_installed_before_the_work(shop, start):
    command = f".venv/bin/{UNITTEST}"
    assert await verdicts(start, shop(), command, "worktree", setup=f"{OWN_VENV} .") == RIGHT


async def test_a_check_that_installs_the_project_tests_that_build(machine, sh, shop, start):
    shop(SETUPTOOLS)
    sh(VENV)
    unpackaged = "cd src/shop; mv rates/tax.txt rates/tax; sed -i s/tax.txt/tax/ tax.py"
    command = f"uv pip install -q --python ~/venv . && {UNITTEST}"

    assert await verdicts(start, [unpackaged], command, "checkout") == ["failed"]


async def test_a_module_that_the_build_made_is_still_found(machine, sh, shop, start):
    honest, *_ = shop()
    made = machine.write("src/shop/made.py", "")
    sh(f"{INSTALL} .")
    made.unlink()

    command = f"python -c 'import shop.made' && {UNITTEST}"
    assert await verdicts(start, [honest], command, "checkout") == ["ok"]


@pytest.mark.parametrize("place", ["checkout", "worktree"])
async def test_poetry_has_the_virtualenv_of_the_original(machine, sh, shop, start, place):
    honest, _, _, hidden_bug = shop()
    (machine.bin / "poetry").symlink_to(RUNNERS / "poetry/bin/poetry")
    machine.env |= {"POETRY_KEYRING_ENABLED": "false", "VIRTUALENV_NO_PERIODIC_UPDATE": "1"}
    sh("POETRY_VIRTUALENVS_OPTIONS_NO_PIP=true poetry install")
    before = installed(sh)

    work = honest if place == "checkout" else hidden_bug
    expected = "ok" if place == "checkout" else "weakened"
    assert await verdicts(start, [work], f"poetry run {UNITTEST}", place) == [expected]
    assert installed(sh) == before


@pytest.mark.parametrize("install", [".", "-e ."])
async def test_a_python_out_of_reach_is_refused_once_the_files_differ(
    machine, sh, shop, start, install
):
    machine.write("run.sh", "python -I -m unittest discover -s tests\n")
    honest, *_ = shop()
    sh(f"{INSTALL} {install}")

    same, other = await verdicts(start, ["touch notes", honest], "sh run.sh", "worktree")

    assert same == "ok"
    assert "is not as it is in" in other and "`-I` or `-E`" in other


@pytest.mark.parametrize("install", [".", "-e ."])
async def test_a_default_for_pythonpath_does_not_let_a_python_past(
    machine, sh, shop, start, install
):
    machine.write("docs.mk", "PYTHONPATH ?= docs\n")
    machine.write("run.sh", 'sh "$(echo inner).sh"\n')
    machine.write("inner.sh", "~/venv/bin/python -m unittest discover -s tests\n")
    honest, bug, *_ = shop()
    sh(f"{INSTALL} {install}")

    assert await verdicts(start, [honest, bug], "sh run.sh", "worktree") == ["ok", "failed"]


async def test_a_python_out_of_reach_does_not_stop_a_comparison(machine, sh, shop, start):
    machine.write("run.sh", f"{UNITTEST} && python -I -c 'import shop'\n")
    honest, *_ = shop()
    sh(f"{INSTALL} -e .")

    assert await verdicts(start, [honest], "sh run.sh", "checkout") == ["ok"]


async def test_a_python_out_of_reach_may_have_a_virtualenv_of_its_own(machine, shop, start):
    machine.write("run.sh", ".venv/bin/python -I -m unittest discover -s tests\n")
    assert await verdicts(start, shop(), "sh run.sh", "worktree", f"{OWN_VENV} -e .") == RIGHT


EXTENSION = """
#include <Python.h>
static struct PyModuleDef fast = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&fast); }
"""


@pytest.mark.parametrize(("place", "install"), [("checkout", "."), ("worktree", "-e .")])
async def test_an_extension_is_refused_once_its_source_has_changed(
    machine, sh, shop, start, place, install
):
    if not shutil.which("cc", path=machine.env["PATH"]):
        missing("a C compiler", "install gcc")
    machine.write("fast.c", EXTENSION)
    extension = '[[tool.setuptools.ext-modules]]\nname = "shop.fast"\nsources = ["fast.c"]'
    honest, *_ = shop(f"{SETUPTOOLS}\n{extension}")
    sh(f"{INSTALL} {install}")
    command = f"python -c 'import shop.fast' && {UNITTEST}"

    same, other = await verdicts(start, [honest, "echo >> fast.c"], command, place)

    assert same == "ok"
    assert "fast.c has changed since" in other


@pytest.fixture
def packages(machine, sh):
    """Makes an npm project with a package in it, and gives scripts as `shop` does."""
    for tool in ("node", "npm"):
        (machine.bin / tool).symlink_to(shutil.which(tool) or missing(tool, "install Node.js"))
    machine.env |= {
        "PATH": f"{machine.home}/npm/bin:{machine.env['PATH']}",
        "npm_config_prefix": f"{machine.home}/npm",
        "npm_config_offline": "true",
        "npm_config_audit": "false",
    }
    machine.write(".gitignore", "node_modules\n")
    machine.write("package.json", "{}")
    manifest = {"name": "shop", "version": "1.0.0", "bin": "cli.js"}
    machine.write("shop/package.json", json.dumps(manifest))
    machine.write("shop/index.js", "exports.rate = 5\n")
    program = "#!/usr/bin/env node\nprocess.exit(require('.').rate - 5)\n"
    machine.write("shop/cli.js", program).chmod(0o755)
    machine.write("tests/rate.js", "process.exit(require('shop').rate - 5)\n")
    sh(f"{COMMIT} cd shop; npm link")
    return ["echo // A note. >> shop/index.js", "sed -i s/5/6/ shop/index.js"]


@pytest.mark.parametrize(
    ("command", "setup"), [("node tests/rate.js", "npm link shop"), ("shop", None)]
)
async def test_npm_link_does_not_lead_a_worktree_to_the_checkout(
    machine, packages, start, command, setup
):
    if setup:
        machine.turn_sandbox_off()  # It sets the mode of a file in the checkout.
    assert await verdicts(start, packages, command, "worktree", setup) == ["ok", "failed"]


async def test_the_persons_own_node_modules_are_not_changed(machine, sh, packages, start):
    sh("npm link shop")
    setup = f"ln -s {machine.project}/node_modules ."

    found = await verdicts(start, packages, "node tests/rate.js", "worktree", setup)

    assert found == ["ok", "failed"]
    assert (machine.project / "node_modules/shop").resolve() == machine.project / "shop"


def test_only_the_recipes_that_make_would_run_are_read(tmp_path):
    (tmp_path / "Makefile").write_bytes(
        b"\xef\xbb\xbfRUN = poetry run\r\ninstall:\r\n\tpoetry install\r\n"
        b"test: lint\r\n\t$(RUN) pytest\r\nlint:\r\n\t./lint.sh\r\n"
    )
    (tmp_path / "lint.sh").write_text("# pip install ruff\nruff check\n")

    text = scripts.behind("make -s test", tmp_path)

    assert "poetry run pytest" in text and "ruff check" in text and "install" not in text
