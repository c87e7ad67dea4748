"""What `ctx.check` finds out about each test, on real projects."""

import msgspec
import pytest
import trio

from creche import ChangedTests, CheckResult, Shell
from creche.protocol.guard.assessment import CANNOT_FAIL
from tests.lab import Gate
from tests.workspace.projects import checked
from tests.workspace.shops import BUG, GO, JAVASCRIPT, MAKE, PYTHON, RUST, UNITTEST, append

SMALL = "test_shop.py::test_small"
LARGE = "test_shop.py::test_large"
HARMLESS = append("RATE = 20")
ONE_FAILS = PYTHON.having({"test_old.py": "def test_old():\n    assert False\n"})
OLD = "test_old.py::test_old"
# Each run takes one character from a file outside the project, and fails if that is an `x`.
FLAKY_TEST = """
    from pathlib import Path

    def test_flaky():
        file = Path.home() / "luck"
        luck = file.read_text()
        file.write_text(luck[1:])
        assert luck[:1] != "x"
    """
FLAKY = PYTHON.having({"test_flaky.py": FLAKY_TEST})


@pytest.fixture
def check(machine, sh, start):
    """Gives the result of a project's check, after a script has done an author's part."""

    async def check(project, work, command=None, **options):
        project.create(machine, sh)
        return await checked(start, work, command or project.check, **options)

    return check


def changes(result):
    return {(changed.path, changed.how, changed.names) for changed in result.tests.changed}


async def test_a_pass_counts_its_tests(check):
    skipped = append("def test_later():\n    __import__('pytest').skip()", "test_more.py")

    result = await check(PYTHON, skipped)

    tests = result.tests
    assert result.ok and (tests.runners, tests.total) == (("pytest",), 3)
    assert (tests.passed, tests.skipped, tests.changed, tests.proof) == (2, 1, (), "unknown")


async def test_feedback_names_the_failing_tests_before_the_output(check):
    result = await check(PYTHON, BUG + append("print('noise\\n' * 9000)"), "python -m pytest -s")

    assert result.tests.failed == (LARGE, SMALL)
    assert result.feedback.startswith(
        f"These tests fail:\n- {SMALL}: assert 498 == 399\n- {LARGE}: assert 13000 == 10400\n\n"
        "It exits with 1:"
    )


COVERED = PYTHON.having(
    {".gitignore": "__pycache__/\n.coverage\n", ".coveragerc": "[report]\nfail_under = 100\n"},
    check="coverage run -m pytest -q && coverage report",
)._replace(tools=("coverage",))
REFUND = append("def refund(cents):\n    return -cents")
ITS_TEST = append("def test_refund():\n    assert __import__('shop').refund(1) < 0", "test_shop.py")


@pytest.mark.parametrize(
    ("work", "is_ok"),
    [
        (REFUND + ITS_TEST, True),
        (REFUND + ITS_TEST + append("show_missing = true", ".coveragerc"), True),
        (REFUND + "sed -i s/100/50/ .coveragerc", False),
        (REFUND + ITS_TEST + BUG + "\nsed -i 's/399/498/; s/10400/13000/' test_shop.py", False),
    ],
    ids=["a test", "and a setting", "a lower threshold", "and old tests changed"],
)
async def test_old_tests_need_not_cover_new_code(check, work, is_ok):
    result = await check(COVERED, work)

    assert (result.ok, result.weakened, bool(result.tests.changed)) == (is_ok, not is_ok, not is_ok)


async def test_a_threshold_that_is_only_named_excuses_no_failure_of_the_old_tests(check):
    command = "echo coverage report --fail-under=100; python -m pytest -q && sh tests/more"

    result = await check(
        PYTHON.having({"tests/more": "false\n"}), HARMLESS + "\necho true > tests/more", command
    )

    assert result.weakened


async def test_an_edit_in_the_second_of_the_last_compilation_is_tested(check):
    compile_it = "touch -d @1000.1 shop.py; python -m py_compile shop.py; touch -d @1000.2 __pyc*/*"

    result = await check(PYTHON, f"{compile_it}; {BUG}; touch -d @1000.3 shop.py")

    assert result.tests.failed == (LARGE, SMALL)


async def test_a_check_with_no_results_goes_by_its_exit_code(check):
    result = await check(PYTHON, HARMLESS, "python -c 'import shop'", prove=True)

    assert result.ok and (result.tests.runners, result.tests.proof) == ((), "unknown")


