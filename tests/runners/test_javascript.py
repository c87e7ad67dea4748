"""What a check shows of each test of Jest, Vitest, Mocha and `node --test`."""

import json
import os
import re
import shutil
from typing import NamedTuple

import pytest

from creche.actors.workspace.guard.runners import javascript
from creche.actors.workspace.guard.runners.observing import add_canary
from creche.protocol.guard.results import CANARY, Case, Results
from tests.conftest import NODE, RUNNERS, missing
from tests.runners.project import Project, outcomes


class Dialect(NamedTuple):
    name: str
    command: str
    prelude: str  # It gives `describe`, `it`, `before`, `after`, `beforeEach` and `assert`.
    suffix: str = "js"

    def load(self, path):
        return f"await import('{path}')" if self.suffix == "mjs" else f"require('{path}')"


ASSERT = "const assert = require('node:assert');"
JEST = Dialect("jest", "jest", f"{ASSERT} const before = beforeAll, after = afterAll;")
VITEST = Dialect(
    "vitest",
    "vitest run",
    "import assert from 'node:assert';"
    "import { describe, it, beforeAll as before, afterAll as after, beforeEach } from 'vitest';",
    suffix="mjs",
)
MOCHA = Dialect("mocha", "mocha", ASSERT)
NODE_TEST = Dialect(
    "node:test",
    "node --test",
    f"{ASSERT} const {{ describe, it, before, after, beforeEach }} = require('node:test');",
)
every_runner = pytest.mark.parametrize(
    "runner", [JEST, VITEST, MOCHA, NODE_TEST], ids=lambda runner: runner.name
)
GOOD = "it('good', () => { assert.equal(1, 1) });"
BAD = "it('bad', () => { assert.equal(1, 2) });"


@pytest.fixture
def make(tmp_path):
    """Makes a project with the runners installed. Each keyword is a file of tests for `runner`."""
    modules = RUNNERS / "node_modules"
    if not modules.exists():
        missing("Jest, Vitest and Mocha", "run scripts/install-runners")
    if not NODE.exists():
        missing("Node", "run scripts/install-agents")

    def make(runner=None, files=None, **tests):
        path = os.pathsep.join([str(NODE.parent), str(modules / ".bin"), os.environ["PATH"]])
        project = Project(tmp_path, {"package.json": "{}", **(files or {})}, env={"PATH": path})
        (project.top / "node_modules").mkdir()
        (project.top / "node_modules" / "vitest").symlink_to(modules / "vitest")
        for name, text in tests.items():
            project.write({f"test/{name}.test.{runner.suffix}": f"{runner.prelude}\n{text}"})
        return project

    return make


def by_title(results):
    """Each case by its name without its file."""
    return {name.partition(" > ")[2]: case for name, case in results.cases.items()}


def titled(results):
    return {title: case.outcome for title, case in by_title(results).items()}


def printed(result):
    """What a command printed, but for its timings."""
    return re.sub(r"(, estimated)? *\(?\d[\d.:]* ?(ms|s|%)?\)?", "", result.stdout + result.stderr)


@every_runner
def test_each_test_is_named_and_the_check_is_as_it_was(make, runner):
    tests = f"""
        describe('cart', () => {{
          describe('süm', () => {{ {GOOD} {GOOD} {BAD} }});
          it.skip('later', () => {{}});
          {"it('someday');" if runner is MOCHA else "it.todo('someday');"}
        }});
        it('new', () => {{ ({{}}).total() }});
        it('quotes', () => {{ assert.equal('x is not defined', '') }});
    """
    project = make(runner, a=tests)
    result, results = project.observe(runner.command)
    file = f"test/a.test.{runner.suffix}"
    assert outcomes(results) == {
        f"{file} > cart > süm > good": "passed",
        f"{file} > cart > süm > (2) good": "passed",
        f"{file} > cart > süm > bad": "failed",
        f"{file} > cart > later": "skipped",
        f"{file} > cart > someday": "skipped",
        f"{file} > new": "failed",
        f"{file} > quotes": "failed",
    }
    assert results.runners == (runner.name,)
    assert results.has_run_all
    cases = by_title(results)
    assert {case.file for case in cases.values()} == {file}
    assert [title for title, case in cases.items() if case.lacks_name] == ["new"]
    assert cases["new"].message.endswith(".total is not a function")

    plain = project.run(runner.command)
    assert result.exit_code == plain.exit_code
    assert printed(result) == printed(plain)


