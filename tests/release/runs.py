"""A machine with unfinished runs: how a release leaves it, and how a test gets it back.

Journals and git worktrees hold absolute paths, and a `cwd` is part of a request's fingerprint. So
nothing is relocated: the machine is always at ROOT, and a lock lends that to one user at a time.
"""

import contextlib
import fcntl
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests import postgres
from tests.machine import Machine

ROOT = Path("/tmp/creche-stored")
# Where the release seemed to be installed. It is not stored, as if an upgrade had moved it.
SITE_PACKAGES = ROOT / "site-packages"

# An agent that notes each call. HANG_AT, CRASH_AT and LIMIT_AT name prompts that it fails at.
AGENT = """\
    prompt=$(cat)
    echo "$1: $(echo "$prompt" | head -n 1)" >> "$HOME/calls"
    case "$prompt" in "Add bread"*) echo half >> bread.txt ;; esac
    case "$1: $prompt" in
        *"${HANG_AT:-no such text}"*) echo > "$HOME/hanging"; exec sleep 1000 ;;
        *"${CRASH_AT:-no such text}"*) exit 1 ;;
        *"${LIMIT_AT:-no such text}"*) echo "Rate limit: try again in 3 hours" >&2; exit 1 ;;
        *"which should do this"*) echo '{"approved": true, "findings": []}' ;;
        *"Review this"*) echo '{"findings": [{"file": "a.txt", "line": 1, "problem": "Odd."}]}' ;;
        *"Which does this best"*) echo '{"winner": 2, "reason": "It is shorter."}' ;;
        *"Add apples"*) echo apples > apples.txt; echo Done. ;;
        *"Add bread"*) echo whole >> bread.txt; echo Done. ;;
        *"Raise the price"*) echo 2 > price; echo 'grep -qx 2 price' > tests/price.sh; echo Done. ;;
        *"Sign it"*) echo "$1" > signed.txt; echo Done. ;;
        *"Fix this"* | *"still fails"*) : > fixed; echo Done. ;;
        *) echo Done. ;;
    esac
"""
CONFIG = "notify = []\n" + "".join(
    f'[agents.{name}]\ntype = "command"\n'
    f'command = ["sh", "{ROOT}/home/agent", "{name}", "{{access}}"]\n'
    for name in ("ann", "bob")
)
OWN_PROCESS = """
    async def process(inputs, ctx):
        return [await ctx.task(Agent(prompt)) for prompt in ("Begin.", "Conclude.")]
"""


def check(command):
    """A check that notes each call, as the agents do."""
    return f'echo check >> "$HOME/calls"; {command}'


class _MachineAtRoot(Machine):
    """Its HOME is not unique, so it disowns any process that an earlier user of ROOT has left."""

    def __init__(self):
        super().__init__(ROOT)
        self._earlier = super().processes()

    def processes(self):
        return [process for process in super().processes() if process not in self._earlier]


@contextlib.contextmanager
def machine_at_root(store_url=None):
    lock = os.open(ROOT.with_suffix(".lock"), os.O_CREAT | os.O_RDONLY, 0o644)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(ROOT, ignore_errors=True)  # What a killed test has left.
        ROOT.mkdir(mode=0o700)
        stack.callback(shutil.rmtree, ROOT)
        machine = stack.enter_context(contextlib.closing(_MachineAtRoot()))
        machine.env |= {"CRECHE_STORE": store_url} if store_url else {}
        yield machine


@contextlib.contextmanager
def restored(release, store_url=None):
    """The machine as that release left it, and its runs' ids by name."""
    with machine_at_root(store_url) as machine:
        with tarfile.open(release / f"{'postgres' if store_url else 'sqlite'}.tar.gz") as archive:
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # From 3.11.4.
            archive.extractall(ROOT)
        if store_url:
            psql = [postgres.programs() / "psql", "-X", "-v", "ON_ERROR_STOP=1", store_url]
            dump = (release / "postgres.sql").read_bytes()
            subprocess.run(psql, input=dump, check=True, stdout=subprocess.DEVNULL)
        yield machine, json.loads((ROOT / "runs.json").read_text())


def git(machine, *arguments):
    ended = machine.run("git", *arguments)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@contextlib.contextmanager
