"""Gives an order to the steps of a plan, which is meant to be done from the top.

A list is a plan if its tickets are numbered as one, or stand in phases, or it is called one.
"""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from creche._tickets.draft import Notices, paragraphs
from creche._tickets.entries import Entry, Form
from creche._tickets.outline import Block, Heading
from creche._tickets.ticket import digest_of

_PLAN = re.compile(r"\W*(implementation|fix)[ _-]plan", re.IGNORECASE)
_PHASE = re.compile(r"\W*(phase|stage|step) +(\d|[A-Z]\b)", re.IGNORECASE)
_NUMBERED = re.compile(r"\d+[.)] ")
_TAGS = re.compile(r"(?:\[(?:P|US[\d, US]+)\]\s*)+")
_WAVE = re.compile(r'"tasks":\s*\[(.*?)\]', re.DOTALL)
_CHECKPOINT = re.compile(
    r"\W*(final )?checkpoint\W*?($|( [-—] |:).*\b(ensure|make sure|verif|validat|complete|pass))",
    re.IGNORECASE,
)
_TESTS_FIRST = re.compile(r"\btests? (first|for user story)", re.IGNORECASE)
_FAILING_TEST = re.compile(
    r"\b(write|add|create) (a |the )?failing\b.*\b(test|spec)|\btests?\b.*\b(must|should) fail\W*$"
    r"|\btests?\b.*\bfail (first|initially|before impl|until)|^\W*(?-i:RED)\b",
    re.IGNORECASE,
)
_WRITES_TESTS = re.compile(r"\W*(write|add|create) ([\w-]+ ){0,2}tests? for\b", re.IGNORECASE)
_RUNS_TESTS = re.compile(r"\W*(run|verify|confirm|ensure)\b.*\btests\b", re.IGNORECASE)
_TESTS_COME_LAST = (
    "The plan has these tests written first, to fail. But every commit must pass the check, so "
    "this ticket comes after the code that they test, and they must now pass."
)


def is_plan(entries: Sequence[Entry], name: str) -> bool:
    headings = {heading.text for entry in entries for heading in entry.block.headings}
    return (
        any(entry.form >= Form.SECTION for entry in entries)
        or any(map(_PHASE.match, headings))
        or sum(1 for heading in headings if _NUMBERED.match(heading)) > 1
        or any(map(_PLAN.search, [name, *headings]))
    )


def read_as_plan(
    entries: Sequence[Entry], blocks: Sequence[Block], name: str, notices: Notices
) -> None:
    """Give each entry its step. `name` tells this plan from others."""
    is_kiros = any(entry.is_numbered_after_box for entry in entries)
    for entry in entries:
        draft = entry.draft
        if is_kiros and entry.box == "-" and not entry.is_aside:  # It has only been begun.
            draft.why_left_out = ""
        if draft.is_open and _CHECKPOINT.match(draft.title):
            draft.is_done = True
            cause = "Checkpoints go to no agent, since the check runs for every ticket"
            notices.add(cause, draft.id or draft.number)
    _number_steps(entries)
    _follow_waves(entries, blocks)
    _put_failing_tests_last(entries, notices)
    _tell_apart(entries, name)


def _tell_apart(entries: Sequence[Entry], name: str) -> None:
    """Tell each step from others of the same words, such as "Update the docs", in two ways.

    The plan's name outlasts any edit. The plan's words, from its title down to the next step,
    outlast a renaming, and edits to the part that is still to be done.
    """
    drafts = [entry.draft for entry in entries]
    title = " ".join(heading.text for heading in entries[0].block.headings if heading.level == 1)
    lead_up = digest_of(f"{title} {drafts[0].title}")
    seen = Counter[str]()
    for draft, following in itertools.zip_longest(drafts, drafts[1:]):
        seen[draft.title] += 1
        draft.scope = f"{name} {seen[draft.title]}"
        lead_up = digest_of(f"{lead_up} {following.title if following else ''}")
        draft.lead_up = lead_up


def _number_steps(entries: Sequence[Entry]) -> None:
    """One step for each entry. Neighbours that are marked `[P]`, for parallel, share one."""
    step = 0
    parallel_under = None  # The headings of the last entry, if that was marked.
    for entry in entries:
        tags = _TAGS.match(entry.draft.title)
        is_parallel = tags and "[P]" in tags[0]
        if not (is_parallel and parallel_under == entry.block.headings):
            step += 1
        parallel_under = entry.block.headings if is_parallel else None
        entry.draft.step = step
        if tags:
            entry.draft.title = entry.draft.title[tags.end() :] or entry.draft.title


def _follow_waves(entries: Sequence[Entry], blocks: Sequence[Block]) -> None:
    """Go by Kiro's graph, if there is one and it has every open step."""
    graph = next((block.text for block in blocks if '"waves"' in block.text), "")
    waves = {
        number: wave
        for wave, numbers in enumerate(_WAVE.findall(graph))
        for number in re.findall(r"[\d.]+", numbers)
    }
    drafts = [entry.draft for entry in entries if entry.draft.is_open]
    if all(draft.number in waves for draft in drafts):
        for draft in drafts:
            draft.step = waves[draft.number]


def _put_failing_tests_last(entries: Sequence[Entry], notices: Notices) -> None:
    """Move tests that are meant to fail behind the code of their phase, or else of the plan.

    A plan that has one such step works test first, so any step that writes tests is another.
    """
    if not any(map(_is_meant_to_fail, entries)):
        return
    entries = [entry for entry in entries if entry.draft.is_open]
    end_of_plan = _last_step(entries)
    for _, members in itertools.groupby(entries, lambda e: phase_of(e) or e.block.section):
        phase = list(members)
        tests = [entry for entry in phase if _is_meant_to_fail(entry) or _writes_tests(entry)]
        code = [e for e in phase if e not in tests and not _RUNS_TESTS.match(e.draft.title)]
        end = _last_step(code) if code else end_of_plan
        for draft in (entry.draft for entry in tests):
            if draft.step is not None and (draft.step < end or (code and draft.step == end)):
                draft.step = end + draft.step / (end + 1)  # Before the next, and still in order.
                draft.is_test_first = True
                draft.context = paragraphs(draft.context, _TESTS_COME_LAST)
                cause = (
                    "Tests that are meant to fail come after their code, so that the check passes"
                )
                notices.add(cause, draft.id or draft.number)


def _last_step(entries: Sequence[Entry]) -> float:
    return max((entry.draft.step or 0 for entry in entries), default=0)


def phase_of(entry: Entry) -> Heading | None:
    return next((heading for heading in entry.block.headings if _PHASE.match(heading.text)), None)


def _writes_tests(entry: Entry) -> bool:
    return entry.form is not Form.SECTION and bool(_WRITES_TESTS.match(entry.draft.title))


def _is_meant_to_fail(entry: Entry) -> bool:
    if entry.form is Form.SECTION:  # It has the code among its own steps.
        return False
    is_under_tests = any(_TESTS_FIRST.search(heading.text) for heading in entry.block.headings)
    return is_under_tests or bool(_FAILING_TEST.search(entry.draft.title))
