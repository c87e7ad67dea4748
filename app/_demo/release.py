"""Get the tests to pass, have the fix reviewed and approved, and package it."""

import msgspec

from creche import Agent, Context, Shell


class Inputs(msgspec.Struct):  # What the demo passes in.
    python: str
    reviewer: str


class Review(msgspec.Struct):  # The reviewer's answer.
    approved: bool
    summary: str


async def process(inputs: Inputs, ctx: Context) -> str:
    ctx.on_cleanup(Shell("rm -f leap.zip", title="Remove the archive"))
    gate = Shell([inputs.python, "-B", "-m", "unittest"], title="Run the tests", external=True)
    for _ in range(4):
        if (tests := await ctx.task(gate)).ok:
            break
        prompt = f"Edit leap.py so that these tests pass. Creche runs them.\n\n{tests.stderr}"
        await ctx.task(Agent(prompt, title="Fix leap.py"))
    else:
        raise RuntimeError("the tests still fail")
    prompt = "Review leap.py. Does it follow the Gregorian calendar? Sum up in a sentence."
    review = await ctx.task(
        Agent(prompt, title="Review the fix", adapter=inputs.reviewer, access="read", output=Review)
    )
    verdict = "approves" if review.approved else "objects"
    await ctx.breakpoint(f"Package it?\nThe reviewer {verdict}: {review.summary}", by="person")
    return str(await ctx.subprocess(package, inputs))


async def package(inputs: Inputs, ctx: Context) -> str:
    for title, *arguments in (
        ("Make the archive", "--create", "leap.zip", "leap.py"),
        ("Check the archive", "--test", "leap.zip"),
    ):
        command = [inputs.python, "-m", "zipfile", *arguments]
        await ctx.task(Shell(command, title=title, external=True, check=True))
    return "leap.py is fixed, reviewed and packaged."
