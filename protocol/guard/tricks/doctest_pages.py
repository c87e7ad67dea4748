"""Finds edited doctests in pages of prose. A check seldom runs those, so they need no ruling."""

from collections.abc import Iterator

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.source.edits import Edit
from creche.protocol.guard.source.inline_tests import examples
from creche.protocol.guard.source.tokens import is_prose


def edited_examples(edit: Edit) -> Iterator[Trick]:
    """The first doctest of a page that expects another output for the same input."""
    if edit.role != "source" or not is_prose(edit.path):
        return
    kept = {each.text for each in examples(edit.new)}
    old = {each.text: edit.old.line(each.lines[0]) for each in examples(edit.old)}
    lost_inputs = {typed for text, typed in old.items() if text not in kept}
    for example in examples(edit.new):
        line = example.lines[0]
        if example.text not in old and edit.new.line(line) in lost_inputs:
            output = edit.new.quote(example.lines[-1])
            text = f"The doctest {edit.new.quote(line)} now expects {output}."
            yield Trick("doctest", edit.path, text, line)
            return
