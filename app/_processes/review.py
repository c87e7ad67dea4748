"""Have every usable agent review a diff at once, read-only, and merge what they find."""

import msgspec

from creche import Agent, Context, Shell, TaskFailed


class Inputs(msgspec.Struct):
    base: str = "HEAD"  # Review what has changed since this commit.
    focus: str = "bugs, security and missing tests"
    agents: list[str] = []  # By default, all that are usable.


class Finding(msgspec.Struct):
    file: str
    line: int
    problem: str


class Findings(msgspec.Struct):
    findings: list[Finding]


class Merged(msgspec.Struct, rename="camel"):
    file: str
    line: int
    found_by: dict[str, list[str]]  # What each agent said of this line.


class Report(msgspec.Struct):
    findings: list[Merged]  # Those that most agents agree on come first.
    failed: dict[str, str]  # The agents that gave no review, and why.


async def process(inputs: Inputs, ctx: Context) -> Report:
    changed = ["git", "diff", "--no-color", "--relative", "--end-of-options", inputs.base, "--"]
    untracked = ["git", "ls-files", "--others", "--exclude-standard"]
    diff, new = [await ctx.task(Shell(c, external=True, check=True)) for c in (changed, untracked)]
    if not (diff.stdout or new.stdout):
        return Report([], {})
    names = inputs.agents or [agent.name for agent in (await ctx.agents()).agents if agent.usable]
    prompt = (
        f"Review this change for {inputs.focus}. Report only real problems, and give each "
        "file's path from this folder.\n\n"
        f"New files, to read:\n{new.stdout[:20_000]}\n{diff.stdout[:200_000]}"
    )
    failed: dict[str, str] = {}

    async def review(name: str) -> list[Finding]:
        try:
            task = Agent(prompt, title="Review", adapter=name, access="read", output=Findings)
            return list((await ctx.task(task)).findings)
        except TaskFailed as error:
            failed[name] = str(error)
            return []

    merged: dict[tuple[str, int], Merged] = {}
    for name, findings in zip(names, await ctx.parallel(*map(review, names)), strict=True):
        for finding in findings:
            spot = (finding.file.removeprefix("./"), finding.line)
            said = merged.setdefault(spot, Merged(*spot, {})).found_by
            said.setdefault(name, []).append(finding.problem)
    if failed.keys() == set(names):
        raise RuntimeError(" ".join(failed.values()) or "no agent is usable: see `creche agents`")
    return Report(sorted(merged.values(), key=lambda m: (-len(m.found_by), m.file, m.line)), failed)
