"""Runs in words, for a person at a terminal."""

import textwrap
import time
from collections.abc import Container, Iterator, Sequence

import click
import msgspec
from msgspec.structs import replace

from creche._cli import diffs
from creche._cli.terminal import dim, duration, one_line, price, printable, tinted
from creche.protocol.base.text import shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import Changes
from creche.protocol.present.tree import Node, RunTree
from creche.protocol.present.views import PendingEffect, RunSummary, RunView, asker
from creche.protocol.run.suspension import moment

_MARKS = {
    "done": "✓",
    "failed": "✗",
    "running": "▸",
    "waiting": "○",
    "cancelled": "⊘",
    "dropped": "⊘",
}


_EXIT_CODES = {"completed": 0, "failed": 1, "cancelled": 4}
HELD = 3


def exit_code(run: RunView) -> int:
    return _EXIT_CODES.get(run.status, HELD)


def view(run: RunView) -> str:
    if run.run_id is None or not (run.process or run.pending_effects):
        return printable(run.instructions or "").removeprefix("[creche] ")
    return "\n".join([_heading(run), *map(pending, run.pending_effects), *_standing(run)])


def tree(whole: RunTree) -> str:
    count = whole.summary.warnings if whole.summary else 0  # A view lists only the first.
    lines = [_heading(whole.run, count), *_branches(whole, "")]
    if any(map(is_cut, lines)):
        lines.append(where_the_rest_is(whole.run.run_id, bool(whole.children)))
    if whole.run.cost.usd is not None and (n := sum(s.unpriced for s in whole.spending.values())):
        lines.append(f"The cost leaves out {n} of the agents' tasks, whose price is unknown.")
    lines += [
        pending(effect)
        for effect in whole.run.pending_effects
        if effect.changes or effect.kind == "question"
    ]
    return "\n".join([*lines, *_standing(whole.run)])


def ending(run: RunView, told: Container[str]) -> str:
    """The last word on a followed run. The warnings in `told` are counted, and not repeated."""
    rest = replace(run, output=None, warnings=tuple(w for w in run.warnings if w not in told))
    return "\n".join([_heading(run), *_standing(rest)])


def pending(effect: PendingEffect) -> str:
    facts = [
        effect.kind,
        effect.queue and f"queue {effect.queue}",
        effect.claimed_by and f"claimed by {effect.claimed_by}",
    ]
    body = [
        asker(effect),
        effect.prompt,
        effect.options and f"Options: {', '.join(effect.options)}",
        effect.schema and f"The value must fit: {as_text(effect.schema)}",
        effect.last_error and f"The last attempt failed: {effect.last_error}",
    ]
    text = printable("\n".join(str(line) for line in body if line))
    if effect.changes:
        text += "\n" + carried(effect.effect_id, effect.changes)
    text = textwrap.indent(text, "    ")
    about = dim(one_line(", ".join(filter(None, facts))))
    return f"  {click.style(effect.effect_id, bold=True)}  {about}\n{text}"


def carried(effect_id: str, changes: Changes) -> str:
    """A question's changes, where the diff itself cannot be shown."""
    return f"{diffs.stat(changes.files)}\nTo read the whole diff: `creche diff {effect_id}`."


def warning(text: str) -> str:
    return f"{tinted('Warning:', 'waiting')} {printable(text)}"


def runs(summaries: Sequence[RunSummary]) -> str:
    width = max(len(run.process) for run in summaries)
    room = len(_warnings(max(run.warnings for run in summaries)))
    return "\n".join(
        f"{run.run_id}  {tinted(f'{run.status:9}', run.status)}"
        f"{tinted(f'{_warnings(run.warnings):{room}}', 'waiting')}  "
        f"{one_line(run.process):{width}}  "
        f"{duration(time.time() - run.started_at):>7} ago  {dim(one_line(run.workspace))}  "
        f"{price(run.cost)}".rstrip()
        + (f"\n  {wait(run.waits_for, run.resumes_at)}" if run.waits_for and run.resumes_at else "")
        for run in summaries
    )


