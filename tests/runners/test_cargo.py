"""What a check shows of each of Cargo's tests."""

import json
import os
import re
import shutil
import subprocess

import pytest

from creche.actors.workspace.guard.runners.observing import add_canary
from tests.conftest import missing
from tests.runners.project import Project, outcomes

LIBRARY = """
    /// ```
    /// assert_eq!(cart::sum(), 3);
    /// ```
    pub fn sum() -> u8 { 3 }
    #[cfg(test)]
    mod tests {
        #[test] fn good() { assert!(std::env::var("CRECHE_RESULTS").is_err()); }
        #[test] #[ignore = "slow"] fn later() {}
        #[test] #[should_panic] fn panics() { panic!(); }
    }
"""
MANIFEST = """
    [package]
    name = "cart"
    version = "1.0.0"
    edition = "2021"
    [[test]]
    name = "a_plain"
    harness = false
"""
FILES = {
    "Cargo.toml": '[workspace]\nmembers = ["cart"]\nresolver = "2"\n',
    "cart/Cargo.toml": MANIFEST,
    "cart/src/lib.rs": LIBRARY,
    "cart/tests/a_plain.rs": "fn main() {}",
    "cart/tests/sum.rs": '#[test] fn a() {}\n#[test] fn bad() { panic!("got 3"); }',
}
UNITS = {
    "cart/src/lib.rs::tests::good": "passed",
    "cart/src/lib.rs::tests::later": "skipped",
    "cart/src/lib.rs::tests::panics": "passed",
}
BUILT = UNITS | {"cart/tests/sum.rs::a": "passed", "cart/tests/sum.rs::bad": "failed"}


@pytest.fixture
def project(tmp_path):
    if not shutil.which("cargo"):
        missing("Cargo", "install it")
    # Rustup would look for its toolchains in the scratch home.
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    env = {"PATH": f"{sysroot}/bin:{os.environ['PATH']}", "RUST_TEST_THREADS": "1"}
    return Project(tmp_path, FILES, env)


def timeless(result):
    return re.sub(r"\d+\.\d+s|' \(\d+\)", "", repr(result))


def test_each_test_is_named_and_the_output_is_the_same(project):
    _, results = project.observe("cargo test --no-fail-fast")
    assert outcomes(results) == BUILT | {"cart/src/lib.rs::sum (doctest 1)": "passed"}
    assert results.cases["cart/tests/sum.rs::bad"].message == "got 3"
    assert results.has_run_all
    for command in "cargo test", "cargo test -q", "cargo -q t 2>&1", "cargo test -- --nocapture":
        result, results = project.observe(command)
        assert outcomes(results) == BUILT
        assert results.has_ended
        assert not results.has_run_all
        assert timeless(result) == timeless(project.run(command))
    for command in "cargo test --no-run", "cargo test --lib -- -q", "cargo tree -p test; true":
        result, results = project.observe(command)
        assert result.ok
        assert results is None


def test_a_target_that_does_not_compile(project):
    project.write({"cart/tests/sum.rs": "#[test] fn new() { cart::total(); }"})
    _, results = project.observe("cargo test -q --test sum", cwd="cart")
    assert {name: case.lacks_name for name, case in results.unloaded.items()} == {
        "cart/tests/sum.rs": True
    }


def test_an_early_exit(project):
    project.write({"cart/tests/sum.rs": "#[test] fn exits() { std::process::exit(0); }"})
    result, results = project.observe("cargo test --test sum")
    assert result.ok
    assert not results.has_ended


def test_the_canary_is_run_under_the_commands_own_filter(project):
    command = "cargo test --lib tests::good"
    assert add_canary(project.observe(command)[1], str(project.top))
    assert list(project.observe(command)[1].failures) == [
        "cart/src/lib.rs::creche_canary::tests::good"
    ]


def test_stderr_may_run_ahead_of_stdout(tmp_path):
    """A reader that is slow finds every announcement waiting before the first line of JSON."""
    targets = ["plain", "sum", "tax"]
    paths = {name: f"deps/{name}-{'0' * 16}" for name in targets}
    built = [
        {
            "reason": "compiler-artifact",
            "target": {"name": name, "src_path": f"tests/{name}.rs"},
            "executable": paths[name],
            "profile": {"test": True},
        }
        for name in targets
    ]
    lines = [json.dumps(message) for message in [*built, {"reason": "build-finished"}]]
    lines += ["running 1 test", "test a ... ok", "test result: ok."] * 2
    files = {
        "bin/cargo": "#!/bin/sh\nsed 's/^/     /' err >&2; cat out",
        "err": "".join(f"Running tests/{name}.rs ({paths[name]})\n" for name in targets),
        "out": "\n".join(lines),
        paths["plain"]: "a program with no harness",
    }
    project = Project(tmp_path, files)
    (project.top / "bin/cargo").chmod(0o755)
    project.env["PATH"] = f"{project.top}/bin:{project.env['PATH']}"
    _, results = project.observe("cargo test")
    assert list(results.cases) == ["tests/sum.rs::a", "tests/tax.rs::a"]
