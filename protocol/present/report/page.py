"""A report as Markdown. All that Creche did not write itself goes through `markdown.py`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import chop_cells

from creche.protocol.journal.changes import FileChange, totals
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import task_behind
from creche.protocol.present import markdown as md
from creche.protocol.present.markdown import Section
from creche.protocol.present.phrases import counted, duration, one_line, price
from creche.protocol.present.report.course import Exchange
from creche.protocol.present.report.output import laid_out
from creche.protocol.present.report.summary import Need, RunReport
from creche.protocol.present.report.work import Commit, Work
from creche.protocol.run.suspension import moment

_BYTES = 60_000  # A pull request's body may have 65,536 characters, and a script may add some.
_ROWS = 40
_NEEDS = 20
_SCREEN_ROWS = 24
_SCREEN_COLUMNS = 80
_HEADING_ROWS = 3  # With the blank ones around it.
_TEXT_CHARS = 1500
_ENTRY_CHARS = 500
_CELL_CHARS = 70


def page_of(report: RunReport) -> str:
    rest = f"`creche report {report.run_id} --json`"
    output, notes = laid_out(report.output, rest)
    tasks = [work for work in report.work if not work.is_verdict]
    verdicts = [work for work in report.work if work.is_verdict]
    parts = [*_opening(report)]
    room = _SCREEN_ROWS - _rows("\n\n".join(parts)) - _HEADING_ROWS
    needs, needs_in_full = _needs(report.needs, room, rest)
    facts = [f"\n- {fact}" for fact in _facts(report, tasks)]
    asking = {task_behind(need.effect_id) for need in report.needs if need.effect_id}
    said = [e for e in report.exchanges if e.answer is not None or e.effect_id not in asking]
    sections = [
        needs,
        Section("In short" * bool(report.needs), facts, weight=9),
        needs_in_full,
        Section("Waiting for", [_entry(line, rest) for line in report.waiting_for]),
        Section("Result", output, weight=8),
        Section("", notes, weight=2),
        Section("Warnings", [_entry(text, rest) for text in report.warnings], weight=2),
        Section("Failures", [*_failures(report.work, rest)], _ROWS),
        Section("Checks and reviews", _verdicts(verdicts), _ROWS),
        Section("Questions and messages", [_exchange(e, rest) for e in said], _ROWS),
        Section("Waits and interruptions", _incidents(report), _ROWS),
        Section("Files", _files(report), 2 * _ROWS),
        Section("Commits", _commits(report.commits), _ROWS),
        Section("Work", _tasks(tasks), _ROWS),
        Section("Cost by agent", _spending(report), _ROWS),
        Section("Log", [_entry(line, rest) for line in report.log], 5 * _ROWS),
    ]
    parts.append(body := md.fitted(sections, _BYTES, rest))
    if " … " in body:
        others = " Give a child run's own id for its texts." * bool(report.children)
        parts.append(
            f"Texts with … are cut, and whole in `creche events {report.run_id} --json`.{others}"
        )
    return "\n\n".join(parts)


def _opening(report: RunReport) -> Iterator[str]:
    warnings = f", with {counted(len(report.warnings), 'warning')}" * bool(report.warnings)
    yield f"# {md.inline(report.process)} `{report.run_id}`: {report.status}{warnings}"
    if not report.needs:
        yield f"Nothing needs you{' so far' * (report.status != 'completed')}."
    elif isinstance(report.output, dict) and isinstance(report.output.get("summary"), str):
        yield md.inline(report.output["summary"].strip().partition("\n")[0], 200)


def _needs(needs: Sequence[Need], room: int, rest: str) -> tuple[Section, Section]:
    """The list for `room` rows, and the items that had to be cut to keep the others in them."""
    title, cut = "Needs you", []
    items = [f"\n- {need.text}{_quoted(need.detail, rest)}" for need in needs]
    if len(needs) > 1 and sum(map(_rows, items)) > room:
        title += f": {len(needs):,} items"
        spare = room - sum(_rows(f"- {_briefly(need)}") for need in needs)
        rows_each = 2 if spare >= 2 * len(needs) else 1
        for n, need in enumerate(needs[:_NEEDS]):
            text, shown = _briefly(need), _beginning(need.detail, rows_each)
            if (text, shown) != (need.text, need.detail.strip()):
                cut.append(items[n])
            items[n] = f"\n- {text}\n  {md.inline(shown)}".rstrip()
    return Section(title, items, _NEEDS, 4), Section("Needs you, in full", cut, _NEEDS, 4)


def _rows(text: str) -> int:
    """On a terminal, where lines wrap and some characters take two columns."""
    lines = text.strip("\n").split("\n")
    return sum(len(chop_cells(line, _SCREEN_COLUMNS)) or 1 for line in lines)


def _briefly(need: Need) -> str:
    return need.brief if _rows(f"- {need.text}") > 1 else need.text


def _beginning(text: str, rows: int) -> str:
    """The most that fits once it is indented and set as Markdown, which may add backticks."""
    line = one_line(text)
    lengths = range(min(len(line), rows * _SCREEN_COLUMNS), -1, -1)
    beginnings = (line[:n] + "…" * (n < len(line)) for n in lengths)
    return next(shown for shown in beginnings if _rows(f"  {md.inline(shown)}") <= rows)


def _facts(report: RunReport, tasks: Sequence[Work]) -> Iterator[str]:
    if agents := [work for work in tasks if work.kind == "agent"]:
        yield f"Agents' tasks: {_tally(w.status for w in agents)}."
    if others := [work for work in tasks if work.kind != "agent" and not work.superseded]:
        yield f"Commands and other steps: {_tally(w.status for w in others)}."
    for kind, label in (("check", "Checks"), ("review", "Reviews")):
        if latest := [work for work in report.work if work.kind == kind and not work.superseded]:
            yield f"{label}, as each last ended: {_tally(map(_verdict, latest))}."
        elif kind == "check":
            yield "Checks: none was run."
    yield f"Files: {'; '.join(_changed(report))}."
    if report.incidents:
        kinds = Counter(incident.kind for incident in report.incidents)
        named = (counted(n, kind).replace("retrys", "retries") for kind, n in kinds.items())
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
    return "; ".join(f"{n:,} {word}" for word, n in Counter(words).most_common())


def _verdict(work: Work) -> str:
    """In Creche's own words."""
    word: str = work.status
    if work.status == "done":
        word = work.result + ", before later edits" * work.stale
    elif work.kind == "review":
        word = work.result
    return word + ", set aside" * work.set_aside


