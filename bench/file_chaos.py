"""Kills the daemon with SIGKILL while it works on files, and compares the workspace's bytes.

One run after another makes a worktree, changes it, applies it, and has a guarded check fail in its
second run. Half of them then revert. The person has staged, unstaged, untracked and ignored work,
and edits on meanwhile. What the files must be comes from running the same scripts without Creche.

A round is one kill, at a random moment of a phase. Half of them take every program of the daemon's
too, as `docker kill` does. The seed fixes the choices, though not where in the code a kill lands.
"""

import contextlib
import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter

import psutil
import trio

from bench.chaos import LIMIT_S, end, main, send, stop_all
from bench.lab import cleared_environment
from creche import CrecheError
from creche.actors.home import Home
from creche.actors.workspace.worktree.swap import Swap
from creche.hosts.client.connection import open_connection
from creche.protocol import wire

PROJECT = r"""
git init -q -b main
for d in 1 2 3 4 5 6; do mkdir -p src/$d; for f in $(seq 40); do seq $d 50 > src/$d/$f; done; done
for file in staged both deleted merged to-folder to-link tool; do seq 20 > $file; done
printf '.env\nbuild/\n' > .gitignore
echo 'echo "check: second run" >> ~/phases; rm -r src; sleep 0.1; exit 1' > check.sh
git add .; git -c user.name=Pat -c user.email=pat@localhost commit -qm Begin
echo staged | tee -a staged both > staged-new; git add .
echo unstaged | tee -a both src/1/1 > untracked; rm deleted
mkdir build src/6/build; echo ignored | tee .env build/out > src/6/build/out
"""
PERSON = "sed -i.old 1s/1/mine/ merged; echo later | tee -a staged build/out > src/6/later"
AGENT = r"""
for file in src/[123]/* both untracked merged; do echo agent >> $file; done
mkdir -p new/deep; mv src/4/* new/deep; rm -r src/4 src/5 src/6/[0-9]* to-folder to-link
echo file > src/5; mkdir to-folder; printf '\0\1\2' > 'to-folder/binary ü'; ln -s tool to-link
chmod +x tool; echo 'echo "check: copying" >> ~/phases' > check.sh
"""
PROCESS = """
from creche import Shell

def enter(phase):
    return Shell(f"echo {phase} >> ~/phases", retries=9)

async def process(inputs, ctx):
    ctx.on_cleanup(enter("end"))
    await ctx.task(enter("create"))
    worktree = await ctx.worktree(copy=[".env"])
    ctx.on_cleanup(enter("cleanup"))
    await ctx.task(enter("between"))
    await ctx.task(Shell(inputs["agent"], cwd=worktree.path, check=True))
    await ctx.task(Shell(inputs["person"], check=True))
    since = await ctx.checkpoint()
    await ctx.task(enter("apply"))
    await worktree.apply()
    await ctx.task(enter("between"))
    check = await ctx.check("sh check.sh", since)
    if inputs["reverts"]:
        await ctx.task(enter("revert"))
        await worktree.revert()
    return check.weakened
"""
FAULTS = (
    "files lost or wrong in the workspace",
    "files lost or wrong in the kept patch",
    "runs not completed with the check's true result",
    "worktrees, refs and copies left behind",
)


