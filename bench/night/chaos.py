"""Runs `backlog` again and again, while the daemon is killed and the disks fill.

A round is one SIGKILL, of the daemon alone or of everything under it too, as at a reboot. Half of
the kills wait for a moment at which git is running. Before every third, the repository's disk,
Creche's own or TMPDIR's is full for a second or so. Each is a tmpfs in a private mount namespace.

The agents are shell scripts that write each of their launches in a ledger. No ticket needs a second
round, so any is a fault. The person resumes all the time, and removes a lock that a killed git has
left in their own repository once a pause has named it.
"""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import trio

from bench.chaos import LIMIT_S, journal, main, send, stop_all
from bench.file_chaos import contents, differences
from bench.lab import cleared_environment
from creche import CrecheError
from creche.actors.home import Home
from creche.hosts.client.connection import open_connection
from creche.protocol import wire
from creche.protocol.journal import events as ev

TICKETS = 4
DISKS = ("project", "state", "tmp")
CONFIG = """
notify = []
timeouts.grace = 0.3
[agents.writer]
type = "command"
command = ["/bin/sh", "{}", "{{access}}"]
"""
PROJECT = """
find . -mindepth 1 -delete; git init -q -b main
seq 99 > shared; printf 'built\\nfiller\\n' > .gitignore
echo 'for f in feature-*; do [ ! -e $f ] || seq 999 | cmp - $f; done; seq 999 > $TMPDIR/$$' > check
echo 'shared filter=slow' > .gitattributes  # As LFS's does, it keeps git at work with its locks.
for way in clean smudge; do git config filter.slow.$way 'sleep 0.05; cat'; done
git add .; git -c user.name=Pat -c user.email=pat@localhost commit -qm Begin
echo mine > untracked
"""
AGENT = r"""
n=$(grep -o 'feature [0-9]' | head -n 1 | cut -c 9)
[ "$n" ] || exit 1  # The daemon has died before it could write the prompt.
[ "$1" = read ] && echo "$n: Review" >> ~/ledger && exec echo '{"approved": true, "findings": []}'
echo "$n: Implement" >> ~/ledger
seq 999 > feature-$n; sleep 0.2; sed -i "${n}0s/.*/feature/" shared
git add . || exit
echo Done.
"""
FAULTS = (
    "tickets not merged",
    "files or commits wrong on the branch",
    "files changed in the person's checkout",
    "rounds paid for that no ticket needed",
    "agents started again that were not cut off",
    "pauses for another cause",
)
KNOWN_PAUSES = {
    "cut off": "Creche stopped",
    "a full disk": "a disk is full",
    "a lock in the person's repository": r"Unable to create '(\S+/project/\S+\.lock)'",
}


