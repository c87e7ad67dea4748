"""Finds the tickets in Markdown, and the text around them.

A file has many lists, and few are orders. Its tickets are the entries of the surest `Form` that it
has: beside boxes, plain bullets are notes. The headings above an entry may then set it aside.
"""

import re
from collections.abc import Sequence

from creche._tickets import documents, plans
from creche._tickets import entries as read_entry
from creche._tickets.context import share_out_context
from creche._tickets.data import records_in
from creche._tickets.draft import Draft, NotAList, Notices, Reading
from creche._tickets.entries import Entry, Form
from creche._tickets.outline import COMMENT, FRONT_MATTER, Block, blocks_of, outside_code
from creche._tickets.records import draft_of
from creche._tickets.sections import join_sections, sections_in
from creche._tickets.vocabulary import Status, Topic, is_cancelled, parts_of, status_of

_ANY_ITEM = re.compile(r"^\s*(?:[-+*]|\d+[.)]) +(?!\[[xX]\])(?:\[ ?\] +)?(.+)", re.MULTILINE)
_STATUS_FIELD = re.compile(r"^status:(.*)", re.IGNORECASE | re.MULTILINE)
# Markdown takes these for plain text, and so they would vanish into the item above.
_BROKEN_ITEM = re.compile(r"[-+*]\[|-[^\W\d]|[•◦☐]|\[[ xX]?\] |\d+[.)][ \[]|\d+[.)][^\W\d]")


def read_markdown(text: str, name: str) -> Reading:
    """The tickets of a list or a plan. `name` tells a plan from others."""
    notices = Notices()
    blocks = blocks_of(text)
    entries = _entries(blocks)
    if not any(entry.form is Form.SECTION for entry in entries):
        _require_no_broken_item(blocks)
    _unnumber_versions(entries)
    form = _surest_form(entries)
    tickets = _without_parents(_of_form(entries, form))
    if form is Form.BULLET:
        documents.require_list(blocks, tickets, name)
        tickets = read_entry.steps_among(tickets)
    if form is Form.BOX:
        documents.require_tickets_in_phases(entries, tickets)
        join_sections(tickets, blocks)
    _make_numbers_unique(tickets)
    _obey_front_matter(text, tickets)

    taken = {block for entry in tickets for block in entry.blocks}
    parents = {draft for entry in tickets for draft in entry.parents}
    taken.update(entry.block for entry in entries if entry.draft in parents)
    _name_what_is_passed_over(entries, taken, form, notices)
    _name_stray_text(blocks, taken, form, notices)
    context = share_out_context(blocks, taken, tickets)
    if plans.is_plan(tickets, name):
        plans.read_as_plan(tickets, blocks, name, notices)
    return Reading([entry.draft for entry in tickets], context, notices)


def _entries(blocks: Sequence[Block]) -> list[Entry]:
    """All that might be a ticket."""
    found = sections_in(blocks)
    for block in blocks:
        if block.kind == "item":
            found += read_entry.steps_in(read_entry.of_item(block, block.lines))
        elif block.kind == "table":
            rows = (row for row in records_in(block.rows) if row.is_ticket)
            drafts = [draft_of(row) for row in rows if row.has("status", "done")]
            found += [Entry(Form.ROW, draft, [block]) for draft in drafts]
    for entry in found:
        read_entry.obey_heading(entry)
    return [entry for entry in found if entry.draft.title]


def _unnumber_versions(entries: Sequence[Entry]) -> None:
    """A title may begin with a version, as in "2.0 release notes". A few such make no plan."""
    steps = [entry for entry in entries if entry.form is Form.STEP]
    boxes = [entry for entry in entries if entry.form is Form.BOX and not entry.is_aside]
    unnumbered = sum(not entry.is_numbered_after_box for entry in boxes)
    if len(steps) <= unnumbered and not any(step.draft.id for step in steps):
        for step in steps:
            read_entry.unnumber(step)


def _surest_form(entries: Sequence[Entry]) -> Form:
    """The form of the file's tickets. Raises NotAList if all its lists are something else."""
    current = [entry for entry in entries if not entry.is_aside]
    past = [entry for entry in entries if entry.block.topic in (Topic.DONE, Topic.PUT_OFF)]
    if not (current or past):
        lists = dict.fromkeys(f'"{e.block.ruling.text}"' for e in entries if e.block.ruling)
        only = f", only lists under {', '.join(lists)}" if lists else ""
        if any(entry.block.topic is Topic.UNCLEAR for entry in entries):
            only += ", which may be open or done. Give each item a box: `- [ ]` or `- [x]`"
        raise NotAList(f"it has no tickets{only}")
    forms = {entry.form for entry in current}
    if any(entry.form is Form.BULLET and entry.block.topic is Topic.TASKS for entry in current):
        return max(forms - {Form.ROW})  # A table beside them only sums up.
    # Whoever checks off boxes has boxes for tickets, also when none of them is left.
    if forms <= {Form.BULLET}:
        forms.update(entry.form for entry in past if not current or entry.form >= Form.BOX)
    return max(forms)


