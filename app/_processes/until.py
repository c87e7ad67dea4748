"""Work on a goal until a command really passes."""

from typing import Annotated, Literal

import msgspec

from creche import Agent, Context, TaskTimeout
from creche.work import Clean, Fixed, Passes, Work


class Inputs(msgspec.Struct):
    goal: str  # What to achieve.
    check: str  # The command that must pass. Creche runs it, and guards its tests.
    fix: str | None = None  # A command whose edits are kept before each check: a formatter.
    instructions: str | None = None  # What every change must keep to.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 10  # The most attempts.
    protect: list[str] | None = None  # Patterns to guard besides the usual, or with `!` to exempt.
    junit: str | None = None  # The XML reports that the check writes, such as "reports/*.xml".
    access: Literal["edit", "full"] = "edit"  # What an agent other than the host may do.
    model: str | None = None  # With this, the work goes to another agent than the host.
    fallback: list[str] = []  # The agents to go to if that one is unavailable.


async def process(inputs: Inputs, ctx: Context) -> str:
    author = Agent(
        inputs.goal,
        title="Attempt {round}",
        external=inputs.model is not None,
        model=inputs.model,
        fallback=inputs.fallback,
        access=inputs.access,
    )
    with ctx.preflight():
        await ctx.require_agents(author)
        fixed = await Fixed.of(ctx, inputs.fix)
    has_passed, background = await check_the_start(inputs, ctx)
    work = Work(ctx, author, inputs.rounds, instructions=inputs.instructions, background=background)
    passes = Passes(inputs.check, protect=inputs.protect, junit=inputs.junit)
    await work.satisfy([Clean(), fixed, passes])
    also = "before any work, and " if has_passed else ""
    return f"{work.summary}\n`{inputs.check}` passed {also}after attempt {work.round}.".strip()


async def check_the_start(inputs: Inputs, ctx: Context) -> tuple[bool, str]:
    """Whether the check passes before any work, and what the author should know of that."""
    check = inputs.check
    title = check.strip().partition("\n")[0] + ", before any work"
    files = await ctx.checkpoint()  # In a child run or a fork, the run's start is not the work's.
    try:
        start = await ctx.check(
            check, since=files, protect=inputs.protect, junit=inputs.junit, retry=False, title=title
        )
    except TaskTimeout:
        return False, f"Before any work, `{check}` hangs."
    if start.ok:
        return True, f"`{check}` passes before any work, so it does not show that the goal is met."
    return False, f"Before any work, `{check}` fails. {start.feedback}"
