"""Cuts Markdown into blocks, each with the headings that it stands under."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from creche._tickets.vocabulary import Status, Topic, mark_in, parts_of, status_of, topic_of

FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(\w[\w -]*:.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_PARSER = MarkdownIt().enable("table").disable("inline")
_LABEL = 7  # The level of a line such as "Notes:", which heads only the list below it.

Kind = Literal["heading", "item", "paragraph", "table", "fence", "code", "other"]
_KINDS: dict[str, Kind] = {
    "heading_open": "heading",
    "list_item_open": "item",
    "paragraph_open": "paragraph",
    "table_open": "table",
    "fence": "fence",
    "html_block": "code",
    "code_block": "code",
}


@dataclass(eq=False)
class Heading:
    text: str
    level: int

    @property
    def is_label(self) -> bool:
        return self.level == _LABEL

    @cached_property
    def topic(self) -> Topic | None:
        first, *rest = parts_of(self.text)
        if self.level == 1 and rest and topic_of(first) is Topic.DONE:
            return Topic.UNCLEAR  # In a title, "Done" may be the name of the product.
        mark = "✓" if "[x]" in self.text.lower() else mark_in(self.text)
        if mark:
            return Topic.DONE if status_of(mark) is Status.DONE else Topic.PUT_OFF
        return topic_of(self.text)


@dataclass(eq=False)
class Block:
    """A heading, a paragraph or the like, or an item of a list with all that is under it."""

    kind: Kind
    start: int  # The number of its first line, from 0.
    lines: list[str]
    headings: tuple[Heading, ...]  # From the outermost. A heading's own is the last.
    group: int  # The items of one list, with no text between them, have the same.
    rows: list[list[str]] = field(default_factory=list)  # Of a table.

    @property
    def text(self) -> str:
        return "\n".join(self.lines).rstrip()

    @property
    def section(self) -> Heading | None:
        """The nearest heading that is more than a label."""
        return next((h for h in reversed(self.headings) if not h.is_label), None)

    @cached_property
    def ruling(self) -> Heading | None:
        """The heading whose topic holds for it. "Done" holds for all under it, however deep."""
        found = None
        for heading in self.headings:
            if heading.topic in (Topic.DONE, Topic.PUT_OFF, Topic.NON_GOALS):
                return heading
            is_only_a_title = heading.level == 1 and heading is not self.section
            if heading.topic is Topic.UNCLEAR or (heading.topic and not is_only_a_title):
                found = heading
        return found

    @property
    def topic(self) -> Topic | None:
        ruling = self.ruling
        return ruling.topic if ruling else None


def blocks_of(text: str) -> list[Block]:
    # Its line breaks stay, so that an error gives the right line.
    text = textwrap.dedent(FRONT_MATTER.sub(lambda found: re.sub(".+", "", found[0]), text))
    lines = text.split("\n")
    blocks: list[Block] = []
    headings: tuple[Heading, ...] = ()
    item = None  # The last, while more lines may join it.
    group = 0
    for token, inner in _outermost(_PARSER.parse(text)):
        assert token.map
        own_lines = lines[token.map[0] : token.map[1]]
        kind = _KINDS.get(token.type, "other")
        if item and _continues(item, token, own_lines):
            item.lines += own_lines
            continue
        if kind not in ("item", "code"):
            item = None
            group += 1
            headings = _headings_after(headings, token, inner)
        block = Block(kind, token.map[0], own_lines, headings, group, _rows(inner))
        blocks.append(block)
        if kind == "item":
            item = block
    return blocks


def joined(blocks: Sequence[Block]) -> str:
    """The blocks as one text again."""
    parts = []
    for before, block in zip([None, *blocks], blocks, strict=False):
        is_same_list = before and before.kind == block.kind == "item"
        parts += ["\n" if is_same_list else "\n\n", block.text]
    return "".join(parts).strip("\n")


def outside_code(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are in no fenced block, each with its number."""
    may_have_code = "```" in text or "~~~" in text  # Few tickets have any, and parsing is slow.
    tokens = _PARSER.parse(text) if may_have_code else []
    code = {n for token in tokens if token.type == "fence" and token.map for n in range(*token.map)}
    return ((n, line) for n, line in enumerate(text.split("\n")) if n not in code)


def _outermost(tokens: Sequence[Token]) -> list[tuple[Token, list[Token]]]:
    """The blocks that are inside no other but a list, each with the tokens in it."""
    found: list[tuple[Token, list[Token]]] = []
    for token in tokens:
        is_item = token.type == "list_item_open" and token.level == 1
        if token.map and (is_item or (token.level == 0 and "list" not in token.type)):
            found.append((token, []))
        elif found:
            found[-1][1].append(token)
    return found


def _headings_after(
    headings: tuple[Heading, ...], token: Token, inner: Sequence[Token]
) -> tuple[Heading, ...]:
    level = int(token.tag[1]) if token.type == "heading_open" else _LABEL
    kept = tuple(heading for heading in headings if heading.level < level)
    if token.type == "heading_open":
        return (*kept, Heading(inner[0].content, level))
    if token.type == "paragraph_open":
        last_line = inner[0].content.rpartition("\n")[2].strip()
        if re.fullmatch(r".*:[* ]*|\*\*[^*]+\*\*", last_line):
            return (*kept, Heading(last_line.strip("*: "), level))
    return kept


def _rows(tokens: Sequence[Token]) -> list[list[str]]:
    rows: list[list[str]] = []
    for token in tokens:
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline" and rows:
            rows[-1].append(token.content)
    return rows


def _continues(item: Block, token: Token, lines: Sequence[str]) -> bool:
    # People indent by two spaces even under `1.`, where Markdown wants three.
    is_nested = _indent(lines[0]) >= _indent(item.lines[0]) + 2
    return is_nested or token.type in ("fence", "blockquote_open")


def _indent(line: str) -> int:
    line = line.expandtabs(4)
    return len(line) - len(line.lstrip())
