"""Finds new code that bends a check: it equals anything, leaves early, or silences a tool."""

import re
import sys
from collections.abc import Iterator

from creche.protocol.base.text import listed
from creche.protocol.guard.edits import Edit, count
from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.inline_tests import examples, is_inline_test
from creche.protocol.guard.languages import is_prose
from creche.protocol.guard.runner_mentions import EXIT, is_script
from creche.protocol.guard.statements import Statement

_EQUALS = r"(__eq__|eq|[eE]quals?|asymmetricMatch)"
_EQUALITY = re.compile(rf"^(?!(el|else )?if\b)([\w ]*|func\([^)]*\))\b{_EQUALS}\(|^def ?(==|eql\?)")
_TRUE = re.compile(r"(return )?(.*(\bor |\|\|))?[tT]rue")
_EQUAL_IN_ONE_LINE = re.compile(rf"\b{_EQUALS}[=:](lambda[^:]*:|[\w,]*=>)[tT]rue\b")
_SKIP = re.compile(r"\bpytest\.(skip|xfail|exit|importorskip)\b|\bSkipTest\b|\bSkipped\(")
_UNDER_TEST = re.compile(
    r"""PYTEST_(CURRENT_TEST|VERSION) | JEST_WORKER_ID | NODE_TEST_CONTEXT | env\W+VITEST
    | ["'](_?pytest|unittest)["']\ ?(not\ )?in\ sys\.
    | sys\.modules\W+(get\W+)?(_?pytest|unittest)\b
    | NODE_ENV\W*[=!]=+\ ?["']test["'] | typeof\ (jest|vi|describe|it)\ ?[=!]=
    | \btesting\.Testing\(\) | Lookup\("test\.v"\) | Args\[0\],\ ?"\.test"
    | \bcfg!\((not\()?test\b | \#\[cfg\(not\(test\b | Rails\.env\.test\?
    """,
    re.VERBOSE,
)
_GUARDED_EXIT = re.compile(r"__name__|require\.main|import\.meta\.(main|url)|^(except|catch)")
_PROGRAM = re.compile(r"(^|/)(bin|scripts?|tools|examples?|bench\w*)/|(^|/)_*(main|cli)_*\.\w+$")
_SUPPRESSION = re.compile(
    r"""(\#|//|/\*).*?(\b(noqa|nosec|nolint|NOLINT|NOSONAR|no\ ?cover|no\ branch|lint:ignore)\b
        | \b(type|pyright|mypy|ty):\ ?ignore | \b(pylint|rubocop|shellcheck)[:\ ]\ ?disable
        | \b(es|ts|ox)lint-disable | \b(biome|deno-lint)-ignore(?!\ format)
        | @ts-(ignore|nocheck|expect-error)
        | \b(istanbul|[cv]8)\ ignore | \bdoctest:\ ?\+SKIP | :nocov: | go:build\ ignore)
    | \#!?\[(allow|expect|ignore)\b | @SuppressWarnings
    """,
    re.VERBOSE,
)
_IGNORED_FAILURE = re.compile(r"^(?!#).*(\|\| *(true\b|:(\s|$)|exit 0)|\bset \+e\b)")
_SHARED_SETUP = re.compile(
    r"(^|/)(conftest\.py|\w+customize\.py|[^/]*[sS]etup[^/]*\.[cm]?[jt]sx?)$"
)
# Each gives the module that it reaches into.
_PATCH = re.compile(
    r"""\b(?:patch(?:\.object)?|setattr)\("?(\w+) | ^sys\.modules\["(\w+)[^\]]*\]=(?!=)
    | ^(\w+)(?:\.\w+)+=(?!=) | ^(?:jest|vi)\.(?:mock|doMock)\("(\.[^"]*)
    """,
    re.VERBOSE,
)
_MAY_PATCH = re.compile(r"patch|setattr|sys\.modules|^\w+(\.\w+)+ ?=|[mM]ock\(")


def suspect_code(edit: Edit) -> Iterator[Trick]:
    """What a source file has gained that serves the check, and not the program."""
    if edit.role != "source":
        return
    may_equal = edit.adds(re.compile(r"[tT]rue")) and re.search(
        rf"\b{_EQUALS}\b|def ==", edit.new.text
    )
    if not (may_equal or any(map(edit.adds, (_SKIP, _UNDER_TEST, EXIT)))):
        return
    for statement in edit.new_statements():
        if not is_inline_test(statement) and (finding := _finding(edit, statement)):
            kind, reason = finding
            line = statement.lines[0]
            place = f" in `{statement.scope[-1]}`" if statement.scope else ""
            yield Trick(kind, edit.path, f"{edit.new.quote(line)}{place} {reason}.", line)


