"""The processes that Creche runs. Each gives a count that its row checks."""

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
