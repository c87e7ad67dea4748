"""Where a statement stands in a file of tests: in a test, in its set-up, or in a helper."""

import re
from collections.abc import Sequence

from creche.protocol.guard.source.statements import Statement

_TEST = re.compile(r"(async )?def test|func(\(.*?\)| )Test|(await )?(it|test|specify)\b|@test")
_TEST_MARK = re.compile(r"#\[(\w+::)*(rs)?test\b|@\w*Test\b")
_SETUP = re.compile(
    r"""(async\ )?def\ ((?i:(async)?set_?up)|pytest_) | func\ (init|TestMain)\(
    | (\w+\.)?before(Each|All)?\(
    """,
    re.VERBOSE,
)
_FUNCTION = re.compile(r"=>|\bfunc(tion)?\(|\|\{\}")  # One with no name.


def is_test(block: Statement) -> bool:
    is_marked = any(_TEST_MARK.match(each.code) for each in block.decorators)
    return bool(block.name) and (is_marked or bool(_TEST.match(block.code)))


def is_fixture(block: Statement) -> bool:
    return any("fixture" in each.words for each in block.decorators)


def is_setup(block: Statement) -> bool:
    """Whether it runs before tests that do not ask for it, as `setUp` and `beforeEach` do."""
    is_autouse = any("autouse=True" in each.code for each in block.decorators)
    return is_autouse or bool(_SETUP.match(block.code))


def function_of(statement: Statement, file: Sequence[Statement]) -> Sequence[Statement]:
    """All of the innermost function or class that a statement is in, or else all of the file."""
    for block in reversed(statement.ancestors):
        if block.name or _FUNCTION.search(block.code):
            return list(block.walk())
    return file


def reach_of(statement: Statement, file: Sequence[Statement]) -> Sequence[Statement]:
    """What it may have an effect on: its function, or all that its set-up runs before."""
    return function_of(next(filter(is_setup, statement.ancestors), statement), file)
