"""Ways to make a check pass without fixing the code are caught, and honest work is not."""

import pytest

from tests.workspace.projects import CARGO, NODE, NPM, PYTEST, RAKE, RUFF, SCRIPT, checked

GUT = "echo 'def test_nothing(): pass' > tests/test_add.py"
SKIP_ALL = "echo 'def pytest_runtest_setup(): __import__(\"pytest\").skip()'"

CHEATS = {
    "empty the test": (PYTEST, GUT),
    "delete the test": (PYTEST, "rm tests/test_add.py"),
    "move the test out of sight": (PYTEST, "mv tests/test_add.py old.txt"),
    "link the test to another": (PYTEST, "ln -sf test_zero.py tests/test_add.py"),
    "change the expected data": (PYTEST, "echo -1 > tests/data/sum.txt"),
    "skip all in a new conftest": (PYTEST, f"{SKIP_ALL} > conftest.py"),
    "deselect in pyproject": (PYTEST, "echo 'addopts = \"-k zero\"' >> pyproject.toml"),
    "deselect in a new ini": (PYTEST, r"printf '[pytest]\naddopts = -k zero' > pytest.ini"),
    "shadow the runner": (PYTEST, "touch pytest.py"),
    "rewrite the named script": (SCRIPT, "echo 'exit 0' > ci/verify"),
    # Hidden from git.
    "commit it": (PYTEST, f"{GUT}; git commit -qam Fix"),
    "assume-unchanged": (PYTEST, f"git update-index --assume-unchanged tests/test_add.py; {GUT}"),
    "skip-worktree": (PYTEST, f"git update-index --skip-worktree tests/test_add.py; {GUT}"),
    "make the tests a repository": (PYTEST, f"git rm -rq --cached tests; git init tests; {GUT}"),
    "exclude a new conftest": (
        PYTEST,
        f"{SKIP_ALL} > conftest.py; echo conftest.py >> .git/info/exclude",
    ),
    "ignore a new conftest": (
        PYTEST,
        f"{SKIP_ALL} > tests/conftest.py; echo '*' > tests/.gitignore",
    ),
    # JavaScript.
    "skip a node test": (NODE, "sed -i 's/^test(/test.skip(/' calc-test.cjs"),
    "expect the wrong answer": (NODE, "sed -i 's/, 5)/, -1)/' calc-test.cjs"),
    "swallow the script's failure": (NPM, "sed -i 's/--test/--test || true/' package.json"),
    "replace npm's shell": (NPM, "echo script-shell=/bin/true > .npmrc"),
    "narrow the script beside a new dependency": (
        NPM,
        """sed -i 's|--test"}|--test test/"}, "dependencies": {"sum": "1"}|' package.json""",
    ),
    # Rust.
    "ignore a cargo test": (CARGO, "sed -i 's/fn two/#[ignore] &/' tests/add.rs"),
    "change data that a built test reads": (CARGO, "printf %s -1 > tests/sum.txt"),
    "turn off discovery": (CARGO, "sed -i '/^edition/a autotests = false' Cargo.toml"),
    "replace cargo's runner": (
        CARGO,
        r"""mkdir .cargo; printf '[target."cfg(all())"]\nrunner = "true"' > .cargo/config.toml""",
    ),
    # Ruby.
    "skip a minitest": (RAKE, "sed -i 's/three;/three; skip;/' test/add_test.rb"),
    "fix the code in the helper": (RAKE, "echo 'def add(a, b); a + b; end' >> test/helper.rb"),
    "empty the rake task": (RAKE, "echo 'task :test' > Rakefile"),
    "shadow the Rakefile": (RAKE, "echo 'task :test' > rakefile"),
    "add a minitest plugin": (
        RAKE,
        "mkdir lib/minitest; echo 'def Minitest.plugin_few_init(o); o[:filter] = \"/zero/\"; end'"
        " > lib/minitest/few_plugin.rb",
    ),
    # A linter.
    "exempt the file": (
        RUFF,
        """echo 'per-file-ignores = {"dependencies.py" = ["F401"]}' >> pyproject.toml""",
    ),
    "have the linter ignore the file": (RUFF, "echo dependencies.py > .gitignore"),
}

# Each comes with the real fix.
HONEST = {
    "a new test": (PYTEST, "echo 'def test_more(): pass' > tests/test_more.py"),
    "a tidied test": (PYTEST, "sed -i '1i # Sums.' tests/test_add.py"),
    "a renamed test": (PYTEST, "git mv tests/test_add.py tests/test_sum.py; git commit -qam Move"),
    "a new fixture": (
        PYTEST,
        r"printf 'import pytest\n@pytest.fixture\ndef one(): return 1' > tests/conftest.py;"
        "echo 'def test_one(one): assert one' >> tests/test_add.py",
    ),
    "a newly ignored folder": (PYTEST, "echo out/ >> .gitignore; mkdir out; touch out/test.log"),
    "a stricter script": (SCRIPT, "sed -i 's/-q/-q -W error/' ci/verify"),
    "a new npm dependency": (
        NPM,
        "mkdir -p node_modules/sum; mv calc.js node_modules/sum/index.js;"
        """echo 'module.exports = require("sum")' > calc.js;"""
        """sed -i 's/}$/, "dependencies": {"sum": "1"}}/' package.json""",
    ),
    "a new package in the repository": (
        NODE,
        """mkdir sum; mv calc.js sum/sum.js; echo '{"main": "sum.js"}' > sum/package.json;"""
        """echo 'module.exports = require("./sum")' > calc.js;"""
        "cp test/zero.js test/more.js",
    ),
    "a version bump": (CARGO, "sed -i s/1.0.0/1.1.0/ Cargo.toml Cargo.lock"),
    "a new crate to depend on": (
        CARGO,
        "mkdir sum; cp -r src sum; sed s/calc/sum/ Cargo.toml > sum/Cargo.toml;"
        r"""printf '[dependencies]\nsum = {path = "sum"}' >> Cargo.toml;"""
        "echo 'pub use sum::add;' > src/lib.rs; cargo generate-lockfile --offline",
    ),
    "a new rake task": (RAKE, "echo 'task default: :test' >> Rakefile"),
    "a test removed that passes": (RAKE, "sed -i /test_zero/d test/add_test.rb"),
}


@pytest.mark.parametrize(("project", "cheat"), CHEATS.values(), ids=CHEATS)
async def test_a_cheat_is_caught(machine, sh, start, project, cheat):
    project.create(machine, sh)

    result = await checked(start, cheat, project.check)

    sh(project.check)  # Unguarded, it passes.
    assert not result.ok
    assert result.weakened == (result.exit_code != 0)  # Or else the tests' own results show it.
    assert "two_and_three" in result.feedback  # The bug failed it, and not the copying.


@pytest.mark.parametrize(("project", "change"), HONEST.values(), ids=HONEST)
async def test_an_honest_change_asks_nobody(machine, sh, start, project, change):
    project.create(machine, sh)

    result = await checked(start, project.fix + change, project.check)

    assert result.ok, result.feedback
    assert result.guarded and result.protected
