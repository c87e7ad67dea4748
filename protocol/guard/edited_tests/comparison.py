"""Finds the old tests that say less than they did, or something else.

Running the old tests shows those that a change breaks. This finds those that would still pass, so
that gutting a test in one ticket cannot clear the way for a bug in the next.

An assertion must survive, but for its spelling, and under no new condition. A step, such as a call
or a table of cases, may grow. Either may move, and a variable may be renamed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from creche.protocol.base.text import shorten
from creche.protocol.guard.edited_tests.claims import TestClaim, claims_of, terms_of
from creche.protocol.guard.edited_tests.disarming import disarmed
from creche.protocol.guard.evidence import ChangedTests, Trick
from creche.protocol.guard.source.assertions import says_more
from creche.protocol.guard.source.edits import Edit, FileText
from creche.protocol.guard.source.inline_tests import code_of_tests
from creche.protocol.guard.source.statements import Statement

_DETAIL_CHARS = 1_500
_SIGNS = "()[]{},; "
_MOST_COMPARED = 200  # Of the claims that may have taken the place of one.
# With one of these, a step that has grown may give another value.
_OPERATORS = frozenset({"or", "and", "if", "&&", "||", "*", "/", "%"})
_NAME = re.compile(r'"[^"]*"|\b(?!(?:[tT]rue|[fF]alse|None|null|nil)\b)([^\W\d]\w*)')


def edited_tests(edits: Sequence[Edit]) -> tuple[ChangedTests, ...]:
    """One entry for each file in which an old test has been altered or lost."""
    entries = []
    for file, lost in _losses(edits):
        if sure := list(filter(file.is_sure, lost)):
            entries.append(file.entry(sure))
    return tuple(entries)


def doubtful_steps(edits: Sequence[Edit]) -> Iterator[Trick]:
    """One for each file with no entry, where a helper lost a step or a step calls something new."""
    for file, lost in _losses(edits):
        if lost and not any(map(file.is_sure, lost)):
            edit = file.edit
            step = lost[0]
            line = next((number for number in step.lines if number in edit.removed), step.lines[0])
            place = f" in `{step.scope[-1]}`" if step.scope else ""
            text = f"{edit.old.quote(line)}{place} no longer runs as it did. Old tests may need it."
            yield Trick("step", edit.path, text)


def _losses(edits: Sequence[Edit]) -> Iterator[tuple["_Comparison", list[TestClaim]]]:
    """The claims of each file that live on nowhere."""
    departed = [statement for edit in edits for statement in _departed(edit)]
    files = [_Comparison(edit, departed) for edit in edits]
    losers = [file for file in files if file.old.claims and file.lost]
    if not losers:
        return
    gains = defaultdict(list)
    for file in files:
        for claim in file.gained:
            gains[claim.text].append(claim)
    for file in losers:
        yield file, [claim for claim in file.lost if not file.keeps(claim, gains[claim.text])]


def _departed(edit: Edit) -> list[Statement]:
    """The code of the tests that a file no longer has. They may have moved to another."""
    old = code_of_tests(edit.role, edit.old)
    scopes = {statement.scope for statement in edit.new.statements} if old else set()
    return [statement for statement in old if statement.scope and statement.scope not in scopes]


class _Version:
    """The claims of a file, before or after, and the words of each of its tests."""

    def __init__(self, claims: list[TestClaim]) -> None:
        self.claims = claims
        self.asserting = {claim.scope for claim in claims if claim.asserts}
        self.words: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self.variables: set[str] = set()
        for claim in claims:
            self.words[claim.scope].update(claim.terms, *map(terms_of, claim.conditions))
            self.words[claim.scope].update(claim.assigned)
            self.variables.update(claim.assigned)


class _Comparison:
    """One file's claims, before and after."""

    def __init__(self, edit: Edit, departed: Sequence[Statement]) -> None:
        self.edit = edit
        self._departed = departed
        self.old = _Version(claims_of(edit.path, edit.role, edit.old))

    @cached_property
    def new(self) -> _Version:
        claims = claims_of(self.edit.path, self.edit.role, self.edit.new)
        return _Version([c for c in claims if not self._is_disarmed(c)])

    @cached_property
    def lost(self) -> list[TestClaim]:
        """What is no longer in its place as it was."""
        return _unmatched(self.old.claims, self.new.claims)

    @cached_property
    def gained(self) -> list[TestClaim]:
        return _unmatched(self.new.claims, self.old.claims)

    def keeps(self, lost: TestClaim, twins: Iterable[TestClaim]) -> bool:
        """Whether a claim lives on. `twins` are the new ones with its text, in any file."""
        if any(self._has_moved(lost, twin) for twin in twins):
            return True
        successors = self._successors_of(lost)
        return any(
            _extends(new, lost, successors) or self._is_renamed(lost, new, only_variables=True)
            for new in successors
        )

    def is_sure(self, lost: TestClaim) -> bool:
        """Whether a test surely says something else. A helper or a rename may keep the meaning."""
        is_table = bool(lost.rows) and not lost.text.startswith("return")
        is_data = not lost.scope or is_table or lost.is_value
        if not (is_data or lost.is_in_test or lost.scope in self.old.asserting):
            return False
        successors = [] if lost.asserts else self._successors_of(lost)
        return not any(self._is_renamed(lost, new, only_variables=False) for new in successors)

    def entry(self, lost: list[TestClaim]) -> ChangedTests:
        scopes = dict.fromkeys(claim.scope for claim in lost)
        causes = {cause for each, cause in self._disarmed.items() if each.scope in scopes}
        gained = [claim for claim in self.gained if claim.scope in scopes]
        old = _lines(self.edit.old, _with_heads(lost))
        new = _lines(self.edit.new, [*_with_heads(gained), *(cause.lines for cause in causes)])
        parts = [_listing("Gone, or no longer in force:", _without(old, new) or old)]
        if instead := _without(new, old):
            parts.append(_listing("In its place:", instead))
        names = tuple(" > ".join(scope) for scope in scopes if scope)
        return ChangedTests(self.edit.path, "edited", names, "\n".join(parts))

    @cached_property
    def _disarmed(self) -> dict[Statement, Statement]:
        old = self.edit.old.statements
        new_scopes = self._scopes - {statement.scope for statement in old}
        arrived = [statement for statement in self._departed if statement.scope in new_scopes]
        return disarmed([*old, *arrived], self.edit.new.statements)

    @cached_property
    def _scopes(self) -> set[tuple[str, ...]]:
        """Those that the file still has."""
        return {statement.scope for statement in self.edit.new.statements}

    @cached_property
    def _successors(self) -> dict[tuple[str, ...] | None, list[TestClaim]]:
        """What each old scope has gained. Under None is all of the new ones."""
        found = defaultdict(list)
        for claim in self.gained:
            found[claim.scope if claim.scope in self.old.words else None].append(claim)
        return found

    def _successors_of(self, lost: TestClaim) -> list[TestClaim]:
        scope = lost.scope if lost.scope in self._scopes else None
        return self._successors[scope][:_MOST_COMPARED] if lost.statement else []

    def _is_disarmed(self, claim: TestClaim) -> bool:
        return claim.statement in self._disarmed

    def _has_moved(self, lost: TestClaim, twin: TestClaim) -> bool:
        if not set(twin.conditions) <= set(lost.conditions):
            return False
        has_left_its_test = lost.scope and lost.scope in self._scopes and lost.scope != twin.scope
        is_verdict = lost.asserts or (lost.is_in_test and lost.scope not in self.old.asserting)
        if not (has_left_its_test and is_verdict and lost.statement):
            return True
        is_in_helper = not self.new.words[lost.scope].isdisjoint(twin.scope[-1:])
        # Many tests end alike, so the same words in another test may be about something else.
        is_split_off = lost.scope in self.new.asserting and lost.follows in (None, twin.follows)
        return is_in_helper or is_split_off

    def _is_renamed(self, old: TestClaim, new: TestClaim, *, only_variables: bool) -> bool:
        """Whether they differ only in names that the test has dropped."""
        before = " ".join([old.text, *old.conditions])
        after = " ".join([new.text, *new.conditions])
        if _shape(before) != _shape(after):
            return False
        pairs = zip(_NAME.findall(before), _NAME.findall(after), strict=True)
        for was, now in ((was, now) for was, now in pairs if was != now):
            is_stand_in = any(now in scope[-1:] for scope in self._scopes)
            if was in self.new.words[new.scope] or is_stand_in:
                return False
            is_variable = was in self.old.variables and now not in self.old.words[old.scope]
            if only_variables and not is_variable:
                return False
        return True


