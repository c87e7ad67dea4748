"""The stages of a command that a failing test keeps from running, as in `pytest && mypy`."""

import re
import shlex

_RUNS_TESTS = re.compile(
    r"""(^|[\s/])(py\.?test|unittest|jest|vitest|mocha|tox|nox|nextest)(\s|$)
    | (^|[\s/])(npm|pnpm|yarn|bun|deno|node|go|cargo|make|just|task|rake|mvnw?|gradlew?|dotnet|mix
        |hatch|pdm|poe|manage\.py|django-admin)\s(.*\s)?(--)?tests?\b(?<!--tests)
    """,
    re.VERBOSE,
)


def without_tests(command: str) -> str | None:
    """A chain of `&&` less its stages that run tests, if any other comes after one of those.

    The earlier stages stay, since one may be `cd`. It gives None for what is no plain chain.
    """
    stages = [stage.strip() for stage in command.split("&&")]
    if not all(map(_is_whole, stages)):
        return None
    others = [stage for stage in stages if not _RUNS_TESTS.search(stage)]
    if stages[: len(others)] == others:
        return None
    return " && ".join(others)


def _is_whole(stage: str) -> bool:
    """Whether it is a command by itself, and not half of a quotation or of a group."""
    try:
        shlex.split(stage)
    except ValueError:
        return False
    return stage.count("(") == stage.count(")") and stage.count("{") == stage.count("}")
