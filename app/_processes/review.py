"""Have every usable agent review a diff at once, read-only, and merge what they find."""

import re

import msgspec

from creche import Agent, Changes, Context, TaskFailed

NEARBY = 3  # Findings that are no more lines apart are taken for one.


class Inputs(msgspec.Struct):
    base: str = "HEAD"  # Review what has changed since HEAD parted from this, or a range A..B.
    focus: str = "bugs, security and missing tests"  # What to look for.
    agents: list[str] = []  # By default, all that are usable.
    model: str | dict[str, str] | None = None  # For all of them, or by agent.
    fallback: list[str] = []  # The agents to go to if one is unavailable.


class Finding(msgspec.Struct):
    file: str
    line: int
    problem: str


class Findings(msgspec.Struct):
    findings: list[Finding]


class Merged(msgspec.Struct, rename="camel"):
    file: str
    line: int
    found_by: dict[str, list[str]]  # What each agent said of this line and the next few.


class Report(msgspec.Struct):
    findings: list[Merged]  # Those that most agents agree on come first.
    failed: dict[str, str]  # The agents that gave no review, and why.
    summary: str


async def process(inputs: Inputs, ctx: Context) -> Report:
    with ctx.preflight():
        changes = await changes_in(inputs.base, ctx)
        if not changes.files:
            summary = f"Nothing was reviewed, since nothing has changed: {inputs.base}."
            ctx.warn(summary)
            return Report([], {}, summary)
        names = inputs.agents or [each.name for each in (await ctx.agents()).agents if each.usable]
        if not names:
            raise RuntimeError("no agent is usable: see `creche agents`")
        others = [*names[1:], *inputs.fallback]  # One that works is enough.
        any_review = Agent("Review", adapter=names[0], model=inputs.model, fallback=others)
        await ctx.require_agents(any_review)
    if changes.omitted:
        ctx.warn(f"The diff was too long, and left out {', '.join(changes.omitted)}.")
    prompt = (
        f"Review this change ({inputs.base}) for {inputs.focus}. Report only real problems, and "
        f"give each file's path from this folder.\n\n{changes.diff}"
    )
    failed: dict[str, str] = {}
    reviewers: set[str] = set()

    async def review(name: str) -> list[tuple[Finding, str]]:
        try:
            task = Agent(
                prompt,
                title="Review",
                adapter=name,
                fallback=inputs.fallback,
                model=inputs.model,
                access="read",
                output=Findings,
            )
            done = await ctx.task(task, detailed=True)
        except TaskFailed as error:
            failed[name] = str(error)
            ctx.warn(f"{name} gave no review: {error}", retry=True)
            return []
        reviewer = done.adapter or name
        reviewers.add(reviewer)
        return [(finding, reviewer) for finding in done.value.findings]

    reviews = await ctx.parallel(*map(review, names))
    if not reviewers:
        raise RuntimeError(" ".join(failed.values()))
    merged = merge([found for review in reviews for found in review])
    lines = [changes.summary, f"Reviewed by {', '.join(sorted(reviewers))}."]
    for spot in merged:
        lines.append(f"\n{spot.file}:{spot.line}")
        lines += [
            f"  {name}: {said}" for name, all_said in spot.found_by.items() for said in all_said
        ]
    return Report(merged, failed, "\n".join(lines) + ("" if merged else " Nothing was found."))


async def changes_in(base: str, ctx: Context) -> Changes:
    first, *last = re.split(r"\.\.\.?", base, maxsplit=1)
    end = "".join(last) or "HEAD"
    if not (start := await ctx.checkpoint(at=f"{first or 'HEAD'}...{end}")):
        raise RuntimeError("there is no diff to review, since git cannot read this folder")
    to = await ctx.checkpoint(at=end) if last else None
    here = await start.changes(to=to, relative=True)
    whole = await start.changes(to=to, limit=1000)
    if len(whole.files) > len(here.files):
        ctx.warn(f"Only this folder was reviewed. In the whole repository, {whole.summary}")
    return here


def merge(findings: list[tuple[Finding, str]]) -> list[Merged]:
    merged: list[Merged] = []
    spots = [(f.file.removeprefix("./"), f.line, name, f.problem) for f, name in findings]
    for file, line, name, problem in sorted(spots, key=lambda spot: spot[:2]):
        if not (merged and merged[-1].file == file and line - merged[-1].line <= NEARBY):
            merged.append(Merged(file, line, {}))
        where = "" if line == merged[-1].line else f"Line {line}: "
        merged[-1].found_by.setdefault(name, []).append(where + problem)
    return sorted(merged, key=lambda spot: -len(spot.found_by))
