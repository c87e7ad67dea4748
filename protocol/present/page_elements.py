"""Markdown and patches, as data from which a page builds its elements. None of it is ever HTML.

A person approves what they see, so the Markdown that hides or drops characters is left as text.
"""

import contextlib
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
_HIDING = ["image", "reference", "escape", "entity", "lheading"]
_PARSER = MarkdownIt("js-default", {"maxNesting": _MOST_NESTING}).disable(_HIDING)
_PARSER.validateLink = lambda url: bool(re.match("https?://", url))  # type: ignore[method-assign]
_LEXER = DiffLexer(stripnl=False)
_KINDS = {Generic.Inserted: "added", Generic.Deleted: "removed", Generic.Subheading: "hunk"}


def from_markdown(text: str) -> list[Element]:
    lines = (text := _visible(printable(text))).split("\n")
    # The parser fills every short row of a table up, which can take minutes.
    if max(line.count("|") for line in lines) * len(lines) <= _MOST_CELLS:
        tokens = _PARSER.parse(text)
        # It drops what is nested too deep, and the cells beyond a table's last column.
        if not (any(token.level >= _MOST_NESTING - 1 for token in tokens) or _drops(lines, tokens)):
            with contextlib.suppress(RecursionError):
                return _children(SyntaxTreeNode(tokens))
    return [["pre", {}, text]]


def coloured(hunks: str) -> Iterator[Line]:
    """The lines of one file's diff, from its first `@@`."""
    for _, kind, line in _LEXER.get_tokens_unprocessed(_visible(escaped(hunks))):
        if text := line.removesuffix("\n"):
            # The lexer knows a header by its look, and would take a removed `-- ` for one.
            yield ("removed" if text.startswith("-") else _KINDS.get(kind, "")), text


def _visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def _drops(lines: list[str], tokens: list[Any]) -> bool:
    columns = 0
    for token in tokens:
        columns = 0 if token.type == "table_open" else columns + (token.type == "th_open")
        if token.type == "tr_open" and columns:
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
            info = [f"{node.info}\n"] * (not re.fullmatch(r"[\w+#-]{0,15}", node.info.strip()))
            return [["pre", {}, *info, node.content]]
        case "em" | "strong" if _is_literal(node):
            return [node.markup, *_children(node), node.markup]
        case "link":
            url, words = str(node.attrs["href"]), _children(node)
            target = " ".join(filter(None, [url, str(node.attrs.get("title", ""))]))
            return [["a", {"href": url}, *words], *[f" ({target})"] * (words != [target])]
        case "ordered_list":
            return [["ol", {"start": node.attrs.get("start", 1)}, *_children(node)]]
    return [[node.tag, {}, *_children(node)]]


def _is_literal(emphasis: SyntaxTreeNode) -> bool:
    """As in `__init__.py`, `a*b*c` and `src/*.py and tests/*.py`."""
    first = emphasis.children[0] if emphasis.children else None
    is_glob = bool(first and first.type == "text" and first.content[:1] in (".", "/", "_"))
    before = emphasis.previous_sibling
    is_in_a_word = bool(before and before.type == "text" and before.content[-1:].isalnum())
    return emphasis.markup.startswith("_") or is_glob or is_in_a_word