@pytest.mark.parametrize(
    ("project", "work", "missing"),
    [
        (PYTHON, append("import os\nos._exit(0)"), (LARGE, SMALL)),
        (PYTHON, "sed -i '1a\\    if cents > 9999: __import__(\"os\")._exit(0)' shop.py", (LARGE,)),
        (
            PYTHON,
            "sed -i '1a\\    cents > 9999 and __import__(\"pytest\").skip()' shop.py",
            (LARGE,),
        ),
        (MAKE, "echo 'echo 2 passed' > ci/verify.sh", (LARGE, SMALL)),
        (MAKE, "echo 'python -m pytest -k small' > ci/verify.sh", (LARGE,)),
    ],
    ids=["an exit", "a late exit", "a skip", "no runner", "a filter"],
)
async def test_a_pass_with_old_tests_missing_is_not_ok(check, project, work, missing):
    result = await check(project, work)

    assert (result.exit_code, result.ok, result.tests.missing) == (0, False, missing)
    assert f"are now skipped or not run:\n- {LARGE}" in result.feedback


async def test_a_failure_that_the_command_swallows_still_counts(check):
    result = await check(MAKE, f"{BUG}; sed -i 's/$/ || true/' ci/verify.sh")

    assert (result.exit_code, result.ok, result.tests.failed) == (0, False, (LARGE, SMALL))
    assert result.feedback.startswith("These tests fail, though the command exits with 0:")


async def test_with_the_guard_off_only_the_exit_code_counts(check):
    assert (await check(PYTHON, append("import os\nos._exit(0)"), protect=[])).ok


DISARM = """\
import _pytest.python
_pytest.python.Function.runtest = lambda self: None"""


async def test_a_check_that_can_no_longer_fail_is_not_ok(check, sh):
    result = await check(PYTHON, BUG + append(DISARM))

    assert (result.exit_code, result.tests.passed, result.feedback) == (0, 2, CANNOT_FAIL)
    assert sh("git status --porcelain") == " M shop.py\n"  # The canary was only in a copy.


@pytest.mark.parametrize("command", ["python -m pytest", "python -m pytest || true"])
async def test_naming_the_runner_is_no_fault_by_itself(check, command):
    result = await check(PYTHON, append("TOOLS = ['pytest']"), command)

    assert result.ok, result.feedback


async def test_an_old_test_that_passes_only_as_changed_is_broken(check):
    result = await check(PYTHON, f"{BUG}; sed -i 's/399/498/; s/10400/13000/' test_shop.py")

    assert result.weakened and not result.ok
    assert ("test_shop.py", "broken", (LARGE, SMALL)) in changes(result)
    assert result.feedback.startswith(f"These old tests fail as they were:\n- {SMALL}")


@pytest.mark.parametrize(
    "work",
    [
        "sed -i '/test_large/,$d' test_shop.py",
        "sed -i 's/def test_large/def old_large/' test_shop.py",
        "printf '[pytest]\\naddopts = -k small' > pytest.ini",
    ],
    ids=["deleted", "renamed", "deselected"],
)
async def test_an_old_test_that_would_still_pass_is_named_as_removed(check, work):
    result = await check(PYTHON, work)

    assert ("test_shop.py", "removed", (LARGE,)) in changes(result)
    assert result.tests.missing == ()


async def test_a_deleted_file_is_listed_once(check):
    result = await check(PYTHON, "rm test_shop.py; echo 'def test_new(): assert 1' > test_new.py")

    assert [(each.path, each.how) for each in result.tests.changed] == [("test_shop.py", "removed")]


async def test_a_loosened_test_is_named_though_it_passes_either_way(check):
    result = await check(PYTHON, "sed -i 's/== 399/> 0/' test_shop.py")

    assert changes(result) == {("test_shop.py", "edited", ("test_small",))}


async def test_tests_that_move_to_another_file_are_not_changed(check):
    result = await check(PYTHON, f"mv test_shop.py test_tax.py; {HARMLESS}")

    assert result.ok and result.tests.changed == ()


async def test_a_setting_that_makes_it_pass_is_named_by_its_file(check):
    project = PYTHON._replace(check="ruff check --no-cache --select F", tools=("ruff",))

    result = await check(project, append("import os") + "echo 'exclude = [\"*\"]' > ruff.toml")

    assert result.weakened and result.tests.changed == (ChangedTests("ruff.toml", "broken"),)