def _time(report: RunReport) -> str:
    took = duration(report.until - report.started_at)
    span = f"from {moment(report.started_at)} to {moment(report.until)}"
    if report.finished:
        return f"{took}, {span}"
    is_ending = report.status in ("completed", "failed", "cancelled")
    return f"{took} so far, {span}{', when only its cleanups were left' * is_ending}"


def _price(cost: Cost) -> str:
    return price(cost) or "no cost reported"


def _cost(report: RunReport) -> str:
    if not report.spending and report.cost == Cost():
        return "none, since it has started no agent."
    text = (price(report.cost).removeprefix("cost ") or "unknown") + "."
    if report.children:
        text += f" That includes {counted(len(report.children), 'child run')}."
    if report.cost.usd is not None and (n := sum(s.unpriced for s in report.spending.values())):
        text += f" It leaves out {counted(n, 'task')} whose price is unknown."
    if any(incident.kind == "cut-off" for incident in report.incidents):
        text += " Work that was cut off may have cost more than it reported."
    return text


def _spending(report: RunReport) -> list[str]:
    rows = [
        [md.inline(by), f"{s.tasks:,}", f"{s.unpriced:,}" * bool(s.unpriced), _price(s.cost)]
        for by, s in report.spending.items()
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
    files: dict[str, FileChange] = {}
    for new in (file for commit in commits for file in commit.files):
        if old := files.get(new.path):
            status = old.status if (old.status, new.status) == ("added", "modified") else new.status
            new = FileChange(new.path, status, old.added + new.added, old.removed + new.removed)
        files[new.path] = new
    return [files[path] for path in sorted(files)]


def _changed(report: RunReport) -> Iterator[str]:
    groups = list(_by_branch(report.commits).items())
    for where, commits in groups[:3]:
        known = f", with {totals(_summed(commits))}" * all(commit.files for commit in commits)
        yield f"{counted(len(commits), 'commit')} {where}{known}"
    if others := sum(len(commits) for _, commits in groups[3:]):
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
        rows = [[md.code(f.path), f.status, f"+{f.added} -{f.removed}"] for f in files]
        lines = md.table(["File", "Change", "Lines"], rows)
        items += [f"\n\n{label}{first}" for first in lines[:1]] + lines[1:]
    return items


def _commits(commits: Sequence[Commit]) -> list[str]:
    rows = [
        [md.code(c.id[:12]), md.code(c.branch or ""), md.inline(c.title, _CELL_CHARS)]
        for c in commits
    ]
    return md.table(["Commit", "Branch", "Message"], rows)


def _ranked(work: Sequence[Work]) -> Sequence[Work]:
    """In order, unless some will be left out: then what went wrong or goes on must not be."""
    if len(work) <= _ROWS:
        return work
    return sorted(work, key=lambda w: (w.superseded, w.status == "done", w.status != "failed"))


def _who(work: Work) -> str:
    return "" if work.by == "creche" else md.inline(work.by + f" ({work.model})" * bool(work.model))


def _took(work: Work) -> str:
    return "kept" if work.kept else "" if work.seconds is None else duration(work.seconds)


def _tasks(tasks: Sequence[Work]) -> list[str]:
    rows = [
        [
            md.inline(work.title, _CELL_CHARS),
            _who(work),
            work.status + ", later repeated" * work.superseded + ", set aside" * work.set_aside,
            _took(work),
            md.inline(work.result, _CELL_CHARS),
        ]
        for work in _ranked(tasks)
    ]
    return md.table(["Task", "By", "Status", "Took", "Result"], rows)


def _verdicts(verdicts: Sequence[Work]) -> list[str]:
    rows = [
        [
            md.inline(work.title, _CELL_CHARS),
            _who(work),
            md.inline(work.author or ""),
            _verdict(work) + ", later repeated" * work.superseded,
            _took(work),
            md.inline(_findings(work), _CELL_CHARS),
        ]
        for work in _ranked(verdicts)
    ]
    return md.table(["Check or review", "By", "Of work by", "Outcome", "Took", "Says"], rows)


def _findings(work: Work) -> str:
    return work.detail if work.kind == "review" else work.result * (work.status != "done")


def _failures(work: Iterable[Work], rest: str) -> Iterator[str]:
    for failed in (item for item in work if item.is_open_failure):
        about = ", ".join(filter(None, [_who(failed), f"`{failed.effect_id}`"]))
        detail = _quoted(failed.detail or failed.result, rest)
        yield f"\n- {md.inline(failed.title) or failed.kind} ({about}):{detail}"


def _exchange(said: Exchange, rest: str) -> str:
    task = md.inline(f'"{said.task}"')
    if not said.question:
        return f"\n- The agent of {task} was told:{_quoted(said.answer or '', rest)}"
    asked = f"\n- {f'The agent of {task}' if said.task else 'The process'} asked:"
    answer = "There is no answer."
    if said.answer is not None:
        answer = f"The answer{f', from {said.answered_by}' * bool(said.answered_by)}:"
        is_line = md.is_line(said.answer)
        answer += f" {md.inline(said.answer)}" if is_line else _quoted(said.answer, rest)
    return f"{asked}{_quoted(said.question, rest)}\n  {answer}"


def _incidents(report: RunReport) -> list[str]:
    rows = [
        [moment(i.at), i.kind, md.inline(i.title, _CELL_CHARS), md.inline(i.text)]
        for i in report.incidents
    ]
    return md.table(["When", "What", "Task", "Detail"], rows)


def _quoted(text: str, rest: str) -> str:
    return md.block(text, _TEXT_CHARS, rest) if text.strip() else ""


def _entry(text: str, rest: str) -> str:
    first, _, others = text.strip().partition("\n")
    if md.is_line(first, _ENTRY_CHARS):
        return f"\n- {md.inline(first, _ENTRY_CHARS)}{_quoted(others, rest)}"
    return f"\n-{_quoted(text, rest)}"
