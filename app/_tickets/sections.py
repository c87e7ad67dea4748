"""Reads the tickets that are whole sections, such as "Task 3: Title". Their boxes are steps."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from creche._tickets.draft import Draft, paragraphs
from creche._tickets.entries import CHECKED, Entry, Form, boxes_in, obey_mark, of_item
from creche._tickets.outline import Block, Heading, joined
from creche._tickets.vocabulary import Topic, key_of, mark_in

_NAMED = re.compile(
    r"""
    [^\w\[]* (?:\[[ xX]\]\ *)?
    (?: (?i:task|iteration|ticket)\ \#?(?P<number>\d+(?:\.\d+)*[a-z]?)
      | (?i:task\ )? (?P<id>T\d+|(?!N?FR|REQ|AC|SC|ADR)[A-Z]+-\d+)  # But not a requirement's.
    )
    \b\** (?:[:.)]|\ [-\u2013—]|(?=\ \[)|$) \**\s* (?P<title>.*)
    """,
    re.VERBOSE,
)
_NUMBERED = re.compile(r"(?P<id>)\W*(?i:step )?(?P<number>\d+(?:\.\d+)*)[.):]? +(?P<title>.+)")
_FIELD = re.compile(r"^[-* ]*\*\*(files?|description):?\*\*", re.IGNORECASE | re.MULTILINE)
_TICKED = re.compile(r"~~|\W*[✅✓✔]|\[x\]", re.IGNORECASE)

_Sections = dict[Heading, list[Block]]  # Each heading, with its own block and all under it.


def sections_in(blocks: Sequence[Block]) -> list[Entry]:
    """An entry for each heading that names a task, and has no other such under it."""
    sections = _by_heading(blocks)
    tasks = _named(sections) or _numbered(sections)
    above = {outer for heading in tasks for outer in sections[heading][0].headings[:-1]}
    return [_entry(found, sections[h]) for h, found in tasks.items() if h not in above]


def join_sections(boxes: Sequence[Entry], blocks: Sequence[Block]) -> None:
    """Give each numbered box the section of the same number and title, as in a plan's checklist."""
    sections = {key_of(heading.text): under for heading, under in _by_heading(blocks).items()}
    items = {entry.block for entry in boxes}
    for entry in boxes:
        draft = entry.draft
        section = sections.get(key_of(draft.number + draft.title))
        if draft.number and section and items.isdisjoint(section):
            draft.body = paragraphs(draft.body, _text_under(section))
            entry.blocks = [*entry.blocks, *section]
            entry.form = Form.STEP


def _by_heading(blocks: Sequence[Block]) -> _Sections:
    sections: _Sections = defaultdict(list)
    for block in blocks:
        for heading in block.headings:
            if not heading.is_label:
                sections[heading].append(block)
    return sections


def _text_under(section: Sequence[Block]) -> str:
    return joined(section[1:]).removesuffix("---").strip()


def _named(sections: _Sections) -> dict[Heading, re.Match[str]]:
    """The headings that say "Task", or have an id. "UTF-8: What to know" is told by its boxes."""
    tasks = {}
    for heading, blocks in sections.items():
        found = _NAMED.fullmatch(heading.text)
        is_sure = found and (not found["id"] or re.match(r"T\d|T-|TASK-|TICKET-|US-", found["id"]))
        if found and (is_sure or boxes_in(joined(blocks))):
            tasks[heading] = found
    return tasks


def _numbered(sections: _Sections) -> dict[Heading, re.Match[str]]:
    """The headings that have only a number, if several of their level have a ticket's fields."""
    tasks = {
        heading: found
        for heading, blocks in sections.items()
        if blocks[0].topic in (None, Topic.TASKS) and (found := _NUMBERED.fullmatch(heading.text))
    }
    levels = Counter(h.level for h in tasks if _FIELD.search(joined(sections[h])))
    return {heading: found for heading, found in tasks.items() if levels[heading.level] > 1}


def _entry(found: re.Match[str], blocks: Sequence[Block]) -> Entry:
    heading = found.string
    title = found["title"].strip("*~ ") or heading
    body = _text_under(blocks)
    draft = Draft(title, body, id=found["id"] or "", number=found["number"] or "")
    items = (of_item(block, block.lines) for block in blocks if block.kind == "item")
    draft.former_parts = [item.draft.former_text for item in items if item.box == ""]
    boxes = {box for box, _ in boxes_in(body)}
    unchecked = boxes.difference(CHECKED)
    if (boxes and not unchecked) or _TICKED.match(heading):
        draft.is_done = True
    elif unchecked and "" not in unchecked:
        draft.why_left_out = f"its box is `[{min(unchecked)}]`"
    else:
        obey_mark(draft, mark_in(heading), has_box=False)
    return Entry(Form.SECTION, draft, blocks)
