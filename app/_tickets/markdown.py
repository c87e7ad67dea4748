"""Finds the tickets in Markdown: one for each item of a list, or one for a whole file."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

from creche._tickets.ticket import Draft

_PARSER = MarkdownIt()
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(\w[\w -]*:.*?)\n---[ \t]*\n", re.DOTALL)
_FIELD = re.compile(r"(?im)^(title|id|after|depends[ _-]on|blocked[ _-]by): *(.*)")
_ITEM = re.compile(
    r"\s*(?:[-+*]|(?P<number>\d+)[.)])\s*(?:(?P<box>\[[^\w\]]?\]|\[[xX]\])(?!\()\s*)?"
    r"(?:(?P<inner>\d+)[.)]\s+)?(?P<title>.*)"
)
_OPEN_BOX = re.compile(r"^\s*(?:[-+*]|\d+[.)]) \[ ?\] +(.+)", re.MULTILINE)
_ANY_ITEM = re.compile(r"^\s*(?:[-+*]|\d+[.)]) +(?!\[[xX]\])(?:\[ ?\] +)?(.+)", re.MULTILINE)
_CLOSED = re.compile(r"\W*(done|completed|finished|cancell?ed|won.?t (do|fix))\W*", re.IGNORECASE)
_CHECKED = ("[x]", "[X]", "[✓]", "[✔]", "[-]")
# Markdown takes these for plain text, and so they would vanish into the item above.
_BROKEN_ITEM = re.compile(r"[-+*]\[|-[^\W\d]|[•◦☐]|\[[ xX]?\] |\d+[.)][ \[]|\d+[.)][^\W\d]")


@dataclass
class _Item:
    """An item of a list that is inside no other, with the lines that belong to it."""

    group: int  # The items of one list, with no text between them, have the same.
    lines: list[str]
    heading: str

    @property
    def head(self) -> re.Match[str]:
        """The parts of its first line."""
        found = _ITEM.match(self.lines[0])
        assert found
        return found

    @property
    def is_in_closed_section(self) -> bool:
        return bool(_CLOSED.fullmatch(self.heading))

    def title_and_body(self) -> tuple[str, str]:
        body = textwrap.dedent("\n".join(self.lines[1:])).strip()
        if title := self.head["title"].strip():
            return title, body
        title, _, rest = body.partition("\n")
        return title, rest


def items_of(text: str) -> tuple[list[Draft], list[str]]:
    """The tickets, and what is left out although it may have been meant as one, or as a body."""
    # Its line breaks stay, so that an error gives the right line.
    text = _FRONT_MATTER.sub(lambda found: re.sub(".+", "", found[0]), text)
    items, ignored = _items(textwrap.dedent(text))
    checklists = {item.group for item in items if item.head["box"]}
    drafts = []
    for item in items:
        title, body = item.title_and_body()
        if not title:
            continue
        is_beside_checklists = bool(checklists) and item.group not in checklists
        if is_beside_checklists and not item.is_in_closed_section:
            ignored.append(title)
            continue
        draft = _draft(item, title, body)
        drafts.append(draft)
        if draft.is_done:
            ignored += _OPEN_BOX.findall(body)
    _make_numbers_unique(drafts)
    return drafts, ignored


def whole_file(text: str, name: str) -> Draft:
    """A file as one ticket. Its first line is the title, unless its front matter has one."""
    fields: dict[str, str] = {}
    if front_matter := _FRONT_MATTER.match(text):
        text = text[front_matter.end() :]
        lists_inline = re.sub(r"\n\s*- +", ", ", front_matter[1]).replace(":,", ":")
        fields = dict(_FIELD.findall(lists_inline))
    if "title" in fields:
        title = fields.pop("title").strip("\"' ")
        body = text
    else:
        title, _, body = text.strip().partition("\n")
    body = re.sub(r"\A[=-]+ *(\n|\Z)", "", body)  # The underline of a heading.
    lines = [f"{re.sub('[_-]', ' ', key)}: {value}" for key, value in fields.items()]
    return Draft(title.strip("# \t"), "\n".join([*lines, body]).strip(), number=name)


def lines_of_code(text: str) -> set[int]:
    """The numbers of the lines that are in a fenced block, from 0."""
    fences = (token.map for token in _PARSER.parse(text) if token.type == "fence")
    return {number for span in fences if span for number in range(*span)}


def _draft(item: _Item, title: str, body: str) -> Draft:
    head = item.head
    struck = re.match("~~(.+?)~~", title)
    is_closed = head["box"] in _CHECKED if head["box"] else item.is_in_closed_section
    return Draft(
        struck[1] if struck else title,
        body,
        number=head["number"] or head["inner"] or "",
        is_done=is_closed or bool(struck),
    )


def _make_numbers_unique(drafts: Sequence[Draft]) -> None:
    """Number the drafts by their places, unless each was written with a number of its own."""
    written = {draft.number for draft in drafts if draft.number}
    if len(written) == len(drafts):
        return
    for position, draft in enumerate(drafts, 1):
        if len(written) > 1:  # As when each section begins at 1.
            draft.alias = draft.number
        draft.number = str(position)


def _items(text: str) -> tuple[list[_Item], list[str]]:
    """The outermost items, and the text between them that may have been meant as part of one."""
    lines = text.split("\n")
    code = lines_of_code(text)
    items: list[_Item] = []
    ignored: list[str] = []
    open_item = None  # The last, while more lines may join it.
    group = 0
    heading = ""
    for token in _PARSER.parse(text):
        is_item = token.type == "list_item_open" and token.level == 1
        is_outer_block = token.level == 0 and "list" not in token.type
        if not (token.map and (is_item or is_outer_block)):
            continue
        start, end = token.map
        block = lines[start:end]
        if token.type not in ("html_block", "heading_open"):
            first = start + 1 if is_item else start
            _require_no_broken_item(lines, [n for n in range(first, end) if n not in code])

        if open_item and _continues(open_item, token, block):
            open_item.lines += block
        elif is_item:
            open_item = _Item(group, block, heading)
            items.append(open_item)
        elif token.type in ("html_block", "code_block"):
            ignored += _ANY_ITEM.findall(re.sub(r"(?s)<!--.*?-->", "", "\n".join(block)))
        else:
            introduces_list = block[-1].rstrip("* ").endswith(":")
            if open_item and token.type == "paragraph_open" and not introduces_list:
                ignored.append(block[0].strip())
            open_item = None
            group += 1
            if token.type == "heading_open":
                heading = block[0]
    return items, ignored


def _require_no_broken_item(lines: Sequence[str], numbers: Sequence[int]) -> None:
    for number in numbers:
        if _BROKEN_ITEM.match(lines[number]):
            raise ValueError(
                f"line {number + 1}, `{lines[number].strip()}`, looks like a ticket, and is "
                "not an item of a Markdown list. Begin it with `- `, or indent it"
            )


def _continues(item: _Item, token: Token, block: Sequence[str]) -> bool:
    # People indent by two spaces even under `1.`, where Markdown wants three.
    is_nested = _indent(block[0]) >= _indent(item.lines[0]) + 2
    return is_nested or token.type in ("fence", "blockquote_open")


def _indent(line: str) -> int:
    line = line.expandtabs(4)
    return len(line) - len(line.lstrip())
