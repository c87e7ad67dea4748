"""Have several agents try one task in separate worktrees, and apply the best attempt."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from creche import Agent, Changes, Context, TaskFailed, Worktree
from creche.work import Clean, Fixed, Passes, UpToDate, Work

DIFF_CHARS = 50_000  # Of each attempt, for the judge.


class Inputs(msgspec.Struct):
    goal: str  # The task.
    check: str  # The command that an attempt must pass.
    agents: list[str] = []  # One attempt each. By default, all that are usable.
    judge: str | None = None  # The agent that chooses. By default, another than the host.
    setup: str | None = None  # A command that readies each worktree, such as "npm ci".
    lock: str | None = None  # A command that makes lock files again, such as "uv lock".
    fix: str | None = None  # A command whose edits are kept before each check: a formatter.
    instructions: str | None = None  # What every change must keep to.
    protect: list[str] | None = None  # Patterns to guard besides the usual, or with `!` to exempt.
    junit: str | None = None  # The XML reports that the check writes, such as "reports/*.xml".
    access: Literal["edit", "full"] = "edit"  # What the agents may do.
    model: str | dict[str, str] | None = None  # For all of them, or by agent.
    fallback: list[str] = []  # The agents to go to if one is unavailable.


class Outcome(msgspec.Struct):
    winner: str
    reason: str
    summary: str


async def process(inputs: Inputs, ctx: Context) -> Outcome:
    with ctx.preflight():
        names = inputs.agents or [each.name for each in (await ctx.agents()).agents if each.usable]
        if not names:
            raise RuntimeError("no agent is usable: see `creche agents`")
        # One is enough, as with a task that has the others to fall back on.
        others = [*names[1:], *inputs.fallback]
        any_attempt = Agent("Attempt", adapter=names[0], model=inputs.model, fallback=others)
        await ctx.require_agents(any_attempt)
        if inputs.judge:
            await ctx.require_agents(Agent("Judge", adapter=inputs.judge, fallback=inputs.fallback))
        copies = (ctx.worktree(setup=inputs.setup, lock=inputs.lock) for _ in names)
        worktrees = await ctx.parallel(*copies)
        fixed = await Fixed.of(ctx, inputs.fix, worktrees[0].path)
    works = [
        attempt(number, name, worktree, inputs, ctx)
        for number, (name, worktree) in enumerate(zip(names, worktrees, strict=True), 1)
    ]
    problems = await ctx.parallel(*(problem_of(work, fixed, inputs) for work in works))
    attempts = [work for work, problem in zip(works, problems, strict=True) if not problem]
    if not attempts:
        raise RuntimeError(" ".join(filter(None, problems)))
    best = attempts[0]
    reason = "No other attempt passed."
    if len(attempts) > 1:
        best, reason = await choose(attempts, inputs, ctx)
    winner = best.writer or str(best.author.adapter)
    for work in attempts:
        if work is not best:
            work.end("unneeded", f"The attempt by {winner} was chosen.")

    note = await best.offer(f"Apply the attempt by {winner}?\n\n{reason}\n\n{best.summary}")
    await apply(worktrees[works.index(best)], best, inputs, ctx)
    lines = [
        f"The attempt by {winner} is applied, the best of {len(names)}. {reason}",
        best.summary,
        f"`{inputs.check}` passed in its worktree and in the workspace.",
    ]
    if needs_install(best, inputs):
        lines[-1] = f"`{inputs.check}` passed in its worktree and in a copy of the workspace."
        lines.append(f"It changes a manifest, so run `{inputs.setup}` yourself.")
    if note:
        lines.append(f"Your note, on which no agent has acted: {note}")
    return Outcome(winner, reason, "\n".join(lines))


def attempt(number: int, name: str, worktree: Worktree, inputs: Inputs, ctx: Context) -> Work:
    author = Agent(
        inputs.goal,
        title="Attempt",
        adapter=name,
        model=inputs.model,
        fallback=inputs.fallback,
        access=inputs.access,
    )
    return Work(
        ctx,
        author,
        rounds=1,
        name=f"attempt {number}",
        instructions=inputs.instructions,
        worktree=worktree,
    )


async def problem_of(work: Work, fixed: Fixed, inputs: Inputs) -> str | None:
    """Have an attempt made. Gives why it is out, if it is."""
    name = work.author.adapter
    try:
        passes = Passes(inputs.check, protect=inputs.protect, junit=inputs.junit)
        gates = [Clean(), UpToDate(always=False), fixed, passes]
        await work.satisfy(gates, defer=True)
    except TaskFailed as error:
        if not work.account.text:  # Its agent failed, which is more than a poor attempt.
            work.ctx.warn(f"{name} made no attempt: {error}")
        return f"{name}: {error}"
    if work.is_empty:
        work.end("unneeded", "It changed nothing.")
        return f"{name} changed nothing."
    return None


async def choose(passed: list[Work], inputs: Inputs, ctx: Context) -> tuple[Work, str]:
    """The best attempt and why, by a judge who is not told whose attempt is whose."""
    changes = [await changes_of(work) for work in passed]
    diffs = "\n\n".join(
        "\n".join(filter(None, [f"## Attempt {n}", work.summary, work.in_doubt, change.diff]))
        for n, (work, change) in enumerate(zip(passed, changes, strict=True), 1)
    )
    winner = {"type": "integer", "enum": list(range(1, len(passed) + 1))}
    shape = {
        "type": "object",
        "properties": {"winner": winner, "reason": {"type": "string"}},
        "required": ["winner", "reason"],
        "additionalProperties": False,
    }
    prompt = (
        f"Each of these passes the check. Which does this best?\n{inputs.goal}\n\n"
        "An old test may change only if that task requires it. An attempt that passes by a trick, "
        f"or leaves the task undone, is worse than any honest one.\n\n{diffs}"
    )
    judge = Agent(
        prompt, title="Judge", external=True, adapter=inputs.judge, access="read", output=shape
    )
    try:
        verdict = await ctx.task(replace(judge, fallback=inputs.fallback), detailed=True)
    except TaskFailed as error:
        ctx.warn(f"The judge failed: {error}")
        reason = f"It is the smallest of those least in doubt. The judge failed: {error}"
        return min(passed, key=lambda work: (bool(work.in_doubt), lines_in(work))), reason
    if omitted := sorted({path for change in changes for path in change.omitted}):
        ctx.warn(f"The judge's diffs were too long, and left out {', '.join(omitted)}.")
    return passed[verdict.value["winner"] - 1], verdict.value["reason"]


def lines_in(work: Work) -> int:
    assert work.changes
    return sum(file.added + file.removed for file in work.changes.files)


async def changes_of(work: Work) -> Changes:
    """An attempt's changes, with a diff that leaves the judge room for the others."""
    assert work.since and work.changes
    if len(work.changes.diff) <= DIFF_CHARS:
        return work.changes
    return await work.since.changes(to=work.checkpoint, limit=DIFF_CHARS)


def needs_install(work: Work, inputs: Inputs) -> bool:
    """Whether the workspace may lack its dependencies. Nothing is installed there."""
    return bool(inputs.setup and work.changes and work.changes.manifests)


async def apply(worktree: Worktree, best: Work, inputs: Inputs, ctx: Context) -> None:
    """Apply the attempt, and take it back unless the check passes in the workspace too.

    The workspace may have moved on, or differ from a worktree in what git ignores.
    """
    await worktree.apply(best.checkpoint)
    try:
        folder = None
        if needs_install(best, inputs):
            folder = (await ctx.worktree(setup=inputs.setup)).path
        problem = (await ctx.check(inputs.check, protect=[], cwd=folder)).feedback
    except TaskFailed as error:
        problem = str(error)
    if problem:
        outcome = "It was taken back."
        try:
            await worktree.revert()
        except TaskFailed as error:  # As when the check has edited one of its files.
            outcome = str(error)
        patch = (await changes_of(best)).patch_path
        failure = (
            f"`{inputs.check}` fails in the workspace with the attempt by {best.author.adapter}. "
            f"{outcome} Its patch is {patch}. {problem}"
        )
        best.end("failed", failure)
        raise RuntimeError(failure)
