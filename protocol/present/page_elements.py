"""Markdown and patches, as data from which a page builds its elements. None of it is ever HTML.

A person approves what they see, so the Markdown that hides or drops characters is left as text.
"""

import re
from collections.abc import Iterator
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from pygments.lexers.diff import DiffLexer
from pygments.token import Generic

from creche.protocol.present.phrases import escaped, printable

Element = Any  # Text, or a list: a tag, its attributes, and its children.
Line = tuple[str, str]  # "added", "removed", "hunk" or "", and its text.

_MOST_NESTING = 20
_MOST_CELLS = 40_000
_UNSEEN = re.compile("[\u200b\u2060\ufeff\U000e0000-\U000e007f]")
_LANGUAGE = re.compile(r"[\w+#-]{0,15}")  # All that a fence's first line may hide.
_HIDING_RULES = ["image", "reference", "escape", "entity", "lheading"]
_PARSER = MarkdownIt("js-default", {"maxNesting": _MOST_NESTING}).disable(_HIDING_RULES)
_PARSER.validateLink = lambda url: bool(re.match("https?://", url))  # type: ignore[method-assign]
_LEXER = DiffLexer(stripnl=False)
_KINDS = {Generic.Inserted: "added", Generic.Deleted: "removed", Generic.Subheading: "hunk"}


def from_markdown(text: str) -> list[Element]:
    """The elements of a text. One that cannot be parsed quickly and whole is given as it is."""
    text = _visible(printable(text))
    as_it_is = [["pre", {}, text]]
    lines = text.split("\n")
    # The parser fills every short row of a table up, which can take minutes.
    if max(line.count("|") for line in lines) * len(lines) > _MOST_CELLS:
        return as_it_is
    tokens = _PARSER.parse(text)
    # It drops what is nested too deep.
    if any(token.level >= _MOST_NESTING - 1 for token in tokens) or _drops_cells(lines, tokens):
        return as_it_is
    try:
        return _children(SyntaxTreeNode(tokens))
    except RecursionError:
        return as_it_is


def coloured(hunks: str) -> Iterator[Line]:
    """The lines of one file's diff, from its first `@@`."""
    for _, kind, line in _LEXER.get_tokens_unprocessed(_visible(escaped(hunks))):
        if text := line.removesuffix("\n"):
            # The lexer knows a header by its look, and would take a removed `-- ` for one.
            yield ("removed" if text.startswith("-") else _KINDS.get(kind, "")), text


def _visible(text: str) -> str:
    """`text` with an escape for each character that has no width."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def _drops_cells(lines: list[str], tokens: list[Any]) -> bool:
    """Whether a row has text beyond its table's last column, which the parser leaves out."""
    columns = 0
    for token in tokens:
        if token.type == "table_open":
            columns = 0
        elif token.type == "th_open":
            columns += 1
        elif token.type == "tr_open" and columns:
            cells = re.split(r"(?<!\\)\|", lines[token.map[0]].strip("> \t").removeprefix("|"))
            if "".join(cells[columns:]).strip():
                return True
    return False


def _children(node: SyntaxTreeNode) -> list[Element]:
    return [element for child in node.children for element in _elements(child)]


def _elements(node: SyntaxTreeNode) -> list[Element]:
    match node.type:
        case "text":
            return [node.content]
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "inline":
            return _children(node)
        case "paragraph" if node.hidden:
            return _children(node)
        case "code_inline":
            return [["code", {}, node.content]]
        case "fence" if node.info.strip() in ("diff", "patch"):
            lines = (["span", {"class": kind}, f"{t}\n"] for kind, t in coloured(node.content))
            return [["pre", {}, *lines]]
        case "fence" | "code_block":
            if _LANGUAGE.fullmatch(node.info.strip()):
                return [["pre", {}, node.content]]
            return [["pre", {}, f"{node.info}\n", node.content]]
        case "em" | "strong" if _is_literal(node):
            return [node.markup, *_children(node), node.markup]
        case "link":
            return _link(node)
        case "ordered_list":
            return [["ol", {"start": node.attrs.get("start", 1)}, *_children(node)]]
    return [[node.tag, {}, *_children(node)]]


def _link(node: SyntaxTreeNode) -> list[Element]:
    """A link, followed by its address unless its words are that already."""
    url = str(node.attrs["href"])
    target = f"{url} {title}" if (title := node.attrs.get("title")) else url
    words = _children(node)
    link = ["a", {"href": url}, *words]
    return [link] if words == [target] else [link, f" ({target})"]


def _is_literal(emphasis: SyntaxTreeNode) -> bool:
    """Whether the marks are text, as in `__init__.py`, `a*b*c` and `src/*.py and tests/*.py`."""
    first = emphasis.children[0] if emphasis.children else None
    is_glob = bool(first and first.type == "text" and first.content[:1] in (".", "/", "_"))
    before = emphasis.previous_sibling
    is_in_a_word = bool(before and before.type == "text" and before.content[-1:].isalnum())
    return emphasis.markup.startswith("_") or is_glob or is_in_a_word
