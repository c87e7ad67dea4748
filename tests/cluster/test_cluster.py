"""Several supervisors on one PostgreSQL."""

import contextlib
import json
import signal

import psutil
import pytest
from msgspec.structs import replace

from creche.actors.store.postgres import PostgresStore
from creche.protocol.journal import events as ev
from tests.cluster.test_store_contract import begun, stored
from tests.daemon.support import ASKING, Fifo, gone
from tests.postgres import PASSWORD

TWO_STEPS = """
    async def child(inputs, ctx):
        return await ctx.task(Agent("First"))

    async def process(inputs, ctx):
        first = await ctx.subprocess(child)
        return [first, (await ctx.task(Shell("printf $NAME", external=True))).stdout]
"""


class Node:
    def __init__(self, machine, background, url, name):
        self.env = {"CRECHE_STORE": url, "CRECHE_HOME": str(machine.root / name), "NAME": name}
        self.daemon = background("serve", "--use-own-environment", env=self.env)
        self._machine = machine

    def json(self, *arguments):
        return self._machine.json(*arguments, env=self.env)

    def stop(self, session):
        payload = json.dumps({"session_id": session, "cwd": str(self._machine.project)})
        return json.loads(
            self._machine.creche("hook", "generic", stdin=payload, env=self.env).stdout
        )

    def post(self, view, value="done", *flags):
        return self.json(
            "post", view["pendingEffects"][0]["effectId"], "--value", json.dumps(value), *flags
        )

    def ended(self, view):
        lines = self._machine.creche("events", view["runId"], "-f", "--json", env=self.env).stdout
        return [json.loads(line) for line in lines.splitlines()]


@pytest.fixture
def nodes(machine, background, postgres_server):
    url = postgres_server.fresh_url()
    started = [Node(machine, background, url, name) for name in "abc"]
    assert all(node.daemon.stdout.readline().startswith("Listening") for node in started)
    return started


