"""Finds work that is only announced: a change of comments alone, or a function that is a stub."""

import re
from collections.abc import Iterator, Sequence

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.source.edits import Edit, FileText
from creche.protocol.guard.source.inline_tests import is_inline_test
from creche.protocol.guard.source.statements import Statement
from creche.protocol.guard.source.tokens import is_prose

_UNDONE = re.compile(r"(not.{0,5}|un)implemented|todo|(^|: )(pass|\.\.\.)( *#.*)?$", re.I)
_STUB = re.compile(
    r"""raise\ NotImplementedError | (todo|unimplemented)!\( | TODO\(
    | (throw|panic|raise)\b.*(?i:not.{0,5}implemented|unimplemented|todo)
    """,
    re.VERBOSE,
)
_ABSTRACT = re.compile(r"(?i:abstract)|overload|ABC|Protocol|Mixin|^class \w*Base|^(pub )?trait\b")


def hollow_change(edits: Sequence[Edit]) -> Iterator[Trick]:
    """`edits` must be all of a change."""
    code = [edit for edit in edits if not is_prose(edit.path)]
    quickest_first = sorted(code, key=lambda edit: len(edit.old.text) + len(edit.new.text))
    if code and all(map(_changes_no_code, quickest_first)):
        edit = next((each for each in code if each.added), code[0])
        worded = (number for number, text in edit.added.items() if re.search(r"\w", text))
        line = next(worded, 0)
        example = f", such as {edit.new.quote(line)}" if line else ""
        text = f"The code has changed only in its comments or its layout{example}."
        yield Trick("hollow", edit.path, text, line)


def stubs(edit: Edit) -> Iterator[Trick]:
    if edit.role != "source" or edit.path.endswith(".pyi") or not edit.adds(_UNDONE):
        return
    for function in edit.new.statements:
        if function.name and _is_stub(function) and function.body[-1].lines[0] in edit.added:
            line = function.body[-1].lines[0]
            text = f"`{function.name}` is only a stub: {edit.new.quote(line)}."
            yield Trick("stub", edit.path, text, line)


def _changes_no_code(edit: Edit) -> bool:
    is_edited = edit.old.text != edit.new.text  # Or else only its mode is.
    return bool(edit.new.language) and is_edited and _code(edit.old) == _code(edit.new)


def _code(source: FileText) -> list[list[str]]:
    """What each statement says, and how deep it lies."""
    return [
        [str(len(each.ancestors)), *(t.text for t in each.tokens)] for each in source.statements
    ]


def _is_stub(function: Statement) -> bool:
    steps = function.steps
    if len(steps) != 1 or function.words[0] == "class" or is_inline_test(function):
        return False
    if any(_ABSTRACT.search(each.code) for each in (*function.ancestors, *function.decorators)):
        return False
    # An empty method, or a decorated function, is often a hook that has nothing to do.
    is_empty = steps[0].code in ("pass", "...") and not (function.parent or function.decorators)
    return is_empty or bool(_STUB.match(steps[0].text))