def wait(awaited: str, resumes_at: float) -> str:
    return f"waits for {one_line(awaited)}, until {moment(resumes_at)}"


def fallback(agent: str, reason: str) -> str:
    return one_line(f"It fell back on {agent}. {reason}")


def event(happened: ev.Event) -> str:
    fields = msgspec.to_builtins(happened)
    seq, at, kind = (fields.pop(name) for name in ("seq", "at", "type"))
    bulky = ("source", "request", "fingerprint", "place", "seed", "driver", "host", "spares")
    details = " ".join(
        f"{k}={shorten(as_text(v), 80)}" for k, v in fields.items() if v and k not in bulky
    )
    clock = time.strftime("%H:%M:%S", time.localtime(at))
    return f"{seq:>4}  {dim(clock)}  {kind}  {one_line(details)}"


def node(item: Node) -> str:
    took = duration(item.ended_at - item.started_at) if item.ended_at else ""
    facts = [
        "kept" if item.kept else took,
        price(item.cost),
        "dropped" * (item.status == "dropped"),
    ]
    who = item.kind if item.by == "creche" else item.by
    result = item.result if item.status in ("failed", "waiting") else shorten(item.result, 80)
    result = result and f" → {one_line(result)}"
    details = one_line(" · ".join(filter(None, [who, *facts, item.effect_id])))
    return (
        f"{tinted(_MARKS[item.status], item.status)} {one_line(item.title)}{result}  {dim(details)}"
    )


def output(value: object) -> str:
    return printable(value if isinstance(value, str) else msgspec.json.format(as_text(value)))


def summary(value: object) -> str:
    """The words that an output which is an object has for a reader, if any."""
    words = value.get("summary") if isinstance(value, dict) else None
    return printable(words) if isinstance(words, str) else ""


def is_cut(line: str) -> bool:
    return " … " in line


def where_the_rest_is(run_id: str | None, has_children: bool = False) -> str:
    others = " Give a child run's own id for its texts." * has_children
    return dim(f"Texts with … are cut, and whole in `creche events {run_id} --json`.{others}")


def _warnings(count: int) -> str:
    return f"  {count:,} warning{'s' * (count > 1)}" if count else ""


def _heading(run: RunView, warnings: int = 0) -> str:
    name = click.style(one_line(run.process), bold=True) + " " if run.process else ""
    status = tinted(run.status, run.status)
    status += tinted(_warnings(warnings or len(run.warnings)), "waiting")
    return f"{name}{run.run_id}  {status}  {price(run.cost)}".rstrip()


def _branches(whole: RunTree, indent: str) -> Iterator[str]:
    for position, item in enumerate(whole.nodes, 1):
        is_last = position == len(whole.nodes)
        below = indent + ("   " if is_last else "│  ")
        yield dim(indent + ("└─ " if is_last else "├─ ")) + node(item)
        if item.action:
            yield dim(f"{below}  {one_line(item.action)}")
        if item.fallback_reason:
            yield dim(f"{below}  {fallback(item.by, item.fallback_reason)}")
        if child := whole.children.get(item.child_run_id or ""):
            yield from _branches(child, below)


def _standing(run: RunView) -> Iterator[str]:
    if run.notice:
        yield printable(run.notice)
    for line in run.waiting_for:
        yield printable(line) if run.status == "paused" else f"Waits for: {one_line(line)}"
    yield from map(warning, run.warnings)
    if words := summary(run.output):
        yield f"Result: {words}"
        if rest := {name: value for name, value in run.output.items() if name != "summary"}:
            yield dim(output(rest))
    elif run.output is not None:
        yield f"Result: {output(run.output)}"
    if run.error:
        yield f"{'Error' if run.status == 'failed' else 'Reason'}: {printable(run.error)}"
    if run.status == "failed":
        yield f"To try the failed step again and keep the rest: `creche fork {run.run_id}`."


def beginning(run: RunView) -> str:
    return printable(f"Run {run.run_id} ({run.process}). {run.notice or ''}".strip())