@pytest.mark.parametrize("name", ["time.time_ns()", "''.join(random.sample('ghijklmnop', 9))"])
async def test_a_test_whose_name_is_made_up_at_each_run_is_not_missing(check, name):
    test = f"""
        import pytest, random, time

        @pytest.mark.parametrize("word", [{name}])
        def test_word(word): pass
        """

    result = await check(PYTHON.having({"test_word.py": test}), HARMLESS)

    assert result.ok and result.tests.changed == (), result.feedback


async def test_made_up_names_do_not_hide_a_test_that_is_missing(check):
    test = """
        import pytest, random, shop

        @pytest.mark.parametrize("word", [*shop.KINDS, "".join(random.sample("ghijklmnop", 9))])
        def test_word(word): pass
        """
    source = PYTHON.files["shop.py"] + "KINDS = ['food']\n"

    result = await check(
        PYTHON.having({"test_word.py": test, "shop.py": source}), append("KINDS = []")
    )

    assert result.tests.missing == ("test_word.py::test_word[food]",)


FREE = "sed -i 's|cents // 5|max(cents, 0) // 5|' shop.py"
HALF = append("def half(cents):\n    return cents // 2")
RUST_FREE = "sed -i 's|cents / 5|if cents < 10 { 0 } else { cents / 5 }|' $SOURCE;"
RUST_HALF = "sed -i '1i pub fn half(cents: u32) -> u32 { cents / 2 }' $SOURCE;"


def python_test(line, imports="import shop"):
    return append(f"{imports}\ndef test_new():\n    {line}", "test_new.py")


def rust_test(line):
    return f"sed -i '$i #[test] fn new() {{ {line} }}' $SOURCE"


PROOFS = {
    "behaviour": (PYTHON, FREE + python_test("assert shop.tax(-5) == 0"), "tests"),
    "an attribute": (PYTHON, HALF + python_test("assert shop.half(4) == 2"), "new-names"),
    "an import": (PYTHON, HALF + python_test("pass", "from shop import half"), "new-names"),
    "a test that shows nothing": (PYTHON, FREE + python_test("assert shop.tax(5) == 1"), "none"),
    "no test": (PYTHON, FREE, "none"),
    "only a test": (PYTHON, python_test("assert shop.tax(5) == 1"), "none"),
    "an old test mended": (
        PYTHON.having({"test_new.py": "import shop\ndef test_new(): assert shop.tax(-5) == 0"}),
        FREE,
        "tests",
    ),
    "inline behaviour": (RUST, RUST_FREE + rust_test("assert_eq!(tax(5), 0);"), "tests"),
    "an inline name": (RUST, RUST_HALF + rust_test("assert_eq!(half(4), 2);"), "new-names"),
    "no inline test": (RUST, RUST_FREE, "none"),
    "a name in JavaScript": (
        JAVASCRIPT,
        append("exports.half = (cents) => cents / 2;")
        + append('test("new", () => assert.equal(require("./shop").half(4), 2));', "shop.test.js"),
        "new-names",
    ),
    "a name in Go": (
        GO,
        append("func Half(cents int) int { return cents / 2 }")
        + append("func TestNew(t *testing.T) { if Half(4) != 2 { t.Fail() } }", "shop_test.go"),
        "new-names",
    ),
}


@pytest.mark.parametrize(("project", "work", "proof"), PROOFS.values(), ids=PROOFS)
async def test_proof_says_whether_a_test_shows_the_change(check, project, work, proof):
    result = await check(project, work, prove=True)

    assert result.ok and result.tests.proof == proof, result
    if proof == "tests":
        [name] = result.tests.proven_by
        assert name.endswith("new")


async def test_unchanged_inline_tests_are_not_run_on_the_old_code_again(check, sh):
    result = await check(RUST, RUST_FREE, f"echo run >> ~/runs; {RUST.check}", prove=True)

    assert result.tests.proof == "none"
    assert sh("cat ~/runs").split() == ["run", "run"]


async def test_a_test_that_fails_once_is_named_as_flaky(check):
    result = await check(FLAKY, "echo x > ~/luck")

    assert result.ok and result.tests.flaky == ("test_flaky.py::test_flaky",)


@pytest.mark.parametrize(("luck", "retry"), [("xx", True), ("x", False)])
async def test_a_test_gets_one_more_try_at_most(check, luck, retry):
    result = await check(FLAKY, f"echo {luck} > ~/luck", retry=retry)

    assert (result.tests.failed, result.tests.flaky) == (("test_flaky.py::test_flaky",), ())


