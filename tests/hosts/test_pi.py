"""The real pi as a host, through Creche's extension."""

import json
import shutil

import pytest

from tests.agents.real import shell
from tests.daemon.support import Fifo
from tests.hosts.real import effect_in
from tests.rig.conversation import Fail, Say

pytestmark = pytest.mark.agents("pi")

TWELVE = """
    async def process(inputs, ctx):
        for n in range(10):
            await ctx.task(Agent(f"Task number {n}."))
        for count in (7000, 15_000):  # One fits in a block, and neither in pi's 20 KB for a result.
            await ctx.task(Agent(" ".join(map(str, range(count)))))
        return ctx.host.name
"""


def numbers(count):
    return " ".join(map(str, range(count)))


def test_a_run_from_its_shell_is_held_throughout_and_after_resume(machine, hosts):
    moved = (machine.home / ".pi/agent").rename(machine.home / "moved")
    machine.env["PI_CODING_AGENT_DIR"] = str(moved)
    hosts.install("pi")
    session = hosts.headless("pi")
    assert "mcp__creche__run_start" in session.conversation.tools
    assert "skills/creche/SKILL.md" in session.context()
    session.reply(shell("pi", f"creche start {machine.process(TWELVE)}"))
    session.listen()
    for number in range(10):
        reason = session.stop()
        assert f"Task number {number}." in reason
        view = session.call("task_post", effectId=effect_in(reason), value="done")
    session.call("run_pause")
    assert "(flow). Paused" in session.finish()

    session = hosts.headless("pi", "Go on.", "--continue")
    assert f"Run {view['runId']} (flow) belongs to this session" in session.context()
    view = session.call("run_resume")
    assert numbers(7000) in session.stop()
    session.post(view, "done")
    assert "Call mcp__creche__run_next to read it" in session.stop()
    view = session.call("run_next")
    assert view["pendingEffects"][0]["prompt"] == numbers(15_000)
    assert session.post(view, "done")["output"] == "pi"
    session.finish()


def test_a_projects_command_starts_a_run_and_a_lost_hook_is_told_of(machine, hosts):
    hosts.install("pi", scope="project")
    (machine.home / ".pi/agent/trust.json").write_text(json.dumps({str(machine.root): True}))
    assert "pi: its hooks run" in machine.creche("doctor", "pi").stdout

    session = hosts.headless("pi", """/creche:until make it green; check pytest -k "a or b" it's""")
    assert 'Call `run_start` with the process "until"' in session.context()
    assert """words: make it green; check pytest -k "a or b" it's""" in session.context()
    session.call("run_start", process="until", inputs={"goal": "make it green", "check": "false"})
    assert "make it green" in session.stop()
    shutil.rmtree(machine.state / "hook")
    assert "this session is not being held to any run" in session.finish()


def test_a_person_interrupts_is_waited_for_and_starts_anew(machine, hosts, notices):
    def hold():
        terminal.reply(Say("I wait."))
        terminal.shows("Creche is working")

    fifo = Fifo(machine)
    flow = machine.process(f"""
        async def process(inputs, ctx):
            await ctx.task(Shell({fifo.command!r}, external=True))
            await ctx.breakpoint("May I go on?", by="person")
            return await ctx.task(Agent("The only task."))
    """)
    machine.json("install", "pi", "--statusline")
    terminal = hosts.terminal("pi")
    terminal.type("Use Creche.")
    terminal.listen()
    run_id = terminal.call("run_start", process=flow)["runId"]
    hold()
    terminal.shows("creche flow: echo")
    terminal.type("What is going on?")  # It does not wait for the hold.
    assert "What is going on?" in terminal.listen()
    terminal.reply(Say("Not much."))
    terminal.shows('is unfinished. Say "continue the Creche run"')

    terminal.type("Go on.")
    terminal.listen()
    terminal.call("run_status")
    hold()
    terminal.press("Escape")
    terminal.hides("Creche is working")

    terminal.type("Go on again.")
    terminal.listen()
    terminal.call("run_status")
    hold()
    fifo.reached()
    fifo.open()
    assert "May I go on?" in terminal.listen()
    terminal.reply(Say("Over to you."))
    terminal.shows("is waiting for: An answer")
    machine.json("approve", f"{run_id}-2")
    assert "can go on: call mcp__creche__run_next" in terminal.listen()
    terminal.reply(Fail(400, "the request is refused"))
    assert "the request is refused" in notices.wait_for("its host's turn failed")

    terminal.type("/new")
    terminal.shows(f'Say "resume Creche run {run_id}"')
    terminal.type("Hello again.")
    terminal.listen()
    assert "Over to you." not in terminal.context()
    terminal.call("run_resume", runId=run_id)
    assert "The only task." in terminal.stop()
    terminal.hang_up()
    notices.wait_for("is unfinished in this folder")
