"""Shares out the text around a Markdown file's tickets, to the tickets that it bears on."""

import re
from collections import defaultdict
from collections.abc import Sequence

from creche._tickets.draft import paragraphs
from creche._tickets.entries import Entry
from creche._tickets.outline import COMMENT, Block, Heading, joined
from creche._tickets.vocabulary import Topic

_NOT_FOR_AUTHORS = (Topic.DONE, Topic.PUT_OFF, Topic.PROCEDURE)


def share_out_context(blocks: Sequence[Block], taken: set[Block], entries: Sequence[Entry]) -> str:
    """Give each ticket its own headings, with their text, and return what is for all tickets.

    `taken` has the blocks that `entries` were made of.
    """
    tickets = [entry for entry in entries if not entry.is_aside]
    aside = {entry.block for entry in entries if entry.is_aside}
    sections = _sections([block for block in blocks if block not in taken or block in aside])
    paths = [entry.block.headings for entry in tickets]
    above_any = {heading for path in paths for heading in path}
    above_some = above_any - above_any.intersection(*paths)
    for entry in tickets:
        headings = [heading for heading in entry.block.headings if heading in above_some]
        own = [sections.get(heading, "") for heading in headings]
        parents = [f"It is a step of: {paragraphs(p.title, p.body)}" for p in entry.parents]
        entry.draft.context = paragraphs(*own, *parents, entry.draft.context)

    general = [
        text
        for heading, text in sections.items()
        if heading not in above_some and (heading in above_any or text != _line_of(heading))
    ]
    non_goals = _text_of([block for block in blocks if block.topic is Topic.NON_GOALS])
    return paragraphs(non_goals, *general)  # The non-goals lead, since a long context is cut.


def _sections(blocks: Sequence[Block]) -> dict[Heading | None, str]:
    """Each heading with the text that is right under it, if an author may need that."""
    under = defaultdict[Heading | None, list[Block]](list)
    for block in blocks:
        topics = {heading.topic for heading in block.headings}
        is_needed = topics.isdisjoint(_NOT_FOR_AUTHORS) and block.topic is not Topic.NON_GOALS
        if is_needed and re.search(r"\w", block.text):
            under[block.section].append(block)
    return {heading: _section(heading, members) for heading, members in under.items()}


def _section(heading: Heading | None, blocks: Sequence[Block]) -> str:
    text = _text_of([block for block in blocks if block.kind != "heading"])
    is_bare = heading and heading.topic is Topic.TASKS and ":" not in heading.text
    if is_bare and not text.strip():
        return ""  # "To do" says nothing by itself.
    return paragraphs(_line_of(heading), text)


def _text_of(blocks: Sequence[Block]) -> str:
    return COMMENT.sub("", joined(blocks)).rstrip()


def _line_of(heading: Heading | None) -> str:
    return f"{'#' * heading.level} {heading.text}" if heading else ""
