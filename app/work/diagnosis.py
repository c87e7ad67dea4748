"""Says why a command fails before any work, and what would mend that."""

import re

from creche import CheckResult, TaskTimeout

# As dash, bash, zsh, make, env and uv say it. Make and npm pass it on with another exit code.
_NOT_FOUND = re.compile(
    r"(?:sh| \d+): ([^\s:]+): (?:command )?not found$|command not found: (\S+)"
    r"|^(?:make|env|\S*sh(?:: line \d+)?): \W??([\w./-]+)\W?: No such file or directory"
    r"|Failed to spawn: `(.+)`",
    re.MULTILINE,
)
_NO_PACKAGE = re.compile(r"(?:No module named|Cannot find (?:module|package)) '?([^'\s]+)")
_NO_TESTS = re.compile(
    r"(?i)no tests? (ran|found|specified|files found)|^Ran 0 tests", re.MULTILINE
)


def of_check(result: CheckResult, setup: str | None) -> str:
    tests = result.tests
    if missing := of_missing_tool(result, setup):
        return missing
    if not tests.total and _NO_TESTS.search(_output_of(result)):
        return "It finds no tests. Commit a first one, or give a `check` that passes without."
    if not tests.runners:
        return "Mend what it names and commit that, or give another `check`."
    if not tests.failed:
        return (
            "Its tests are not the cause: another part of it fails, such as a linter. Mend what "
            "that names and commit it, or take that part out of `check`."
        )
    if not tests.passed:
        return "None of its tests passes, so a new failure would not show. Mend them first."
    return (
        "A few failing tests would do no harm, but here some do not load, or the runner stops at "
        "a failure. Mend those, or have it run all the tests."
    )


def of_missing_tool(result: CheckResult, setup: str | None) -> str | None:
    """The cause, if a program or a package is not installed."""
    output = _output_of(result)
    if found := _NOT_FOUND.search(output):
        what = f"The command `{next(filter(None, found.groups()))}` is not found"
    elif not result.tests.passed and (found := _NO_PACKAGE.search(output)):
        what = f"`{found[1]}` cannot be imported"
    else:
        return None
    if setup:
        return f"{what}, even after `setup`. Check its name, and that `setup` installs it."
    return (
        f"{what}. It runs in a fresh worktree, which lacks what git ignores, such as .venv or "
        "node_modules. Check the name, give a `setup` that installs it, or put it on your PATH."
    )


def of_hang(about: str, error: TaskTimeout) -> str:
    remedy = "It may wait for input, or watch for changes: have it run once and exit."
    return f"{about} does not end, even before any work. {remedy} {error}"


def may_matter(path: str) -> bool:
    """Whether a command could need an uncommitted file. Tickets and settings are usually such."""
    return not (path.lower().endswith(".md") or ".creche/" in path)


def _output_of(result: CheckResult) -> str:
    return f"{result.stdout}\n{result.stderr}"