def started(machine, *arguments, env=None):
    """A `creche run` in the background, and its run's id."""
    with subprocess.Popen(
        ["creche", *arguments],
        cwd=machine.project,
        env=machine.env | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as follower:
        try:
            yield follower, re.search("[0-9a-f]{12}", follower.stderr.readline())[0]
        finally:
            follower.kill()


def awaited(machine, *whose):
    """The id of the effect that a run or a session comes to wait for."""
    [effect] = machine.json("next", *whose, "--wait", "60")["pendingEffects"]
    return effect["effectId"]


def post(machine, session, text):
    whose = ("--session", session)
    machine.json("post", awaited(machine, *whose), "--value", json.dumps(text), *whose)


def leave_runs(machine):
    """Take each run part of the way, through the CLI alone, and shut down. Returns their ids."""
    machine.configure(CONFIG)
    machine.write(machine.home / "agent", AGENT)
    machine.write(machine.home / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    flow = machine.process(OWN_PROCESS)
    machine.write("a.txt", "old\n")
    machine.write("price", "1\n")
    machine.write("tests/price.sh", "grep -qx 1 price\n")
    machine.write("TODO.md", "- [ ] Add apples\n- [ ] Raise the price\n- [ ] Add bread (after 1)\n")
    git(machine, "init", "--template=", "--initial-branch=main")
    git(machine, "add", ".")
    git(machine, "commit", "-m", "Begin")
    machine.write("a.txt", "new\n")
    os.mkfifo(hanging := machine.home / "hanging")
    ids = {}

    def given(**inputs):
        return "--inputs", json.dumps(inputs)

    def start(name, **inputs):
        host = ("--session", name, "--host", "generic")
        ids[name] = machine.json("start", name, *host, *given(**inputs))["runId"]

    # Two wait for their sessions: for a second attempt, and for an approved plan to be built.
    fixing = {"goal": "Fix it.", "check": check("test -e fixed")}
    start("until", **fixing)
    post(machine, "until", "I tried.")
    awaited(machine, "--session", "until")
    start("ship", goal="Ship it.", check=check("true"), reviewer="bob")
    post(machine, "ship", "The plan.")
    machine.json("approve", awaited(machine, ids["ship"]))
    awaited(machine, "--session", "ship")

    # This one waits for a person, with an attempt in each of two worktrees.
    inputs = given(goal="Sign it.", check=check("true"), agents=["ann", "bob"], judge="ann")
    with started(machine, "run", "best-of", *inputs) as (_, ids["best-of"]):
        awaited(machine, ids["best-of"])

    # Two have failed in their second agent task.
    for name, process, text in (
        ("failed built-in", ("until", *given(**fixing)), "still fails"),
        ("failed", (flow,), "Conclude"),
    ):
        ended = machine.creche("run", *process, "--adapter=ann", "--json", env={"CRASH_AT": text})
        assert ended.returncode == 1, ended.stderr
        ids[name] = json.loads(ended.stdout)["runId"]

    # One is paused in its second item, and the shutdown cuts off one of the other's reviewers.
    inputs = given(task="Do {item}.", items=["a", "b", "c"], agent="ann", limit=1)
    with started(machine, "run", "each", *inputs, env={"HANG_AT": "Do b"}) as (_, ids["each"]):
        hanging.read_text()
        machine.json("pause", ids["each"], "--now")
    inputs = given(agents=["ann", "bob"])
    with started(machine, "run", "review", *inputs, env={"HANG_AT": "bob: "}) as (_, ids["review"]):
        hanging.read_text()
        machine.until(ids["review"], lambda e: e["type"] == "effect_resolved" and e["adapter"])

    # One agent has answered a question, and the shutdown cuts off the other.
    inputs = given(agents=["ann", "bob"], prompt="Why?")
    with started(machine, "run", "ask", *inputs, env={"HANG_AT": "bob: "}) as (_, ids["ask"]):
        hanging.read_text()
        machine.until(ids["ask"], lambda e: e["type"] == "effect_resolved" and e["adapter"])

    # One ticket has landed, its follower is half done, and one has changed a test and so waits
    # for a person.
    inputs = given(
        tickets="TODO.md", check=check("sh tests/price.sh"), agents=["ann"], reviewer="bob"
    )
    view = machine.json("run", "backlog", *inputs, "--detach", env={"HANG_AT": "ann: Add bread"})
    ids["backlog"] = view["runId"]
    hanging.read_text()
    awaited(machine, ids["backlog"])

    # And one waits for a usage limit, in its second task.
    view = machine.json("run", flow, "--adapter=bob", "--detach", env={"LIMIT_AT": "Conclude"})
    ids["limited"] = view["runId"]
    machine.until(ids["limited"], lambda event: event["type"] == "dispatch_suspended")
    machine.json("shutdown")
    hanging.unlink()
    (machine.home / "calls").write_text("")
    return ids
