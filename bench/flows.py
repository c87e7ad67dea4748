"""The processes that Creche runs. Each gives a count that its row checks."""

import time
from pathlib import Path
from typing import Any

from creche import Agent, Context, Shell

BATCH = 100


def add_one(n: int) -> int:
    return n + 1


async def chain(steps: int, ctx: Context) -> int:
    n = 0
    for _ in range(steps):
        n = await ctx.step(add_one, n)
    return n


async def host_tasks(already: int, ctx: Context) -> None:
    """Endless tasks for the host. A journal is first filled quickly with `already` steps."""
    total = 0
    while total < already:
        steps = (ctx.step(add_one, 0) for _ in range(min(BATCH, already - total)))
        total += sum(await ctx.parallel(*steps))
    while True:
        total += await ctx.task(Agent("Add one.", title=f"sum={total}", output=int))


async def sleepers(inputs: dict[str, int], ctx: Context) -> int:
    sleep = Shell(["/bin/sleep", str(inputs["seconds"])], external=True)
    results = await ctx.parallel(*(ctx.task(sleep) for _ in range(inputs["count"])))
    return sum(result.ok for result in results)


async def agents(count: int, ctx: Context) -> int:
    task = Agent("Print hi.", adapter="claude-code")
    answers = await ctx.parallel(*(ctx.task(task) for _ in range(count)))
    return list(answers).count("It printed hi.")


async def offer_together(count: int, ctx: Context) -> int:
    task = Agent("Say one.", queue="together", output=int)
    return sum(await ctx.parallel(*(ctx.task(task) for _ in range(count))))


async def offer_in_turn(count: int, ctx: Context) -> int:
    task = Agent("Say one.", queue="in-turn", output=int)
    return sum([await ctx.task(task) for _ in range(count)])


def append(file: str, line: str) -> None:
    with open(file, "a") as opened:
        print(line, file=opened)


def survey(top: str, edited: str) -> tuple[int, str]:
    """How many sources a checkout has, and the text of one."""
    return sum(1 for _ in Path(top, "src").rglob("*.txt")), Path(top, edited).read_text()


async def checkpoints(inputs: dict[str, str], ctx: Context) -> dict[str, Any]:
    """Two of them, each after a new edit. The clock is the real one, so this cannot be replayed."""
    times_ms, taken = [], []
    for number in range(2):
        await ctx.step(append, inputs["file"], f"{inputs['line']}.{number}")
        began = time.perf_counter()
        taken.append(await ctx.checkpoint())
        times_ms.append((time.perf_counter() - began) * 1000)
    head = await ctx.checkpoint(at="HEAD")
    assert head
    changes = [await head.changes(to=checkpoint) for checkpoint in taken]
    return {"ms": times_ms, "changes": [([f.path for f in c.files], c.diff) for c in changes]}


async def worktree(edited: str, ctx: Context) -> dict[str, Any]:
    began = time.perf_counter()
    made = await ctx.worktree()
    ms = (time.perf_counter() - began) * 1000
    return {"ms": ms, "found": await ctx.step(survey, str(made.path), edited)}


async def wide(count: int, ctx: Context) -> int:
    return sum(await ctx.parallel(*(ctx.step(add_one, 0) for _ in range(count))))


async def children(count: int, ctx: Context) -> int:
    return sum(await ctx.parallel(*(ctx.subprocess(chain, 1) for _ in range(count))))


async def long_outputs(rounds: int, ctx: Context) -> int:
    """It keeps nothing of an output but its length."""
    total = 0
    for _ in range(rounds):
        total += len((await ctx.task(Shell(["/bin/cat", "output.txt"], external=True))).stdout)
    await ctx.task(Agent("Say that the rounds are over."))
    return total
