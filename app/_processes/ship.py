"""Plan a change, get it approved, build it, pass the tests, and have another agent review it."""

from typing import Annotated

import msgspec

from creche import Agent, Context, Rejected, Shell, TaskFailed


class Inputs(msgspec.Struct):
    goal: str  # The change to make.
    check: str  # The command that runs the tests.
    reviewer: str | None = None  # An agent's name. By default, another than the author.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 5  # The most plans, and the most rounds of fixes.


class Review(msgspec.Struct):
    approved: bool
    findings: list[str]


async def process(inputs: Inputs, ctx: Context) -> Review:
    plan = await agree_on_plan(inputs, ctx)
    prompt = f"The goal is: {inputs.goal}\n\nCarry out this plan, and do not commit.\n\n{plan}"
    for attempt in range(inputs.rounds):
        work = await ctx.task(Agent(prompt, title="Fix" if attempt else "Implement"), detailed=True)
        tests = await ctx.task(Shell(inputs.check, external=True))
        if not tests.ok:
            problems = f"`{inputs.check}` fails:\n{(tests.stdout + tests.stderr)[-4000:]}"
        elif (review := await get_review(work.adapter, inputs, ctx)).approved:
            return review
        else:
            problems = "A reviewer found:\n" + "\n".join(f"- {item}" for item in review.findings)
        prompt = f"The goal is: {inputs.goal}\n\nFix this, and do not commit. {problems}"
    raise RuntimeError(f"not shipped after {inputs.rounds} rounds. {problems}")


async def agree_on_plan(inputs: Inputs, ctx: Context) -> str:
    prompt = f"Plan this change in a few steps. Change no file yet.\n\n{inputs.goal}"
    for _ in range(inputs.rounds):
        plan: str = await ctx.task(
            Agent(prompt, title="Plan", access="edit" if ctx.host else "read")
        )
        question = f"Go ahead with this plan?\n\n{plan}\n\nReject it with feedback to get another."
        answer = await ctx.breakpoint(question, by="person", required=False)
        if answer.approved:
            return plan + (f"\n\nThe person adds: {answer.feedback}" if answer.feedback else "")
        if not answer.feedback:
            break
        prompt += f"\n\nThis plan was rejected:\n{plan}\n\nThe person said: {answer.feedback}"
    raise Rejected("no plan was approved")


async def get_review(author: str | None, inputs: Inputs, ctx: Context) -> Review:
    reviewer = inputs.reviewer
    if author and not reviewer:  # When the host is the author, Creche prefers another by itself.
        usable = (agent.name for agent in (await ctx.agents()).agents if agent.usable)
        reviewer = next((name for name in usable if name != author), author)
    diff = await ctx.task(Shell("git status --short && git diff --no-color HEAD", external=True))
    prompt = (
        f"Review the uncommitted change, which should do this: {inputs.goal}\n"
        f"Approve it unless it has a real defect. Read any new file.\n\n{diff.stdout[:200_000]}"
    )
    task = Agent(
        prompt, title="Review", external=True, adapter=reviewer, access="read", output=Review
    )
    try:
        review: Review = await ctx.task(task)
    except TaskFailed as error:
        question = f"No agent could review the change. Do you approve it yourself?\n\n{error}"
        answer = await ctx.breakpoint(question, by="person", required=False)
        if not (answer.approved or answer.feedback):
            raise Rejected("the change was not approved") from None
        review = Review(answer.approved, [answer.feedback] if answer.feedback else [])
    return review
