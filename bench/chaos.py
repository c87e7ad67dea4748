"""Kills a process with SIGKILL, round after round, under load.

It is the daemon, a worker, an agent, a keeper or the guardian, or the daemon together with its
guardian and keepers.

Six sessions each run one process after another. Every agent leaves a child that forks twice, calls
`setsid`, keeps only HOME of its environment and ignores SIGTERM. It writes its launch in a ledger
of its own, against which the journals are checked at the end. The grace period is 0.3 s, so that
more rounds fit; all else is the default.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import signal
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import psutil
import trio

from creche import CrecheError
from creche.actors.home import Home
from creche.actors.system import guardian
from creche.hosts.client.connection import first_page, open_connection
from creche.protocol import wire
from creche.protocol.journal import events as ev

SESSIONS, SURVIVAL_S, LIMIT_S = 6, 5, 120
KINDS = ("daemon", "worker", "agent", "keeper", "guardian", "daemon and keepers")
CONFIG = """
notify = []
timeouts.grace = 0.3
[agents.hydra]
type = "command"
command = ["/bin/sh", "{}"]
concurrency = 16
"""
AGENT = """
task=$(head -n 1)  # After a kill, a note follows.
echo "$task $$" >> ledger
(trap '' TERM; env -i HOME="$HOME" setsid sleep 1000 > /dev/null 2>&1 &)
sleep 0.$(($$ % 4))
echo "$task $$"
"""
PROCESS = """
import os
from creche import Agent, Shell, TaskFailed

async def ask(ctx, task, retries=0):
    try:
        return await ctx.task(Agent(task, adapter="hydra", retries=retries))
    except TaskFailed:
        return None

async def child(key, ctx):
    ctx.on_cleanup(Shell(f"echo {key}.child-cleanup 0 >> ledger"))
    return await ask(ctx, f"{key}.child")

def note(key):
    with open("ledger", "a") as ledger:
        ledger.write(f"{key}.cleanup 0\\n")

async def process(key, ctx):
    ctx.on_cleanup(lambda: note(key))
    await ctx.task(Agent("Begin."))
    work = ask(ctx, f"{key}.once"), ask(ctx, f"{key}.retried", 99), ctx.subprocess(child, key)
    await ctx.parallel(*work, ctx.step(os.getpid))
    return await ctx.task(Agent("End."))
