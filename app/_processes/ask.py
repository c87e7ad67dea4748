"""Put one question to one or more agents at once, read-only."""

from typing import Annotated

import msgspec

from creche import Agent, Context, TaskFailed

WAIT_S = 60  # For a usage limit or an outage. Somebody is waiting for the answer.


class Inputs(msgspec.Struct):
    agents: Annotated[list[str], msgspec.Meta(min_length=1)]  # Whom to ask.
    prompt: str  # The question.
    thread: str | None = None  # A name, or an earlier run's id, under which to go on talking.


class Answers(msgspec.Struct):
    answers: dict[str, str]  # By agent.
    failed: dict[str, str]  # The agents that gave none, and why.


async def process(inputs: Inputs, ctx: Context) -> Answers:
    answers: dict[str, str] = {}
    failed: dict[str, str] = {}

    async def ask(name: str) -> None:
        thread = name if inputs.thread else None
        task = Agent(inputs.prompt, adapter=name, access="read", thread=thread, wait=WAIT_S)
        try:
            answers[name] = await ctx.task(task)
        except TaskFailed as error:
            failed[name] = str(error)
            ctx.warn(f"{name} gave no answer: {error}", retry=True)

    await ctx.parallel(*map(ask, dict.fromkeys(inputs.agents)))
    if not answers:
        raise RuntimeError(" ".join(failed.values()))
    return Answers({name: answers[name] for name in inputs.agents if name in answers}, failed)
