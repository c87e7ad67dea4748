"""The shared queue, on SQLite and on a private PostgreSQL with its default durability.

Claims: 100 runs offer 10 tasks each, and 50 sessions on their own connections race for them. A
session posts at once, and the reply brings its next claim, so each claim counted is a whole task:
claimed, answered and delivered. Every task must be claimed once, and every run must complete.

Wake-up: a run offers one task after another. The time is from the sending of a post until a
follower of the run's journal hears that it has asked for its next task. On PostgreSQL it is also
measured with the post going to a second supervisor, which does not own the run.
"""

import contextlib
from collections.abc import AsyncIterator
from functools import partial

import trio

from bench.host import Host
from bench.lab import Daemon, Lab, each
from bench.results import Figure, Stopwatch, interleave, median, require
from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.client.connection import open_connection
from creche.protocol import wire
from creche.protocol.journal import events as ev
from tests.postgres import private_postgres

_TASKS_A_RUN = 10


async def measure(lab: Lab) -> None:
    runs, sessions, posts = lab.size((100, 50, 200), (20, 10, 30))
    async with lab.machine().daemon() as sqlite, _cluster(lab) as (owner, other):
        trials = {
            "SQLite": partial(_claims_a_second, sqlite, runs, sessions),
            "PostgreSQL": partial(_claims_a_second, owner, runs, sessions),
        }
        for rate in (await interleave(trials, lab.size(3, 1), "claims/s")).values():
            lab.report(f"Queue: {sessions} sessions, {runs * _TASKS_A_RUN:,} tasks", rate)
        for name, pair in {
            "SQLite": (sqlite, sqlite),
            "PostgreSQL": (owner, owner),
            "PostgreSQL, two supervisors": (owner, other),
        }.items():
            lab.report("Queue: from post to wake-up", await _wake_up(name, *pair, posts))


@contextlib.asynccontextmanager
async def _cluster(lab: Lab) -> AsyncIterator[tuple[Daemon, Daemon]]:
    first, second = lab.machine(), lab.machine()
    with private_postgres() as postgres:
        first.env["CRECHE_STORE"] = second.env["CRECHE_STORE"] = postgres.url
        async with first.daemon() as owner, second.daemon() as other:
            yield owner, other


async def _claims_a_second(daemon: Daemon, runs: int, sessions: int) -> float:
    machine, claimed = daemon.machine, []
    run_ids = [await daemon.start("offer_together", _TASKS_A_RUN) for _ in range(runs)]

    async def work(caller: wire.Caller) -> None:
        async with open_connection(machine.home, machine.env, start=False) as connection:
            await connection.ask(wire.JoinQueue("together", caller=caller))
            view = await connection.ask(wire.Next(caller=caller))
            while view.pending_effects:
                claimed.append(effect_id := view.pending_effects[0].effect_id)
                view = await connection.ask(wire.Post(effect_id, 1, caller=caller))

    with Stopwatch() as watch:
        await each(work, [Host(machine).caller for _ in range(sessions)], sessions)
    tasks = runs * _TASKS_A_RUN
    require(len(claimed) == len(set(claimed)) == tasks, f"{len(claimed)} claims of {tasks} tasks")
    for run_id in run_ids:
        require(await daemon.output(run_id) == _TASKS_A_RUN, f"run {run_id} lost an answer")
    return tasks * 1000 / watch.ms


async def _wake_up(name: str, owner: Daemon, entry: Daemon, posts: int) -> Figure:
    run_id = await owner.start("offer_in_turn", posts)
    caller, samples = Host(entry.machine).caller, []
    moves, moved = trio.open_memory_channel[ev.Event](posts + 1)

    async def hear(events: list[ev.Event]) -> None:
        for event in events:
            if isinstance(event, ev.EffectRequested | ev.RunCompleted):
                moves.send_nowait(event)

    async with nursery_until_exit() as follower:
        follower.start_soon(owner.connection.stream, wire.Events(run_id, follow=True), hear)
        event = await moved.receive()
        while isinstance(event, ev.EffectRequested):
            await entry.connection.ask(wire.Claim(event.effect_id, caller=caller))
            async with trio.open_nursery() as poster:
                with Stopwatch() as watch:
                    post = wire.Post(event.effect_id, 1, caller=caller)
                    poster.start_soon(entry.connection.ask, post)
                    event = await moved.receive()
            samples.append(watch.ms)
    require(await owner.output(run_id) == posts, "the run lost an answer")
    return median(name, samples)