def test_an_agents_question_is_answered_through_another_supervisor(
    machine, background, postgres_server
):
    script = "grep -A1 'person says' || echo 'QUESTION FOR THE PERSON: Which?'"
    (machine.root / "a").mkdir(mode=0o700)
    command = json.dumps(["sh", "-c", script])
    (machine.root / "a/config.toml").write_text(
        f"[agents.x]\ntype = 'command'\ncommand = {command}"
    )
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Go.", adapter="x", may_ask=True))
    """)
    url = postgres_server.fresh_url()
    a, b = (Node(machine, background, url, name) for name in "ab")
    assert all(node.daemon.stdout.readline().startswith("Listening") for node in (a, b))
    view = a.json("run", flow, "--detach")
    [question] = a.json("next", view["runId"], "--wait", "60")["pendingEffects"]
    b.json("tell", question["effectId"], "Use tabs.")
    b.json("answer", question["effectId"], "Blue.")
    assert b.ended(view)[-1]["output"].endswith("Use tabs.")


def test_any_supervisor_serves_any_run_and_queue(machine, nodes):
    a, b, c = nodes
    view = a.json("start", machine.process(TWO_STEPS), "--session", "s")
    assert b.stop("s")["pendingEffects"] == c.json("next", "--session", "s")["pendingEffects"]
    c.post(b.stop("s"))
    assert b.ended(view)[-1]["output"] == ["done", "a"]
    assert "completed" in c.stop("s")["reason"] and a.stop("s") == {}
    view = a.json(
        "start",
        machine.process(
            "async def process(inputs, ctx): return await ctx.task(Agent('Go', queue='q'))"
        ),
    )
    b.json("join", "q", "--session", "member")
    assert b.post(c.stop("member"), "shared", "--session", "member")["output"] == "shared"
    assert [run["status"] for run in c.json("runs")] == ["completed"] * 2


def test_a_dead_supervisors_runs_go_on_elsewhere_or_say_what_they_wait_for(machine, nodes):
    a, b, c = nodes
    view = a.json("start", machine.process(TWO_STEPS), "--session", "s")
    home, machine.project = machine.project, machine.root / "unreachable"
    stranded = a.json("start", machine.process(ASKING))
    machine.project.rename(machine.root / "away")
    machine.project = home
    a.daemon.kill()
    b.post(c.stop("s"))
    assert c.ended(view)[-1]["output"] in (["done", "b"], ["done", "c"])
    assert "can reach" in b.json("show", stranded["runId"])["waitingFor"][0]
    assert "can reach" in b.json("report", stranded["runId"])["needs"][0]["detail"]
    (machine.root / "away").rename(machine.root / "unreachable")
    while not b.json("next", stranded["runId"])["pendingEffects"]:
        pass
    assert b.post(stranded)["output"] == "done"


def test_a_checkpoint_follows_its_run_to_another_supervisor(machine, background, postgres_server):
    url = postgres_server.fresh_url()
    a, b = (Node(machine, background, url, name) for name in "ab")
    assert all(node.daemon.stdout.readline().startswith("Listening") for node in (a, b))
    machine.run("sh", "-c", "git init -q; echo true > check.sh")
    flow = machine.process("""
        async def process(inputs, ctx):
            before = await ctx.checkpoint()
            await ctx.task(Agent("Write."))
            is_ok = (await ctx.check("sh check.sh", since=before)).ok
            return is_ok, (await before.changes()).summary
    """)
    view = a.json("start", flow, "--session", "s")
    task = a.stop("s")
    a.daemon.kill()
    records = machine.root / "a/records"
    out_of_reach = records.rename(machine.root / "away")
    machine.write("new", "new\n")
    b.post(task)

    def follow(*arguments):
        ended = machine.creche(*arguments, view["runId"], "--no-input", "--json", env=b.env)
        return json.loads(ended.stdout)

    paused = follow("watch")
    assert paused["status"] == "paused" and str(records) in paused["waitingFor"][0], paused
    out_of_reach.rename(records)
    assert follow("resume", "--follow")["output"] == [True, "1 file changed (+1 -0): new."]


def test_a_frozen_supervisor_cannot_write_to_a_run_that_it_lost(machine, nodes):
    a, b, _ = nodes
    fifo = Fifo(machine)
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Shell(inputs["command"], external=True))
            await ctx.task(Shell("touch went-on", external=True))
    """)
    view = a.json("start", flow, "-i", f"command={fifo.command}")
    task = fifo.reached()
    worker = next(
        p
        for p in psutil.Process(a.daemon.pid).children(True)
        if "creche.actors.worker" in p.cmdline()
    )
    a.daemon.send_signal(signal.SIGSTOP)
    fifo.open()
    assert gone(task) and b.json("show", view["runId"])["status"] == "paused"
    a.daemon.send_signal(signal.SIGCONT)
    assert gone(worker) and a.json("cancel", view["runId"])["status"] == "cancelled"
    assert "effect_resolved" not in [event["type"] for event in b.ended(view)]
    assert not (machine.project / "went-on").exists()


def test_a_restart_of_postgresql_loses_nothing_and_interrupts_no_dispatch(
    machine, nodes, postgres_server, background
):
    a, b, _ = nodes
    fifo = Fifo(machine)
    flow = machine.process("""
        async def process(inputs, ctx):
            first = await ctx.task(Agent("First"))
            return [first, (await ctx.task(Shell(inputs["command"], external=True))).stdout]
    """)
    view = b.post(a.json("start", flow, "-i", f"command={fifo.command}"))
    fifo.reached()
    waiting = background("resume", view["runId"], "--follow", env=a.env)
    while "▸" not in waiting.stderr.readline():
        pass
    postgres_server.crash()
    try:
        fifo.open()
        refused = machine.creche("runs", env=b.env).stderr
    finally:
        postgres_server.start()
    assert "Cannot use the store" in refused and PASSWORD not in refused
    events = b.ended(view)
    assert waiting.wait() == 0
    assert events[-1]["output"] == ["done", "go"]
    assert [event["type"] for event in events].count("dispatch_started") == 1


