"""Generated processes, shuffled completions, and a crash with a replay at every position."""

import random
import sys

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from creche import Agent, Shell, TaskFailed
from creche.actors.worker.execution import name_child
from creche.protocol.journal import events as ev
from creche.protocol.journal.failure import Failure
from creche.protocol.process.history import history_of
from creche.protocol.process.replay import LiveProcess
from creche.protocol.run import messages as msg
from creche.protocol.run import state
from creche.protocol.run.decisions import Situation, decide

leaves = st.sampled_from(
    [["task"], ["task"], ["sleep"], ["log"], ["cleanup"], ["random"], ["raise"]]
)
plans = st.recursive(
    leaves,
    lambda inner: st.tuples(
        st.sampled_from(["sequence", "parallel", "limited", "race", "catch", "finally", "child"]),
        st.lists(inner, min_size=1, max_size=4),
    ).map(lambda pair: [pair[0], *pair[1]]),
    max_leaves=14,
)


async def process(plan, ctx):
    return await perform(plan, ctx, "root")


async def perform(plan, ctx, path):
    kind, *parts = plan

    def branches():
        return (perform(part, ctx, f"{path}.{n}") for n, part in enumerate(parts))

    match kind:
        case "task":
            answer = await ctx.task(Agent(path))
            assert answer.startswith(f"{path}="), "it was given another step's result"
            return answer
        case "sleep":
            return await ctx.sleep(1)
        case "log":
            return ctx.log(path)
        case "cleanup":
            return ctx.on_cleanup(Shell(path))
        case "random":
            return await ctx.task(Agent(f"{path} {ctx.random.random()}"))
        case "raise":
            raise TaskFailed(path)
        case "parallel" | "limited":
            return await ctx.parallel(*branches(), limit=2 if kind == "limited" else None)
        case "race":
            return await ctx.race(*branches())
        case "child":
            return await ctx.subprocess(process, ["sequence", *parts])
    try:
        return [await branch for branch in branches()]
    except TaskFailed as error:
        if kind != "catch":
            raise
        return str(error)
    finally:
        if kind == "finally" and not isinstance(sys.exception(), GeneratorExit):
            await ctx.task(Agent(f"{path} finally"))


class World:
    """One run, moved on by the supervisor's own decisions, with no I/O under them."""

    def __init__(self, events):
        self.run, self.events = state.fold(events), list(events)
        self._process = LiveProcess(process, events[0], name_child)
        self.send(msg.Turned(self._process.replay(history_of(events)).commands))

    def settle(self, *outcomes):
        self.send(*(msg.Performed(self.run.pending[o.effect_id], [o]) for o in outcomes))

    def send(self, *messages):
        outcomes, messages = [], list(messages)
        for message in messages:
            decision = decide(self.run, message, Situation(0))
            self.run = decision.run
            self.events += [ev.decode_event(body) for _, body in decision.events]
            outcomes += decision.outcomes
            messages += map(msg.Stopped, decision.stops)
        if outcomes:
            self.send(msg.Turned(self._process.deliver(outcomes).commands))

    def standing(self):
        run = self.run
        pending = {e.place: e.request for e in run.pending.values()}
        assert run.ending or pending.keys() == self._process._driver.open.keys()
        ending = run.ending and replace(run.ending, seq=0)
        return pending, run.logged, [c.title for c in run.cleanups], ending, run.paused

    def close(self):
        self._process.close()


def outcome_for(effect, chance):
    if chance.random() < 0.15:
        return ev.EffectFailed(effect.id, Failure("failed", "it failed"))
    if chance.random() < 0.1:
        return ev.EffectCancelled(effect.id, "it was cancelled")
    if effect.child_run_id:
        ending = simulate(effect.request.inputs, chance)
        if ending.status == "failed":
            return ev.EffectFailed(effect.id, Failure("failed", ending.error))
        return ev.EffectResolved(effect.id, ending.output)
    return ev.EffectResolved(
        effect.id, f"{getattr(effect.request, 'prompt', '')}={chance.random()}"
    )


def simulate(plan, chance):
    start = ev.RunStarted("r", ev.Source("p.py", "process"), plan, "/", "plugin-local", 7, seq=1)
    live, checked = World([start]), 0
    while True:
        events, standing = list(live.events), live.standing()
        assert state.fold(events) == live.run
        for position in range(max(checked, 1), len(events) + 1):
            recovered = World(events[:position])
            assert not recovered.run.paused
            assert recovered.standing() == standing, f"after a crash at {position}"
            recovered.close()
        if ending := live.run.ending:
            assert not live.run.pending and "another step" not in (ending.error or "")
            return ending
        pending = list(live.run.pending.values())
        batch = chance.sample(pending, chance.randint(1, min(2, len(pending))))
        checked = len(events) + len(batch)  # A batch of outcomes is committed whole.
        live.settle(*(outcome_for(effect, chance) for effect in batch))


@settings(max_examples=400)
@given(plans, st.integers(0, 2**32))
def test_a_replay_always_rebuilds_the_live_state(plan, seed):
    simulate(plan, random.Random(seed))
