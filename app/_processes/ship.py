"""Plan a change, get it approved, build it, pass the tests, and have another agent review it."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from creche import Agent, Changes, CheckResult, Context, Rejected, TaskFailed, TaskResult

USUAL = "tests, fixtures, test and lint configuration, and the files that the check names"
UNCHANGED = "No file has changed, so there is nothing to review."


class Inputs(msgspec.Struct):
    goal: str  # The change to make.
    check: str  # The command that runs the tests.
    reviewer: str | None = None  # An agent's name. By default, another than the author.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 5  # The most plans, and the most rounds of fixes.
    protect: list[str] | None = None  # Patterns. By default, tests and their configuration.
    access: Literal["edit", "full"] = "edit"  # What an author other than the host may do.
    model: str | None = None  # The author's. With this, the author is another agent than the host.
    fallback: list[str] = []  # The agents to go to if the author or the reviewer is unavailable.


class Review(msgspec.Struct):
    approved: bool
    findings: list[str]


class Shipped(Review):
    summary: str


async def process(inputs: Inputs, ctx: Context) -> Shipped:
    start = await ctx.checkpoint()
    since = start  # What the guard compares the tests with.
    plan = await agree_on_plan(inputs, ctx)
    task = f"The goal is: {inputs.goal}\n\nDo not commit. `{inputs.check}` must pass."
    if start and inputs.protect != []:
        protected = ", ".join(inputs.protect or [USUAL])
        task += f" You may add tests, but it must also pass with these as they were: {protected}."
    task += f"\n\nCarry out this plan.\n\n{plan}"
    prompt = task
    problem: str | None = None
    done = 0
    most_rounds = inputs.rounds
    was_sent_back = False  # For changing tests.
    refused: set[str] = set()
    authored: set[str] = set()  # A check may write files too, and those alone are no change.
    while done < most_rounds:
        before = await ctx.checkpoint() if start and done else start
        agent = replace(author(prompt, "Fix" if done else "Implement", inputs), may_ask=True)
        work = await ctx.task(agent, detailed=True)
        done += 1
        if work.told:  # It holds for later rounds, and for the reviewer.
            added = "".join(f"\n\nThe person has added this. {words}" for words in work.told)
            task += added
            inputs = replace(inputs, goal=inputs.goal + added)
        written = {file.path for file in (await before.changes()).files} if before else set()
        authored |= written
        if before:
            is_stuck = bool(work.denied) and not written
        else:  # Outside git, the only sign of a round that got nowhere is the same refusal again.
            is_stuck = not refused.isdisjoint(work.denied)
        refused = set(work.denied)
        tests = await ctx.check(inputs.check, since=since, protect=inputs.protect)
        changes = await start.changes() if start else None
        changed = f"{changes.summary}\n" if changes else ""
        is_last = done >= most_rounds  # Then a person's feedback leads nowhere.
        last_problem = problem
        problem = None if tests.ok else f"`{inputs.check}` fails. {tests.feedback}"
        if tests.weakened and was_sent_back:
            problem = await put_to_person(tests, changes, is_last, ctx)
            if not problem:
                since = await ctx.checkpoint()  # They are not asked about these changes again.
        elif tests.weakened:
            was_sent_back = True
            most_rounds += 1  # That round is not counted.
        if not problem and changes and authored.isdisjoint(f.path for f in changes.files):
            problem = UNCHANGED
        if not problem:
            review, reviewer = await get_review(work, changes, is_last, inputs, ctx)
            if review.approved:
                summary = f"{changed}`{inputs.check}` passed, and {reviewer} approved the change."
                return Shipped(approved=True, findings=review.findings, summary=summary)
            problem = "A reviewer found:\n" + "\n".join(f"- {item}" for item in review.findings)
        if is_stuck and not tests.weakened:
            how = "in the agent's settings" if inputs.access == "full" else "with `-i access=full`"
            raise RuntimeError(
                f"Not shipped: the agent was refused `{'`, `'.join(work.denied)}` and got nowhere. "
                f"Do that yourself, or allow it {how}. {problem}"
            )
        if problem == UNCHANGED and last_problem == UNCHANGED:
            break
        prompt = f"{task}\n\nThe last round reported:\n{work.value}\n\n{changed}Fix this. {problem}"
    raise RuntimeError(f"not shipped after {done} rounds. {problem}")


def author(prompt: str, title: str, inputs: Inputs) -> Agent:
    return Agent(
        prompt,
        title=title,
        external=inputs.model is not None,
        model=inputs.model,
        fallback=inputs.fallback,
        access=inputs.access,
    )


async def agree_on_plan(inputs: Inputs, ctx: Context) -> str:
    prompt = f"Plan this change in a few steps. Change no file yet.\n\n{inputs.goal}"
    for left in reversed(range(inputs.rounds)):
        access = "edit" if ctx.host and not inputs.model else "read"  # A host has no other.
        plan: str = await ctx.task(replace(author(prompt, "Plan", inputs), access=access))
        otherwise = "Reject it with feedback to get another." if left else "To reject ends the run."
        question = f"Go ahead with this plan?\n\n{plan}\n\n{otherwise}"
        try:
            answer = await ctx.breakpoint(
                question, by="person", required="feedback" if left else True
            )
        except Rejected:
            break
        if answer.approved:
            return plan + (f"\n\nThe person adds: {answer.feedback}" if answer.feedback else "")
        prompt += f"\n\nThis plan was rejected:\n{plan}\n\nThe person said: {answer.feedback}"
    raise Rejected("no plan was approved")


async def put_to_person(
    tests: CheckResult, changes: Changes | None, is_last: bool, ctx: Context
) -> str | None:
    """Ask a person about the changed tests. Gives their objection, or None if they accept."""
    question = f"Accept the changed tests?\n\n{tests.feedback}"
    try:
        answer = await ctx.breakpoint(
            question, by="person", required=True if is_last else "feedback", changes=changes
        )
    except Rejected:
        raise Rejected("the changed tests were not accepted") from None
    if answer.approved:
        ctx.warn(f"A person accepted changes to {', '.join(tests.protected)}.")
        return None
    return f"The person rejected the changed tests: {answer.feedback}\n\n{tests.feedback}"


async def get_review(
    work: TaskResult[Any], changes: Changes | None, is_last: bool, inputs: Inputs, ctx: Context
) -> tuple[Review, str]:
    """The review, and whose it is."""
    reviewer = inputs.reviewer
    writer = work.adapter
    if writer and not reviewer:  # When the host is the author, Creche prefers another by itself.
        usable = (agent.name for agent in (await ctx.agents()).agents if agent.usable)
        reviewer = next((name for name in usable if name != writer), writer)
    no_diff = f"There is no diff outside git, so read the files. The author says:\n{work.value}"
    prompt = (
        f"Review this change, which should do this: {inputs.goal}\n"
        f"Approve it unless it has a real defect.\n\n{changes.diff if changes else no_diff}"
    )
    task = Agent(
        prompt,
        title="Review",
        external=True,
        adapter=reviewer,
        access="read",
        output=Review,
        fallback=[name for name in inputs.fallback if name != "host"],  # It cannot be read-only.
    )
    try:
        review = await ctx.task(task, detailed=True)
    except TaskFailed as error:
        question = f"No agent could review the change. Do you approve it yourself?\n\n{error}"
        try:
            answer = await ctx.breakpoint(
                question, by="person", required=True if is_last else "feedback", changes=changes
            )
        except Rejected:
            raise Rejected("the change was not approved") from None
        return Review(answer.approved, [answer.feedback] if answer.feedback else []), "a person"
    is_self_review = writer is not None and review.adapter == writer
    was_asked_for = reviewer == writer
    if review.value.approved and is_self_review and not was_asked_for:
        ctx.warn(f"{writer} reviewed its own change, since the reviewer was unavailable.")
    if review.value.approved and not changes:
        ctx.warn("The reviewer was given no diff, since this is not a git repository.")
    elif review.value.approved and changes and changes.omitted:
        ctx.warn(f"The reviewer's diff was too long, and left out {', '.join(changes.omitted)}.")
    return review.value, review.adapter or "an agent"
