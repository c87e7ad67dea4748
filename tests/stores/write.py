"""Writes a store of the present format. Run it once for each format, and never replace a file."""

import shutil
import tempfile
from pathlib import Path

import trio

from creche.actors.store.sql import MIGRATIONS
from creche.protocol import wire
from creche.protocol.journal import events as ev
from tests.lab import HOST, FakeAgent, Lab

PROCESS = """
import msgspec
from creche import Agent, Shell, TaskFailed

class Review(msgspec.Struct):
    approved: bool

def double(number: int) -> int:
    return 2 * number

async def child(inputs, ctx):
    return await ctx.task(Agent("The child's task"))

async def process(kind, ctx):
    ctx.on_cleanup(Shell("true"))
    ctx.on_cleanup(lambda: None)
    ctx.log("Begun")
    await ctx.now()
    review = await ctx.task(Agent(f"Review {ctx.random.random()}", adapter="fake", output=Review))
    await ctx.race(ctx.sleep(0), ctx.task(Agent("The loser")))
    try:
        await ctx.task(Shell("false", external=True, check=True, retries=1))
    except TaskFailed:
        pass
    if kind == "cut off":
        await ctx.task(Shell("sleep ${NAP:-0}", external=True))
    last = {
        "child": lambda: ctx.subprocess(child),
        "queued": lambda: ctx.task(Agent("Shared", queue="q")),
    }.get(kind, lambda: ctx.task(Agent("The last task")))
    return [review.approved, *await ctx.parallel(ctx.step(double, 21), last())]
"""
KINDS = ("finished", "child", "queued", "cut off")


async def write(lab):
    source = ev.Source("/flow.py", "process", {"/flow.py": PROCESS})
    async with lab.open(FakeAgent("fake", '{"approved": true}')):
        for number, kind in enumerate(KINDS):
            start = ev.RunStarted(f"{number:012}", source, kind, "/", "plugin-local", number, HOST)
            events = [start, ev.SessionBound(kind, HOST.name)]
            await lab.root.runs.start(events, env=lab.env | {"NAP": "1000"})
            await lab.until(
                start, *(("dispatch_started", 4) if kind == "cut off" else ("effect_resolved", 4))
            )
        await lab.post(await lab.ask(wire.Next("000000000000")), session=None)
        await lab.until("000000000000", "run_completed")
        assert (await lab.ask(wire.Next("000000000001", 60))).pending_effects
        await lab.ask(wire.JoinQueue("q", caller=lab.caller("member")))
        assert (await lab.hook(session="member")).reason


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trio.run(write, lab := Lab(Path(folder)))
        target = Path(__file__).with_name(f"format-{len(MIGRATIONS)}.sqlite")
        with lab.home.store.open("rb") as written, target.open("xb") as kept:
            shutil.copyfileobj(written, kept)
