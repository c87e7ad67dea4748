"""Runs in words, for a person at a terminal."""

import textwrap
import time
from collections.abc import Container, Iterator, Sequence

import click
import msgspec
from msgspec.structs import replace

from creche._cli import diffs
from creche._cli.terminal import dim, tinted
from creche.protocol.base.text import shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import Changes
from creche.protocol.present.descriptions import fell_back
from creche.protocol.present.phrases import (
    counted,
    duration,
    is_cut,
    one_line,
    price,
    printable,
    where_cut_texts_are,
)
from creche.protocol.present.tree import Node, RunTree
from creche.protocol.present.verdicts import line_of
from creche.protocol.present.views import (
    PendingEffect,
    RunSummary,
    RunView,
    asker,
    split_summary,
    terms_of_answer,
)
from creche.protocol.present.waits import awaited_until

HELD = 3  # The exit code for a run that has not ended.
_EXIT_CODES = {"completed": 0, "failed": 1, "cancelled": 4}
_MARKS = {
    "done": "✓",
    "failed": "✗",
    "running": "▸",
    "waiting": "○",
    "cancelled": "⊘",
    "dropped": "⊘",
}
# The fields that an event's line leaves to `--json`.
_BULKY = ("source", "request", "fingerprint", "place", "seed", "driver", "host", "spares", "raised")
_VALUE_CHARS = 80


def exit_code(run: RunView) -> int:
    return _EXIT_CODES.get(run.status, HELD)


def beginning(run: RunView) -> str:
    """The first word on a followed run."""
    return printable(f"Run {run.run_id} ({run.process}). {run.notice or ''}".strip())


def ending(run: RunView, told: Container[str]) -> str:
    """The last word on a followed run. The warnings in `told` are counted, and not repeated."""
    rest = replace(run, output=None, warnings=tuple(w for w in run.warnings if w not in told))
    return "\n".join([_heading(run), *_standing(rest)])


def view(run: RunView) -> str:
    if run.run_id is None or not (run.process or run.pending_effects):
        return printable(run.instructions or "").removeprefix("[creche] ")
    return "\n".join([_heading(run), *map(pending, run.pending_effects), *_standing(run)])


def tree(whole: RunTree) -> str:
    run = whole.run
    warnings = whole.summary.warnings if whole.summary else None  # A view lists only the first.
    lines = [_heading(run, warnings), *_tree_lines(whole, indent="")]
    if any(map(is_cut, lines)):
        lines.append(where_the_rest_is(run.run_id, bool(whole.children)))
    unpriced = sum(part.unpriced for part in whole.spending.values())
    if unpriced and run.cost.usd is not None:
        lines.append(
            f"The cost leaves out {unpriced} of the agents' tasks, whose price is unknown."
        )
    lines += [pending(e) for e in run.pending_effects if e.changes or e.kind == "question"]
    return "\n".join([*lines, *_standing(run)])


def runs(summaries: Sequence[RunSummary]) -> str:
    process_width = max(len(run.process) for run in summaries)
    warnings_width = len(_warnings(max(run.warnings for run in summaries)))
    lines = []
    for run in summaries:
        status = tinted(run.status.ljust(9), run.status)
        warnings = tinted(_warnings(run.warnings).ljust(warnings_width), "waiting")
        columns = [
            run.run_id,
            status + warnings,
            one_line(run.process).ljust(process_width),
            f"{duration(time.time() - run.started_at):>7} ago",
            dim(one_line(run.workspace)),
            price(run.cost),
        ]
        lines.append("  ".join(columns).rstrip())
        if run.waits_for:
            lines.append(f"  {wait(run.waits_for, run.resumes_at)}")
    return "\n".join(lines)


def pending(effect: PendingEffect) -> str:
    facts = [effect.kind]
    if effect.queue:
        facts.append(f"queue {effect.queue}")
    if effect.claimed_by:
        facts.append(f"claimed by {effect.claimed_by}")
    lines = [asker(effect), effect.prompt, *terms_of_answer(effect)]
    if effect.last_error:
        lines.append(f"The last attempt failed: {effect.last_error}")
    body = printable("\n".join(filter(None, lines)))
    if effect.changes:
        body += "\n" + changed_files(effect.effect_id, effect.changes)
    heading = f"{click.style(effect.effect_id, bold=True)}  {dim(one_line(', '.join(facts)))}"
    return f"  {heading}\n{textwrap.indent(body, '    ')}"


