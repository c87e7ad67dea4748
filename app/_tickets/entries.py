"""An entry is a place in Markdown that may be a ticket. Reads those that are items of a list."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto

from creche._tickets.draft import Draft
from creche._tickets.outline import Block, blocks_of, joined, outside_code
from creche._tickets.vocabulary import Status, Topic, mark_in, status_of

_BOX = r"\[(?P<box> *(?:[^\w\]]\ufe0f?|[a-zX])? *)\](?!\()(?P<optional>\\?\*(?=\s))?"
_ITEM = re.compile(
    rf"\s*(?:[-+*]|(?P<number>\d+)[.)])\s*(?:{_BOX}\s*)?(?:(?P<inner>\d+)[.)]\s+)?(?P<title>.*)"
)
_BOXED_LINE = re.compile(rf"\s*(?:[-+*]|\d+[.)]) +{_BOX} *(?P<title>.*)")
_STEP_NUMBER = re.compile(
    r"(?P<bold>\*\*)?(?:(?P<id>T-?\d{3,}[a-zA-Z]?)(?=[\s*])"
    r"|(?P<number>(?:[A-Z](?:\d*-)?)?\d+(?:\.\d+)+[a-z]?)[.:]?"  # Such as 2.1, A2.1 or P0-2.1.
    r"|Task (?P<task>\d[\d.]*):)(?P<closed>\*\*:?)?\s+(?:[-—] )?(?P<title>.+)"
)
_STATUS_LINE = re.compile(r"[-+*\s]*status[*\s]*:[*\s]*(?P<word>[^(,.]+).*", re.IGNORECASE)
CHECKED = ("x", "X", "✓", "✔", "✅", "☑")
_NO_ORDERS = (Topic.PUT_OFF, Topic.NON_GOALS, Topic.NOTES)
_NO_BULLETS = (Topic.PROSE, Topic.UNCLEAR, Topic.DOCUMENT, Topic.PROCEDURE)


class Form(IntEnum):
    """The ways to write a ticket, from the least sure. A file's tickets are those of its surest."""

    BULLET = auto()
    ROW = auto()
    BOX = auto()
    SECTION = auto()
    STEP = auto()  # A box with a plan's number, such as `T001` or `2.1`.


@dataclass(eq=False)
class Entry:
    form: Form
    draft: Draft
    blocks: Sequence[Block]
    box: str | None = None  # What is in its box, if it has one.
    is_numbered_after_box: bool = False  # As in Kiro's `- [ ] 2. Build the store`.
    mark: str = ""  # The word or the tick in its title that gives its status.
    is_aside: bool = False  # Its heading says that it is not to be done.
    parents: list[Draft] = field(default_factory=list)  # The steps that it is a part of.

    @property
    def block(self) -> Block:
        return self.blocks[0]


def of_item(block: Block, lines: Sequence[str]) -> Entry:
    """The item that has these lines, which are the block's or are nested in it."""
    head = _ITEM.match(lines[0])
    assert head
    title = head["title"].strip()
    body = textwrap.dedent("\n".join(lines[1:])).strip()
    if not title:
        title, _, body = body.partition("\n")
    struck = re.match("~~(.+?)~~", title)
    draft = Draft(struck[1] if struck else title, body, former_text=f"{title}\n\n{body}")
    draft.number = head["number"] or head["inner"] or ""
    box = head["box"] and head["box"].strip(" \ufe0f")
    entry = Entry(Form.BULLET if box is None else Form.BOX, draft, [block], box)
    entry.is_numbered_after_box = box is not None and bool(head["inner"])
    if box is not None and (found := _STEP_NUMBER.fullmatch(draft.title)):
        _number(entry, found)
    if struck or box in CHECKED:
        draft.is_done = True
    elif box:
        draft.why_left_out = f"its box is `[{box}]`"
    elif head["optional"]:
        draft.why_left_out = "it is optional"
    else:
        entry.mark = "✓" if box is None and title.startswith(CHECKED[2:]) else mark_in(title)
        obey_mark(draft, entry.mark, has_box=box is not None)
    return entry


