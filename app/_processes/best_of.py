"""Have several agents try one task in separate worktrees, and apply the best attempt."""

from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from creche import Agent, Changes, Checkpoint, CheckResult, Context, TaskFailed, Worktree

USUAL = "tests, fixtures, test and lint configuration, and the files that the check names"


class Inputs(msgspec.Struct):
    goal: str  # The task.
    check: str  # The command that an attempt must pass.
    agents: list[str] = []  # One attempt each. By default, all that are usable.
    judge: str | None = None  # The agent that chooses. By default, another than the host.
    setup: str | None = None  # A command that readies each worktree, such as "npm ci".
    protect: list[str] | None = None  # Patterns. By default, tests and their configuration.
    access: Literal["edit", "full"] = "edit"  # What the agents may do.
    model: str | dict[str, str] | None = None  # For all of them, or by agent.
    fallback: list[str] = []  # The agents to go to if one is unavailable.


class Attempt(NamedTuple):
    agent: str
    worktree: Worktree
    done: Checkpoint | None  # What the check writes afterwards, such as caches, is no part of it.
    changes: Changes
    result: CheckResult


class Outcome(msgspec.Struct):
    winner: str
    reason: str
    summary: str


async def process(inputs: Inputs, ctx: Context) -> Outcome:
    names = inputs.agents or [agent.name for agent in (await ctx.agents()).agents if agent.usable]
    if isinstance(inputs.model, dict) and (unknown := inputs.model.keys() - names):
        ctx.warn(f"`model` names {', '.join(sorted(unknown))}, but the agents are {names}.")
    # All are ready before any agent is paid.
    worktrees = await ctx.parallel(*(ctx.worktree(setup=inputs.setup) for _ in names))
    pairs = zip(names, worktrees, strict=True)
    tried = await ctx.parallel(*(attempt(name, worktree, inputs, ctx) for name, worktree in pairs))
    attempts = [result for result in tried if isinstance(result, Attempt)]
    if not attempts:
        raise RuntimeError(" ".join(map(str, tried)) or "no agent is usable: see `creche agents`")
    passed = [a for a in attempts if a.result.ok] or attempts
    best = passed[0]
    reason = "No other attempt passed."
    if len(passed) > 1:
        best, reason = await choose(passed, inputs, ctx)
    question = f"Apply the attempt by {best.agent}?\n\n{reason}\n\n{best.result.feedback}"
    await ctx.breakpoint(question.strip(), by="person", changes=best.changes)
    if best.result.weakened:
        ctx.warn(f"A person accepted changes to {', '.join(best.result.protected)}.")
    await apply(best, inputs, ctx)
    summary = (
        f"The attempt by {best.agent} is applied, the best of {len(names)}. {reason}\n"
        f"{best.changes.summary}\n`{inputs.check}` passed in its worktree and in the workspace."
    )
    return Outcome(best.agent, reason, summary)


async def attempt(name: str, worktree: Worktree, inputs: Inputs, ctx: Context) -> Attempt | str:
    """The attempt, or why it is out."""
    prompt = f"{inputs.goal}\n\nWork in this folder. `{inputs.check}` must pass."
    if inputs.protect != []:
        protected = ", ".join(inputs.protect or [USUAL])
        prompt += f" You may add tests, but it must also pass with these as they were: {protected}."
    folder = worktree.path
    model = inputs.model.get(name) if isinstance(inputs.model, dict) else inputs.model
    start = await ctx.checkpoint(folder)
    assert start
    try:
        for _ in range(2):  # A weakened pass goes back once.
            task = Agent(prompt, title="Attempt", adapter=name, cwd=folder, access=inputs.access)
            task = replace(task, model=model, fallback=inputs.fallback)
            work = await ctx.task(task, detailed=True)
            done = await ctx.checkpoint(folder)
            result = await ctx.check(inputs.check, since=start, protect=inputs.protect, cwd=folder)
            if not result.weakened:
                break
            prompt += f"\n\nThe last attempt reported:\n{work.value}\n\nFix this. {result.feedback}"
        changes = await start.changes(to=done, limit=50_000)
    except TaskFailed as error:
        ctx.warn(f"{name} made no attempt: {error}")
        return f"{name}: {error}"
    if not (result.ok or result.weakened):
        return f"{name}: `{inputs.check}` fails. {result.feedback}"
    found = Attempt(work.adapter or name, worktree, done, changes, result)
    return found if changes.files else f"{name} changed nothing."


async def choose(passed: list[Attempt], inputs: Inputs, ctx: Context) -> tuple[Attempt, str]:
    """The best attempt and why, by a judge who is not told whose attempt is whose."""
    diffs = "\n\n".join(f"## Attempt {n}\n{a.changes.diff}" for n, a in enumerate(passed, 1))
    winner = {"type": "integer", "enum": list(range(1, len(passed) + 1))}
    shape = {
        "type": "object",
        "properties": {"winner": winner, "reason": {"type": "string"}},
        "required": ["winner", "reason"],
        "additionalProperties": False,
    }
    prompt = f"Each of these passes the tests. Which does this best?\n{inputs.goal}\n\n{diffs}"
    judge = Agent(
        prompt, title="Judge", external=True, adapter=inputs.judge, access="read", output=shape
    )
    try:
        verdict = await ctx.task(replace(judge, fallback=inputs.fallback), detailed=True)
    except TaskFailed as error:
        ctx.warn(f"The judge failed: {error}")
        smallest = min(passed, key=lambda a: sum(f.added + f.removed for f in a.changes.files))
        return smallest, f"It is the smallest. The judge failed: {error}"
    if omitted := sorted({path for a in passed for path in a.changes.omitted}):
        ctx.warn(f"The judge's diffs were too long, and left out {', '.join(omitted)}.")
    return passed[verdict.value["winner"] - 1], verdict.value["reason"]


async def apply(best: Attempt, inputs: Inputs, ctx: Context) -> None:
    """Apply the attempt, and take it back unless the check passes in the workspace too.

    The workspace may have moved on, or differ from a worktree in what git ignores.
    """
    await best.worktree.apply(best.done)
    try:
        problem = (await ctx.check(inputs.check, protect=[])).feedback
    except TaskFailed as error:
        problem = str(error)
    if problem:
        outcome = "It was taken back."
        try:
            await best.worktree.revert()
        except TaskFailed as error:  # As when the check has edited one of its files.
            outcome = str(error)
        raise RuntimeError(
            f"`{inputs.check}` fails in the workspace with the attempt by {best.agent}. {outcome} "
            f"Its patch is {best.changes.patch_path}. {problem}"
        )
