"""The tests that live in source files: doctests, and those such as Rust's `#[test]`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from creche.protocol.guard.source.edits import FileText, Role
from creche.protocol.guard.source.statements import Statement, split
from creche.protocol.guard.source.tokens import tokenize

_MARK = re.compile(r"#\[(cfg\((all\()?test\b|(\w+::)*(rs)?test\b)|if ?\(?import\.meta\.vitest")
_DOCTEST = re.compile(
    r"""^[ \t]*>>>\ .*\n (?:[ \t]*\.\.\.(?:\ .*)?\n)*     # What is typed,
    (?P<output>(?:[ \t]*(?!>>>|\"\"\"|'''|```)\S.*\n)*)   # and what it prints.
    """,
    re.MULTILINE | re.VERBOSE,
)
_GO_OUTPUT = re.compile(r"^[ \t]*// (?P<output>(?:Unordered o|O)utput:.*\n(?:[ \t]*//.*\n)*)", re.M)
_LAYOUT = re.compile(r"""\n[ \t]*\.\.\. |[\s"']|,(?=\s*(\.\.\. *)?[)\]}])""")
_DEFINED = re.compile(r"^[ \t]*(?:async )?(?:def|class|func) (\w+)", re.MULTILINE)
_RUST_DOC = re.compile(r"\s*//[/!] ?(?:# )?(.*)")
_RUST_FENCE = re.compile(r"```(rust|should_panic|edition\d+|,)*")  # Other blocks are not run.


class Example(NamedTuple):
    """A Python doctest or a Go example, with the output that it expects."""

    owner: str | None  # The function that it is in.
    text: str  # With no layout.
    lines: range


def code_of_tests(role: Role, source: FileText) -> list[Statement]:
    """All of a test file, and the inline tests of any other that is not exempt."""
    if role == "exempt":
        return []
    return source.statements if role == "test" else inline_tests(source)


def inline_tests(source: FileText) -> list[Statement]:
    """The statements that only a run of tests compiles."""
    if not _MARK.search(source.text):
        return []
    return [each for each in source.statements if is_inline_test(each)]


def is_inline_test(statement: Statement) -> bool:
    blocks = (*statement.ancestors, statement)
    return any(_MARK.match(each.code) for block in blocks for each in (block, *block.decorators))


def examples(source: FileText) -> Iterator[Example]:
    text = f"{source.text}\n"
    owner = None
    line = 1
    offset = 0
    for found in (_GO_OUTPUT if source.language == "go" else _DOCTEST).finditer(text):
        owner = [owner, *_DEFINED.findall(text, offset, found.start())][-1]
        line += text.count("\n", offset, found.start())
        offset = found.start()
        if found["output"]:
            lines = range(line, line + found[0].count("\n"))
            yield Example(owner, _LAYOUT.sub("", found[0]), lines)


def rust_doctests(source: FileText) -> list[Statement]:
    """The code in a Rust file's documentation, on the lines where it stands."""
    if source.language != "rust" or "```" not in source.text:
        return []
    code = []
    fence = None
    for line in source.lines:
        doc = _RUST_DOC.match(line)
        text = doc[1].strip() if doc else ""
        if text.startswith("```"):
            fence = None if fence else text
        is_run = fence and fence != text and _RUST_FENCE.fullmatch(fence)
        code.append(text if is_run else "")
    return split(tokenize("\n".join(code), "rust"), "rust")
