"""Do one task for each of many files or items, a few at a time, and sum up the failures."""

import glob
import os
from typing import Annotated

import msgspec

from creche import Agent, BudgetExceeded, Context, Shell, TaskFailed


class Inputs(msgspec.Struct):
    task: str  # What to do. `{item}` stands for the file or item.
    files: str | None = None  # A pattern, such as "src/**/*.py".
    items: list[str] = []  # Anything else, such as names or tickets.
    check: str | None = None  # A command that must pass after each, with the item in $ITEM.
    agent: str | None = None  # An agent's name. By default, the host does them.
    limit: Annotated[int, msgspec.Meta(ge=1)] = 4  # How many at once.


class Summary(msgspec.Struct):
    done: int
    failed: dict[str, str]


def matching(pattern: str) -> list[str]:
    return sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))


async def process(inputs: Inputs, ctx: Context) -> Summary:
    files = await ctx.step(matching, inputs.files) if inputs.files else []
    if not (items := list(dict.fromkeys(inputs.items + files))):
        raise ValueError("there is nothing to do: give `items`, or `files` that match something")
    task = inputs.task if "{item}" in inputs.task else inputs.task + "\n\nDo it for: {item}"
    failed: dict[str, str] = {}

    async def do(item: str) -> None:
        try:
            await ctx.task(Agent(task.replace("{item}", item), title=item, adapter=inputs.agent))
            if inputs.check:
                await ctx.task(Shell(inputs.check, external=True, check=True, env={"ITEM": item}))
        except BudgetExceeded:
            failed[item] = "the budget was spent"
        except TaskFailed as error:
            failed[item] = str(error)[:500]

    await ctx.parallel(*map(do, items), limit=inputs.limit)
    return Summary(len(items) - len(failed), failed)