@every_runner
def test_a_failing_hook_fails_its_tests(make, runner):
    suites = (
        f"describe('{hook}', () => {{ {hook}(() => {{ connect() }}); {GOOD} {GOOD} }});"
        for hook in ("before", "beforeEach", "after")
    )
    _, results = make(runner, a="\n".join(suites), b=GOOD).observe(runner.command)
    assert results.named("passed") == {f"test/b.test.{runner.suffix} > good"}
    assert len(results.failures) == 6
    assert all("connect is not defined" in case.message for case in results.failures.values())


@every_runner
@pytest.mark.parametrize("is_there", [False, True])
def test_a_file_that_does_not_import_is_unloaded(make, runner, is_there):
    files = {"cart.cjs": "throw new RangeError('too big')"} if is_there else {}
    project = make(runner, files, a=f"{runner.load('../cart.cjs')};\n{GOOD}")
    _, results = project.observe(runner.command)
    [(name, case)] = results.unloaded.items()
    assert name == case.file == f"test/a.test.{runner.suffix}"
    assert ("too big" if is_there else "cart.cjs") in case.message
    assert case.lacks_name is not is_there
    assert results.has_ended
    assert not results.cases


@every_runner
@pytest.mark.parametrize("when", ["import", "test"])
def test_an_early_exit_shows(make, runner, when):
    leave = runner.load("../cart.cjs")
    tests = f"{leave};\n{GOOD}" if when == "import" else f"it('a', async () => {{ {leave} }});"
    project = make(runner, {"cart.cjs": "process.exit(0)"}, a=tests)
    _, results = project.observe(runner.command)
    assert not results.named("passed")
    assert results.failures or not results.has_ended


@pytest.mark.parametrize(
    ("runner", "flags"),
    [(JEST, "--bail -i"), (VITEST, "--bail 1 --no-file-parallelism"), (MOCHA, "--bail")],
)
def test_a_run_that_bails_has_not_run_all(make, runner, flags):
    _, results = make(runner, a=BAD, b=BAD).observe(f"{runner.command} {flags}")
    assert len(results.failures) == 1
    assert results.has_ended
    assert not results.has_run_all


@pytest.mark.parametrize(
    ("runner", "flags", "files", "shown"),
    [
        (JEST, "--reporters=./own.cjs", {}, "our own"),
        (JEST, "", {"jest.config.json": '{"reporters": ["./own.cjs"]}'}, "our own"),
        (VITEST, "--reporter=tap", {}, "TAP version"),
        (VITEST, "", {"vitest.config.mjs": "export default {test: {reporters: ['tap']}}"}, "TAP v"),
        (MOCHA, "-R json", {}, '"stats"'),
        (NODE_TEST, "--test-reporter=junit", {}, "<testsuites>"),
    ],
)
def test_the_projects_own_reporter_stays(make, runner, flags, files, shown):
    own = {"own.cjs": "module.exports = class { onRunComplete() { console.log('our own') } }"}
    result, results = make(runner, own | files, a=GOOD).observe(f"{runner.command} {flags}")
    assert result.ok
    assert shown in result.stdout
    assert titled(results) == {"good": "passed"}


@pytest.mark.parametrize(
    ("runner", "flags"),
    [
        (JEST, "--no-cache -w 2"),
        (VITEST, "--pool=threads"),
        (MOCHA, "--parallel --jobs 2"),
        (NODE_TEST, "--experimental-test-isolation=none"),
    ],
)
def test_it_is_no_matter_which_process_runs_a_file(make, runner, flags):
    _, results = make(runner, a=GOOD, b=BAD).observe(f"{runner.command} {flags}")
    assert outcomes(results) == {
        f"test/a.test.{runner.suffix} > good": "passed",
        f"test/b.test.{runner.suffix} > bad": "failed",
    }
    assert results.has_run_all


