"""Tells a list from a spec, a design or a manual, whose bullets no agent should take for orders.

A list is mostly its items. When in doubt the file is refused, since boxes settle it in a minute,
and a wrong guess costs a night.
"""

import re
from collections.abc import Sequence

from creche._tickets.draft import NotAList
from creche._tickets.entries import Entry
from creche._tickets.outline import Block, joined
from creche._tickets.plans import phase_of
from creche._tickets.vocabulary import Topic

_NAME = re.compile(r"(.*[-_])?(spec|design|proposal|requirements|prd|readme|changelog)")
_TASKS = re.compile(r"task|to.?do|ticket|backlog|tonight|today", re.IGNORECASE)
_GIVE_BOXES = "If its bullets are tickets, give each a box: `- [ ]`"


def require_list(blocks: Sequence[Block], bullets: Sequence[Entry], name: str) -> None:
    """Refuse a document, unless a heading says which of its bullets are tasks. Only those are."""
    if section := _section_of_a_document(blocks, bullets):
        sign = f'with its section "{section}"'
    elif _NAME.fullmatch(name) and any(block.kind == "heading" for block in blocks):
        sign = "by its name"
    else:
        return
    if not any(map(_is_called_a_task, bullets)):
        raise NotAList(f"it reads as a document, {sign}. {_GIVE_BOXES}")
    for entry in bullets:
        if entry.draft.is_open and entry.block.topic is not Topic.TASKS:
            entry.draft.why_left_out = "it is under no heading such as `Tasks`"
            entry.is_aside = True


def require_tickets_in_phases(entries: Sequence[Entry], tickets: Sequence[Entry]) -> None:
    """Refuse a plan whose phases have only bullets. Its boxes are then some other checklist."""
    phases = {phase_of(entry) for entry in entries if not entry.is_aside} - {None}
    if len(phases) > 1 and not any(map(phase_of, tickets)):
        raise NotAList(f"its only boxes are outside its phases. {_GIVE_BOXES}")


def _is_called_a_task(entry: Entry) -> bool:
    """Whether a heading says so. A design too has "Steps" and "Next"."""
    heading = entry.block.ruling
    if not heading or heading.is_label or heading.topic is not Topic.TASKS:
        return False
    return bool(_TASKS.search(heading.text))


def _section_of_a_document(blocks: Sequence[Block], bullets: Sequence[Entry]) -> str | None:
    """The heading of a section that a list would not have, if there is one."""
    for block in blocks:
        if block.section and block.section.topic is Topic.DOCUMENT:
            return block.section.text
    items = [entry.block for entry in bullets if not entry.is_aside]
    prose = [block for block in blocks if _is_prose(block)]
    listed = {heading for block in items for heading in block.headings}
    with_prose = [heading for heading in dict.fromkeys(b.section for b in prose) if heading]
    only_prose = [heading for heading in with_prose if heading not in listed]
    is_mostly_prose = len(joined(prose)) > len(joined(items))
    # One section of prose may be a list's preface, and each list may have a line above it.
    if len(only_prose) > 1 or (len(with_prose) > 2 and (only_prose or is_mostly_prose)):
        return (only_prose or with_prose)[0].text
    if is_mostly_prose:
        return next((heading.text for heading in only_prose if not heading.topic), None)
    return None


def _is_prose(block: Block) -> bool:
    if block.kind == "item":
        return block.topic is Topic.PROSE
    is_text = block.kind in ("paragraph", "table", "fence")
    return is_text and block.topic in (None, Topic.PROSE)
