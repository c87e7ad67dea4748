"""Finds the tickets in Markdown, and the text around them.

A file has many lists, and few are orders. Its tickets are the entries of the surest `Form` that it
has: beside boxes, plain bullets are notes. The headings above an entry may then set it aside.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from creche._tickets import entries as read_entry
from creche._tickets import plans
from creche._tickets.data import records_in
from creche._tickets.draft import NotAList, Notices, Reading, paragraphs
from creche._tickets.entries import Entry, Form
from creche._tickets.outline import Block, Heading, blocks_of, joined, outside_code
from creche._tickets.records import draft_of
from creche._tickets.vocabulary import Topic

_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_ANY_ITEM = re.compile(r"^\s*(?:[-+*]|\d+[.)]) +(?!\[[xX]\])(?:\[ ?\] +)?(.+)", re.MULTILINE)
# Markdown takes these for plain text, and so they would vanish into the item above.
_BROKEN_ITEM = re.compile(r"[-+*]\[|-[^\W\d]|[•◦☐]|\[[ xX]?\] |\d+[.)][ \[]|\d+[.)][^\W\d]")
_NOT_FOR_AUTHORS = (Topic.DONE, Topic.PUT_OFF, Topic.PROCEDURE)


def read_markdown(text: str, name: str) -> Reading:
    """The tickets of a list or a plan. `name` tells a plan from others."""
    notices = Notices()
    blocks = blocks_of(text)
    entries = _entries(blocks)
    if not any(entry.form is Form.SECTION for entry in entries):
        _require_no_broken_item(blocks)
    form = _surest_form(entries)
    tickets = _without_parents(_of_form(entries, form))
    if form is Form.BULLET:
        _require_no_document(blocks, tickets)
    _make_numbers_unique(tickets)

    taken = {block for entry in tickets for block in entry.blocks}
    parents = {draft for entry in tickets for draft in entry.parents}
    taken.update(entry.block for entry in entries if entry.draft in parents)
    _name_what_is_passed_over(entries, taken, form, notices)
    _name_stray_text(blocks, taken, form, notices)
    context = _share_out_context(blocks, taken, tickets)
    if plans.is_plan(tickets, name):
        plans.read_as_plan(tickets, blocks, name, notices)
    return Reading([entry.draft for entry in tickets], context, notices)


def _entries(blocks: Sequence[Block]) -> list[Entry]:
    """All that might be a ticket."""
    found: list[Entry] = []
    for index, block in enumerate(blocks):
        if block.kind == "item":
            found += read_entry.steps_in(read_entry.of_item(block, block.lines))
        elif block.kind == "table":
            records = [record for record in records_in(block.rows) if record.is_ticket]
            drafts = [draft_of(r, Notices()) for r in records if r.has("status", "done")]
            found += [Entry(Form.ROW, draft, [block]) for draft in drafts]
        elif read_entry.is_task_heading(block):
            under = _under(block.headings[-1], itertools.islice(blocks, index, None))
            has_tasks = any(map(read_entry.is_task_heading, under[1:]))
            if not has_tasks and (section := read_entry.of_section(under)):
                found.append(section)
    for entry in found:
        read_entry.obey_heading(entry)
    return [entry for entry in found if entry.draft.title]


def _under(heading: Heading, blocks: Iterator[Block]) -> list[Block]:
    return list(itertools.takewhile(lambda block: heading in block.headings, blocks))


def _surest_form(entries: Sequence[Entry]) -> Form:
    # What is set aside counts only if there is nothing else: "Done" may have the only boxes.
    candidates = [entry for entry in entries if not entry.is_aside]
    candidates = candidates or [entry for entry in entries if entry.block.topic is Topic.DONE]
    candidates = candidates or [entry for entry in entries if entry.block.topic is Topic.PUT_OFF]
    if not candidates:
        lists = dict.fromkeys(f'"{e.block.ruling.text}"' for e in entries if e.block.ruling)
        only = f", only lists under {', '.join(lists)}" if lists else ""
        raise NotAList(f"it has no tickets{only}")
    forms = [entry.form for entry in candidates]
    # A title may begin with a version, as in "2.0 release notes", so a few numbers make no plan.
    plain_boxes = [entry for entry in candidates if entry.form is Form.BOX]
    if not any(entry.draft.id for entry in candidates if entry.form is Form.STEP):
        unnumbered = sum(not entry.is_numbered_after_box for entry in plain_boxes)
        if forms.count(Form.STEP) <= unnumbered:
            for entry in entries:
                read_entry.unnumber(entry)
    if any(entry.form is Form.BULLET and entry.block.topic is Topic.TASKS for entry in candidates):
        candidates = [entry for entry in candidates if entry.form is not Form.ROW]
    return max(entry.form for entry in candidates)


def _of_form(entries: Sequence[Entry], form: Form) -> list[Entry]:
    """The entries of that form, with the others of their lists."""
    if form in (Form.SECTION, Form.ROW):
        return [entry for entry in entries if entry.form is form]
    items = [entry for entry in entries if entry.block.kind == "item"]
    lists = {
        entry.block.group
        for entry in items
        if entry.form >= form or entry.is_numbered_after_box or entry.block.topic is Topic.DONE
    }
    return [entry for entry in items if entry.block.group in lists]


def _without_parents(entries: Sequence[Entry]) -> list[Entry]:
    """The entries but those that only head the next, as `2.` does if `2.1` is not indented."""
    parents: dict[str, Entry] = {}
    headed = set()
    for entry in entries:
        parent = parents.get(entry.draft.number.rpartition(".")[0])
        if parent and entry.form is Form.STEP and not entry.parents:
            read_entry.adopt(parent, entry)
            headed.add(parent)
        if entry.draft.number:
            parents[entry.draft.number] = entry
    return [entry for entry in entries if entry not in headed]


def _require_no_broken_item(blocks: Sequence[Block]) -> None:
    for block in blocks:
        if block.kind not in ("item", "paragraph"):
            continue
        for number, line in outside_code(block.text):
            if _BROKEN_ITEM.match(line) and (number or block.kind == "paragraph"):
                raise ValueError(
                    f"line {block.start + number + 1}, `{line.strip()}`, looks like a ticket, and "
                    "is not an item of a Markdown list. Begin it with `- `, or indent it"
                )


def _require_no_document(blocks: Sequence[Block], tickets: list[Entry]) -> None:
    """Refuse a spec or a manual, unless a heading says which of its bullets are tasks."""
    listed = {heading for entry in tickets for heading in entry.block.headings}
    prose = [block for block in blocks if block.kind in ("paragraph", "other")]
    signs = [block.section for block in blocks if block.topic is Topic.DOCUMENT]
    if len(joined(prose)) > len(joined([entry.block for entry in tickets])):
        signs += [
            block.section for block in prose if block.section not in listed and not block.topic
        ]
    sign = next(filter(None, signs), None)
    if not sign:
        return
    if not any(entry.block.topic is Topic.TASKS for entry in tickets):
        raise NotAList(
            f'it reads as a document, with its section "{sign.text}". If its bullets are tickets, '
            "give each a box: `- [ ]`"
        )
    for entry in tickets:
        if entry.draft.is_open and entry.block.topic is not Topic.TASKS:
            entry.draft.why_left_out = "it is under no heading such as `Tasks`"
            entry.is_aside = True


def _make_numbers_unique(entries: Sequence[Entry]) -> None:
    """Number the drafts by their places, unless each was written with a number of its own."""
    drafts = [entry.draft for entry in entries]
    written = {draft.number for draft in drafts if draft.number}
    if len(written) == len(drafts):
        return
    is_plan = any(entry.form >= Form.SECTION for entry in entries)
    kept = set[str]()
    for position, draft in enumerate(drafts, 1):
        if is_plan and draft.id:
            continue
        if is_plan:
            if draft.number in kept or not draft.number:
                draft.number = f"{draft.number or 'item'}-{position}"
            kept.add(draft.number)
            continue
        if len(written) > 1 and draft.number:  # As when each section begins at 1.
            draft.aliases.append(draft.number)
        draft.number = str(position)


def _name_what_is_passed_over(
    entries: Sequence[Entry], taken: set[Block], form: Form, notices: Notices
) -> None:
    for entry in entries:
        draft = entry.draft
        if entry.block in taken:
            if draft.is_done and entry.form is not Form.SECTION and entry.block.kind == "item":
                for box, title in read_entry.boxes_in(draft.body):
                    if not box and form is not Form.SECTION:
                        notices.add("Left out, as it is under a ticket that is done", title)
        # A plan numbers its tickets, so nobody would take its bullets for more of them.
        elif not draft.is_done and (entry.box is not None or form < Form.SECTION):
            heading = entry.block.headings[-1:]
            where = f'the list under "{heading[0].text}"' if heading else draft.title
            notices.add("Not taken for tickets, being written unlike them", where)


def _name_stray_text(
    blocks: Sequence[Block], taken: set[Block], form: Form, notices: Notices
) -> None:
    """Name what may have been meant as a ticket or as its body, and is neither in Markdown."""
    for before, block in zip([None, *blocks], blocks, strict=False):
        if block in taken:
            continue
        if block.kind == "code":
            for title in _ANY_ITEM.findall(_COMMENT.sub("", block.text)):
                notices.add("Left out, as Markdown takes it for code or HTML", title)
        is_label = any(heading.is_label for heading in block.headings)
        if block.kind == "paragraph" and before in taken and form < Form.SECTION and not is_label:
            notices.add("Taken for context, as it is not indented", block.lines[0].strip())


def _share_out_context(blocks: Sequence[Block], taken: set[Block], tickets: Sequence[Entry]) -> str:
    """Give each ticket its headings, with their text. The rest, for all tickets, is returned."""
    aside = {entry.block for entry in tickets if entry.is_aside}
    texts = defaultdict[Heading | None, list[Block]](list)
    non_goals = []
    for block in blocks:
        if block.topic is Topic.NON_GOALS:
            non_goals.append(block)
        elif block not in taken or block in aside:
            is_needed = not any(heading.topic in _NOT_FOR_AUTHORS for heading in block.headings)
            if is_needed and block.kind != "heading" and re.search(r"\w", block.text):
                texts[block.section].append(block)

    paths = [entry.block.headings for entry in tickets if not entry.is_aside]
    above_any = {heading for path in paths for heading in path}
    above_all = above_any.intersection(*paths)
    sections = {heading: _section(heading, texts[heading]) for heading in above_any}
    for entry in tickets:
        own = [h for h in entry.block.headings if h in sections and h not in above_all]
        parts = [sections[h] for h in own if not h.is_label and h is not _own_heading(entry)]
        parents = [f"It is a step of: {paragraphs(p.title, p.body)}" for p in entry.parents]
        entry.draft.context = paragraphs(*parts, *parents, entry.draft.context)

    own_headings = {_own_heading(entry) for entry in tickets}
    general = [
        _section(heading, texts[heading])
        for heading in dict.fromkeys(block.section for block in blocks)
        if (heading in above_all and heading not in own_headings)
        or (heading not in above_any and texts[heading])
    ]
    # The non-goals come first, since a long context is cut.
    return paragraphs(joined(non_goals), *general)


def _own_heading(entry: Entry) -> Heading | None:
    return entry.block.section if entry.form is Form.SECTION else None


def _section(heading: Heading | None, blocks: Sequence[Block]) -> str:
    """A heading with its text. One such as "To do" says nothing by itself."""
    text = _COMMENT.sub("", joined(blocks)).strip("\n")
    if not heading or (not text and heading.topic is Topic.TASKS and ":" not in heading.text):
        return text
    return paragraphs(f"{'#' * heading.level} {heading.text}", text)
