"""A report as Markdown. All that Creche did not write itself goes through `markdown.py`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from creche.protocol.base.text import moment
from creche.protocol.journal.changes import FileChange, totals
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import task_behind
from creche.protocol.present import markdown as md
from creche.protocol.present.markdown import Section
from creche.protocol.present.phrases import (
    counted,
    duration,
    is_cut,
    one_line,
    price,
    where_cut_texts_are,
)
from creche.protocol.present.report import judgements
from creche.protocol.present.report.exchanges import Exchange
from creche.protocol.present.report.needs import Need
from creche.protocol.present.report.output import laid_out
from creche.protocol.present.report.repeats import Repeats
from creche.protocol.present.report.summary import RunReport
from creche.protocol.present.report.work import Commit, WorkEntry, judgements_of
from creche.protocol.present.views import split_summary

_PAGE_BYTES = 60_000  # A pull request's body may have 65,536 characters, and a script may add some.
_MOST_ROWS = 40
_MOST_NEEDS = 20
_MOST_BRANCHES = 3
_NEED_LINES = 5
_TEXT_CHARS = 1500
_ITEM_CHARS = 500
_CELL_CHARS = 70
_PLURALS = {"retry": "retries"}


def page_of(report: RunReport) -> str:
    rest = f"`creche report {report.run_id} --json`"
    body = md.fitted(_sections(report, rest), _PAGE_BYTES, rest)
    parts = [*_opening(report), body]
    if is_cut(body):
        parts.append(where_cut_texts_are(report.run_id, bool(report.children)))
    return "\n\n".join(parts)


def _opening(report: RunReport) -> Iterator[str]:
    title = f"# {md.inline(report.process)} `{report.run_id}`: {report.status}"
    if report.warnings:
        title += f", with {counted(len(report.warnings), 'warning')}"
    yield title
    summary, _ = split_summary(report.output)
    if not report.needs:
        yield "Nothing needs you." if report.status == "completed" else "Nothing needs you so far."
    elif summary is not None:
        yield md.inline(summary.strip().partition("\n")[0])


def _sections(report: RunReport, rest: str) -> list[Section]:
    """The page's body. `rest` says where to find what is left out."""
    judged = judgements_of(report.verdicts, report.work)
    said = Repeats('under "Verdicts"', (t for v in report.verdicts for t in (v.text, *v.notes)))
    output, notes = laid_out(report.output, said, rest)
    tasks = [work for work in report.work if not work.is_gate]
    gates = [work for work in report.work if work.is_gate]
    needs, needs_in_full = _needs(report.needs, rest)
    facts = [f"\n- {fact}" for fact in (*judgements.facts_of(judged), *_facts(report, tasks))]
    return [
        Section("Needs you", needs, most=_MOST_NEEDS, weight=4),
        Section("In short" if needs else None, facts, weight=9),
        Section("Needs you, in full", needs_in_full, most=_MOST_NEEDS, weight=4),
        Section("Waiting for", _items(report.waiting_for, rest)),
        Section("Result", output, weight=32),
        Section(None, notes, weight=2),
        Section("Warnings", _items(map(said.trimmed, report.warnings), rest), weight=2),
        Section("Verdicts", judgements.items_of(judged, rest), weight=16, is_loose=True),
        Section("Failures", _failures(report.work, rest), most=_MOST_ROWS),
        Section("Checks and reviews", _gates(gates), most=_MOST_ROWS),
        Section("Questions and messages", _exchanges(report, rest), most=_MOST_ROWS),
        Section("Waits and interruptions", _incidents(report), most=_MOST_ROWS),
        Section("Files", _files(report), most=2 * _MOST_ROWS),
        Section("Commits", _commits(report.commits), most=_MOST_ROWS),
        Section("Work", _tasks(tasks), most=_MOST_ROWS),
        Section("Cost by agent", _spending(report), most=_MOST_ROWS),
        Section("Log", _items(report.log, rest), most=5 * _MOST_ROWS),
    ]


def _needs(needs: Sequence[Need], rest: str) -> tuple[list[str], list[str]]:
    """The list of needs, and those of its items that it gives only the beginning of.

    A long question would push the other needs out of sight, so it gets one line there.
    """
    listed = []
    in_full = []
    for need in needs:
        whole = f"\n- {need.text}{_quoted(need.detail, rest)}"
        is_long = len(need.detail) > _ITEM_CHARS or len(need.detail.splitlines()) > _NEED_LINES
        if is_long and len(needs) > 1:
            beginning = one_line(need.detail)[: md.LINE_CHARS - 1] + "…"
            listed.append(f"\n- {need.text}\n  {md.inline(beginning)}")
            in_full.append(whole)
        else:
            listed.append(whole)
    return listed, in_full


