"""Say in one line what this process does."""

import msgspec

from creche import Agent, Context, Shell


class Inputs(msgspec.Struct):
    goal: str  # What to achieve.
    check: str = "true"  # A command that must pass afterwards.


async def process(inputs: Inputs, ctx: Context) -> str:
    summary: str = await ctx.task(Agent(f"{inputs.goal}\n\nAnswer with a summary of what you did."))
    await ctx.task(Shell(inputs.check, external=True, check=True))
    return summary