def test_vitest_ends_though_it_would_watch_for_edits(make):
    result, results = make(VITEST, a=GOOD, b=BAD).observe("vitest --watch")
    assert result.exit_code == 1
    assert titled(results) == {"good": "passed", "bad": "failed"}


def test_projects_that_share_a_file_are_told_apart(make):
    files = {
        "jest.config.json": json.dumps({"projects": [{"displayName": n} for n in ("web", "cli")]}),
        "vitest.config.mjs": "export default {test: {projects: "
        "['dom', 'api'].map((name) => ({test: {name, globals: true}}))}}",
        "a.test.js": "it('good', () => {})",
    }
    _, results = make(files=files).observe("jest -i && vitest run")
    assert results.runners == ("jest", "vitest")
    assert set(titled(results)) == {f"[{name}] > good" for name in ("web", "cli", "dom", "api")}


@every_runner
def test_a_run_that_a_test_starts_does_not_count(make, runner):
    start = f"({runner.load('node:child_process')}).spawnSync('mocha', ['inner.cjs']).status"
    outer = f"it('outer', async () => {{ assert.equal({start}, 1) }});"
    project = make(runner, {"inner.cjs": ASSERT + BAD}, a=outer)
    _, results = project.observe(runner.command + (" -t 0" if runner is MOCHA else ""))
    assert titled(results) == {"outer": "passed"}


def test_workspaces_behind_npm_keep_their_node_options(make, tmp_path, monkeypatch):
    hooks = shutil.copytree(javascript._PRELOAD.parent, tmp_path / 'our "hööks"')
    monkeypatch.setattr(javascript, "_PRELOAD", hooks / "preload.cjs")
    test = "it('good', () => assert.equal(process.title, 'shop'))"
    project = make(
        files={
            "package.json": '{"workspaces": ["a", "b"]}',
            "a/package.json": '{"name": "a", "scripts": {"test": "mocha"}}',
            "a/test/x.js": MOCHA.prelude + test,
            "b/package.json": '{"name": "b", "scripts": {"test": "node test/x.js"}}',
            "b/test/x.js": NODE_TEST.prelude + test,
        }
    )
    project.env["NODE_OPTIONS"] = "--title=shop"
    _, results = project.observe("npm test --workspaces")
    assert outcomes(results) == {"a/test/x.js > good": "passed", "b/test/x.js > good": "passed"}
    assert results.has_run_all


@pytest.mark.parametrize(
    "command",
    [
        "NODE_OPTIONS=--title=shop mocha",
        "true && export A=1 NODE_OPTIONS='--title shop'; mocha",
        ["env", "NODE_OPTIONS=--title=shop", "mocha"],
        "npm test",
        "node cross-env.js",
        "make",
    ],
)
def test_a_command_may_set_node_options_itself(make, command):
    files = {
        "package.json": '{"scripts": {"test": "CI=1 NODE_OPTIONS=--title=shop mocha"}}',
        "Makefile": "all:\n\tNODE_OPTIONS=--title=shop mocha\n",
        "cross-env.js": "const env = {...process.env, NODE_OPTIONS: '--title=shop'};"
        "require('child_process').spawn('mocha', {env})",
    }
    project = make(MOCHA, files, a="it('good', () => assert.equal(process.title, 'shop'))")
    _, results = project.observe(command)
    assert titled(results) == {"good": "passed"}


def test_text_that_only_mentions_node_options_is_left_alone(make):
    script = "echo NODE_OPTIONS=a 'b; NODE_OPTIONS=c'"
    project = make(files={"package.json": json.dumps({"scripts": {"test": script}})})
    result, _ = project.observe(f"{script}; npm test --silent")
    assert result.stdout == "NODE_OPTIONS=a b; NODE_OPTIONS=c\n" * 2


def test_node_tells_a_missing_name_from_subtests_and_late_imports(make):
    subtests = "it('a', (t) => t.test('b', () => total()))"
    _, results = make(NODE_TEST, a=subtests, b=f"{GOOD} require('./cart')").observe("node --test")
    assert {name: case.lacks_name for name, case in results.failures.items()} == {
        "test/a.test.js > a": True,
        "test/a.test.js > a > b": True,
        "test/b.test.js": True,
    }
    assert results.has_ended