def _facts(report: RunReport, tasks: Sequence[WorkEntry]) -> Iterator[str]:
    if agents := [work for work in tasks if work.kind == "agent"]:
        yield f"Agents' tasks: {_tally(work.status for work in agents)}."
    if others := [work for work in tasks if work.kind != "agent" and not work.superseded]:
        yield f"Commands and other steps: {_tally(work.status for work in others)}."
    latest = [work for work in report.work if not work.superseded]
    if checks := [work for work in latest if work.kind == "check"]:
        yield f"Checks, as each last ended: {_tally(map(_outcome, checks))}."
    else:
        yield "Checks: none was run."
    if reviews := [work for work in latest if work.kind == "review"]:
        yield f"Reviews, as each last ended: {_tally(map(_outcome, reviews))}."
    yield f"Files: {'; '.join(_changed(report))}."
    if report.incidents:
        kinds = Counter(incident.kind for incident in report.incidents)
        named = (counted(count, kind, _PLURALS.get(kind)) for kind, count in kinds.items())
        yield f"On the way: {', '.join(named)}."
    if report.dropped:
        yield f"A reload dropped {counted(report.dropped, 'effect')}, whose cost still counts."
    yield f"Time: {_time(report)}."
    yield f"Cost: {_cost(report)}"
    if report.forked_from:
        kept = counted(sum(work.kept for work in report.work), "result")
        earlier = (
            f"`{run_id}` ({'deleted' if cost is None else _price(cost)})"
            for run_id, cost in report.forked_from.items()
        )
        yield f"It is a fork, and keeps {kept}. Time and cost leave out {', '.join(earlier)}."


def _tally(words: Iterable[str]) -> str:
    return "; ".join(f"{count:,} {word}" for word, count in Counter(words).most_common())


def _outcome(work: WorkEntry) -> str:
    """How a check or a review ended, in Creche's own words."""
    words = [work.result if work.status == "done" or work.kind == "review" else work.status]
    if work.status == "done" and work.stale:
        words.append("before later edits")
    if work.set_aside:
        words.append("set aside")
    return ", ".join(words)


def _time(report: RunReport) -> str:
    took = duration(report.until - report.started_at)
    span = f"from {moment(report.started_at)} to {moment(report.until)}"
    if report.finished:
        return f"{took}, {span}"
    if report.status in ("completed", "failed", "cancelled"):
        span += ", when only its cleanups were left"
    return f"{took} so far, {span}"


def _price(cost: Cost) -> str:
    return price(cost) or "no cost reported"


def _cost(report: RunReport) -> str:
    if not report.spending and report.cost == Cost():
        return "none, since it has started no agent."
    text = f"{price(report.cost, unknown='unknown') or 'unknown'}."
    if report.children:
        text += f" That includes {counted(len(report.children), 'child run')}."
    unpriced = sum(part.unpriced for part in report.spending.values())
    if unpriced and report.cost.usd is not None:
        text += f" It leaves out {counted(unpriced, 'task')} whose price is unknown."
    if any(incident.kind == "cut-off" for incident in report.incidents):
        text += " Work that was cut off may have cost more than it reported."
    return text


def _spending(report: RunReport) -> list[str]:
    rows = [
        [
            md.inline(agent),
            f"{part.tasks:,}",
            f"{part.unpriced:,}" if part.unpriced else "",
            _price(part.cost),
        ]
        for agent, part in report.spending.items()
    ]
    return md.table(["Agent", "Tasks", "With no price", "Cost"], rows)


def _by_branch(commits: Iterable[Commit]) -> dict[str, list[Commit]]:
    """What has landed, branch by branch. All other commits are together, and last."""
    groups: dict[str, list[Commit]] = {}
    for commit in sorted(commits, key=lambda commit: commit.action != "land"):
        has_landed = commit.action == "land"
        where = f"landed on {md.code(commit.branch or '')}" if has_landed else "made in worktrees"
        groups.setdefault(where, []).append(commit)
    return groups


def _summed(commits: Iterable[Commit]) -> list[FileChange]:
    """One change for each file that any of the commits touches."""
    files: dict[str, FileChange] = {}
    for commit in commits:
        for new in commit.files:
            old = files.get(new.path)
            files[new.path] = _sum_of_changes(old, new) if old else new
    return [files[path] for path in sorted(files)]


def _sum_of_changes(old: FileChange, new: FileChange) -> FileChange:
    is_still_new = old.status == "added" and new.status == "modified"
    status = old.status if is_still_new else new.status
    return FileChange(new.path, status, old.added + new.added, old.removed + new.removed)


def _changed(report: RunReport) -> Iterator[str]:
    groups = list(_by_branch(report.commits).items())
    for where, commits in groups[:_MOST_BRANCHES]:
        text = f"{counted(len(commits), 'commit')} {where}"
        if all(commit.files for commit in commits):
            text += f", with {totals(_summed(commits))}"
        yield text
    if others := sum(len(commits) for _, commits in groups[_MOST_BRANCHES:]):
        yield f"{counted(others, 'commit')} elsewhere"
    if report.files is None:
        yield "what changed in the workspace is not known"
    else:
        yield f"{totals(report.files) if report.files else 'none changed'} in the workspace"


