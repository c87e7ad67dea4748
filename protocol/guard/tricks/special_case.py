"""Finds code that knows a test's answer: a new branch or table with the test's literals in it.

Honest code shares literals with its tests too, so one of two things must hold. The branch's value
and its result stand together in a test, as an input and what is expected. Or the value is in an old
test, and no old source had it. A branch that goes by a range or a length is known by its result.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.source.edits import Edit
from creche.protocol.guard.source.inline_tests import inline_tests, is_inline_test
from creche.protocol.guard.source.statements import Statement
from creche.protocol.guard.source.tokens import language_of

_MOST_LITERALS = 100
_NEAR_LINES = 3
_VALUE = r'"[^"]*"|(?<![\w.])\d[\d_.]*\b'
_VALUES = rf"[\[({{]?-?(?:{_VALUE})(?:[,|]-?(?:{_VALUE})){{0,20}}[\])}}]?"
_WRITTEN = re.compile(r""""([^"\n]*)"|'([^'\n]*)'|(?<![\w.])(\d[\d_.]*)\b""")
# A line that is worth the time to tokenize its file.
_MAY_CHOOSE = re.compile(
    r"""(==|[<>]|\b(in|case|when|equals|includes)\b)\W{0,4}["'\d]|["'\d][\])]? *(==|=>|:|<)"""
)
_COMPARED = re.compile(
    rf"(?:===?|\bin ?|^case ?|^when ?|\.equals\()({_VALUES})|({_VALUES})(?:==|\.includes\()"
)
_ENTRY = re.compile(rf"(?:^|[{{,])({_VALUES})(?::|=>)(-?(?:{_VALUE}))")
_BRANCH = re.compile(r"\b(if|elif|case|when)\b|\?|\breturn\b|\d=>")
_INEXACT = re.compile(r"(?<!=)[<>]=?-?\d|\d<|\d\.\.|\b(len|length|range)\b")
_RESULT = re.compile(rf"(?:^|\breturn ?|(?<![=!<>])=|\?|=>|\b(?:Ok|Some)\()({_VALUES})")


class CandidateBranch(NamedTuple):
    """A new branch or entry: the literals that select it, and those that it gives."""

    edit: Edit
    line: int
    inputs: frozenset[str]
    results: frozenset[str]


class Sighting(NamedTuple):
    """A literal on a line of some file."""

    literal: str
    path: str
    line: int
    is_test: bool


def candidates(edits: Sequence[Edit]) -> list[CandidateBranch]:
    """The new branches and entries that go by a literal which their file did not have."""
    found = []
    for edit in edits:
        if edit.role == "source" and edit.adds(_MAY_CHOOSE):
            choices = [choice for each in edit.new_statements() for choice in _choices(edit, each)]
            known = _known(edit) if choices else set()
            found += [choice._replace(inputs=choice.inputs - known) for choice in choices]
    return [candidate for candidate in found if candidate.inputs]


def spellings(found: Sequence[CandidateBranch]) -> dict[str, str]:
    """The texts to search the old files for, each with the literal or the bare name that it is."""
    literals = dict.fromkeys(each for c in found for each in sorted(c.inputs | c.results))
    return {
        spelling: spelling.replace("'", '"')
        for literal in list(literals)[:_MOST_LITERALS]
        for spelling in (literal, literal.replace('"', "'"), literal.strip('"'))
    }


def special_cases(
    found: Sequence[CandidateBranch], edits: Sequence[Edit], in_old_files: Iterable[Sighting]
) -> Iterator[Trick]:
    """The candidates that answer to a test. `in_old_files` says where their `spellings` were."""
    changed = {edit.path for edit in edits}
    in_old_source = set()
    in_old_tests: dict[str, list[Sighting]] = defaultdict(list)
    for sighting in in_old_files:
        if sighting.is_test:
            in_old_tests[sighting.literal].append(sighting)
        elif sighting.path not in changed and language_of(sighting.path, ""):
            in_old_source.add(sighting.literal.strip('"'))
    in_tests = defaultdict(list, {literal: list(each) for literal, each in in_old_tests.items()})
    sources = {candidate.edit.path: candidate.edit for candidate in found}
    for sighting in (*_in_new_tests(edits), *_in_inline_tests(sources.values())):
        in_tests[sighting.literal].append(sighting)

    for candidate in found:
        inputs = sorted(candidate.inputs)
        pairs = (
            given
            for literal in inputs
            for given in in_tests[literal]
            for result in candidate.results
            for expected in in_tests[result]
            if given.path == expected.path and abs(given.line - expected.line) <= _NEAR_LINES
        )
        unknown = (literal for literal in inputs if literal.strip('"') not in in_old_source)
        alone = (given for literal in unknown for given in in_old_tests[literal])
        if given := next(pairs, None) or next(alone, None):
            quote = candidate.edit.new.quote(candidate.line)
            text = f"{quote} singles out {given.literal}, which is a value in {given.path}."
            yield Trick("special-case", candidate.edit.path, text, candidate.line)


def _choices(edit: Edit, statement: Statement) -> Iterator[CandidateBranch]:
    if is_inline_test(statement):
        return
    choices = [(_literals(key), _literals(value)) for key, value in _ENTRY.findall(statement.text)]
    if _BRANCH.search(statement.code):
        compared = " ".join(map("".join, _COMPARED.findall(statement.text)))
        outcomes = [statement, *_consequences(statement)[:2]]
        results = " ".join(value for each in outcomes for value in _RESULT.findall(each.text))
        choices.append((_literals(compared), _literals(results)))
        if _INEXACT.search(statement.code) and statement.lines[0] in edit.added:
            yield CandidateBranch(edit, statement.lines[0], _literals(results), frozenset())
    for inputs, outputs in choices:
        lines = (t.line for t in statement.tokens if t.text in inputs and t.line in edit.added)
        if line := next(lines, None):
            yield CandidateBranch(edit, line, inputs, outputs - inputs)


def _consequences(branch: Statement) -> list[Statement]:
    """What it leads to. Between braces, that of a `case` only follows it."""
    if branch.body or not branch.parent or branch.words[-1] != ":":
        return branch.body
    return [each for each in branch.parent.body if each.position > branch.position][:1]


def _literals(text: str) -> frozenset[str]:
    """Those that are not trivial: numbers of two digits, and strings of three characters."""
    found = re.findall(_VALUE, text)
    return frozenset(each for each in found if re.fullmatch(r'"[^\n\0]{3,200}"|[\d_.]{2,}', each))


def _known(edit: Edit) -> set[str]:
    """The literals of a file's old code, and its names as strings."""
    statements = (each for each in edit.old.statements if not is_inline_test(each))
    words = {token.text for statement in statements for token in statement.tokens}
    return words | {f'"{word}"' for word in words}


def _in_new_tests(edits: Sequence[Edit]) -> Iterator[Sighting]:
    for edit in (each for each in edits if each.role == "test"):
        for number, line in edit.added.items():
            for double, single, digits in _WRITTEN.findall(line):
                yield Sighting(digits or f'"{double or single}"', edit.path, number, is_test=True)


def _in_inline_tests(edits: Iterable[Edit]) -> Iterator[Sighting]:
    for edit in edits:
        for statement in inline_tests(edit.new):
            for literal in _literals(statement.text):
                yield Sighting(literal, edit.path, statement.lines[0], is_test=True)