def changed_files(effect_id: str, changes: Changes) -> str:
    """A question's changes, where the diff itself cannot be shown."""
    return f"{diffs.stat(changes.files)}\nTo read the whole diff: `creche diff {effect_id}`."


def warning(text: str) -> str:
    return f"{tinted('Warning:', 'waiting')} {printable(text)}"


def wait(awaited: str, until: float | None) -> str:
    return f"waits for {one_line(awaited_until(awaited, until))}"


def event(happened: ev.Event) -> str:
    fields = msgspec.to_builtins(happened)
    details = " ".join(
        f"{name}={shorten(as_text(value), _VALUE_CHARS)}"
        for name, value in fields.items()
        if value and name not in ("seq", "at", "type", *_BULKY)
    )
    if isinstance(happened, ev.Judged):
        details = line_of(happened.verdict)
    clock = time.strftime("%H:%M:%S", time.localtime(happened.at))
    return f"{happened.seq:>4}  {dim(clock)}  {fields['type']}  {one_line(details)}"


def node(item: Node) -> str:
    line = f"{tinted(_MARKS[item.status], item.status)} {one_line(item.title)}"
    if item.result:
        is_whole = item.status in ("failed", "waiting")
        line += f" → {one_line(item.result if is_whole else shorten(item.result, _VALUE_CHARS))}"
    facts = [item.kind if item.by == "creche" else item.by]
    if item.kept:
        facts.append("kept")
    elif item.ended_at:
        facts.append(duration(item.ended_at - item.started_at))
    if cost := price(item.cost):
        facts.append(cost)
    if item.status == "dropped":
        facts.append("dropped")
    if item.effect_id:
        facts.append(item.effect_id)
    return f"{line}  {dim(one_line(' · '.join(facts)))}"


def output(value: object) -> str:
    return printable(value if isinstance(value, str) else msgspec.json.format(as_text(value)))


def summary(value: object) -> str | None:
    """The words that an output which is an object has for a reader, if any."""
    words, _ = split_summary(value)
    return printable(words) if words else None


def where_the_rest_is(run_id: str | None, has_children: bool = False) -> str:
    return dim(where_cut_texts_are(run_id, has_children))


def _warnings(count: int) -> str:
    return f"  {counted(count, 'warning')}" if count else ""


def _heading(run: RunView, warnings: int | None = None) -> str:
    name = click.style(one_line(run.process), bold=True) + " " if run.process else ""
    status = tinted(run.status, run.status)
    status += tinted(_warnings(warnings or len(run.warnings)), "waiting")
    return f"{name}{run.run_id}  {status}  {price(run.cost)}".rstrip()


def _tree_lines(whole: RunTree, indent: str) -> Iterator[str]:
    for position, item in enumerate(whole.nodes, 1):
        is_last = position == len(whole.nodes)
        below = indent + ("   " if is_last else "│  ")
        yield dim(indent + ("└─ " if is_last else "├─ ")) + node(item)
        if item.action:
            yield dim(f"{below}  {one_line(item.action)}")
        if item.fallback_reason:
            yield dim(f"{below}  {one_line(fell_back(item.by, item.fallback_reason))}")
        if item.child_run_id in whole.children:
            yield from _tree_lines(whole.children[item.child_run_id], below)


def _standing(run: RunView) -> Iterator[str]:
    """The lines that say what a run waits for, or how it has ended."""
    if run.notice:
        yield printable(run.notice)
    for line in run.waiting_for:
        yield printable(line) if run.status == "paused" else f"Waits for: {one_line(line)}"
    yield from map(warning, run.warnings)
    words, rest = split_summary(run.output)
    if words:
        yield f"Result: {printable(words)}"
        if rest:
            yield dim(output(rest))
    elif run.output is not None:
        yield f"Result: {output(run.output)}"
    if run.error:
        yield f"{'Error' if run.status == 'failed' else 'Reason'}: {printable(run.error)}"
    if run.status == "failed" and run.in_preflight:
        yield "No agent was started. Mend that, and run it again."
    elif run.status == "failed":
        yield f"To try the failed step again and keep the rest: `creche fork {run.run_id}`."