def test_a_position_in_a_journal_is_the_last_fence(postgres_server):
    with contextlib.closing(PostgresStore(postgres_server.fresh_url())) as store:
        first = begun("a")
        assert store.commit([first]) == set()
        again = replace(first, events=[*first.events, ev.encoded(ev.Logged("more", seq=3, at=0.0))])
        assert store.commit([again]) == set() and stored(store, "a") == again.events
        rival = replace(first, events=[ev.encoded(ev.Logged("another", seq=3))])
        assert store.commit([rival, begun("b")]) == {"a"}
        assert stored(store, "a") == again.events and store.page("b", 0).events


def test_a_sqlite_store_is_copied_and_its_runs_go_on(machine, postgres_server):
    view = machine.json("start", machine.process(TWO_STEPS), "--session", "s")
    url = postgres_server.fresh_url()
    assert "creche shutdown" in machine.creche("copy-store", url).stderr
    events = machine.events(view["runId"])
    machine.json("shutdown")
    assert [machine.json("copy-store", url)["copied"] for _ in range(2)] == [2, 0]
    (machine.state / "journal.db").unlink()
    machine.env |= {"CRECHE_STORE": url, "NAME": "moved"}
    assert machine.events(view["runId"]) == events
    machine.json(
        "post", view["pendingEffects"][0]["effectId"], "--value", '"done"', "--session", "s"
    )
    assert machine.json("next", view["runId"], "--wait", "60")["output"] == ["done", "moved"]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://creche:hunter2@127.0.0.1:{}/postgres",
        "postgresql://creche:hunter2%zz@127.0.0.1:{}/x",
        "postgresql://creche:x@hunter2@127.0.0.1:{}/x",
        "postgresql://creche:hunter2/x@127.0.0.1:{}/x",
        "mysql://creche:hunter2@127.0.0.1:{}/x",
    ],
)
def test_a_store_that_cannot_be_used_is_named_without_its_password(machine, postgres_server, url):
    ended = machine.creche("runs", env={"CRECHE_STORE": url.format(postgres_server.port)})
    said = ended.stderr + (machine.state / "daemon.log").read_text()
    assert ended.returncode == 1 and said.count("\n") == 1 and "hunter2" not in said


def test_a_home_never_changes_its_store_unnoticed(machine, postgres_server):
    shared = {"CRECHE_STORE": postgres_server.fresh_url()}
    machine.json("runs")
    assert "another store" in machine.creche("runs", env=shared).stderr
    machine.json("shutdown")
    machine.json("runs", env=shared)
    assert machine.json("status")["store"].startswith("postgresql://127.0.0.1:")
    machine.json("shutdown")
    assert "runs are in PostgreSQL" in machine.creche("runs").stderr


@pytest.mark.parametrize("how", ["stop", "resume"])
def test_a_run_with_no_environment_goes_to_the_supervisor_that_is_brought_one(
    machine, background, postgres_server, how
):
    machine.env |= {"CRECHE_STORE": postgres_server.fresh_url(), "NAME": "the session's"}
    other = {"CRECHE_HOME": str(machine.root / "other")}
    background("serve", env=other).stdout.readline()
    view = machine.json("start", machine.process(TWO_STEPS), "--session", "s")
    machine.json("shutdown")
    post = ("post", view["pendingEffects"][0]["effectId"], "--value", '"done"')
    assert "environment" in machine.json(*post, env=other)["waitingFor"][0]
    if how == "stop":
        machine.creche("hook", "generic", stdin=json.dumps({"session_id": "s", "cwd": "."}))
    else:
        machine.json("resume", view["runId"])
    assert machine.json("next", view["runId"], "--wait", "60")["output"][0] == "done"


def test_a_run_that_nobody_can_take_can_be_cancelled(machine, postgres_server):
    machine.env["CRECHE_STORE"] = postgres_server.fresh_url()
    view = machine.json("start", machine.process(ASKING))
    machine.json("shutdown")
    machine.project = machine.project.rename(machine.root / "moved")
    assert machine.json("cancel", view["runId"])["status"] == "cancelled"


def test_a_frozen_server_is_reported(machine, postgres_server):
    machine.env["CRECHE_STORE"] = postgres_server.fresh_url()
    machine.json("runs")
    with postgres_server.frozen():
        assert "Cannot use the store" in machine.creche("runs").stderr
