"""Work through tickets side by side, and land each on one branch once it passes and is reviewed."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec

from creche import Agent, BudgetExceeded, Context, Rejected, Shell, TaskFailed
from creche.tickets import Ticket, find_landed, find_progress, is_same_list
from creche.work import Baseline, Described, Fixed, Gate, Hooked, Passes, Reviewed, Work, land
from creche.work.schedule import Lineup, Result, Schedule

MOST_CHARACTERS = 2000  # Of each text in the outcome. The report has them whole.
MOST_RECALLED = 20  # Of the tickets that have landed, for the author of the next.


class Inputs(msgspec.Struct):
    check: str  # The command that runs the tests.
    tickets: str = "TODO.md"  # A list in Markdown, JSON, YAML or CSV, or a folder of tickets.
    setup: str | None = None  # A command that readies a worktree, such as "npm ci".
    lock: str | None = None  # A command that makes lock files again, such as "uv lock".
    fix: str | None = None  # A command whose edits are kept before each check: a formatter.
    instructions: str | None = None  # What every change must keep to.
    hooks: bool = True  # Whether the repository's commit hooks run, and may object or edit.
    signoff: bool = False  # Whether each commit has your `Signed-off-by`.
    protect: list[str] | None = None  # Patterns to guard besides the usual, or with `!` to exempt.
    junit: str | None = None  # The XML reports that the check writes, such as "reports/*.xml".
    agents: list[str] = []  # They take the tickets in turn. By default, the default agent.
    reviewer: str | None = None  # By default, another agent than each ticket's author.
    limit: Annotated[int, msgspec.Meta(ge=1)] = 4  # How many tickets are worked on at once.
    rounds: Annotated[int, msgspec.Meta(ge=1)] = 3  # The most for a ticket, and again to land it.
    branch: str | None = None  # By default, `creche/` and the run's id.
    finish: str | None = None  # A command for the end, with $CRECHE_BRANCH and $CRECHE_RUN_ID.
    access: Literal["edit", "full"] = "edit"  # What the authors may do.
    model: str | dict[str, str] | None = None  # The authors': for all of them, or by agent.
    fallback: list[str] = []  # The agents to go to if one is unavailable.


class Outcome(msgspec.Struct):
    summary: str
    branch: str
    tickets: list[Result]


async def process(inputs: Inputs, ctx: Context) -> Outcome:
    schedule = Schedule(ctx, inputs.tickets, inputs.limit)
    lineup = schedule.lineup
    with ctx.preflight():
        # The branch says what is done, so a fork begins again, and sees what you have edited.
        ctx.log(f"Reading {inputs.tickets}.", retry=True)
        found = await schedule.read()
        await require_no_other_run(inputs, ctx)
        earlier = await ctx.step(find_progress, found, inputs.branch)
        branch = earlier.branch or inputs.branch or f"{earlier.prefix}{ctx.run_id}"
        lineup.follow(found, earlier.commits)
        left = len(lineup.pending)
        if not (left or earlier.branch):
            summary = "No ticket is left to do, so no branch was made."
            return Outcome(summary, branch, lineup.in_order())
        if left and earlier.behind:
            ctx.warn(f"{branch} lacks {earlier.behind} of your commits, so the tickets do too.")
        ctx.log(f"{left} of {len(found.tickets)} tickets are left to land on {branch}.")
        night = Night(inputs, ctx, branch, earlier.tip, lineup, earlier.prefix)
        if left:
            await night.check_the_start()
    if not earlier.branch:
        await (await ctx.worktree(base=earlier.tip, branch=branch)).remove()
    await schedule.work_through(branch, night.result_of)

    in_order = lineup.in_order()
    lines = night.sum_up(in_order)
    is_any_merged = any(result.commit for result in in_order)
    if inputs.finish and is_any_merged:  # As a cleanup, so that its report has the outcome.
        env = {"CRECHE_BRANCH": branch, "CRECHE_RUN_ID": ctx.run_id}
        ctx.on_cleanup(Shell(inputs.finish, title="Finish", env=env, timeout=1800))
    elif inputs.finish:
        lines.append("`finish` did not run, since nothing is merged.")
    return Outcome("\n".join(lines), branch, in_order)


async def require_no_other_run(inputs: Inputs, ctx: Context) -> None:
    """Refuse a list that an unfinished run has, unless this one is given a branch of its own."""
    for run_id, given in (await ctx.earlier_runs()).items():
        if inputs.branch and inputs.branch != given.get("branch"):
            continue
        if await ctx.step(is_same_list, inputs.tickets, given.get("tickets", "TODO.md")):
            raise RuntimeError(
                f"Run {run_id} has {inputs.tickets} already, and both would pay for its tickets. "
                f"To see where that run stands: `creche report {run_id}`. To start afresh, "
                f"`creche cancel {run_id}` first."
            )


@dataclass
class Night:
    """One run's work on the branch."""

    inputs: Inputs
    ctx: Context
    branch: str
    start: str  # The branch's last commit before this run.
    lineup: Lineup
    prefix: str  # How the names of Creche's own branches begin.
    failing: str = ""  # The names of the tests that failed before any work.
    usable: list[str] = field(default_factory=list)
    flaky: set[str] = field(default_factory=set)
    is_budget_spent: bool = False

    def __post_init__(self) -> None:
        self.authors = itertools.cycle(self.inputs.agents or [None])
        self.hooked = [Hooked(self.branch)] if self.inputs.hooks else []

    async def check_the_start(self) -> None:
        """Try all that the night will need, the quick things first."""
        inputs = self.inputs
        baseline = Baseline(self.ctx, self.start)
        authors: list[str | None] = [*inputs.agents] or [None]
        tasks = [self.author_task("Any ticket", name) for name in authors]
        if inputs.reviewer:
            tasks.append(Agent("Any review", adapter=inputs.reviewer, fallback=inputs.fallback))
        await baseline.try_landing(self.branch, signoff=inputs.signoff)
        await baseline.try_agents(*tasks)
        baseline.require_sound()
        await baseline.try_all(
            inputs.check,
            setup=inputs.setup,
            lock=inputs.lock,
            fix=inputs.fix,
            protect=inputs.protect,
            junit=inputs.junit,
            hooks_on=self.branch if inputs.hooks else None,
            signoff=inputs.signoff,
        )
        baseline.require_sound()
        usable = [agent.name for agent in (await self.ctx.agents()).agents if agent.usable]
        self.usable = [name for name in [*inputs.agents, *usable] if name in usable]
        self.flaky.update(baseline.tests.flaky)
        self.failing = ", ".join(baseline.tests.failed_before)
        if self.failing:
            warning = f"Only new failures count, as these fail already: {self.failing}."
            if baseline.result and baseline.result.exit_code:
                warning += " They fail the command, so its later stages may not run."
            self.ctx.warn(warning)

    async def result_of(self, ticket: Ticket) -> Result:
        """Have a ticket done in a worktree of its own."""
        if self.is_budget_spent:
            return Result(ticket.id, ticket.title, "blocked", reason="The budget was spent.")
        inputs = self.inputs
        author = next(self.authors)
        name = ticket.id if re.fullmatch(r"[\w-]{1,100}", ticket.id) else ticket.digest
        backup = f"{self.prefix}{self.ctx.run_id}-{name}"
        try:
            worktree = await self.ctx.worktree(
                self.branch, setup=inputs.setup, lock=inputs.lock, backup=backup
            )
        except TaskFailed as error:
            return Result(ticket.id, ticket.title, "failed", reason=short(str(error)))
        work = Work(
            self.ctx,
            self.author_task(ticket.text, author),
            inputs.rounds,
            name=ticket.id,
            instructions=inputs.instructions,
            context=self.lineup.listed.context_of(ticket),
            background=self.background(ticket),
            worktree=worktree,
        )
        result = await self.judged(ticket, work)
        try:
            if (kept := await worktree.remove()) and not result.commit:
                result.reason += f"\nIts work is on the branch {kept}."
        except TaskFailed as error:
            result.reason += f"\nIts worktree stays: {error}"
        return result

    def author_task(self, text: str, author: str | None) -> Agent[str]:
        return Agent(
            text,
            external=True,
            adapter=author,
            model=self.inputs.model,
            fallback=self.inputs.fallback,
            access=self.inputs.access,
            may_ask=True,
        )

    async def judged(self, ticket: Ticket, work: Work) -> Result:
        """Have a ticket done and landed, and give how that ended."""
        inputs = self.inputs
        passes = Passes(
            inputs.check,
            protect=inputs.protect,
            junit=inputs.junit,
            title=f"{ticket.id}: Check",
            allow_failing=bool(self.failing),
        )
        reviewed = Reviewed(inputs.reviewer, among=self.usable)
        try:
            described = await Described.of(
                work.require_worktree(),
                reference=ticket.reference,
                trailers=[ticket.trailer],
                signoff=inputs.signoff,
            )
            gates = [NotLanded(ticket, self), Fixed(inputs.fix), described, *self.hooked]
            commit = await land(work, [*gates, passes, reviewed], self.branch)
        except LandedMeanwhile as landed:
            reason = "Another run landed it meanwhile."
            work.end("unneeded", reason)
            return Result(ticket.id, ticket.title, "merged", landed.args[0], reason)
        except Rejected as rejection:
            return Result(ticket.id, ticket.title, "declined", reason=short(str(rejection)))
        except TaskFailed as error:
            self.is_budget_spent |= isinstance(error, BudgetExceeded)
            return Result(ticket.id, ticket.title, "failed", reason=short(str(error)))
        self.flaky |= work.flaky
        return Result(
            ticket.id,
            ticket.title,
            "merged" if commit else "unneeded",
            commit,
            reason="" if commit else "The author changed nothing, and the reviewer agreed.",
            proof=work.proof if commit else None,
            summary=short(work.account.summary),
            notes=[short(note) for note in work.last("review").notes],
        )

    def background(self, ticket: Ticket) -> str:
        """What a ticket's author should know of the night so far."""
        lines = ["Other agents do the other tickets, so keep to your own."]
        if self.failing:
            lines.append(f"These tests failed before any ticket was begun: {self.failing}.")
        results = self.lineup.results
        merged = (name for name in reversed(results) if results[name].commit)
        latest = list(itertools.islice(merged, MOST_RECALLED))
        if latest:
            lines.append("These tickets are done, and are in your files:")
        for name in dict.fromkeys([*ticket.after, *reversed(latest)]):
            result = results[name]
            if name not in ticket.after:
                lines.append(f'- {name}: "{result.title}"')
            elif result.commit:
                said = f" Its author said: {result.summary}" if result.summary else ""
                lines.append(f'- {name}: "{result.title}", which yours builds on.{said}')
        return "\n".join(lines)

    def sum_up(self, results: list[Result]) -> list[str]:
        """The summary's lines. They speak of the check only for commits that this run has made."""
        check = self.inputs.check
        counts = Counter(result.status for result in results)
        own = [result for result in results if result.proof]
        lines = [f"{counts['merged']} of {len(results)} tickets are merged into {self.branch}."]
        if own:
            which = "Each" if len(own) == counts["merged"] else "Each that this run landed"
            how = "had no new failure" if self.failing else "passed"
            lines.append(f"{which} was reviewed, and `{check}` {how} on the files of its commit.")
        if unproven := [result.id for result in own if result.proof == "none"]:
            lines.append(f"No test shows the change of {', '.join(unproven)}.")
        if unknown := [result.id for result in own if result.proof == "unknown"]:
            lines.append(f"Creche could not tell whether a test shows {', '.join(unknown)}.")
        if self.flaky:
            lines.append(f"These are flaky: {', '.join(sorted(self.flaky))}.")
        if unneeded := [result.id for result in results if result.status == "unneeded"]:
            lines.append(f"These needed no change: {', '.join(unneeded)}.")
            if not own:
                self.ctx.warn(f"This run has changed nothing. {lines[-1]}")
        others = [f"{counts[s]} {s}" for s in counts if s not in ("merged", "unneeded")]
        if others:
            listed = [self.lineup.results[name] for name in self.lineup.listed_ids()]
            is_any_left = any(result.status not in ("merged", "unneeded") for result in listed)
            advice = "Run it again to try those." if is_any_left else "Those have left the list."
            lines.append(f"Of the others: {', '.join(others)}. {advice}")
        return lines


@dataclass
class NotLanded(Gate):
    """Ends the work on a ticket that another run has landed on the same branch."""

    ticket: Ticket
    night: Night

    async def __call__(self, work: Work) -> None:
        commits = f"{self.night.start}..refs/heads/{self.night.branch}"
        if landed := await work.ctx.step(find_landed, [self.ticket], commits):
            raise LandedMeanwhile(landed[self.ticket.id])


class LandedMeanwhile(Exception):
    """Its argument is the ticket's commit."""


def short(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    return f"{text[:600]} [… `creche report` has the rest …] {text[-1200:]}"
