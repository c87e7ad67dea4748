"""Turn a goal or a spec into a short list of tickets, for you to edit and `backlog` to do."""

from typing import Annotated

import msgspec

from creche import Agent, Context, TaskFailed
from creche.tickets import Ticket, require_new_list, write_tickets

HOW_TO_PLAN = """\
First read the project: its instructions for contributors, the code that the goal touches, and the
tests of that code. Change nothing. If the goal names a file, such as a spec, read that too.

How the tickets are used: each goes to a fresh agent, which sees only its own ticket, `context` and
the project's files, and has one conversation for it. Its work becomes one commit, once the
project's checks pass and a reviewer finds the ticket wholly met. Tickets run side by side, unless
`after` holds one back. A person reads and edits your list first.

- Give as few tickets as the goal needs: one for a small goal, and seldom more than 8.
  Leave out what the project has already, and what the goal does not ask for.
- A ticket is one change of behaviour, of a few hundred lines at most, with its own tests and
  documentation. Make none only for tests, for research, or for what needs a person or the network.
  One may add a dependency. The checks must pass after each one, without those that follow it.
- `title` is one imperative line, of under 70 characters.
- `body` says in a few sentences what to change and where. Name real files and functions. Spell out
  any new name that two tickets share, in both. Name no ticket by number, and write no code.
- `done_when` has 1 to 5 things that a test or a reviewer could observe, with example values. If
  existing tests must change, say which and why, or that change will be refused.
- `after` has the numbers, from 1, of earlier tickets that it builds on, or whose lines it edits.
- `context` is what holds for every ticket: the goal in a sentence or two, then each of its
  constraints and non-goals, in its own words. Make no ticket of those.
- `questions` has up to 3 choices that the goal and the project leave open, and that change what is
  built. Usually there is none. Give each with the answer that you have `assumed`, as a sentence
  that stands alone, and plan by that answer.
- If nothing is left to do, or this is no goal, give no tickets, and say why in `context`."""


class Inputs(msgspec.Struct):
    goal: Annotated[str, msgspec.Meta(pattern=r"\S")]  # A paragraph, or the text of a spec.
    tickets: str = "TODO.md"  # The Markdown file to write. It must not exist.
    check: str | None = None  # The command that will judge each ticket.
    instructions: str | None = None  # What every change must keep to.
    questions: Annotated[int, msgspec.Meta(ge=0, le=3)] = 3  # The most that you are asked.
    model: str | dict[str, str] | None = None  # The planner's: for any agent, or by agent.


# These three have no defaults or constraints, so that a model's API can enforce their schema.
class Planned(msgspec.Struct):
    title: str
    body: str
    done_when: list[str]
    after: list[int]


class Question(msgspec.Struct):
    question: str
    assumed: str


class Plan(msgspec.Struct):
    context: str
    tickets: list[Planned]
    questions: list[Question]


class Outcome(msgspec.Struct):
    summary: str
    tickets: str  # The file that was written.


async def process(inputs: Inputs, ctx: Context) -> Outcome:
    with ctx.preflight():
        await ctx.step(require_new_list, inputs.tickets)
        await ctx.require_agents(Agent("Any plan", external=True, access="read"))
    plan = await planned(prompt_for(inputs), "Plan", inputs, ctx)
    if corrections := await corrections_to(plan.questions[: inputs.questions], ctx):
        plan = await corrected(plan, corrections, inputs, ctx)

    tickets = tickets_of(plan, ctx)
    assumptions = [f"Assumed: {question.assumed}" for question in plan.questions]
    context = "\n\n".join([plan.context, *assumptions])
    try:
        path = await ctx.step(write_tickets, inputs.tickets, tickets, context)
    except TaskFailed as error:
        remedy = f"Mend that, and `creche fork {ctx.run_id}` writes it without paying again."
        raise RuntimeError(f"The plan could not be written: {error}\n{remedy}") from None
    if path != inputs.tickets:
        ctx.warn(f"{inputs.tickets} has appeared meanwhile, so the plan is in {path}.")
    titles = [f"- {ticket.id}: {ticket.title}" for ticket in tickets]
    return Outcome("\n".join([f"The plan is in {path}:", *titles, *assumptions]), path)


def prompt_for(inputs: Inputs) -> str:
    parts = [f"Split this goal into tickets.\n\n<goal>\n{inputs.goal}\n</goal>", HOW_TO_PLAN]
    if inputs.check:
        parts.append(f"The project's checks are `{inputs.check}`. No ticket need say so.")
    if inputs.instructions:
        parts.append(f"Every author is told this already: {inputs.instructions}")
    return "\n\n".join(parts)


async def planned(prompt: str, title: str, inputs: Inputs, ctx: Context) -> Plan:
    task = Agent(prompt, title=title, output=Plan, external=True, access="read", model=inputs.model)
    plan = await ctx.task(task)
    if not plan.tickets:
        raise TaskFailed(f"The planner gave no tickets. {plan.context}")
    return plan


async def corrections_to(questions: list[Question], ctx: Context) -> dict[str, str]:
    """The person's answers by question, where they differ from what the plan assumes."""
    corrections = {}
    for each in questions:
        text = f"{each.question}\nThe plan assumes: {each.assumed}\nApprove that, or say otherwise."
        answer = await ctx.breakpoint(text, required=False)
        if answer.feedback or not answer.approved:
            corrections[each.question] = answer.feedback or f"Not this: {each.assumed}"
    return corrections


async def corrected(plan: Plan, corrections: dict[str, str], inputs: Inputs, ctx: Context) -> Plan:
    """The plan, made again with the person's answers. If that fails, the first is kept."""
    answers = "\n".join(f"- {question} {answer}" for question, answer in corrections.items())
    prompt = (
        f"{prompt_for(inputs)}\n\nYou have given this plan:\n{msgspec.json.encode(plan).decode()}"
        f"\n\nThe person corrects it:\n{answers}\n\n"
        "Give the whole plan again, with their answers in `context`. They are asked no more."
    )
    try:
        return await planned(prompt, "Plan again", inputs, ctx)
    except TaskFailed as error:
        ctx.warn(f"The tickets do not reflect your answers, so edit them. {error}")
        context = f"{plan.context}\n\nThese answers came later, and outrank the tickets:\n{answers}"
        still_assumed = [each for each in plan.questions if each.question not in corrections]
        return Plan(context, plan.tickets, still_assumed)


def tickets_of(plan: Plan, ctx: Context) -> list[Ticket]:
    """The plan's tickets. It has been paid for, so a flaw is only named, for the person to mend."""
    tickets: dict[str, Ticket] = {}  # By digest, since a list may have the same words only once.
    ids: dict[int, str] = {}
    for number, each in enumerate(plan.tickets, 1):
        name = f"T{number}"
        title = each.title.strip() or f"Part {number} of the goal"
        after = dict.fromkeys(ids[other] for other in each.after if other in ids)
        if not ids.keys() >= set(each.after):
            ctx.warn(f"{name} was to come after a ticket that is not above it. Check its order.")
        if not each.done_when:
            ctx.warn(f"{name} does not say when it is done. Add that.")
        criteria = "\n".join(f"- {criterion}" for criterion in each.done_when)
        body = f"{each.body}\n\nDone when:\n{criteria}" if criteria else each.body
        ticket = Ticket(name, title, body, tuple(after))
        ids[number] = tickets.setdefault(ticket.digest, ticket).id
    return list(tickets.values())
