"""Work through tickets side by side, and land each on one branch once it passes and is reviewed."""

import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from creche import Agent, BudgetExceeded, Checkpoint, Context, Rejected, Shell, TaskFailed, Worktree
from creche.tickets import Ticket, find_landed, find_progress, read_tickets

USUAL = "tests, fixtures, test and lint configuration, and the files that the check names"


class Inputs(msgspec.Struct):
    tickets: str  # A Markdown list, a folder of Markdown files, or a JSON list.
    check: str  # The command that runs the tests.
    setup: str | None = None  # A command that readies a worktree, such as "npm ci".
    protect: list[str] | None = None  # Patterns. By default, tests and their configuration.
    agents: list[str] = []  # They take the tickets in turn. By default, the default agent.
    reviewer: str | None = None  # By default, another agent than each ticket's author.
    limit: Annotated[int, msgspec.Meta(ge=1)] = 4  # How many tickets are worked on at once.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 3  # The most for a ticket, and again to land it.
    branch: str | None = None  # By default, `creche/` and the run's id.
    finish: str | None = None  # A command for the end, with $CRECHE_BRANCH and $CRECHE_RUN_ID.
    access: Literal["edit", "full"] = "edit"  # What the authors may do.
    model: str | dict[str, str] | None = None  # The authors': for all of them, or by agent.
    fallback: list[str] = []  # The agents to go to if one is unavailable.


class Review(msgspec.Struct):
    approved: bool
    findings: list[str]


class Result(msgspec.Struct):
    id: str
    title: str
    status: Literal["merged", "failed", "blocked", "declined"]
    commit: str | None = None
    reason: str = ""


class Outcome(msgspec.Struct):
    summary: str
    branch: str
    tickets: list[Result]


async def process(inputs: Inputs, ctx: Context) -> Outcome:
    # The branch says what is done, so a fork begins again, and sees what you have edited.
    ctx.log(f"Reading {inputs.tickets}.", retry=True)
    found = await ctx.step(read_tickets, inputs.tickets)
    if found.ignored:
        ctx.warn(f"These are not taken for tickets: {'; '.join(found.ignored)}")
    tickets = found.tickets
    earlier = await ctx.step(find_progress, found, inputs.branch)
    branch = earlier.branch or inputs.branch or f"creche/{ctx.run_id}"
    results = {
        t.id: Result(t.id, t.title, "merged", earlier.commits[t.id], "An earlier run landed it.")
        for t in tickets
        if t.id in earlier.commits
    }
    left = [ticket for ticket in tickets if ticket.id not in results]
    if not (left or earlier.branch):
        return Outcome(
            "No ticket is left to do, so no branch was made.", branch, [*results.values()]
        )
    if left and earlier.behind:
        ctx.warn(f"{branch} lacks {earlier.behind} of your commits, so the tickets do too.")
    ctx.log(f"{len(left)} of {len(tickets)} open tickets are left to land on {branch}.")
    usable = await check_before_paying(inputs, earlier.tip, ctx) if left else []
    if not earlier.branch:
        await (await ctx.worktree(base=earlier.tip, branch=branch)).remove()
    authors = itertools.cycle(inputs.agents or [None])
    waiting = {
        ticket.id: Job(
            ticket=ticket,
            author=next(authors),
            usable=usable,
            branch=branch,
            start=earlier.tip,
            inputs=inputs,
            ctx=ctx,
        )
        for ticket in left
    }
    is_budget_spent = False

    async def start_those_ready() -> None:
        ready = [job for job in waiting.values() if results.keys() >= set(job.ticket.after)]
        await ctx.parallel(*[do(waiting.pop(job.ticket.id)) for job in ready])

    def on_budget_spent() -> None:
        nonlocal is_budget_spent
        is_budget_spent = True

    async def do(job: Job) -> None:
        ticket = job.ticket
        if missing := [name for name in ticket.after if results[name].status != "merged"]:
            result = job.result("blocked", f"It comes after {', '.join(missing)}, which is not in.")
        else:
            async with ctx.slot("tickets", inputs.limit):
                if is_budget_spent:
                    result = job.result("blocked", "The budget was spent.")
                else:
                    result = await job.run(on_budget_spent)
        results[ticket.id] = result
        if result.commit:
            ctx.log(f'{ticket.id} is merged, as {result.commit:.12}: "{ticket.title}"')
        else:
            ctx.warn(f'{ticket.id} {result.status}: "{ticket.title}". {result.reason}', retry=True)
        await start_those_ready()

    await start_those_ready()
    counts = Counter(result.status for result in results.values())
    lines = [f"{counts['merged']} of {len(tickets)} tickets are merged into {branch}."]
    if counts["merged"] > len(earlier.commits):
        lines.append(f"Each was reviewed, and `{inputs.check}` passed on the files of its commit.")
    if others := [f"{count} {status}" for status, count in counts.items() if status != "merged"]:
        lines.append(f"Of the others: {', '.join(others)}. Run it again to try those.")
    if inputs.finish and counts["merged"]:  # As a cleanup, so that its report has the outcome.
        env = {"CRECHE_BRANCH": branch, "CRECHE_RUN_ID": ctx.run_id}
        ctx.on_cleanup(Shell(inputs.finish, title="Finish", env=env, timeout=1800))
    elif inputs.finish:
        lines.append("`finish` did not run, since nothing is merged.")
    return Outcome("\n".join(lines), branch, [results[ticket.id] for ticket in tickets])