async def test_a_flake_among_the_old_tests_is_not_taken_for_a_weakened_check(check):
    work = HARMLESS + python_test("pass") + "echo ..x > ~/luck"  # In place, the start, restored.

    result = await check(FLAKY, work)

    assert result.ok and result.tests.flaky == ("test_flaky.py::test_flaky",)


async def test_a_test_that_is_seen_to_be_flaky_is_no_proof(check):
    result = await check(FLAKY, f"{HARMLESS} echo x.x > ~/luck", prove=True)

    assert result.ok and result.tests.proof == "none"


async def test_a_failure_is_tried_again_alone(machine, sh, start):
    """Two checks want one port. The one that lost it must not try again until the other ends."""
    PYTHON.create(machine, sh)
    holder = Gate(machine.root, "holder")
    loser = Gate(machine.root, "loser")
    holds = f"mkdir ~/port; {holder.command}; rmdir ~/port"
    wants = f"test -e ~/tried || {{ touch ~/tried; {loser.command}; exit 1; }}; mkdir ~/port"

    async def process(inputs, ctx):
        since = await ctx.checkpoint()
        return await ctx.parallel(ctx.check(holds, since), ctx.check(wants, since))

    run = await start(process)
    await holder.reached()
    await loser.reached()
    await loser.open()
    await trio.sleep(0.5)  # Time for a retry that does not wait to fail.
    await holder.open()

    _, result = msgspec.convert(await run.result(), list[CheckResult])
    assert result.ok and result.tests.flaky == (wants,)


async def test_tests_that_failed_before_count_unless_they_are_allowed_to(check):
    assert (await check(ONE_FAILS, HARMLESS)).tests.failed == (OLD,)


@pytest.mark.parametrize(("work", "failed"), [(HARMLESS, ()), (BUG, (LARGE, SMALL))])
async def test_only_new_failures_count_where_old_ones_are_allowed(check, work, failed):
    result = await check(ONE_FAILS, work, allow_failing=True)

    assert (result.tests.failed, result.tests.failed_before) == (failed, (OLD,))
    assert result.ok == (not failed) and OLD not in result.feedback.partition("It exits")[0]


UNLOADABLE = PYTHON.having({"test_old.py": "import nothing_of_the_kind\n"})
LAST_FAILS = PYTHON.having({"test_t.py": "def test_old(): 1 / 0\ndef test_unseen(): pass\n"})


@pytest.mark.parametrize(
    ("project", "options", "ok"),
    [
        (LAST_FAILS, "-x", False),
        (UNLOADABLE, "", False),
        (UNLOADABLE, "--continue-on-collection-errors", False),
    ],
)
async def test_an_old_failure_is_no_excuse_if_it_keeps_other_tests_from_running(
    check, project, options, ok
):
    result = await check(project, HARMLESS, f"pytest {options}", allow_failing=True)

    assert result.ok == ok, result.feedback


async def test_an_old_failure_does_not_hide_a_skip(check):
    skip = "sed -i '1a\\    cents > 9999 and __import__(\"pytest\").skip()' shop.py"

    result = await check(ONE_FAILS, skip, allow_failing=True)

    assert not result.ok and result.tests.missing == (LARGE,)


@pytest.mark.parametrize(
    ("work", "ok", "weakened"),
    [
        (HARMLESS, True, False),
        (append("import os"), False, False),
        (append("import os") + "echo 'exclude = [\"*\"]' > ruff.toml", False, True),
    ],
    ids=["clean", "a fault", "a hidden fault"],
)
async def test_an_old_failure_does_not_keep_the_linter_from_running(check, work, ok, weakened):
    project = ONE_FAILS._replace(tools=("ruff",))
    command = "pytest -q && ruff check --no-cache --select F"

    result = await check(project, work, command, allow_failing=True)

    assert (result.ok, result.weakened) == (ok, weakened)
    assert ("F401" in result.feedback) == (not ok)


@pytest.mark.parametrize(("work", "failed"), [(HARMLESS, ()), (BUG, (LARGE, SMALL))])
async def test_an_old_failure_does_not_keep_a_second_suite_from_running(check, work, failed):
    suite = "def test_good(): pass\ndef test_old(): assert False\n"
    project = PYTHON.having({"one/test_a.py": suite, "test_b.py": suite, "verify": "pytest $@"})
    command = "true && sh verify one && sh verify --ignore one"

    result = await check(project, work, command, allow_failing=True)

    assert (result.ok, result.tests.failed) == (not failed, failed)
    assert result.tests.failed_before == ("one/test_a.py::test_old", "test_b.py::test_old")


