"""Work on a goal until a command really passes."""

from typing import Annotated, Literal

import msgspec

from creche import Agent, Context, Rejected

USUAL = "tests, fixtures, test and lint configuration, and the files that the check names"


class Inputs(msgspec.Struct):
    goal: str  # What to achieve.
    check: str  # The command that must pass. Creche runs it, and guards its tests.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 10  # The most attempts.
    protect: list[str] | None = None  # Patterns. By default, tests and their configuration.
    access: Literal["edit", "full"] = "edit"  # What an agent other than the host may do.
    model: str | None = None  # With this, the work goes to another agent than the host.
    fallback: list[str] = []  # The agents to go to if that one is unavailable.


async def process(inputs: Inputs, ctx: Context) -> str:
    start = await ctx.checkpoint()
    task = f"{inputs.goal}\n\nYou are done when `{inputs.check}` passes."
    if start and inputs.protect != []:
        protected = ", ".join(inputs.protect or [USUAL])
        task += f" You may add tests, but it must also pass with these as they were: {protected}."
    prompt = task
    attempt = 0
    most_attempts = inputs.rounds
    was_sent_back = False  # For changing tests.
    refused: set[str] = set()
    while True:
        attempt += 1
        before = await ctx.checkpoint() if start and attempt > 1 else start
        work = await ctx.task(author(prompt, f"Attempt {attempt}", inputs), detailed=True)
        # Outside git, the only sign of a round that got nowhere is the same refusal again.
        is_stuck = not refused.isdisjoint(work.denied)
        refused = set(work.denied)
        if refused and before:
            is_stuck = not (await before.changes()).files
        result = await ctx.check(inputs.check, since=start, protect=inputs.protect)
        changes = await start.changes() if start else None
        changed = f"{changes.summary}\n" if changes else ""
        problem = result.feedback
        if result.ok:
            return f"{changed}`{inputs.check}` passed after attempt {attempt}."
        if result.weakened and was_sent_back:
            question = f"Accept the changed tests of `{inputs.check}`?\n\n{problem}"
            is_last = attempt >= most_attempts
            try:
                answer = await ctx.breakpoint(
                    question, by="person", required=True if is_last else "feedback", changes=changes
                )
            except Rejected:
                raise Rejected("the changed tests were not accepted") from None
            if answer.approved:
                ctx.warn(f"A person accepted changes to {', '.join(result.protected)}.")
                return f"{changed}With those, `{inputs.check}` passed after attempt {attempt}."
            problem += f"\n\nThe person rejected that, and said: {answer.feedback}"
        elif is_stuck and not result.weakened:
            how = "in the agent's settings" if inputs.access == "full" else "with `-i access=full`"
            raise RuntimeError(
                f"The agent was refused `{'`, `'.join(work.denied)}` and got nowhere. Do that "
                f"yourself, or allow it {how}. The check: {problem}"
            )
        if result.weakened and not was_sent_back:
            was_sent_back = True
            most_attempts += 1  # That round is not counted.
        if attempt >= most_attempts:
            raise RuntimeError(f"`{inputs.check}` still fails after {attempt} attempts. {problem}")
        prompt = (
            f"{task}\n\nThe last attempt reported:\n{work.value}\n\n{changed}"
            f"`{inputs.check}` still fails. Fix the cause. {problem}"
        )


def author(prompt: str, title: str, inputs: Inputs) -> Agent:
    return Agent(
        prompt,
        title=title,
        external=inputs.model is not None,
        model=inputs.model,
        fallback=inputs.fallback,
        access=inputs.access,
    )
