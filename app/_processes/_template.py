"""Say in one line what this process does."""

import msgspec

from creche import Agent, Context


class Inputs(msgspec.Struct):
    goal: str  # What to achieve.
    check: str = "true"  # A command that must pass afterwards.


async def process(inputs: Inputs, ctx: Context) -> str:
    before = await ctx.checkpoint()
    summary: str = await ctx.task(Agent(f"{inputs.goal}\n\nAnswer with a summary of what you did."))
    if not (result := await ctx.check(inputs.check, since=before)).ok:
        raise RuntimeError(f"`{inputs.check}` fails. {result.feedback}")
    return summary
