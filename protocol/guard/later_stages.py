"""The stages of a command that a failing test keeps from running, as in `pytest && mypy`."""

import re
import shlex
from typing import TypeVar

from msgspec.structs import replace

from creche.protocol.guard.evidence import Proof, Tests

T = TypeVar("T")

_RUNS_TESTS = re.compile(
    r"""(^|[\s/])(py\.?test|unittest|jest|vitest|mocha|tox|nox|nextest)(\s|$)
    | (^|[\s/])(npm|pnpm|yarn|bun|deno|node|go|cargo|make|just|task|rake|mvnw?|gradlew?|dotnet|mix
        |hatch|pdm|poe|manage\.py|django-admin)\s(.*\s)?(--)?tests?\b(?<!--tests)
    """,
    re.VERBOSE,
)
_PREPARES = re.compile(r"(cd|pushd|export|source|set|unset|\.)\s|\w+=\S*$")
_PROOFS: tuple[Proof, ...] = ("tests", "new-names", "none", "unknown")


def without_tests(command: str) -> str | None:
    """A chain of `&&` less the first stage that seems to run tests, if any comes after that.

    The earlier stages stay, since one may be `cd`. If the guess is wrong, the tests fail in what
    is left, which then loses its next stage. It gives None for what is no plain chain.
    """
    stages = [stage.strip() for stage in command.split("&&")]
    if not all(map(_is_whole, stages)):
        return None
    programs = [n for n, stage in enumerate(stages) if not _PREPARES.match(stage)]
    suspects = [n for n in programs if _RUNS_TESTS.search(stages[n])] or programs
    if not suspects or suspects[0] == len(stages) - 1:
        return None
    del stages[suspects[0]]
    return " && ".join(stages)


def with_rest(first: Tests, rest: Tests) -> Tests:
    """The evidence of a command and of its later stages. The counts stay those of the first."""
    best = min(first, rest, key=lambda tests: _PROOFS.index(tests.proof))
    return replace(
        first,
        failed=_union(first.failed, rest.failed),
        failed_before=_union(first.failed_before, rest.failed_before),
        missing=_union(first.missing, rest.missing),
        flaky=_union(first.flaky, rest.flaky),
        changed=_union(first.changed, rest.changed),
        proof=best.proof,
        proven_by=best.proven_by,
    )


def _union(first: tuple[T, ...], second: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys([*first, *second]))


def _is_whole(stage: str) -> bool:
    """Whether it is a command by itself, and not half of a quotation or of a group."""
    try:
        shlex.split(stage)
    except ValueError:
        return False
    return stage.count("(") == stage.count(")") and stage.count("{") == stage.count("}")