"""


class Chaos:
    """The load, the kills, and the counts of what went wrong."""

    def __init__(self, root, connection, env):
        self.root, self.connection, self.env = root, connection, env
        self.acknowledged = {}  # Effect ids, with the value that was posted.
        self.started = set()
        self.resumes = Counter()
        self.kills = Counter()
        self.survivors = 0
        self.calm = False

    async def load(self, session):
        caller = wire.Caller("mcp", session, workspace=str(self.root), env=self.env)
        keys = (f"{session}-{n}" for n in itertools.count())
        while True:
            with contextlib.suppress(CrecheError):  # The daemon died under a call.
                view = await self.connection.ask(wire.Next(wait_s=5, caller=caller))
                if view.run_id is None and self.calm:
                    return
                await self._act(view, caller, keys)

    async def _act(self, view, caller, keys):
        if view.run_id is None:
            view = await self.connection.ask(wire.Start("flow.py", next(keys), caller=caller))
            self.started.add(view.run_id)
        elif view.status == "paused":
            self.resumes[view.run_id] += 1
            await self.connection.ask(wire.Resume(caller=caller))
        for effect in view.pending_effects:
            value = os.urandom(8).hex()
            await self.connection.ask(wire.Post(effect.effect_id, value, caller=caller))
            self.acknowledged[effect.effect_id] = value

    async def strike(self, kind, chance, nursery):
        while True:
            await trio.sleep(chance.uniform(0.02, 0.4))
            with contextlib.suppress(psutil.Error, IndexError, FileNotFoundError, CrecheError):
                daemon = psutil.Process((await self.connection.ask(wire.Inspect())).pid)
                victims, doomed = self._choose(kind, daemon, chance)
                if kind == "daemon and keepers":
                    send(victims, signal.SIGSTOP)  # So that none acts on the death of another.
                if send(victims, signal.SIGKILL):
                    self.kills[kind] += 1
                    return nursery.start_soon(self._count_survivors, doomed)

    def _choose(self, kind, daemon, chance):
        """Whom to kill, and who must then end. Raises IndexError if there is none just now."""
        # Known by their mark, since the keepers of a dead guardian have left the daemon's tree.
        mark = int((self.root / "state/keepers.lock").read_text().split()[1])
        marks = guardian.marked_with({mark})
        # One listing, since on a busy machine some process would end before each further one.
        listed = {process.pid: process for process in psutil.process_iter(["ppid", "cmdline"])}
        children = defaultdict(list)
        for process in listed.values():
            children[process.info["ppid"]].append(process)

        def below(parent):
            return [each for child in children[parent.pid] for each in (child, *below(child))]

        marked = [listed[pid] for pid in marks if pid in listed]
        keepers = [process for process in marked if process.info["ppid"] != daemon.pid]
        if kind.startswith("daemon"):
            doomed = {*marked, *(p for process in (daemon, *keepers) for p in below(process))}
            return [daemon] if kind == "daemon" else [*marked, daemon], doomed
        if kind == "guardian":
            return [process for process in marked if process not in keepers], []
        if kind == "keeper":
            return [keeper := chance.choice(keepers)], below(keeper)
        name = "creche.actors.worker" if kind == "worker" else str(self.root / "agent.sh")
        keeper, program = chance.choice(
            [(k, p) for k in keepers for p in children[k.pid] if name in (p.info["cmdline"] or ())]
        )
        return [program], below(keeper)

    async def _count_survivors(self, doomed):
        await trio.sleep(SURVIVAL_S)
        self.survivors += end(doomed)

    async def faults(self):
        launches = {}
        for line in (self.root / "ledger").read_text().splitlines():
            launches.setdefault(line.split()[0], []).append(line)
        runs = await self.connection.ask(wire.ListRuns(limit=10**6))
        results, again, unasked, missed = {}, 0, 0, 0
        for run in runs:
            events = await journal(self.connection, run.run_id)
            key = events[0].inputs
            values = {e.effect_id: e.value for e in events if isinstance(e, ev.EffectResolved)}
            results |= values
            for event in events:
                if getattr(event, "external_dispatch", False) and event.effect_id in values:
                    again += values[event.effect_id].strip() != launches[event.request.prompt][-1]
            for task in (f"{key}.once", f"{key}.child"):
                unasked += len(launches.get(task, ())) > 1 + self.resumes[run.run_id]
            if absent := {f"{key}.cleanup", f"{key}.child-cleanup"} - launches.keys():
                missed += len(absent)
                errors = [e.error for e in events if isinstance(e, ev.CleanupFinished) and e.error]
                print(f"Missed {sorted(absent)}, with the errors {errors}", file=sys.stderr)
        lost = sum(results.get(i) != value for i, value in self.acknowledged.items())
        return len(runs), {
            "acknowledged results lost": lost + len(self.started - {run.run_id for run in runs}),
            "settled effects run again": again,
            "dispatches repeated unasked": unasked,
            "cleanups missed": missed,
            "runs not completed": sum(run.status != "completed" for run in runs),
        }


async def journal(connection, run_id):
    """The events of a run, and of those below it."""
    events = []
    while page := await first_page(connection.stream, wire.Events(run_id, len(events))):
        events += page
    children = [e.child_run_id for e in events if getattr(e, "child_run_id", None)]
    return events + [event for child in children for event in await journal(connection, child)]


def stop_all(daemon):
    """Stop the daemon and all under it, so that none acts on the death of another. Gives them."""
    stopped = []
    while more := {daemon, *daemon.children(recursive=True)}.difference(stopped):
        send(more, signal.SIGSTOP)
        stopped += more
    return stopped


def send(processes, number):
    """Signal those that are still alive, and count them."""
    alive = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                process.send_signal(number)
                alive += 1
    return alive


def end(processes):
    return send(processes, signal.SIGKILL)


def started_in(root):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            found += [process] * (process.environ().get("HOME") == str(root))
    return found


async def play(root, rounds, seed):
    home, chance = Home(root / "state"), random.Random(seed)
    home.create()
    home.config.write_text(CONFIG.format(root / "agent.sh"))
    (root / "agent.sh").write_text(AGENT)
    (root / "flow.py").write_text(PROCESS)
    env = {"HOME": str(root), "PATH": os.defpath}
    async with open_connection(home, env) as connection:
        chaos = Chaos(root, connection, env)
        async with trio.open_nursery() as nursery:
            for n in range(SESSIONS):
                nursery.start_soon(chaos.load, f"s{n}")
            for _ in range(rounds):
                nursery.cancel_scope.relative_deadline = LIMIT_S
                await chaos.strike(chance.choice(KINDS), chance, nursery)
            chaos.calm = True
        runs, faults = await chaos.faults()
        with contextlib.suppress(CrecheError):
            await connection.ask(wire.Shutdown())
    await trio.sleep(SURVIVAL_S)
    faults["processes alive 5 s later"] = chaos.survivors + end(started_in(root))
    faults["rounds not played"] = rounds - chaos.kills.total()
    faults["errors in the daemon's log"] = home.daemon_log.read_text().count(" ERROR ")
    load = {"runs": runs, "posts": len(chaos.acknowledged), "resumes": chaos.resumes.total()}
    print(json.dumps({"kills": chaos.kills, "load": load, "faults": faults}, indent=2))
    print(home.daemon_log.read_text()[-5000:], end="", file=sys.stderr)
    return not any(faults.values())


def main(play, description, rounds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        try:
            sys.exit(not trio.run(play, root, options.rounds, options.seed))
        finally:
            end(started_in(root))


if __name__ == "__main__":
    main(play, __doc__, rounds=500)
