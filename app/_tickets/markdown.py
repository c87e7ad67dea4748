"""Finds the tickets in Markdown: one for each item of a list, or one for a whole file."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt

from creche._tickets.ticket import Draft

_PARSER = MarkdownIt()
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(\w[\w -]*:.*?)\n---[ \t]*\n", re.DOTALL)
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


def items_of(text: str) -> tuple[list[Draft], list[str]]:
    """The tickets, and what is left out although it may have been meant as one, or as a body."""
    text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    drafts, notes = list[Draft](), list[str]()
    items = [(item, _ITEM.match(item.lines[0])) for item in _items(textwrap.dedent(text), notes)]
    checklists = {item.group for item, head in items if head and head["box"]}
    for item, head in items:
        assert head
        title, body = head["title"].strip(), textwrap.dedent("\n".join(item.lines[1:])).strip()
        if not title:
            title, _, body = body.partition("\n")
        is_note = checklists and item.group not in checklists
        if title and is_note and not _CLOSED.fullmatch(item.heading):
            notes.append(title)
        elif title:
            struck = re.match("~~(.+?)~~", title)
            is_done = head["box"] in _CHECKED or bool(struck)
            is_done |= not head["box"] and bool(_CLOSED.fullmatch(item.heading))
            notes += _OPEN_BOX.findall(body) if is_done else ()
            number = head["number"] or head["inner"] or ""
            drafts.append(
                Draft(struck[1] if struck else title, body, number=number, is_done=is_done)
            )
    if len(written := {draft.number for draft in drafts} - {""}) < len(drafts):
        for position, draft in enumerate(drafts, 1):
            draft.alias = draft.number if len(written) > 1 else ""  # Each section begins at 1.
            draft.number = str(position)
    return drafts, notes


def whole_file(text: str, name: str) -> Draft:
    """Its first line is the title, unless its front matter has one."""
    fields = found[1] if (found := _FRONT_MATTER.match(text)) else ""
    text = text[found.end() :] if found else text
    fields = re.sub(r"\n\s*- +", ", ", fields).replace(":,", ":")  # A list, on one line.
    known = dict(re.findall(r"(?im)^(title|id|after|depends[ _-]on|blocked[ _-]by): *(.*)", fields))
    title, _, body = text.strip().partition("\n")
    if "title" in known:
        title, body = known.pop("title").strip("\"' "), text
    body = re.sub(r"\A[=-]+ *(\n|\Z)", "", body)  # The underline of a heading.
    lines = [f"{re.sub('[_-]', ' ', key)}: {value}" for key, value in known.items()]
    return Draft(title.strip("# \t"), "\n".join([*lines, body]).strip(), number=name)


def lines_of_code(text: str) -> set[int]:
    fences = (token.map for token in _PARSER.parse(text) if token.type == "fence")
    return {number for span in fences if span for number in range(*span)}


def _items(text: str, notes: list[str]) -> Iterator[_Item]:
    lines, code = text.split("\n"), lines_of_code(text)
    item, group, heading = None, 0, ""
    for token in _PARSER.parse(text):
        is_item = token.type == "list_item_open" and token.level == 1
        if not (token.map and (is_item or (token.level == 0 and "list" not in token.type))):
            continue
        block = lines[token.map[0] : token.map[1]]
        for number in range(token.map[0] + is_item, token.map[1]):
            is_text = number not in code and token.type != "html_block"
            if is_text and token.type != "heading_open" and _BROKEN_ITEM.match(lines[number]):
                raise ValueError(
                    f"line {number + 1}, `{lines[number].strip()}`, looks like a ticket, and is "
                    "not an item of a Markdown list. Begin it with `- `, or indent it"
                )
        # People indent by two spaces even under `1.`, where Markdown wants three.
        is_nested = item and _indent(block[0]) >= _indent(item.lines[0]) + 2
        if item and (is_nested or token.type in ("fence", "blockquote_open")):
            item.lines += block
        elif is_item:
            yield from filter(None, [item])
            item = _Item(group, block, heading)
        elif token.type in ("html_block", "code_block"):
            notes += _ANY_ITEM.findall(re.sub(r"(?s)<!--.*?-->", "", "\n".join(block)))
        else:
            if item and token.type == "paragraph_open" and not block[-1].rstrip("* ").endswith(":"):
                notes.append(block[0].strip())
            yield from filter(None, [item])
            item, group = None, group + 1
            heading = block[0] if token.type == "heading_open" else heading
    yield from filter(None, [item])


def _indent(line: str) -> int:
    line = line.expandtabs(4)
    return len(line) - len(line.lstrip())