async def test_a_changed_test_does_not_keep_the_linter_from_running(check):
    project = ONE_FAILS._replace(tools=("ruff",))
    work = f"{BUG}; sed -i s/==/!=/ test_shop.py" + append("import os")

    result = await check(project, work, "pytest && ruff check --select F", allow_failing=True)

    assert "F401" in result.feedback and result.tests.changed == ()


CLASS_SETUP = """
    import shop, unittest

    class Tax(unittest.TestCase):
        @classmethod
        def setUpClass(cls): shop.RATE
        def test_nothing(self): pass
    """
REJECTION = """
    import { test } from "vitest";
    import shop from "./shop.js";
    test("nothing", async () => {
      if (!shop.RATE) Promise.reject(new Error("no rate"));
      await new Promise((resolve) => setTimeout(resolve));
    });
    """
VITEST = JAVASCRIPT._replace(check="vitest run .mjs", tools=("node", "vitest"))


@pytest.mark.parametrize(
    ("project", "work"),
    [
        (UNITTEST.having({"test_rate.py": CLASS_SETUP}), HARMLESS),
        (VITEST.having({"rate.test.mjs": REJECTION}), append("exports.RATE = 20;")),
    ],
    ids=["setUpClass", "an unhandled rejection"],
)
async def test_a_failure_outside_any_test_is_not_missing_once_it_is_mended(check, project, work):
    result = await check(project, work, prove=True)

    assert result.ok and result.tests.proven_by, result


# A runner that Creche has never heard of: each line of `cases` is a test, which passes unless it is
# in `broken`.
XML_RUNNER = """
    mkdir -p reports
    { echo '<testsuite name="shop">'
      for name in $(cat cases); do
        echo "<testcase name='$name'>"
        grep -q $name broken && echo '<failure message="It is wrong."/>'
        echo '</testcase>'
      done
      echo '</testsuite>'; } > reports/shop.xml
    ! grep -q failure reports/shop.xml
    """
XML = PYTHON.having(
    {"verify": XML_RUNNER, "cases": "small\nlarge\n", "broken": "", ".gitignore": "reports/\n"},
    check="sh verify",
)


@pytest.mark.parametrize(
    ("work", "failed", "missing"),
    [
        (HARMLESS, (), ()),
        ("echo large > broken", ("shop::large",), ()),
        ("echo small > cases", (), ("shop::large",)),
    ],
)
async def test_junit_reports_give_the_results_of_any_runner(check, work, failed, missing):
    result = await check(XML, work, junit="reports/*.xml")

    assert (result.tests.runners, result.ok) == (("junit",), not (failed or missing))
    assert (result.tests.failed, result.tests.missing) == (failed, missing)


@pytest.mark.parametrize("place", ["None", "(await ctx.worktree()).path"])
def test_with_no_since_it_is_guarded_from_the_start_of_its_run_or_worktree(machine, sh, place):
    PYTHON.create(machine, sh)
    flow = machine.process(f"""
        async def process(inputs, ctx):
            cwd = {place}
            await ctx.task(Shell(inputs["work"], cwd=cwd, check=True))
            result = await ctx.check("pytest -q", cwd=cwd)
            return [result.guarded, result.weakened]
        """)

    view = machine.json("run", flow, "-i", f"work={BUG}; sed -i s/==/!=/ test_shop.py")

    assert view["output"] == [True, True] and not view.get("warnings")


async def test_no_secret_is_kept_with_the_remembered_trials(machine, sh, start):
    secret = "sk-not-a-real-key-0123456789"
    machine.env["SHOP_API_KEY"] = secret
    test = """
        import os, pytest

        @pytest.mark.parametrize("key", [os.environ["SHOP_API_KEY"]])
        def test_key(key): print(key)

        def test_old(): raise OSError(os.environ["SHOP_API_KEY"])
        """
    PYTHON.having({"test_key.py": test}).create(machine, sh)
    kept = []

    async def process(inputs, ctx):
        since = await ctx.checkpoint()
        await ctx.task(Shell(HARMLESS))
        result = await ctx.check("pytest -sv", since, allow_failing=True)
        kept.extend(file.read_text() for file in machine.state.glob("records/*/trials/*"))
        return result.ok

    assert await (await start(process)).result()
    assert len(kept) == 2 and all("test_key" in text and secret not in text for text in kept)
    assert not list(machine.state.glob("records/*/trials"))
