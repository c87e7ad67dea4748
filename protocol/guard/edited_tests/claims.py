"""What a file's tests claim, in a form that layout, annotations and messages do not change."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from creche.protocol.guard.edited_tests.disarming import is_way_out
from creche.protocol.guard.source.assertions import condition, is_assertion, meaning
from creche.protocol.guard.source.edits import FileText, Role
from creche.protocol.guard.source.inline_tests import code_of_tests, examples, rust_doctests
from creche.protocol.guard.source.scopes import is_test
from creche.protocol.guard.source.statements import Statement
from creche.protocol.guard.source.tokens import is_prose

_TABLE_HEAD = re.compile(r"@[\w.]*(?i:param|given|example|source)|#\[\w*case\b|.*\.(each|for)\(")
# It surely runs, and its table may grow.
_LOOP_OVER_LITERAL = re.compile(r'for\b.*\b(in|of|range) ?[\[{"][^\]}]|for\b.*range\[\]')
_TARGETS = re.compile(r"^[\w,]+:?=(?!=)")
# It only waits or tidies up.
_CHORE = re.compile(r"(await |defer )?((\w+\.)?[sS]leep\(|[\w.]+\.[cC]lose\(\)$)")
_LABEL = re.compile(r'\b(desc(ription)?:|id=)"[^"]*"')  # That of a row.
_TERM = re.compile(r'"[^"]*"|\w+(?:\.\d+)?|&&|\|\||[-*/%]')
_ROW = re.compile(r'(?<=[\[{(,])[\[{(](?:"[^"]*"|[^\[\]{}()"])*[\]})]')
_GIVES_LITERAL = re.compile(
    r'(return|yield|(self|cls|this)\.\w+=)?("[^"]*"|\d[\w.]*|[-,: ()\[\]{}])++'
)
# What lives among tests, or has such a name, and states no expectation.
_NOT_DATA = re.compile(
    r"""(^|/)(\.|README|requirements|tsconfig|Dockerfile|Makefile)
    | (^|/)(go\.(mod|sum)|package\.json|(Cargo|pyproject)\.toml)$ | [.-]lock(\.\w+)?$
    | ^(docs?|specs?)/.*\.(mdx?|rst)$
    """,
    re.VERBOSE,
)


@dataclass(eq=False)
class TestClaim:
    """Something that a test asserts, or a step on its way there."""

    scope: tuple[str, ...]
    text: str
    lines: list[int]
    asserts: bool = True
    conditions: tuple[str, ...] = ()  # The heads of the branches that it is in.
    statement: Statement | None = None  # None for a doctest, or a line of data.
    follows: str | None = None  # The last step before it in its test.

    @cached_property
    def terms(self) -> Counter[str]:
        """The names and literals in it, less the name to which it assigns."""
        return terms_of(_TARGETS.sub("", self.text))

    @cached_property
    def assigned(self) -> set[str]:
        return set(self.statement.assigned if self.statement else ())

    @cached_property
    def rows(self) -> set[str]:
        """Those of the table that it holds, if any."""
        return set(_ROW.findall(self.text))

    @cached_property
    def outline(self) -> list[str]:
        """The names and the opening brackets that are in no bracket, less what it assigns to."""
        depth = 0
        found = []
        for word in re.findall(r'"[^"]*"|\w+|[][(){}]', _TARGETS.sub("", self.text)):
            if not depth:
                found.append(word)
            depth += (word in "([{") - (word in ")]}")
        return found

    @property
    def is_in_test(self) -> bool:
        return self.statement is not None and any(map(is_test, self.statement.ancestors))

    @property
    def is_value(self) -> bool:
        """Whether it hands a literal to tests, as `return 399` and `self.due = 399` do."""
        return bool(_GIVES_LITERAL.fullmatch(self.text))


def claims_of(path: str, role: Role, source: FileText) -> list[TestClaim]:
    """Those of one version of a file."""
    if role == "test" and source.language is None:
        return [] if _NOT_DATA.search(path) else list(_of_data(source))
    if role == "exempt" or is_prose(path):
        return []
    documented = [each for each in rust_doctests(source) if is_assertion(each)]
    return [*_of_code([*code_of_tests(role, source), *documented]), *_of_examples(source)]


def terms_of(text: str) -> Counter[str]:
    return Counter(_TERM.findall(_LABEL.sub("", text)))


def _of_code(statements: list[Statement]) -> Iterator[TestClaim]:
    last_steps: dict[tuple[str, ...], str] = {}
    for statement in statements:
        asserts = is_assertion(statement)
        is_benchmark = statement.language == "go" and "".join(statement.scope).startswith("Bench")
        if is_benchmark or not (asserts or _is_step(statement)):
            continue
        branches = (each for each in statement.branches if not _LOOP_OVER_LITERAL.match(each.code))
        claim = TestClaim(
            scope=statement.scope,
            text=meaning(statement),
            lines=statement.lines,
            asserts=asserts,
            conditions=tuple(map(condition, branches)),
            statement=statement,
            follows=last_steps.get(statement.scope),
        )
        if not asserts:
            last_steps[claim.scope] = claim.text
        yield claim


def _is_step(statement: Statement) -> bool:
    """Whether it does something. The head of a branch counts through what is in the branch."""
    if statement.is_decorator or (statement.name and (statement.body or statement.text[-1] == "}")):
        return bool(_TABLE_HEAD.match(statement.code))
    if statement.is_import or is_way_out(statement) or _CHORE.match(statement.code):
        return False
    if statement.body and statement.is_branch:
        return bool(_LOOP_OVER_LITERAL.match(statement.code))
    return bool(re.search(r'[("]|=(?!>)|^(return|yield)\b|^\d', statement.code))


def _of_examples(source: FileText) -> Iterator[TestClaim]:
    if source.language not in ("python", "go"):
        return
    for example in examples(source):
        yield TestClaim(
            (example.owner,) if example.owner else (), example.text, list(example.lines)
        )


def _of_data(source: FileText) -> Iterator[TestClaim]:
    for number, line in enumerate(source.lines, 1):
        if re.search(r"\w", line) and not line.lstrip().startswith(("# ", "// ")):
            yield TestClaim((), "".join(line.split()).removesuffix(","), [number])
