"""Work on a goal until a command really passes."""

from typing import Annotated

import msgspec

from creche import Agent, Context, Shell


class Inputs(msgspec.Struct):
    goal: str  # What to achieve.
    check: str  # The command that must pass. Creche runs it, so it cannot be faked.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 10  # The most attempts.


async def process(inputs: Inputs, ctx: Context) -> str:
    prompt = f"{inputs.goal}\n\nYou are done when `{inputs.check}` passes."
    for attempt in range(1, inputs.rounds + 1):
        await ctx.task(Agent(prompt, title=f"Attempt {attempt}"))
        result = await ctx.task(Shell(inputs.check, external=True))
        if result.ok:
            return f"`{inputs.check}` passed after attempt {attempt}."
        output = (result.stdout + result.stderr)[-4000:]
        prompt = f"{inputs.goal}\n\n`{inputs.check}` still fails. Fix the cause:\n{output}"
    raise RuntimeError(f"`{inputs.check}` still fails after {inputs.rounds} attempts")