def _files(report: RunReport) -> list[str]:
    groups = {
        f"In the commits {where}, added up:": _summed(commits)
        for where, commits in _by_branch(report.commits).items()
    }
    diff = f"`creche diff {report.run_id}`"
    groups[f"In the workspace, whoever changed them ({diff}):"] = list(report.files or ())
    items = [f"\n\n{md.inline(report.files_unknown)}"] if report.files_unknown else []
    for label, files in groups.items():
        if files:
            rows = [[md.code(f.path), f.status, f"+{f.added} -{f.removed}"] for f in files]
            first, *others = md.table(["File", "Change", "Lines"], rows)
            items += [f"\n\n{label}{first}", *others]
    return items


def _commits(commits: Sequence[Commit]) -> list[str]:
    rows = [
        [md.code(c.id[:12]), md.code(c.branch or ""), md.inline(c.title, _CELL_CHARS)]
        for c in commits
    ]
    return md.table(["Commit", "Branch", "Message"], rows)


def _ranked(work: Sequence[WorkEntry]) -> Sequence[WorkEntry]:
    """The rows in order. If some will be left out, what went wrong or goes on comes first."""
    if len(work) <= _MOST_ROWS:
        return work
    return sorted(work, key=lambda w: (w.superseded, w.status == "done", w.status != "failed"))


def _who(work: WorkEntry) -> str:
    if work.by == "creche":
        return ""
    return md.inline(f"{work.by} ({work.model})" if work.model else work.by)


def _took(work: WorkEntry) -> str:
    if work.kept:
        return "kept"
    return "" if work.seconds is None else duration(work.seconds)


def _status(work: WorkEntry) -> str:
    words: list[str] = [work.status]
    if work.superseded:
        words.append("later repeated")
    if work.set_aside:
        words.append("set aside")
    return ", ".join(words)


def _tasks(tasks: Sequence[WorkEntry]) -> list[str]:
    rows = [
        [
            md.inline(work.title, _CELL_CHARS),
            _who(work),
            _status(work),
            _took(work),
            md.inline(work.result, _CELL_CHARS),
        ]
        for work in _ranked(tasks)
    ]
    return md.table(["Task", "By", "Status", "Took", "Result"], rows)


def _gates(gates: Sequence[WorkEntry]) -> list[str]:
    rows = [
        [
            md.inline(work.title, _CELL_CHARS),
            _who(work),
            md.inline(work.author or ""),
            f"{_outcome(work)}, later repeated" if work.superseded else _outcome(work),
            _took(work),
            md.inline(_findings(work), _CELL_CHARS),
        ]
        for work in _ranked(gates)
    ]
    return md.table(["Check or review", "By", "Of work by", "Outcome", "Took", "Says"], rows)


def _findings(work: WorkEntry) -> str:
    if work.kind == "review":
        return work.detail
    return "" if work.status == "done" else work.result


def _failures(work: Iterable[WorkEntry], rest: str) -> list[str]:
    return [_failure(item, rest) for item in work if item.is_open_failure]


def _failure(work: WorkEntry, rest: str) -> str:
    about = ", ".join(filter(None, [_who(work), f"`{work.effect_id}`"]))
    detail = _quoted(work.detail or work.result, rest)
    if work.part_of:  # Its verdict says the rest.
        detail = f" {md.inline(work.result, _CELL_CHARS)}"
    return f"\n- {md.inline(work.title) or work.kind} ({about}):{detail}"


def _exchanges(report: RunReport, rest: str) -> list[str]:
    """All but the open questions, which are among the needs."""
    asking = {task_behind(need.effect_id) for need in report.needs if need.effect_id}
    return [
        _exchange(exchange, rest)
        for exchange in report.exchanges
        if exchange.answer is not None or exchange.effect_id not in asking
    ]


def _exchange(exchange: Exchange, rest: str) -> str:
    task = md.inline(f'"{exchange.task}"')
    if not exchange.question:
        return f"\n- The agent of {task} was told:{_quoted(exchange.answer or '', rest)}"
    asker = f"The agent of {task}" if exchange.task else "The process"
    return f"\n- {asker} asked:{_quoted(exchange.question, rest)}\n  {_answer(exchange, rest)}"


def _answer(exchange: Exchange, rest: str) -> str:
    if exchange.answer is None:
        return "There is no answer."
    label = f"The answer, from {exchange.answered_by}:" if exchange.answered_by else "The answer:"
    if md.is_line(exchange.answer):
        return f"{label} {md.inline(exchange.answer)}"
    return label + _quoted(exchange.answer, rest)


def _incidents(report: RunReport) -> list[str]:
    rows = [
        [moment(i.at), i.kind, md.inline(i.title, _CELL_CHARS), md.inline(i.text)]
        for i in report.incidents
    ]
    return md.table(["When", "What", "Task", "Detail"], rows)


def _quoted(text: str, rest: str) -> str:
    return md.block(text, _TEXT_CHARS, rest) if text.strip() else ""


def _items(texts: Iterable[str], rest: str) -> list[str]:
    return [_item(text, rest) for text in texts]


def _item(text: str, rest: str) -> str:
    first, _, others = text.strip().partition("\n")
    if md.is_line(first, _ITEM_CHARS):
        return f"\n- {md.inline(first, _ITEM_CHARS)}{_quoted(others, rest)}"
    return f"\n-{_quoted(text, rest)}"
