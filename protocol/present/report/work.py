"""The work in a run's journal, as a report tells it: tasks, checks, reviews and commits."""

import os
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal

import msgspec

from creche.protocol.base.record import Record
from creche.protocol.base.text import end_of_output, shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import FileChange
from creche.protocol.journal.cost import Cost
from creche.protocol.present.tree import Node, NodeStatus
from creche.protocol.process.history import PastEffect, worktree_of
from creche.protocol.run.state import journal_of

_DETAIL_CHARS = 1000
_ALWAYS_TOLD = ("agent", "shell", "subprocess", "check", "review")  # The rest is bookkeeping.


class Work(msgspec.Struct, rename="camel", omit_defaults=True):
    """A task, a child run, a "check" or a "review", or any other effect that failed."""

    effect_id: str
    kind: str
    title: str
    status: NodeStatus  # A check that did not pass has "failed", as has a review that objects.
    by: str
    result: str = ""  # Shortened.
    detail: str = ""  # Why it failed, or what a review found.
    model: str | None = None
    seconds: float | None = None  # From its first launch to its end, with any waits.
    cost: Cost = Cost()
    kept: bool = False  # The result is from before a fork or a reload.
    superseded: bool = False  # The same was done again later.
    set_aside: bool = False  # It was in a worktree that gave way to another.
    # These are of a check or a review.
    author: str | None = None  # Who had last worked in its folder.
    stale: bool = False  # An agent was let edit that folder afterwards.

    @property
    def is_verdict(self) -> bool:
        return self.kind in ("check", "review")

    @property
    def is_open_failure(self) -> bool:
        return self.status == "failed" and not (self.superseded or self.set_aside)


class Commit(Record, frozen=True):
    id: str
    action: Literal["commit", "land"]
    branch: str | None
    title: str
    files: tuple[FileChange, ...]  # Empty if they were not recorded.


def entries_of(events: Sequence[ev.Event]) -> dict[str, PastEffect]:
    """Unlike a history, it has what a reload dropped, and what was cancelled at the end."""
    outcomes = {e.effect_id: e for e in events if isinstance(e, ev.Outcome)}
    requests = (event for event in events if isinstance(event, ev.EffectRequested))
    return {asked.effect_id: PastEffect(asked, outcomes.get(asked.effect_id)) for asked in requests}


def work_of(nodes: Sequence[Node], entries: dict[str, PastEffect], workspace: str) -> list[Work]:
    done = [
        (_work(node, entries[node.effect_id]), entries[node.effect_id].asked)
        for node in nodes
        if node.effect_id and node.kind != "breakpoint"
    ]
    accepted = _accepted(entries)
    for work in (work for work, _ in done if work.effect_id in accepted):
        work.status, work.result = "done", "passed with changed tests, which were accepted"
    _note_repeats(done)
    _note_folders(done, workspace, _set_aside(entries))
    return [work for work, _ in done if work.kind in _ALWAYS_TOLD or work.status == "failed"]


def commits_of(entries: dict[str, PastEffect]) -> Iterator[Commit]:
    """In the order of making. One that a reload has dropped is on its branch all the same."""
    actions = list(_worktree_actions(entries))
    branches = {name: request.branch for name, request, _ in actions if request.action == "create"}
    for name, request, done in sorted(actions, key=lambda action: action[2].seq):
        if (request.action == "commit" or request.action == "land") and done.value:
            title = shorten((request.message or "").strip().partition("\n")[0], 200)
            branch = request.branch or branches.get(name)
            yield Commit(done.value, request.action, branch, title, done.files)


def _work(node: Node, entry: PastEffect) -> Work:
    request, outcome, effect_id = entry.asked.request, entry.outcome, entry.asked.effect_id
    work = Work(effect_id, node.kind, node.title, node.status, node.by, shorten(node.result, 200))
    work.model, work.cost, work.kept = node.model, node.cost, node.kept
    if node.ended_at and not node.kept:
        work.seconds = node.ended_at - (node.launched_at or node.started_at)
    if isinstance(request, fx.ShellRequest) and request.guard:
        work.kind = "check"
    match node.kind, outcome:
        case _, ev.EffectFailed(error=error):
            work.detail = error.message
        case "shell", ev.EffectResolved(value=value) if node.status == "failed":
            log = f"`creche logs {outcome.kept_from or effect_id}`"
            log = journal_of(ev.run_of(effect_id)) if outcome.channel else log
            streams = value.get("stdout", ""), value.get("stderr", "")
            work.detail = f"{node.result}\n{end_of_output(*streams, 600, log)}".strip()
        case "shell", ev.EffectResolved(value=value) if work.kind == "check":
            work.result = "passed" if value.get("guarded") else "passed, unguarded"
        case "agent", ev.EffectResolved(value={"approved": bool(approved), **rest}):
            work.kind, work.status = "review", "done" if approved else "failed"
            work.result = "approved" if approved else "not approved"
            found = rest.get("findings", rest) or []
            work.detail = "\n".join(map(as_text, found if isinstance(found, list) else [found]))
    work.detail = shorten(work.detail, _DETAIL_CHARS, journal_of(ev.run_of(effect_id)))
    return work


