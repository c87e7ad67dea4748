"""Plan a change, get it approved, build it, pass the tests, and have another agent review it."""

from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from creche import Agent, Context, Rejected
from creche.work import Clean, Fixed, Passes, Reviewed, Work


class Inputs(msgspec.Struct):
    goal: str  # The change to make.
    check: str  # The command that runs the tests.
    fix: str | None = None  # A command whose edits are kept before each check: a formatter.
    instructions: str | None = None  # What every change must keep to.
    reviewer: str | None = None  # An agent's name. By default, another than the author.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 5  # The most plans, and the most rounds of fixes.
    protect: list[str] | None = None  # Patterns to guard besides the usual, or with `!` to exempt.
    junit: str | None = None  # The XML reports that the check writes, such as "reports/*.xml".
    access: Literal["edit", "full"] = "edit"  # What an author other than the host may do.
    model: str | None = None  # The author's. With this, the author is another agent than the host.
    fallback: list[str] = []  # The agents to go to if the author or the reviewer is unavailable.


class Shipped(msgspec.Struct):
    approved: bool
    findings: list[str]  # What the reviewer said, though it approved.
    summary: str


async def process(inputs: Inputs, ctx: Context) -> Shipped:
    author = Agent(
        inputs.goal,
        external=inputs.model is not None,
        model=inputs.model,
        fallback=inputs.fallback,
        access=inputs.access,
    )
    with ctx.preflight():
        review_task = Agent("Any review", adapter=inputs.reviewer, fallback=inputs.fallback)
        await ctx.require_agents(author, review_task)
        fixed = await Fixed.of(ctx, inputs.fix)
    start = await ctx.checkpoint()  # A host could change files while it plans.
    plan = await agree_on_plan(author, inputs.rounds, ctx)
    task = f"{inputs.goal}\n\nThe person has approved this plan for it.\n\n{plan}"
    author = replace(author, prompt=task, may_ask=True)
    work = Work(ctx, author, inputs.rounds, instructions=inputs.instructions, since=start)
    passes = Passes(inputs.check, protect=inputs.protect, junit=inputs.junit)
    await work.satisfy([Clean(), fixed, passes, Reviewed(inputs.reviewer)])

    review = work.last("review")
    reviewer = "a person" if review.by == "person" else review.by
    outcome = f"`{inputs.check}` passed, and {reviewer} approved the change."
    if work.is_empty:
        outcome = f"Nothing was shipped: {reviewer} agreed that no change is needed."
        ctx.warn(outcome)
    return Shipped(True, list(review.notes), f"{work.summary}\n{outcome}".strip())


async def agree_on_plan(author: Agent, rounds: int, ctx: Context) -> str:
    prompt = f"Plan this change in a few steps. Change no file yet.\n\n{author.prompt}"
    access: Literal["read", "edit"] = "read"
    if ctx.host and not author.external:
        access = "edit"  # A host has no other.
    for left in reversed(range(rounds)):
        plan: str = await ctx.task(replace(author, prompt=prompt, title="Plan", access=access))
        otherwise = "Reject it with feedback to get another." if left else "To reject ends the run."
        question = f"Go ahead with this plan?\n\n{plan}\n\n{otherwise}"
        try:
            answer = await ctx.breakpoint(
                question, by="person", required="feedback" if left else True
            )
        except Rejected:
            break
        if answer.approved:
            return plan + (f"\n\nThe person adds: {answer.feedback}" if answer.feedback else "")
        prompt += f"\n\nThis plan was rejected:\n{plan}\n\nThe person said: {answer.feedback}"
    raise Rejected("no plan was approved")