class NightChaos:
    """The backlogs, the mishaps, and the counts of what went wrong."""

    def __init__(self, root, connection, env, rounds, seed):
        self.root = root
        self.project = root / "project"
        self.home = Home(root / "state")
        self.connection = connection
        self.caller = wire.Caller(workspace=str(self.project), env=env)
        self.rounds = rounds
        self.chance = random.Random(seed)
        self.kills = Counter()
        self.fills = Counter()
        self.pauses = Counter()
        self.load = Counter()
        self.faults = dict.fromkeys(FAULTS, 0)

    def sh(self, script):
        argv = ["sh", "-ec", script]
        env = self.caller.env
        return subprocess.run(argv, cwd=self.project, env=env, capture_output=True, text=True)

    async def night(self):
        self.sh(PROJECT).check_returncode()
        (self.root / "ledger").write_text("")
        before = contents(self.project)
        inputs = {
            "tickets": str(self.root / "TODO.md"),
            "check": "sh -e check",
            "setup": "seq 999 > built",
            "agents": ["writer"],
        }
        start = wire.Start("backlog", inputs, hostless=True, caller=self.caller)
        self.run_id = (await self.connection.ask(start)).run_id
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._harass, nursery.cancel_scope)
            await self._resume_until_the_end()
            nursery.cancel_scope.cancel()
        self.load["backlogs"] += 1
        self._note(FAULTS[2], differences(contents(self.project), before))
        self._judge_the_branch(await self.connection.ask(wire.Show(self.run_id)))
        self._judge_the_journal(await journal(self.connection, self.run_id))

    async def _resume_until_the_end(self):
        while True:
            with contextlib.suppress(CrecheError):  # The daemon has died, or has no room.
                view = await self.connection.ask(wire.Show(self.run_id))
                if view.status in ("completed", "failed"):
                    return
                named = KNOWN_PAUSES["a lock in the person's repository"]
                for lock in re.findall(named, " ".join(view.waiting_for)):
                    Path(lock).unlink(missing_ok=True)
                with trio.move_on_after(1):
                    await self.connection.ask(wire.Resume(self.run_id, caller=self.caller))
            await trio.sleep(0.1)

    async def _harass(self, night):
        night.relative_deadline = LIMIT_S
        while self.kills.total() < self.rounds:
            await self._until_git_runs()  # So that no mishap is spent on a daemon's start.
            await trio.sleep(self.chance.uniform(0, 2))
            if self.fills.total() * 3 <= self.kills.total():
                await self._fill(self.chance.choice(DISKS))
            elif pid := self.home.holder():
                with contextlib.suppress(psutil.Error):
                    await self._kill(psutil.Process(pid))
            night.relative_deadline = LIMIT_S

    async def _until_git_runs(self):
        with trio.move_on_after(10):
            while True:
                await trio.sleep(0.01)
                with contextlib.suppress(psutil.Error):
                    pid = self.home.holder()
                    if pid and is_git_among(psutil.Process(pid).children(recursive=True)):
                        return

    async def _fill(self, disk):
        filler = self.root / disk / "filler"
        self.fills[disk] += 1
        try:
            for _ in range(self.chance.randint(5, 30)):
                self.sh(f"cat /dev/zero >> {filler}")  # Again, to take what has been freed.
                await trio.sleep(0.05)
        finally:
            filler.unlink(missing_ok=True)

    async def _kill(self, daemon):
        if self.chance.random() < 0.5:
            await self._until_git_runs()
        if self.chance.random() < 0.5:
            victims = stop_all(daemon)
            kind = "everything, in git" if is_git_among(victims) else "everything"
        else:
            victims = [daemon]
            kind = "daemon"
        if send(victims, signal.SIGKILL):
            self.kills[kind] += 1

    def _judge_the_branch(self, view):
        results = (view.output or {}).get("tickets") or [view]
        self._note(FAULTS[0], [r for r in results if r is view or r["status"] != "merged"])
        script = f"""
            git fsck --no-dangling; git switch -q creche/{self.run_id}
            [ $(git rev-list --count main..) = {TICKETS} ]
            [ $(git diff --name-only main | wc -l) = {TICKETS + 1} ]
            for n in $(seq {TICKETS}); do seq 999 | cmp - feature-$n; done
            seq 99 | sed '/^[1-{TICKETS}]0$/s/.*/feature/' | cmp - shared
        """
        if (ended := self.sh(script)).returncode:
            self._note(FAULTS[1], [ended.stdout + ended.stderr])

    def _judge_the_journal(self, events):
        asked = (e for e in events if isinstance(e, ev.EffectRequested) and e.kind == "agent")
        titles = {event.effect_id: event.title for event in asked}
        tasks = Counter(titles.values())
        needed = [f"{n}: {what}" for n in range(1, TICKETS + 1) for what in ("Implement", "Review")]
        self._note(FAULTS[3], [*(tasks - Counter(needed)).elements()])
        failed = (e.effect_id for e in events if isinstance(e, ev.AttemptFailed))
        cut_off = Counter(titles[effect_id] for effect_id in failed if effect_id in titles)
        launches = Counter((self.root / "ledger").read_text().splitlines())
        self._note(FAULTS[4], [*(launches - tasks - cut_off).elements()])
        self.load["agents' tasks"] += tasks.total()
        self.load["agents cut off"] += cut_off.total()
        self.load["launches"] += launches.total()
        for pause in (event for event in events if isinstance(event, ev.RunPaused)):
            kinds = [kind for kind, words in KNOWN_PAUSES.items() if re.search(words, pause.reason)]
            self.pauses.update(kinds)
            self._note(FAULTS[5], [] if kinds else [pause.reason])

    def _note(self, fault, cases):
        self.faults[fault] += len(cases)
        if cases:
            print(f"Run {self.run_id}: {fault}: {cases[:5]}", file=sys.stderr)


def is_git_among(processes):
    with contextlib.suppress(psutil.Error):
        return any(process.name() == "git" for process in processes)
    return False


@contextlib.contextmanager
def small_disks(root):
    with contextlib.ExitStack() as mounted:
        for folder in (root / name for name in DISKS):
            folder.mkdir()
            mount = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", folder]
            subprocess.run(mount, check=True)
            mounted.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        yield


async def play(root, rounds, seed):
    home = Home(root / "state")
    env = cleared_environment(root) | {"TMPDIR": str(root / "tmp")}
    (root / "agent.sh").write_text(AGENT)
    (root / "TODO.md").write_text("".join(f"- [ ] Add feature {n + 1}\n" for n in range(TICKETS)))
    with small_disks(root):
        home.create()
        home.config.write_text(CONFIG.format(root / "agent.sh"))
        async with open_connection(home, env) as connection:
            chaos = NightChaos(root, connection, env, rounds, seed)
            while chaos.kills.total() < rounds and not any(chaos.faults.values()):
                await chaos.night()
        log = home.daemon_log.read_text()
    faults = chaos.faults | {"rounds not played": rounds - chaos.kills.total()}
    faults["errors in the daemon's log"] = log.count(" ERROR ")
    report = {"kills": chaos.kills, "fills": chaos.fills, "pauses": chaos.pauses}
    print(json.dumps(report | {"load": chaos.load, "faults": faults}, indent=2))
    print(log[-5000:], end="", file=sys.stderr)
    return not any(faults.values())


if __name__ == "__main__":
    if not os.environ.get("CRECHE_BENCH_UNSHARED"):
        as_root = ["--map-root-user"] if os.getuid() else []
        again = ["unshare", "--mount", *as_root, sys.executable, *sys.orig_argv[1:]]
        os.execvpe("unshare", again, os.environ | {"CRECHE_BENCH_UNSHARED": "1"})
    main(play, __doc__, rounds=100)
