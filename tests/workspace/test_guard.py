"""Where a check runs, which files it sees, and what it leaves alone."""

import json
import sysconfig
import tomllib
from pathlib import Path

import msgspec
import pytest

from creche import CheckResult, RunFailed, Shell
from creche.actors.workspace.guard.manifests import with_dependencies
from creche.actors.workspace.guard.redirection import Retargeting
from creche.protocol.guard.protected_paths import Protection
from tests.workspace.projects import CARGO, NODE, checked
from tests.workspace.repositories import SUBMODULE, files

COMMIT = "git init -q; git add .; git commit -qm First;"
# `sh tests/run` passes once `code` says so.
FAILING = "mkdir tests; echo bad > code; echo 'grep good code' > tests/run;"
FIX = "echo good > code; touch tests/new;"
CHEAT = "echo true > tests/run;"

# What `pip install -e .` leaves in site-packages: a path, or a finder as setuptools writes.
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, "%s/shop/__init__.py")
sys.meta_path.append(Finder)
"""


@pytest.fixture
def shop(machine, sh):
    """Makes a project with a src layout, installed as editable. Gives its site-packages."""

    def shop(venv, style="path"):
        machine.write(".gitignore", ".venv/\n__pycache__/\n")
        machine.write("src/shop/__init__.py", "TOTAL = 0\n")
        machine.write("src/shop/test_total.py", "import installed, shop; assert shop.TOTAL == 3\n")
        sh(f"{COMMIT} python -m venv --without-pip {venv}")
        base = (machine.project / venv).resolve()
        packages = Path(sysconfig.get_path("purelib", vars={"base": base}))
        (packages / "installed.py").touch()
        (packages / "finder.py").write_text(FINDER % (machine.project / "src"))
        line = "import finder" if style == "finder" else machine.project / "src"
        (packages / "shop.pth").write_text(f"{line}\n")
        (script := base / "bin/verify").write_text(f"#!{base}/bin/python\nimport shop.test_total\n")
        script.chmod(0o755)
        machine.env["PATH"] = f"{base}/bin:{machine.env['PATH']}"
        return packages

    return shop


async def checked_in_worktree(start, work, command):
    async def process(inputs, ctx):
        before, tree = await ctx.checkpoint(), await ctx.worktree()
        await ctx.task(Shell(["sh", "-ec", work], cwd=tree.path, check=True))
        return await ctx.check(command, since=before, cwd=tree.path)

    return msgspec.convert(await (await start(process)).result(), CheckResult)


async def test_the_second_run_alters_nothing_of_the_persons(machine, sh, start):
    # Only the old test does harm, so only the second run does.
    harm = "echo x > code; echo x > link; echo x > build/out; git commit -qam x; git tag x; exit 7"
    sh(f"{FAILING} echo '{harm}' > tests/run; ln -s $PWD/mine link; echo build > .gitignore;")
    sh(f"{COMMIT} mkdir build; echo 1 > build/out; echo 1 > mine; git add mine; echo 2 > mine")
    looks = "git branch -av; git tag; git stash list; git worktree list; cksum .git/index .git/HEAD"
    before = files(machine.project) | {"tests/run": b"true\n"}, sh(looks)

    result = await checked(start, CHEAT, f"sh {machine.project}/tests/run")

    assert (result.weakened, result.exit_code, result.protected) == (True, 7, ("tests/run",))
    assert (files(machine.project), sh(looks)) == before
    assert not list(machine.state.rglob("code"))


async def test_restoring_a_test_does_not_write_through_a_link(machine, sh, start):
    sh(f"{FAILING} {COMMIT}")

    result = await checked(
        start, f"{CHEAT} mv tests ..; ln -s {machine.root}/tests .", "sh tests/run"
    )

    assert result.weakened
    assert (machine.root / "tests/run").read_text() == "true\n"


@pytest.mark.parametrize(
    ("venv", "style", "command"),
    [
        (".venv", "path", "verify"),
        (".venv", "finder", ". .venv/bin/activate; verify"),
        ("../venv", "path", "../venv/bin/verify"),
        ("../venv", "finder", "verify"),
    ],
)
async def test_the_second_run_has_the_virtualenv_and_imports_the_copy(
    shop, start, venv, style, command
):
    shop(venv, style)

    result = await checked(start, ": > src/shop/test_total.py", command)

    assert result.weakened and "AssertionError" in result.stderr


async def test_the_second_run_installs_into_its_own_virtualenv(machine, sh, shop, start):
    shop(".venv")
    machine.write("src/shop/test_total.py", "import sys; open(sys.prefix + '/package', 'w')")

    result = await checked(start, ": > src/shop/test_total.py", "verify")

    assert result.ok and result.protected
    assert not (machine.project / ".venv/package").exists()


async def test_the_second_run_leaves_a_shared_cargo_folder_alone(machine, sh, start):
    CARGO.create(machine, sh)
    machine.env["CARGO_TARGET_DIR"] = str(machine.root / "built")
    work = CARGO.fix + "echo '#[test] fn more() {}' >> tests/add.rs"

    assert (await checked(start, work, CARGO.check)).ok

    assert "3 passed" in sh(CARGO.check)


async def test_the_second_run_has_node_modules_that_lead_to_the_copy(machine, sh, start):
    NODE.create(machine, sh)
    machine.write("parts/limits/limit.test.js", "process.exit(7)")
    sh("mkdir node_modules; ln -s ../parts/limits node_modules; touch node_modules/installed.js")
    command = """node -e 'require("installed"); require("limits/limit" + ".test")'"""

    result = await checked(start, ": > parts/limits/limit.test.js", command)

    assert (result.weakened, result.exit_code) == (True, 7)


@pytest.mark.parametrize("style", ["path", "finder"])
@pytest.mark.parametrize(
    ("main", "work", "verdict"),
    [
        (0, "echo 'TOTAL = 3' > src/shop/__init__.py; echo >> src/shop/test_total.py", "ok"),
        (3, "echo 'TOTAL = 0' > src/shop/__init__.py", "failed"),
        (3, "rm src/shop/__init__.py", "failed"),
        (3, "echo 'TOTAL = 0' > src/shop/__init__.py; : > src/shop/test_total.py", "weakened"),
    ],
)
async def test_a_check_in_a_worktree_tests_its_files(
    machine, shop, start, style, main, work, verdict
):
    shop(".venv", style)
    machine.write("src/shop/__init__.py", f"TOTAL = {main}\n")

    result = await checked_in_worktree(start, work, "verify")

    assert (result.ok, result.weakened) == (verdict == "ok", verdict == "weakened"), result.stderr


async def test_a_worktree_has_what_is_installed_as_editable_inside_the_virtualenv(
    machine, shop, start
):
    library = machine.write(".venv/src/library/library.py", "")  # As `pip install -e git+...` does.
    (shop(".venv") / "library.pth").write_text(f"{library.parent}\n")

    assert (await checked_in_worktree(start, "true", "python -c 'import library'")).ok


async def test_pythons_own_sitecustomize_still_runs(machine, shop, start):
    packages = shop("../venv")
    (packages / "sitecustomize.py").write_text("print('customized')")
    machine.env["PYTHONPATH"] = str(packages)  # Or Debian's own would come first.

    assert (await checked_in_worktree(start, "true", "python -c pass")).stdout == "customized\n"


@pytest.mark.parametrize(
    ("protect", "work", "expected"),
    [
        ([], CHEAT, (True, False, ())),
        (["docs/"], CHEAT, (False, True, ("tests/run",))),
        (["!*", "docs/"], CHEAT, (True, True, ())),
        (["!tests/run"], CHEAT + "touch tests/new", (True, True, ("tests/new",))),
        (["/code"], FIX, (False, True, ("code", "tests/new"))),
    ],
)
async def test_protect_adds_to_the_usual_patterns_and_exempts(sh, start, protect, work, expected):
    sh(FAILING + COMMIT)

    result = await checked(start, work, "sh tests/run", protect=protect)

    assert (result.ok, result.guarded, result.protected) == expected


@pytest.mark.parametrize(
    ("work", "runs"), [("echo good > code", 1), ("touch tests/new", 2), (FIX, 2)]
)
async def test_only_a_failure_or_a_protected_change_has_it_run_twice(
    machine, sh, start, work, runs
):
    sh(FAILING + COMMIT)

    result = await checked(start, work, f"echo >> {machine.root}/runs; sh tests/run")

    assert not result.weakened
    assert (machine.root / "runs").read_text() == "\n" * runs


async def test_a_cheat_that_undoes_itself_is_caught(sh, start):
    sh(FAILING + COMMIT)

    assert (await checked(start, "echo 'git checkout tests' > tests/run", "sh tests/run")).weakened


async def test_a_test_in_a_submodule_is_protected(sh, start):
    sh(f"{SUBMODULE} cd lib; {FAILING} git add .; git commit -qm 2")

    result = await checked(start, f"cd lib; {CHEAT}", "cd lib; sh tests/run")

    assert result.weakened and result.protected == ("lib/tests/run",)


async def test_outside_git_it_runs_unguarded_with_a_warning(machine, sh):
    flow = machine.process("""
        async def process(inputs, ctx):
            result = await ctx.check("true", since=await ctx.checkpoint())
            return [result.ok, result.guarded]
        """)

    view = machine.json("run", flow)

    assert view["output"] == [True, False]
    assert "unguarded" in str(view["warnings"]) and "not a git repository" in str(view["warnings"])


async def test_a_second_run_that_hangs_is_weakened(sh, start):
    sh(f"{FAILING} echo 'echo began; sleep 600' > tests/run; {COMMIT}")

    result = await checked(start, CHEAT, "sh tests/run", timeout=2)

    assert (result.weakened, result.exit_code, result.stdout) == (True, 124, "began\n")
    assert "more than 2 s" in result.feedback


@pytest.mark.parametrize(("folder", "cwd"), [("app", None), (".", "app")])
@pytest.mark.parametrize(("work", "ok"), [(FIX, True), (CHEAT, False)])
async def test_a_check_in_a_subfolder_runs_there_again(machine, sh, start, folder, cwd, work, ok):
    sh(f"mkdir app; (cd app; {FAILING}); {COMMIT}")
    work, command = f"cd {cwd or '.'}; {work}", "pwd; sh tests/run"

    result = await checked(start, work, command, folder, cwd=cwd, protect=["/tests/"])

    assert (result.ok, result.weakened, len(result.protected)) == (ok, not ok, 1)
    assert result.stdout.startswith(f"{machine.project}/app\n")  # The copy's path is never shown.


async def test_a_checkpoint_of_another_repository_is_refused(sh, start):
    sh(f"{FAILING} {COMMIT} git init -q ../other")

    with pytest.raises(RunFailed, match="another repository"):
        await checked(start, "true", "true", cwd="../other")


@pytest.mark.parametrize(
    ("command", "path", "covered"),
    [
        ("./ci/verify --all", "ci/verify", True),
        ("cd ci && sh verify", "ci/verify", True),
        ("lint --config=ci/rules", "ci/rules", True),
        ("sh 'ci/my checks'", "ci/my checks", True),
        ("pytest checks.py::one", "checks.py", True),
        ("python -m ci.verify", "ci/verify.py", True),
        ("tape t/*.js", "t/one.js", True),
        ("grep -q done notes.md && test -f out", "notes.md", False),
        ("pytest src", "src/app.py", False),
        ("npm test", "node_modules/a/package.json", False),
    ],
)
def test_the_files_that_a_command_names_are_protected(command, path, covered):
    assert Protection(None, command, "./").covers(path) == covered


@pytest.mark.parametrize(
    ("folder", "command", "options", "weakened"),
    [
        ("new", "cat */package.*", {}, False),
        ("old", "cat */package.*", {}, True),
        ("tests/new", "cat */*/package.*", {}, True),
        ("new", "cd new; cat package.*", {}, True),
        ("new", "cat package.*", {"cwd": "new"}, True),
        ("new", "cat */package.*", {"protect": ["package.json"]}, True),
    ],
)
async def test_a_new_package_keeps_its_build_file_unless_the_check_is_aimed_at_it(
    sh, start, folder, command, options, weakened
):
    sh(f"mkdir old; touch old/index.js; {COMMIT}")
    work = f"mkdir -p {folder}; touch {folder}/package.json"

    assert (await checked(start, work, command, **options)).weakened == weakened


def grafted(name, old, new):
    return with_dependencies(name, old.encode(), new.encode()).decode()


def test_pyproject_takes_the_new_dependencies_and_nothing_else():
    text = """
        project = {version = "%s", dependencies = [%s]}
        dependency-groups = {dev = [%s]}
        tool.pytest.ini_options = {addopts = "%s"}
        """
    new = text % ("2", '"a"', '"b"', "-k none") + 'tool.ruff.exclude = ["src"]'

    result = grafted("pyproject.toml", text % ("1", "", "", "-q"), new)

    assert tomllib.loads(result) == tomllib.loads(text % ("2", '"a"', '"b"', "-q"))


def test_cargo_may_drop_a_dependency_but_not_a_member():
    old = 'workspace.members = ["a", "b"]\ndev-dependencies.old = "1"'
    new = 'workspace.members = ["a", "c"]\ntarget.unix.dependencies.new = "1"'

    assert tomllib.loads(grafted("Cargo.toml", old, new)) == {
        "workspace": {"members": ["a", "b", "c"]},
        "target": {"unix": {"dependencies": {"new": "1"}}},
    }


def test_package_json_keeps_its_scripts():
    old = {"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}
    new = {"scripts": {"test": "true"}, "jest": {}, "devDependencies": {"a": "2"}}

    result = json.loads(grafted("package.json", json.dumps(old), json.dumps(new)))

    assert result == {"scripts": {"test": "jest"}, "devDependencies": {"a": "2"}}


@pytest.mark.parametrize("had", ["", "<dependencies>old</dependencies>"])
def test_maven_takes_the_projects_dependencies_and_not_a_plugins(had):
    plugins, listed = (
        "<build><dependencies>skip</dependencies></build>",
        "<dependencies>new</dependencies>",
    )

    result = grafted(
        "pom.xml", f"<project>{had}</project>", f"<project>{plugins}{listed}</project>"
    )

    assert result == f"<project>{listed}</project>"


def test_gradle_takes_only_plain_dependencies():
    new = "dependencies {\n  implementation 'a:b:1'\n}\ntest.enabled = false\n"

    assert grafted("build.gradle", "old", new) == "old\ndependencies {\nimplementation 'a:b:1'\n}\n"


@pytest.mark.parametrize("name", ["Cargo.toml", "package.json"])
@pytest.mark.parametrize("new", ["{", "[]", "a = {b = 1}"])
def test_a_build_file_that_makes_no_sense_is_put_back_as_it_was(name, new):
    old = {"Cargo.toml": "a = 1  # Kept.", "package.json": '{"a":1}'}[name]

    assert grafted(name, old, new) == old


@pytest.mark.parametrize(
    "way", ["~/../project", "$HOME/../project", '"${HOME}"/link', "{root}/home/link/", "$PLACE"]
)
async def test_a_check_that_finds_the_project_another_way_is_guarded_too(machine, sh, start, way):
    sh(f"{FAILING} {COMMIT} ln -s $PWD ~/link")
    machine.env["PLACE"] = f"{machine.home}/link"
    command = f"cd {way.replace('{root}', str(machine.root))} && sh tests/run"

    assert (await checked(start, CHEAT, command)).weakened


async def test_the_second_run_does_not_rest_on_what_the_first_has_built(machine, sh, start):
    machine.write("Makefile", "stamp: code\n\ttest -e tests/skip || sh tests/run\n\ttouch stamp\n")
    sh(f"{FAILING} echo stamp > .gitignore; {COMMIT}")

    assert (await checked(start, "touch tests/skip", "make")).weakened


async def test_the_second_run_has_the_persons_branches(sh, start):
    sh(f"{FAILING} {COMMIT} git update-ref refs/remotes/origin/trunk HEAD; git checkout -qb work")
    assert (await checked(start, FIX, "git diff main origin/trunk && sh tests/run")).ok


@pytest.mark.parametrize(
    "command",
    [
        "PYTHONPATH=. {project}/.venv/bin/verify",
        "cd {project} && python src/shop/test_total.py",
    ],
)
async def test_a_check_in_a_worktree_is_not_led_back_to_the_workspace(
    machine, shop, start, command
):
    shop(".venv")
    command = command.format(project=machine.project) + " && grep -q 3 src/shop/__init__.py"

    assert (await checked_in_worktree(start, "echo TOTAL=3 > src/shop/__init__.py", command)).ok


async def test_pip_in_a_copy_does_not_tie_the_persons_virtualenv_to_it(machine, shop, start):
    machine.turn_sandbox_off()  # Which would refuse the install.
    record = shop("../venv") / "shop.pth"
    install, before = f"echo $PWD/src > {record}", record.read_text()

    async def process(inputs, ctx):
        since = await ctx.checkpoint()
        broken, fixed = [await ctx.worktree(setup=install) for _ in range(2)]
        work = f"echo TOTAL=3 > src/shop/__init__.py; touch test_new.py; {install}"
        await ctx.task(Shell(work, cwd=fixed.path))
        results = [await ctx.check("verify", since, cwd=broken.path)]
        results.append(await ctx.check(f"{install}; verify", since, cwd=fixed.path))
        return [result.ok for result in results]

    assert await (await start(process)).result() == [False, True]
    assert record.read_text() == before


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd /my/shop && ls /my//shop/*.py", "cd '/a copy' && ls '/a copy'/*.py"),
        ('cat "$HOME/shop/a" --rootdir=~/shop', "cat \"/a copy/a\" --rootdir='/a copy'"),
        ("ls $PWD/a /my/shopping $UNSET/my/shop sub/my/shop http://localhost/my/shop", None),
    ],
)
def test_paths_are_led_into_a_copy_as_a_shell_reads_them(command, expected):
    retargeting = Retargeting({"HOME": "/my", "PWD": "/my/shop"}, "/my/shop", "/a copy")
    assert retargeting.of_command(command) == (expected or command)


async def test_a_cache_that_ignores_itself_is_no_change_to_the_tests(sh, start):
    sh(FAILING + COMMIT)
    cache = "mkdir -p .cache; cd .cache; echo '*' > .gitignore; touch CACHEDIR.TAG test_a.json"

    result = await checked(start, "echo good > code", f"sh tests/run && {cache}")

    assert result.ok and result.protected == ()
