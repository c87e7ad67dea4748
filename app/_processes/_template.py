"""Say in one line what this process does."""

import msgspec

from creche import Agent, Context
from creche.work import Passes, Work


class Inputs(msgspec.Struct):
    goal: str  # What to achieve.
    check: str = "true"  # A command that must pass afterwards.


async def process(inputs: Inputs, ctx: Context) -> str:
    work = Work(ctx, Agent(inputs.goal), rounds=3)
    await work.satisfy([Passes(inputs.check)])
    return work.account.text