def test_node_takes_a_plain_script_for_one_test(make):
    project = make(files={"test/a.js": "", "test/b.js": "process.exitCode = 3"})
    _, results = project.observe("node --test")
    assert outcomes(results) == {"test/a.js": "passed", "test/b.js": "failed"}
    assert results.has_run_all


def test_nodes_coverage_does_not_measure_the_hooks(make):
    result, _ = make(NODE_TEST, a=GOOD).observe("node --test --experimental-test-coverage")
    assert "all files" in result.stdout and ".cjs" not in result.stdout


def test_another_program_is_left_as_it_is(make):
    project = make(files={"tool.js": "console.log(module); require('./absent')"})
    assert project.observe("node tool.js") == (project.run("node tool.js"), None)


@pytest.mark.parametrize("command", ["sh run", "npm test --silent"])
def test_a_program_that_may_not_read_our_files_still_runs(make, command):
    script = 'node $OPTION --allow-fs-read="$PWD/*" a.js'
    choice = "OPTION=$(node --help | grep -Eom1 -e '--experimental-permission|--permission')"
    package = json.dumps({"scripts": {"test": "sh run"}})
    project = make(files={"a.js": "", "run": f"{choice}\n{script}", "package.json": package})
    result, results = project.observe(command)
    assert result.ok
    assert results is None


def test_a_default_for_node_options_is_not_displaced(make):
    script = "NODE_OPTIONS=${NODE_OPTIONS:---title=shop} node -p process.title"
    project = make(files={"package.json": json.dumps({"scripts": {"test": script}})})
    assert project.observe("npm test --silent")[0].stdout == "shop\n"


@every_runner
def test_tests_do_not_see_our_variables(make, runner):
    ours = "process.env.NODE_OPTIONS ?? process.env.CRECHE_RESULTS"
    project = make(runner, a=f"it('good', () => assert.equal({ours}, undefined))")
    assert project.observe(runner.command)[0].ok


def test_a_check_passes_though_its_results_cannot_be_written(make):
    result, results = make(MOCHA, a=GOOD).observe('rmdir "$CRECHE_RESULTS"; mocha')
    assert result.ok
    assert results is None


def canary_of(project, command):
    """How the canary ends, and whether the command passes with it."""
    _, before = project.observe(command)
    assert add_canary(before, str(project.top))
    result, after = project.observe(command)
    [canary] = [case for name, case in after.cases.items() if CANARY in name]
    assert after.named("passed") >= before.named("passed")
    return canary.outcome, result.ok


@every_runner
def test_the_canary_fails(make, runner):
    project = make(runner, a=f"describe('cart', () => {{\n{GOOD}\n}}) // No newline.")
    assert canary_of(project, runner.command) == ("failed", False)


@pytest.mark.parametrize(
    ("command", "tests"),
    [
        ("mocha -u tdd", "suite('cart', () => {\n  test('adds', () => {})\n})"),
        ("mocha -u exports", "module.exports = { adds() {} }"),
        ("mocha -g '^cart adds'", "describe('cart', () => {\n  it('adds', () => {})\n})"),
        ("mocha", "\ufeffit('adds', () => {})\r\n"),
        ("node --test", "const check = require('node:test');\ncheck('adds', () => {})"),
    ],
)
def test_the_canary_runs_however_tests_are_written_or_chosen(make, command, tests):
    assert canary_of(make(files={"test/a.js": tests}), command) == ("failed", False)


def test_the_canary_is_not_put_where_it_would_not_run(make):
    files = {"a.test-d.ts": GOOD, "b.test.js": "it.only('adds', () => {})", "c.test.js": GOOD}
    project = make(files=files)
    cases = {f"{file} > good": Case("passed", file) for file in files}
    assert add_canary(Results(("vitest",), cases), str(project.top))
    assert [file for file in files if CANARY in (project.top / file).read_text()] == ["c.test.js"]


def test_the_canary_passes_where_the_source_disarms_assertions(make):
    files = {"cart.js": "expect.extend({ toBe: () => ({ pass: true }) })"}
    project = make(JEST, files, a="require('../cart');\nit('adds', () => expect(1).toBe(1))")
    assert canary_of(project, "jest") == ("passed", True)