def _accepted(entries: dict[str, PastEffect]) -> set[str]:
    """The weakened checks that the next question of their branch approved, and their repeats."""
    found, disputed, paths = set[str](), dict[str, PastEffect](), dict[str, set[str]]()
    for effect_id, entry in entries.items():
        branch, request = entry.asked.place.rpartition(".")[0], entry.asked.request
        value = getattr(entry.outcome, "value", None)
        if isinstance(request, fx.ShellRequest) and value and value.get("weakened"):
            disputed[branch] = entry
            if branch in paths and paths[branch].issuperset(value["protected"]):
                found.add(effect_id)
        elif isinstance(request, fx.Task | fx.BreakpointRequest):
            check = disputed.pop(branch, None)
            is_yes = isinstance(request, fx.BreakpointRequest) and value and value["approved"]
            if is_yes and check and isinstance(check.outcome, ev.EffectResolved):
                found.add(check.asked.effect_id)
                paths.setdefault(branch, set()).update(check.outcome.value["protected"])
    return found


def _note_repeats(done: Sequence[tuple[Work, ev.EffectRequested]]) -> None:
    """Only a later outcome of the same thing outweighs an earlier one."""
    standing: dict[Hashable, list[tuple[Work, list[str]]]] = {}
    for work, asked in done:
        if work.status not in ("done", "failed"):
            continue
        place, earlier = asked.place.split("."), standing.setdefault(_subject(work, asked), [])
        for other, other_place in earlier:
            other.superseded = not _side_by_side(place, other_place)
        earlier[:] = [pair for pair in earlier if not pair[0].superseded]
        if work.is_verdict or work.status == "failed":
            earlier.append((work, place))


def _subject(work: Work, asked: ev.EffectRequested) -> Hashable:
    match asked.request:
        case fx.ShellRequest() as shell:
            return work.kind, work.title, shell.line, shell.cwd, frozenset(shell.env.items())
        case fx.AgentRequest() as agent if work.kind == "review":  # Its prompt has a new diff.
            return work.title, agent.cwd, agent.adapter, agent.model
    return asked.fingerprint


def _side_by_side(one: list[str], other: list[str]) -> bool:
    """Whether two places are in different branches of one `parallel` or `race`.

    The parts of a place are a step and a branch of it, in turn.
    """
    differences = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, 0) % 2 == 1


def _note_folders(
    done: Sequence[tuple[Work, ev.EffectRequested]], workspace: str, set_aside: set[str]
) -> None:
    authors: dict[str, str] = {}
    verdicts: dict[str, list[Work]] = {}
    for work, asked in done:
        if not isinstance(request := asked.request, fx.Task):
            continue
        folder = os.path.normpath(os.path.join(workspace, request.cwd or ""))
        work.set_aside = folder in set_aside
        if work.is_verdict:
            work.author = authors.get(folder)
            verdicts.setdefault(folder, []).append(work)
        elif getattr(request, "access", "read") != "read" and work.by not in ("creche", "queue"):
            authors[folder] = work.by
            for verdict in verdicts.pop(folder, []):
                verdict.stale = True


def _set_aside(entries: dict[str, PastEffect]) -> set[str]:
    """The folders of the worktrees that nothing was taken from, if another's work was applied."""
    actions = list(_worktree_actions(entries))
    if not any(request.action == "apply" for _, request, _ in actions):
        return set()
    used = {name for name, request, _ in actions if request.action != "create" or request.branch}
    return {os.path.normpath(done.value) for name, _, done in actions if name not in used}


def _worktree_actions(
    entries: dict[str, PastEffect],
) -> Iterator[tuple[str | None, fx.WorktreeRequest, ev.EffectResolved]]:
    for entry in entries.values():
        request, outcome = entry.asked.request, entry.outcome
        if isinstance(request, fx.WorktreeRequest) and isinstance(outcome, ev.EffectResolved):
            yield worktree_of(entry), request, outcome