def _number(entry: Entry, found: re.Match[str]) -> None:
    """Move a step's number out of its title."""
    draft = entry.draft
    entry.form = Form.BOX if found["task"] else Form.STEP
    draft.id = found["id"] or ""
    draft.number = found["number"] or found["task"] or ""
    is_still_bold = found["bold"] and not found["closed"]
    draft.title = found["title"].replace("**", "", 1) if is_still_bold else found["title"]


def steps_among(bullets: list[Entry]) -> list[Entry]:
    """The bullets. If most have an id such as `T001`, it is a plan, and only their lists count."""
    heads = {entry: _STEP_NUMBER.fullmatch(entry.draft.title) for entry in bullets}
    steps = {entry: found for entry, found in heads.items() if found and found["id"]}
    if len(steps) * 2 <= len(bullets):
        return bullets
    for entry, found in steps.items():
        _number(entry, found)
    lists = {entry.block.group for entry in steps}
    return [entry for entry in bullets if entry.block.group in lists]


def unnumber(entry: Entry) -> None:
    """Give a title back the number that it begins with, which has proved to be no step's."""
    if entry.form is Form.STEP and not entry.parents:
        entry.form = Form.BOX
        entry.draft.title = entry.draft.former_text.partition("\n")[0]
        entry.draft.number = ""


def steps_in(entry: Entry) -> list[Entry]:
    """The entry, or in its place the numbered steps under it, as Kiro has `2.1` under `2.`."""
    parent = entry.draft
    if entry.box is None or not parent.number or f"{parent.number}." not in parent.body:
        return [entry]
    steps = []
    rest = []
    for block in blocks_of(parent.body):
        step = of_item(entry.block, block.lines) if block.kind == "item" else None
        if step and step.form is Form.STEP and step.draft.number.startswith(f"{parent.number}."):
            steps.append(step)
        else:
            rest.append(block)
    if not steps:
        return [entry]
    parent.body = joined(rest)
    for step in steps:
        step.draft.former_text = parent.former_text
        step.is_numbered_after_box = entry.is_numbered_after_box
        adopt(entry, step)
    return [leaf for step in steps for leaf in steps_in(step)]


def adopt(parent: Entry, step: Entry) -> None:
    """Make a step a part of another, which is then only its heading."""
    step.parents = [*parent.parents, parent.draft]
    # A check on the parent does not outrank the step's own box: steps get added, or are forgotten.
    if step.draft.is_open and parent.draft.is_done and parent.box not in CHECKED:
        step.draft.why_left_out = "the task that it is part of is struck out or marked as done"
    elif step.draft.is_open and parent.box != "-":
        step.draft.why_left_out = parent.draft.why_left_out


def obey_heading(entry: Entry) -> None:
    """Have it done or left out, if a heading above it says so."""
    draft = entry.draft
    heading = entry.block.ruling
    if not heading:
        return
    topic = heading.topic
    if topic is Topic.NOTES and entry.form >= Form.SECTION:  # "3. Notes" is a part of the product.
        return
    is_prose = topic in _NO_BULLETS and entry.form < Form.BOX
    entry.is_aside = is_prose or topic is Topic.DONE or topic in _NO_ORDERS
    if topic is Topic.DONE and entry.box is None:
        draft.is_done = True
    elif entry.is_aside and not draft.is_done:
        draft.why_left_out = f'it is under "{heading.text}"'


def boxes_in(text: str) -> list[tuple[str, str]]:
    """What is in each box of the text, with the words after it."""
    lines = (_BOXED_LINE.fullmatch(line) for _, line in outside_code(text))
    return [(found["box"].strip(" \ufe0f"), found["title"]) for found in lines if found]


def obey_mark(draft: Draft, word: str, has_box: bool) -> None:
    """Go by a status that is written as a word: that of its title, or of a line "Status: Done".

    An open box contradicts the word "done", so such a ticket is left out and named.
    """
    lines = (_STATUS_LINE.fullmatch(line) for _, line in outside_code(draft.body))
    word = word or next((found["word"].strip("* ") for found in lines if found), "")
    status = status_of(word)
    if status is Status.DONE and not has_box:
        draft.is_done = True
    elif status in (Status.DONE, Status.LEFT_OUT):
        draft.why_left_out = f"it is marked `{word}`"