class FileChaos:
    """The runs, the kills, and the counts of what went wrong."""

    def __init__(self, root, connection, env, rounds, seed):
        self.root, self.connection, self.env, self.rounds = root, connection, env, rounds
        self.home, self.chance = Home(root / "state"), random.Random(seed)
        self.kills, self.victims, self.load = Counter(), Counter(), Counter()
        self.faults = dict.fromkeys(FAULTS, 0)
        self.lengths_s = {}  # How long each phase took when it was last left alone.
        (root / "template").mkdir()
        self.sh(PROJECT, root / "template")
        self.first = self.by_hand(":")
        self.old, self.new = self.by_hand(PERSON), self.by_hand(f"{PERSON}\n{AGENT}")
        self.patched = self.by_hand(AGENT)

    def sh(self, script, folder, check=True):
        options = {"cwd": folder, "env": self.env, "check": check, "stdout": subprocess.PIPE}
        return subprocess.run(["sh", "-ec", script], text=True, **options).stdout

    def copy(self, name):
        shutil.rmtree(self.root / name, ignore_errors=True)
        return shutil.copytree(self.root / "template", self.root / name)

    def by_hand(self, script, check=True):
        self.sh(script, folder := self.copy("by-hand"), check)
        return contents(folder)

    async def run(self):
        self.project, reverts = self.copy("project"), self.chance.random() < 0.5
        self.caller = wire.Caller(workspace=str(self.project), env=self.env)
        (self.root / "phases").write_text("between\n")
        inputs = {"agent": AGENT, "person": PERSON, "reverts": reverts}
        start = wire.Start(str(self.root / "flow.py"), inputs, hostless=True, caller=self.caller)
        self.run_id = (await self.connection.ask(start)).run_id
        self.daemon = psutil.Process(self.home.holder())
        with trio.move_on_after(LIMIT_S):
            async with trio.open_nursery() as nursery:
                await self._harass(nursery)
            await self.connection.ask(wire.Wait(self.run_id))
        self.load["runs"] += 1
        await self._judge(self.old if reverts else self.new)

    async def _harass(self, nursery):
        spared = {"between"}
        while (phase := self._phase()) != "end":
            delay_s, began = math.inf, trio.current_time()
            if phase in self.lengths_s and phase not in spared and self.kills.total() < self.rounds:
                # Some phases are outlasted, which keeps their lengths true as the load changes.
                delay_s = self.chance.uniform(0, 1.3 * self.lengths_s[phase])
            with trio.move_on_after(delay_s) as wait:
                while self._phase() == phase:
                    await trio.sleep(0.002)
            if wait.cancelled_caught:
                await self._strike()
                spared |= {phase, self._phase()}
                nursery.start_soon(self._resume)  # Its answer waits for the work on files.
            elif phase not in spared:
                self.lengths_s[phase] = trio.current_time() - began

    def _phase(self):
        phase = (self.root / "phases").read_text().splitlines()[-1]
        if side := {"apply": "new", "revert": "old"}.get(phase):
            swaps = [Swap(f) for f in self.home.records_folder(self.run_id).glob("*.swap")]
            if any(swap.is_moving for swap in swaps):
                return f"{phase}: moving files"
            return f"{phase}: {'moved' if any(s.side == side for s in swaps) else 'planning'}"
        return phase

    async def _strike(self):
        """Kill, and compare the files before the run is resumed."""
        victims, takes_all = [self.daemon], self.chance.random() < 0.5
        send(victims, signal.SIGSTOP)  # So that the phase is the one in which it dies.
        if (phase := self._phase()) in ("between", "end"):
            send(victims, signal.SIGCONT)
            return
        if takes_all:
            victims = stop_all(self.daemon)
        programs = self.daemon.children(True)
        end(victims)
        self.kills[phase] += 1
        self.victims["daemon and its programs" if takes_all else "daemon"] += 1
        self.load["kills that came with files half moved"] += bool(self._wrong(phase))
        while self.home.holder() or send(programs, 0):
            await trio.sleep(0.01)
        if not takes_all:  # The program that moves files must finish without the daemon.
            self._note(FAULTS[0], self._wrong(phase), f"{phase}, with no daemon")
        await self.connection.ask(wire.Show(self.run_id))  # It starts a daemon, but not the run.
        self.daemon = psutil.Process(self.home.holder())
        self._note(FAULTS[0], self._wrong(phase), phase)

    async def _resume(self):
        with contextlib.suppress(CrecheError):  # The next kill may come before the answer.
            await self.connection.ask(wire.Resume(self.run_id, caller=self.caller))

    def _wrong(self, phase):
        """The files that differ from the nearest state that the workspace may be in."""
        only = {"create": [self.first], "check": [self.new]}.get(phase.partition(":")[0])
        found = contents(self.project)
        return min((differences(found, state) for state in only or [self.old, self.new]), key=len)

    async def _judge(self, expected):
        view = await self.connection.ask(wire.Show(self.run_id))
        folder, records = self.home.run_folder(self.run_id), self.home.records_folder(self.run_id)
        patched = self.by_hand(f"git apply {folder}/*-*.patch", check=False)
        listed = "git worktree list | sed 1d; git for-each-ref | sed 1d; find .git -name '*.lock'"
        left = self.sh(listed, self.project).splitlines()
        left += [*folder.glob("*/"), *records.glob("scratch/*")]
        self._note(FAULTS[0], differences(contents(self.project), expected))
        self._note(FAULTS[1], differences(patched, self.patched))
        self._note(FAULTS[2], [view] * ((view.status, view.output) != ("completed", True)))
        self._note(FAULTS[3], left)

    def _note(self, fault, cases, when="the end"):
        self.faults[fault] += len(cases)
        if cases:
            print(f"Run {self.run_id}, at {when}: {fault}: {cases[:5]}", file=sys.stderr)


def contents(top):
    """Each file's mode and bytes, with those that hold what is staged and what is checked out."""
    paths = [f"{top}/.git/{name}" for name in ("index", "HEAD", "refs/heads/main")]
    for folder, folders, files in os.walk(top):
        folders[:] = set(folders) - {".git"}
        paths += [f"{folder}/{name}" for name in files]
    return {os.path.relpath(path, top): _read(path) for path in paths}


def _read(path):
    try:
        if os.path.islink(path):
            return os.readlink(path)
        with open(path, "rb") as file:
            return os.fstat(file.fileno()).st_mode, file.read()
    except OSError as error:  # A program that outlived the daemon may be at work.
        return error.strerror


def differences(found, expected):
    return sorted({path for path, _ in found.items() ^ expected.items()})


async def play(root, rounds, seed):
    home, env = Home(root / "state"), cleared_environment(root)
    home.create()
    home.config.write_text("notify = []\n")
    (root / "flow.py").write_text(PROCESS)
    async with open_connection(home, env) as connection:
        chaos = FileChaos(root, connection, env, rounds, seed)
        while chaos.kills.total() < rounds and not any(chaos.faults.values()):
            await chaos.run()
    faults = chaos.faults | {"rounds not played": rounds - chaos.kills.total()}
    faults["errors in the daemon's log"] = home.daemon_log.read_text().count(" ERROR ")
    kills = {phase: chaos.kills[phase] for phase in sorted({*chaos.lengths_s, *chaos.kills})}
    report = {"kills": kills, "victims": chaos.victims, "load": chaos.load, "faults": faults}
    print(json.dumps(report, indent=2))
    print(home.daemon_log.read_text()[-5000:], end="", file=sys.stderr)
    return not any(faults.values())


if __name__ == "__main__":
    main(play, __doc__, rounds=200)
