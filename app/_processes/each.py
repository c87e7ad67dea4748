"""Do one task for each of many files or items, a few at a time, and sum up the failures."""

import glob
import os
from typing import Annotated, Literal

import msgspec

from creche import Agent, BudgetExceeded, Context, TaskFailed

USUAL = "tests, fixtures, test and lint configuration, and the files that the check names"
MOST_CHARACTERS = 1_500_000  # Of all answers and reasons together, which must fit in one result.


class Inputs(msgspec.Struct):
    task: str  # What to do. `{item}` stands for the file or item.
    files: str | None = None  # A pattern, such as "src/**/*.py".
    items: list[str] = []  # Anything else, such as names or tickets.
    check: str | None = None  # A command that must pass after each, with the item in $ITEM.
    agent: str | None = None  # An agent's name. By default, the host does them.
    limit: Annotated[int, msgspec.Meta(ge=1)] = 4  # How many at once.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 1  # The most attempts at each item's check.
    protect: list[str] | None = None  # Patterns. By default, tests and their configuration.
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
    files = await ctx.step(matching, inputs.files) if inputs.files else []
    if not (items := list(dict.fromkeys(inputs.items + files))):
        raise ValueError("there is nothing to do: give `items`, or `files` that match something")
    start = await ctx.checkpoint()
    template = inputs.task if "{item}" in inputs.task else inputs.task + "\n\nDo it for: {item}"
    rules = f"\n\n`{inputs.check}` must then pass, with the item in $ITEM." if inputs.check else ""
    if rules and start and inputs.protect != []:
        protected = ", ".join(inputs.protect or [USUAL])
        rules += f" You may add tests, but it must also pass with these as they were: {protected}."
    answers: dict[str, str] = {}
    failed: dict[str, str] = {}
    accepted: set[str] = set()  # The protected paths whose changes a person has accepted.

    async def work_on(item: str) -> str:
        """Gives the agent's answer, or raises TaskFailed."""
        task = template.replace("{item}", item) + rules
        prompt = task
        attempt = 0
        most_attempts = inputs.rounds
        was_sent_back = False  # For changing tests.
        refused: set[str] = set()
        while True:
            work = await ctx.task(author(prompt, item, inputs), detailed=True)
            attempt += 1
            if not inputs.check:
                return str(work.value)
            title = f"{inputs.check.strip().splitlines()[0]} for {item}"
            result = await ctx.check(
                inputs.check, since=start, protect=inputs.protect, env={"ITEM": item}, title=title
            )
            problem = f"`{inputs.check}` fails. {result.feedback}"
            if result.ok:
                return str(work.value)
            # An answer is for one item alone, since another's change may be among those shown.
            is_disputed = was_sent_back or not accepted.isdisjoint(result.protected)
            if result.weakened and is_disputed and start:
                changes = await start.changes()
                question = f"Accept the changed tests, for {item}?\n\n{result.feedback}"
                said = await ctx.breakpoint(question, by="person", required=False, changes=changes)
                if not said.approved:
                    raise TaskFailed(f"the changed tests were rejected. {said.feedback or problem}")
                ctx.warn(f"For {item}, a person accepted changes to {', '.join(result.protected)}.")
                accepted.update(result.protected)  # No agent is sent back to undo them.
                return str(work.value)
            if result.weakened and not was_sent_back:
                was_sent_back = True
                most_attempts += 1  # That round is not counted.
            # Other items change files too, so only the same refusal shows that one is stuck.
            if again := refused.intersection(work.denied):
                how = "in its settings" if inputs.access == "full" else "with `-i access=full`"
                remedy = f"Do that yourself, or allow it {how}"
                raise TaskFailed(f"refused `{'`, `'.join(sorted(again))}`. {remedy}. {problem}")
            if attempt >= most_attempts:
                raise TaskFailed(problem)
            refused = set(work.denied)
            prompt = f"{task}\n\nThe last attempt reported:\n{work.value}\n\nFix this. {problem}"

    async def do(item: str) -> None:
        try:
            answers[item] = end_of(await work_on(item), MOST_CHARACTERS // len(items))
        except TaskFailed as error:
            reason = "the budget was spent" if isinstance(error, BudgetExceeded) else str(error)
            failed[item] = end_of(reason, MOST_CHARACTERS // len(items))
            ctx.warn(f"{item} failed: {end_of(reason, 500)}", retry=True)

    await ctx.parallel(*map(do, items), limit=inputs.limit)
    if not answers:
        raise RuntimeError(f"every item failed. The first, {items[0]}: {failed[items[0]]}")
    lines = [f"{len(answers)} of {len(items)} items are done."]
    if inputs.check:
        lines.append(f"`{inputs.check}` passed for each of those.")
    if start:
        lines.append((await start.changes()).summary)
    if failed:
        lines.append("`creche fork` tries the others again.")
    in_order = {item: answers[item] for item in items if item in answers}
    return Summary(len(answers), failed, in_order, "\n".join(lines))


def author(prompt: str, title: str, inputs: Inputs) -> Agent:
    return Agent(
        prompt,
        title=title,
        external=inputs.model is not None,
        adapter=inputs.agent,
        model=inputs.model,
        fallback=inputs.fallback,
        access=inputs.access,
    )


def end_of(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 4]} [… `creche events` has the rest …] {text[-limit * 3 // 4 :]}"
