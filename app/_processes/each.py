"""Do one task for each of many files or items, a few at a time, and sum up the failures."""

import glob
import os
from typing import Annotated, Literal

import msgspec

from creche import Agent, BudgetExceeded, Context, Rejected, TaskFailed
from creche.work import Clean, Passes, Shared, Work

MOST_CHARACTERS = 1_500_000  # Of all answers and reasons together, which must fit in one result.


class Inputs(msgspec.Struct):
    task: str  # What to do. `{item}` stands for the file or item.
    files: str | None = None  # A pattern, such as "src/**/*.py".
    items: list[str] = []  # Anything else, such as names or tickets.
    check: str | None = None  # A command that must pass after each, with the item in $ITEM.
    instructions: str | None = None  # What every change must keep to, where there is a `check`.
    agent: str | None = None  # An agent's name. By default, the host does them.
    limit: Annotated[int, msgspec.Meta(ge=1)] = 4  # How many at once.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 1  # The most attempts at each item's check.
    protect: list[str] | None = None  # Patterns to guard besides the usual, or with `!` to exempt.
    junit: str | None = None  # The XML reports that the check writes, such as "reports/*.xml".
    access: Literal["edit", "full"] = "edit"  # What an agent other than the host may do.
    model: str | None = None  # With this, the work goes to another agent than the host.
    fallback: list[str] = []  # The agents to go to if that one is unavailable.


class Summary(msgspec.Struct):
    done: int
    failed: dict[str, str]
    answers: dict[str, str]  # Of the items that are done.
    summary: str


def matching(pattern: str) -> list[str]:
    return sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))


async def process(inputs: Inputs, ctx: Context) -> Summary:
    with ctx.preflight():
        files = await ctx.step(matching, inputs.files) if inputs.files else []
        if not (items := list(dict.fromkeys(inputs.items + files))):
            raise ValueError("there is nothing to do: give `items`, or `files` that match")
        await ctx.require_agents(task_for(items[0], inputs))
    shared = Shared(await ctx.checkpoint())
    answers: dict[str, str] = {}
    failed: dict[str, str] = {}

    async def do(item: str) -> None:
        try:
            answers[item] = end_of(
                await work_on(item, shared, inputs, ctx), MOST_CHARACTERS // len(items)
            )
        except (TaskFailed, Rejected) as error:
            reason = "the budget was spent" if isinstance(error, BudgetExceeded) else str(error)
            failed[item] = end_of(reason, MOST_CHARACTERS // len(items))
            ctx.warn(f"{item} failed: {end_of(reason, 500)}", retry=True)

    await ctx.parallel(*map(do, items), limit=inputs.limit)
    if not answers:
        raise RuntimeError(f"every item failed. The first, {items[0]}: {failed[items[0]]}")
    lines = [f"{len(answers)} of {len(items)} items are done."]
    if inputs.check:
        lines.append(f"`{inputs.check}` passed for each of those, when it was done.")
    if shared.since:
        lines.append((await shared.since.changes()).summary)
    if failed:
        lines.append("`creche fork` tries the others again.")
    in_order = {item: answers[item] for item in items if item in answers}
    return Summary(len(answers), failed, in_order, "\n".join(lines))


def task_for(item: str, inputs: Inputs) -> Agent[str]:
    template = inputs.task if "{item}" in inputs.task else inputs.task + "\n\nDo it for: {item}"
    return Agent(
        template.replace("{item}", item),
        title=item,
        external=inputs.model is not None,
        adapter=inputs.agent,
        model=inputs.model,
        fallback=inputs.fallback,
        access=inputs.access,
    )


async def work_on(item: str, shared: Shared, inputs: Inputs, ctx: Context) -> str:
    """Do one item, and give the agent's answer."""
    author = task_for(item, inputs)
    if not inputs.check:  # Then there is nothing to judge, and the task may be only a question.
        return str(await ctx.task(author))
    passes = Passes(
        inputs.check,
        protect=inputs.protect,
        junit=inputs.junit,
        env={"ITEM": item},
        title=f"{inputs.check.strip().splitlines()[0]} for {item}",
        prove=False,
    )
    work = Work(
        ctx, author, inputs.rounds, name=item, instructions=inputs.instructions, shared=shared
    )
    await work.satisfy([Clean(), passes])
    return work.account.text


def end_of(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 4]} [… `creche events` has the rest …] {text[-limit * 3 // 4 :]}"