def _of_form(entries: Sequence[Entry], form: Form) -> list[Entry]:
    """The entries of that form, with the others of their lists."""
    if form in (Form.SECTION, Form.ROW):
        return [entry for entry in entries if entry.form is form]
    items = [entry for entry in entries if entry.block.kind == "item"]
    if form is Form.STEP:
        items = [entry for entry in items if entry.box is not None]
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


def _obey_front_matter(text: str, entries: Sequence[Entry]) -> None:
    """Leave out the open boxes of a plan that is finished or given up as a whole."""
    front_matter = FRONT_MATTER.match(text)
    found = front_matter and _STATUS_FIELD.search(front_matter[1])
    if found and (status_of(found[1]) is Status.DONE or is_cancelled(found[1])):
        for entry in entries:
            if entry.draft.is_open:
                entry.draft.why_left_out = f"the whole file's status is `{found[1].strip()}`"


def _make_numbers_unique(entries: Sequence[Entry]) -> None:
    """Number the drafts by their places, unless each was written with a number of its own."""
    drafts = [entry.draft for entry in entries]
    written = {draft.number for draft in drafts if draft.number}
    if len(written) == len(drafts):
        return
    if any(entry.form >= Form.SECTION for entry in entries):
        _fill_in_numbers(drafts)
        return
    for position, draft in enumerate(drafts, 1):
        if len(written) > 1 and draft.number:  # As when each section begins at 1.
            draft.aliases.append(draft.number)
        draft.number = str(position)


def _fill_in_numbers(drafts: Sequence[Draft]) -> None:
    """A plan keeps its numbers. A step with none, or with another's, gets its place added."""
    seen = set[str]()
    for position, draft in enumerate(drafts, 1):
        if not draft.id and (draft.number in seen or not draft.number):
            draft.number = f"{draft.number or 'item'}-{position}"
        seen.add(draft.number)


def _name_what_is_passed_over(
    entries: Sequence[Entry], taken: set[Block], form: Form, notices: Notices
) -> None:
    for entry in entries:
        draft = entry.draft
        if entry.block in taken:
            _name_doubts(entry, notices)
            if draft.is_done and form is not Form.SECTION:
                for box, title in read_entry.boxes_in(draft.body):
                    if not box:
                        notices.add("Left out, as it is under a ticket that is done", title)
        # A plan numbers its tickets, so nobody would take its bullets for more of them.
        elif not draft.is_done and (entry.box is not None or form < Form.SECTION):
            heading = entry.block.headings[-1:]
            where = f'the list under "{heading[0].text}"' if heading else draft.title
            notices.add("Not taken for tickets", where)


def _name_doubts(entry: Entry, notices: Notices) -> None:
    """Name a ticket whose status could be read in another way."""
    draft = entry.draft
    heading = entry.block.ruling
    if draft.is_open and any(parent.is_done for parent in entry.parents):
        notices.add("Taken for open, though the task that it is part of is checked", draft.number)
    if not draft.is_done or entry.form is not Form.BULLET:
        return
    if entry.mark.isalpha():
        notices.add("Taken for done, by a word in the title", draft.title)
    elif heading and heading.topic is Topic.DONE and len(parts_of(heading.text)) > 1:
        notices.add("Taken for done, by a word in the heading", f'the list under "{heading.text}"')


def _name_stray_text(
    blocks: Sequence[Block], taken: set[Block], form: Form, notices: Notices
) -> None:
    """Name what may have been meant as a ticket or as its body, and is neither in Markdown."""
    for before, block in zip([None, *blocks], blocks, strict=False):
        if block in taken:
            continue
        if block.kind == "code":
            for title in _ANY_ITEM.findall(COMMENT.sub("", block.text)):
                notices.add("Left out, as Markdown takes it for code or HTML", title)
        is_label = any(heading.is_label for heading in block.headings)
        if block.kind == "paragraph" and before in taken and form < Form.SECTION and not is_label:
            notices.add("Taken for context, as it is not indented", block.lines[0].strip())