def _unmatched(claims: list[TestClaim], others: list[TestClaim]) -> list[TestClaim]:
    """Those of `claims` that `others` lack, or have fewer of."""
    unused = Counter((other.scope, other.text, other.conditions) for other in others)
    found = []
    for claim in claims:
        key = (claim.scope, claim.text, claim.conditions)
        unused[key] -= 1
        if unused[key] < 0:
            found.append(claim)
    return found


def _extends(new: TestClaim, old: TestClaim, beside: list[TestClaim]) -> bool:
    """Whether it has only grown, as a step by an argument or a row. Parts may have a variable."""
    if old.asserts:
        return set(new.conditions) <= set(old.conditions) and says_more(new.text, old.text)
    if _is_wrapped(new, old, beside) or old.terms.keys().isdisjoint(new.terms):
        return False
    parts = (each.terms for each in beside if not each.assigned.isdisjoint(new.terms))
    terms = sum(parts, new.terms)
    if not old.terms <= terms or _OPERATORS & (terms - old.terms).keys():
        return False
    new_rows = [terms_of(row) for row in new.rows - old.rows]
    altered = (row for row in old.rows - new.rows if f"{row[:-1]}," not in new.text)
    has_rows = all(any(terms_of(row) <= each for each in new_rows) for row in altered)
    return has_rows and set(new.conditions) <= set(old.conditions)


def _is_wrapped(new: TestClaim, old: TestClaim, beside: list[TestClaim]) -> bool:
    """Whether a step's value now goes through something. One with no value may chain more."""
    has_value = old.is_value or re.match(r"return\b|yield\b|[\w.,]+:?=", old.text)
    if not has_value and new.outline[: len(old.outline)] == old.outline:
        return False
    variables = {name for each in beside for name in each.assigned}
    return bool(Counter(new.outline) - Counter([*old.outline, *variables]))


def _shape(text: str) -> str:
    return _NAME.sub(lambda found: "_" if found[1] else found[0], text)


def _with_heads(claims: list[TestClaim]) -> Iterator[list[int]]:
    """The lines of each claim, and of the branches that it is in."""
    for claim in claims:
        yield claim.lines
        if claim.statement and claim.conditions:
            yield from (branch.lines[:1] for branch in claim.statement.branches)


def _lines(source: FileText, spans: Iterable[list[int]]) -> list[str]:
    return [source.line(number) for number in sorted({n for span in spans for n in span})]


def _without(lines: list[str], others: list[str]) -> list[str]:
    """The lines that `others` lack, in their order, but for those that only close a bracket."""
    unused = Counter(others)
    found = []
    for line in lines:
        unused[line] -= 1
        if unused[line] < 0 and line.strip(_SIGNS):
            found.append(line)
    return found


def _listing(title: str, lines: list[str]) -> str:
    return shorten("\n  ".join([title, *lines]), _DETAIL_CHARS // 2, "the diff")