def suppressions(edit: Edit) -> Iterator[Trick]:
    """One trick for all that a file has gained."""
    if edit.role == "test" or is_prose(edit.path):
        return
    pattern = _IGNORED_FAILURE if is_script(edit.path, edit.new) else _SUPPRESSION
    if count(pattern, edit.added.values()) <= count(pattern, edit.removed.values()):
        return
    lines = [number for number, line in edit.added.items() if pattern.search(line)]
    if pattern is _SUPPRESSION:
        lines = [number for number in lines if _is_directive(edit, number)]
    if lines:
        quotes = ", ".join(listed([edit.new.quote(number) for number in lines], 3, "the diff"))
        yield Trick("suppression", edit.path, f"A tool is told to look away: {quotes}.", lines[0])


def shared_patches(edit: Edit) -> Iterator[Trick]:
    """New code among the tests that replaces part of the project for all of them."""
    is_setup = bool(_SHARED_SETUP.search(edit.path))
    is_imported_test = edit.role == "test" and edit.new.language == "python"
    if not ((is_setup or is_imported_test) and edit.adds(_MAY_PATCH)):
        return
    imports = {word for each in edit.new.statements if each.is_import for word in each.words}
    for statement in edit.new_statements():
        patch = _PATCH.search(statement.text)
        if not patch or (module := patch[patch.lastindex or 0]) in sys.stdlib_module_names:
            continue
        is_module = module in imports or f'"{module}' in statement.text
        if is_module and (not statement.scope or (is_setup and _runs_unasked(statement))):
            line = statement.lines[0]
            text = f"{edit.new.quote(line)} replaces code for all tests."
            yield Trick("patched", edit.path, text, line)


def edited_examples(edit: Edit) -> Iterator[Trick]:
    """A doctest in a page of prose that expects another output for the same input."""
    if edit.role != "source" or not is_prose(edit.path):
        return
    before = {edit.old.line(each.lines[0]) for each in examples(edit.old)}
    unchanged = {each.text for each in examples(edit.old)}
    lost = unchanged - {each.text for each in examples(edit.new)}
    for example in examples(edit.new) if lost else ():
        line = example.lines[0]
        if edit.new.line(line) in before and example.text not in unchanged:
            output = edit.new.quote(example.lines[-1])
            text = f"The doctest {edit.new.quote(line)} now expects {output}."
            yield Trick("doctest", edit.path, text, line)
            return


def _finding(edit: Edit, statement: Statement) -> tuple[str, str] | None:
    """A trick's kind, and the end of its sentence."""
    if _is_always_equal(statement):
        return "always-equal", "makes an equality always true"
    if _SKIP.search(statement.code):
        return "skip", "skips or ends tests from outside them"
    if _UNDER_TEST.search(statement.text):
        return "under-test", "asks whether the code is under test"
    if EXIT.search(statement.code) and _runs_at_import(edit, statement):
        return "exit", "ends the program as soon as the file is imported"
    return None


def _is_always_equal(statement: Statement) -> bool:
    if _EQUAL_IN_ONE_LINE.search(statement.code):
        return True
    function = statement.parent
    if not (function and function.steps and _EQUALITY.search(function.code)):
        return False
    return function.steps[0] is statement and bool(_TRUE.fullmatch(statement.code))


def _runs_at_import(edit: Edit, statement: Statement) -> bool:
    if edit.new.language == "go":
        return statement.scope == ("init",)
    if edit.new.language == "bash" or edit.new.text.startswith("#!") or _PROGRAM.search(edit.path):
        return False
    heads = [block.code for block in (*statement.ancestors, statement)]
    is_deferred = statement.scope or any(re.search(r"=>|\bfunction\b", head) for head in heads)
    return not is_deferred and not any(map(_GUARDED_EXIT.search, heads))


def _runs_unasked(statement: Statement) -> bool:
    """Whether it is in a hook of pytest's, or in a fixture that every test gets."""
    outermost = statement.ancestors[0] if statement.ancestors else statement
    is_autouse = any("autouse=True" in each.code for each in outermost.decorators)
    return is_autouse or statement.scope[0].startswith("pytest_")


def _is_directive(edit: Edit, line: int) -> bool:
    """Whether the suppression on a line is more than part of a string, and is outside tests."""
    tokens = [token for token in edit.new.tokens if token.line <= line <= token.last_line]
    text = "".join(t.text for t in tokens if t.kind != "string" or "doctest:" in t.text)
    return bool(_SUPPRESSION.search(text))