async def check_before_paying(inputs: Inputs, commit: str, ctx: Context) -> list[str]:
    """Make sure that the check passes and the agents can work. Gives the usable agents."""
    worktree = await ctx.worktree(base=commit, setup=inputs.setup)
    result = await ctx.check(inputs.check, protect=[], cwd=worktree.path, title="Check the start")
    if not result.ok:
        raise RuntimeError(
            f"`{inputs.check}` fails before any work, so no agent was started. It runs in a copy "
            f"of {commit:.12}, which lacks what is uncommitted or ignored: activate your "
            f"virtualenv, or give a `setup`. {result.feedback}"
        )
    await worktree.remove()
    found = (await ctx.agents()).agents
    usable = [agent.name for agent in found if agent.usable or agent.probe_status == "timeout"]
    for name in filter(None, [*inputs.agents, inputs.reviewer]):
        if name not in usable and not (inputs.fallback and name in [a.name for a in found]):
            raise RuntimeError(f"`{name}` is not among the usable agents: see `creche agents`")
    if not usable:
        raise RuntimeError("no agent is usable: see `creche agents`")
    return [name for name in dict.fromkeys([*inputs.agents, *usable]) if name in usable]


@dataclass
class Job:
    """One ticket, from its worktree to its commit."""

    ticket: Ticket
    author: str | None
    usable: list[str]
    branch: str
    start: str  # The branch's last commit before this run.
    inputs: Inputs
    ctx: Context
    worktree: Worktree = field(init=False)
    since: Checkpoint = field(init=False)  # What the work rests on.
    rounds_left: int = 0
    is_reviewed: bool = False  # Since the last round.
    was_sent_back: bool = False  # For changing tests.
    accepted: Checkpoint | None = None  # The files, when the person accepted changed tests.
    told: str = ""  # What the person has added to the ticket.
    writer: str | None = None  # The agent that did the last round,
    report: str = ""  # and what it said.

    async def run(self, on_budget_spent: Callable[[], None]) -> Result:
        ctx = self.ctx
        ticket = self.ticket
        worktree = None
        try:
            name = ticket.id if re.fullmatch(r"[\w-]{1,100}", ticket.id) else ticket.digest
            backup = f"creche/{ctx.run_id}-{name}"
            worktree = await ctx.worktree(self.branch, setup=self.inputs.setup, backup=backup)
            self.worktree = worktree
            self.since = await self.checkpoint()
            await self.implement()
            async with ctx.slot("landing"):
                result = Result(ticket.id, ticket.title, "merged", await self.land())
        except Rejected as rejection:
            result = self.result("declined", str(rejection))
        except TaskFailed as error:
            if isinstance(error, BudgetExceeded):
                on_budget_spent()
            result = self.result("failed", str(error))
        try:
            kept = await worktree.remove() if worktree else None
            if kept and not result.commit:
                result.reason += f"\nIts work is on the branch {kept}."
        except TaskFailed as error:
            result.reason += f"\nIts worktree stays: {error}"
        return result

    async def implement(self) -> None:
        self.rounds_left = self.inputs.rounds
        await self.work("Implement")
        while problem := await self.check("Check") or await self.review():
            await self.work("Fix", problem)

    async def land(self) -> str:
        self.rounds_left = self.inputs.rounds
        new_commits = f"{self.start}..refs/heads/{self.branch}"
        while True:
            title, problem = await self.update()
            if landed := await self.ctx.step(find_landed, [self.ticket], new_commits):
                return str(landed[self.ticket.id])  # By another run, meanwhile.
            if not problem and (failure := await self.check("Check what lands")):
                problem = f"With the latest commits, and without what git ignores: {failure}"
            if not (problem or self.is_reviewed):
                problem = await self.review()
            try:
                message = self.ticket.commit_message
                if not problem and (commit := await self.worktree.land(self.branch, message)):
                    return commit
            except TaskFailed as error:  # As when they have checked the branch out to read it.
                problem = await self.ask(f"It cannot land. Try again?\n\n{error}")
            if problem:
                await self.work(title, problem)

    async def update(self) -> tuple[str, str | None]:
        """Merge the branch in. Gives a title for a round of fixes, and what is left to fix."""
        try:
            self.since, conflicts = await self.worktree.update(self.branch)
        except TaskFailed as error:
            return "Fix", str(error)
        if not conflicts:
            return "Fix", None
        return "Resolve conflicts", (
            "Other tickets have landed, and their changes are merged into your files. These "
            f"conflict: {', '.join(conflicts)}. Edit them so that both sides' work stays, and no "
            "conflict marker does. A file with no markers is binary, or one side has deleted it: "
            "decide what should stand. Do not use git for it."
        )

    async def work(self, title: str, problem: str | None = None) -> None:
        if not self.rounds_left:
            raise TaskFailed(f"It has used up its rounds. {problem}")
        self.rounds_left -= 1
        self.is_reviewed = False
        inputs = self.inputs
        prompt = f"{self.ticket.text}{self.told}\n\nDo not commit. `{inputs.check}` must pass."
        if inputs.protect != []:
            kept = ", ".join(inputs.protect or [USUAL])
            prompt += f" You may add tests, but it must also pass with these as they were: {kept}."
        if problem:
            prompt += f"\n\nThe last round reported:\n{self.report}\n\nFix this. {problem}"
        model = inputs.model
        if isinstance(model, dict):
            model = model.get(self.author or "")
        task = self.agent(prompt, title, self.author)
        task = replace(task, access=inputs.access, model=model, may_ask=True)
        done = await self.ctx.task(task, detailed=True)
        self.report = done.value
        self.writer = done.adapter
        self.told += "".join(f"\n\nThe person has added this. {words}" for words in done.told)

    async def check(self, title: str) -> str | None:
        """Run the check, and give what is left to fix. What the check writes is taken back."""
        inputs = self.inputs
        files = await self.checkpoint()
        result = await self.ctx.check(
            inputs.check,
            since=self.since,
            protect=inputs.protect,
            cwd=self.worktree.path,
            title=f"{self.ticket.id}: {title}",
        )
        await self.worktree.restore(files)
        if not result.weakened:
            return None if result.ok else f"`{inputs.check}` fails. {result.feedback}"
        if self.accepted:
            changed = {file.path for file in (await self.accepted.changes(to=files)).files}
            if changed.isdisjoint(result.protected):
                return None
        if not self.was_sent_back:  # Once, in a round that is not counted.
            self.was_sent_back = True
            self.rounds_left += 1
            return result.feedback
        if objection := await self.ask(f"Accept the changed tests?\n\n{result.feedback}"):
            return f"The person rejected the changed tests: {objection}\n\n{result.feedback}"
        tests = ", ".join(result.protected)
        self.ctx.warn(f"For {self.ticket.id}, a person accepted changes to {tests}.")
        self.accepted = files
        return None

    async def review(self) -> str | None:
        """Have the change reviewed, and give what is left to fix."""
        name = self.ticket.id
        changes = await self.since.changes()
        self.is_reviewed = True
        if not changes.files:
            return f"No file has changed. The agent said: {self.report}"
        other = next((agent for agent in self.usable if agent != self.writer), self.writer)
        prompt = (
            f"Review this change, which should do this: {self.ticket.text}{self.told}\n\n"
            f"Approve it unless it has a real defect.\n\n{changes.diff}"
        )
        task = self.agent(prompt, "Review", self.inputs.reviewer or other)
        try:
            review = await self.ctx.task(replace(task, access="read", output=Review), detailed=True)
        except BudgetExceeded:
            raise
        except TaskFailed as error:
            objection = await self.ask(f"No agent could review it. Do you approve it?\n\n{error}")
            return f"The person reviewed it, and says: {objection}" if objection else None
        if not review.value.approved:
            return "A reviewer found:\n" + "\n".join(f"- {item}" for item in review.value.findings)
        is_self_review = review.adapter == self.writer
        was_asked_for = self.writer == self.inputs.reviewer
        if is_self_review and not was_asked_for:
            self.ctx.warn(f"{self.writer} reviewed its own work, since no other agent could.")
        if changes.omitted:
            self.ctx.warn(f"For {name}, the reviewer's diff left out {', '.join(changes.omitted)}.")
        return None

    async def ask(self, question: str) -> str | None:
        """Ask the person. Gives their objection, or None if they approve."""
        text = (
            f'{self.ticket.id}, "{self.ticket.title}": {question}\n\n'
            "Reject with feedback to have it fixed, or without to decline the ticket."
        )
        changes = await self.since.changes()
        answer = await self.ctx.breakpoint(text, by="person", required=False, changes=changes)
        if answer.approved:
            return None
        if not answer.feedback:
            raise Rejected(f'A person said no to "{question.splitlines()[0]}"')
        self.rounds_left += 1  # The round that they ask for is not counted.
        return answer.feedback

    def agent(self, prompt: str, title: str, name: str | None) -> Agent:
        task = Agent(prompt, title=f"{self.ticket.id}: {title}", external=True, adapter=name)
        return replace(task, cwd=self.worktree.path, fallback=self.inputs.fallback)

    async def checkpoint(self) -> Checkpoint:
        if not (files := await self.ctx.checkpoint(self.worktree.path)):
            raise TaskFailed(f"{self.worktree.path} is no longer in a git repository.")
        return files

    def result(self, status: Literal["failed", "blocked", "declined"], reason: str) -> Result:
        if len(reason) > 2000:
            reason = f"{reason[:600]} [… `creche events` has the rest …] {reason[-1200:]}"
        return Result(self.ticket.id, self.ticket.title, status, None, reason)
