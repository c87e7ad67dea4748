"""A program that runs work on DBOS or LangGraph, in the peers' own virtualenv.

Each line of input is `chains RUNS STEPS` or `sleepers COUNT`. Each line of output has the number
of steps that gave the right result, and the milliseconds taken. Both peers store in SQLite in
WAL mode, which is faster than DBOS's default.
"""

# mypy: disable-error-code="import-not-found"

import asyncio
import contextlib
import sqlite3
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

Work = dict[str, Callable[..., int]]


def add_one(n: int) -> int:
    return n + 1


async def sleep() -> int:
    process = await asyncio.create_subprocess_exec("/bin/sleep", "1")
    return int(await process.wait() == 0)


def _together(chain: Callable[[int], int], runs: int, steps: int) -> int:
    with ThreadPoolExecutor(runs) as pool:
        return sum(pool.map(chain, [steps] * runs))


@contextlib.contextmanager
def dbos() -> Iterator[Work]:
    from dbos import DBOS

    with contextlib.closing(sqlite3.connect("dbos.db")) as database:
        database.execute("PRAGMA journal_mode=WAL")
    quiet = {"log_level": "ERROR", "enable_otlp": False}
    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", **quiet})
    step, sleep_step = DBOS.step()(add_one), DBOS.step()(sleep)

    def chain(steps: int) -> int:
        n = 0
        for _ in range(steps):
            n = step(n)
        return n

    async def sleepers(count: int) -> int:
        return sum(await asyncio.gather(*(sleep_step() for _ in range(count))))

    durable_chain, durable_sleepers = DBOS.workflow()(chain), DBOS.workflow()(sleepers)
    DBOS.launch()
    try:
        with asyncio.Runner() as loop:
            yield {
                "chains": partial(_together, durable_chain),
                "sleepers": lambda count: loop.run(durable_sleepers(count)),
            }
    finally:
        DBOS.destroy()


@contextlib.contextmanager
def langgraph() -> Iterator[Work]:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.func import entrypoint, task

    step, sleep_step = task(add_one), task(sleep)

    def options() -> dict[str, Any]:
        return {"config": {"configurable": {"thread_id": uuid.uuid4().hex}}, "durability": "sync"}

    def chain(steps: int) -> int:
        n = 0
        for _ in range(steps):
            n = step(n).result()
        return n

    async def sleepers(count: int) -> int:
        return sum(await asyncio.gather(*(sleep_step() for _ in range(count))))

    async def durable_sleepers(count: int) -> int:
        async with AsyncSqliteSaver.from_conn_string("sleepers.db") as saver:
            return int(await entrypoint(checkpointer=saver)(sleepers).ainvoke(count, **options()))

    with SqliteSaver.from_conn_string("chains.db") as saver:
        saver.setup()
        graph = entrypoint(checkpointer=saver)(chain)
        yield {
            "chains": partial(_together, lambda steps: graph.invoke(steps, **options())),
            "sleepers": lambda count: asyncio.run(durable_sleepers(count)),
        }


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    with {"DBOS": dbos, "LangGraph": langgraph}[sys.argv[1]]() as work:
        for line in sys.stdin:
            name, *sizes = line.split()
            began = time.perf_counter()
            done = work[name](*map(int, sizes))
            print(done, (time.perf_counter() - began) * 1000, file=answers, flush=True)
