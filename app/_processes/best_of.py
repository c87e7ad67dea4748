"""Have several agents try one task in separate worktrees, and apply the best attempt."""

from typing import NamedTuple

import msgspec

from creche import Agent, Context, Shell, TaskFailed, Worktree

# What the check itself writes, such as caches, is no part of an attempt.
WITHOUT_TRACES = 'git add -A && sh -c "$1" && git checkout-index -af && git clean -qfd :/'


class Inputs(msgspec.Struct):
    goal: str  # The task.
    check: str  # The command that an attempt must pass.
    agents: list[str] = []  # One attempt each. By default, all that are usable.
    judge: str | None = None  # The agent that chooses. By default, another than the host.


class Attempt(NamedTuple):
    agent: str
    worktree: Worktree
    patch: str


class Outcome(msgspec.Struct):
    winner: str
    reason: str


async def process(inputs: Inputs, ctx: Context) -> Outcome:
    names = inputs.agents or [agent.name for agent in (await ctx.agents()).agents if agent.usable]
    tried = await ctx.parallel(*(attempt(name, inputs, ctx) for name in names))
    passed = [result for result in tried if isinstance(result, Attempt)]
    if not passed:
        raise RuntimeError(" ".join(map(str, tried)) or "no agent is usable: see `creche agents`")
    best, reason = passed[0], "No other attempt passed."
    if len(passed) > 1:
        best, reason = await choose(passed, inputs, ctx)
    question = f"Apply the attempt by {best.agent}?\n\n{reason}\n\n{best.patch[:20_000]}"
    await ctx.breakpoint(question, by="person")
    await best.worktree.apply()
    return Outcome(best.agent, reason)


async def attempt(name: str, inputs: Inputs, ctx: Context) -> Attempt | str:
    """The attempt, or why it is out."""
    worktree = await ctx.worktree()
    prompt = f"{inputs.goal}\n\nWork in this folder. `{inputs.check}` must pass."
    try:
        await ctx.task(Agent(prompt, title="Attempt", adapter=name, cwd=worktree.path))
        check = ["sh", "-c", WITHOUT_TRACES, "sh", inputs.check]
        await ctx.task(
            Shell(check, title=inputs.check, external=True, cwd=worktree.path, check=True)
        )
    except TaskFailed as error:
        return f"{name}: {error}"
    patch = await worktree.patch()
    return Attempt(name, worktree, patch) if patch else f"{name} changed nothing."


async def choose(passed: list[Attempt], inputs: Inputs, ctx: Context) -> tuple[Attempt, str]:
    """The judge is not told whose attempt is whose."""
    patches = "\n\n".join(f"## Attempt {n}\n{a.patch[:50_000]}" for n, a in enumerate(passed, 1))
    winner = {"type": "integer", "enum": list(range(1, len(passed) + 1))}
    shape = {
        "type": "object",
        "properties": {"winner": winner, "reason": {"type": "string"}},
        "required": ["winner", "reason"],
        "additionalProperties": False,
    }
    prompt = f"Each of these passes the tests. Which does this best?\n{inputs.goal}\n\n{patches}"
    judge = Agent(
        prompt, title="Judge", external=True, adapter=inputs.judge, access="read", output=shape
    )
    try:
        verdict = await ctx.task(judge)
    except TaskFailed as error:
        smallest = min(passed, key=lambda a: len(a.patch))
        return smallest, f"It is the smallest. The judge failed: {error}"
    return passed[verdict["winner"] - 1], verdict["reason"]
