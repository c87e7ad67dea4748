"""The real Qwen Code as a host. It is slow to start, so each launch shows several things."""

import json
import re

import pytest

from tests.agents.real import shell
from tests.daemon.support import Fifo
from tests.hosts.real import until
from tests.rig.conversation import Call, Fail, Say

pytestmark = pytest.mark.agents("qwen")

SESSION = "5a94c1d2-0000-4000-8000-000000000001"
LONG_TASK = " ".join(map(str, range(4500)))  # 21,000 characters.
EIGHT = f"""
    async def process(inputs, ctx):
        for n in range(7):
            await ctx.task(Agent(f"Task number {{n}}."))
        return await ctx.task(Agent("{LONG_TASK}"))
"""


def test_at_its_cap_the_person_is_told_and_the_run_goes_on_after_resume(machine, hosts, notices):
    machine.env["QWEN_HOME"] = str((machine.home / ".qwen").rename(machine.home / "moved"))
    hosts.install("qwen-code", approve=False)
    options = f"--session-id={SESSION}", "--allowed-tools=run_shell_command,agent"
    session = hosts.headless("qwen-code", "Use Creche.", *options)
    assert "mcp__creche__run_start" in session.conversation.tools
    assert "when the person mentions Creche" in json.dumps(session.conversation.raw)
    session.call_for_text("run_start", process=machine.process(EIGHT))
    assert machine.json("runs") == []  # Nobody has approved that tool.

    session.reply(shell("qwen-code", "creche start flow.py"))
    session.listen()
    work = {"description": "Help", "prompt": "Help me.", "run_in_background": False}
    session.reply(Call("agent", work))
    assert session.listen().endswith("Help me.")
    view = session.call("run_status")  # A subagent acts for its parent's session,
    assert session.stop("Helped.") == "Helped."  # and is not held.

    for number in range(7):
        reason = session.stop()
        assert f"Task number {number}." in reason
        assert ("last time" in reason) == (number == 6)
        view = session.post(view, "done")
    assert "overriding" not in session.finish()  # As it says when it drops a block.
    notices.wait_for('no more than 7 blocks in a row. Say "continue the Creche run"')

    session = hosts.headless("qwen-code", "continue the Creche run", f"--resume={SESSION}")
    assert f"Run {view['runId']} (flow) belongs to this session" in session.context()
    for number in range(6):  # It would take the fifth for a loop, if they were all alike.
        [task] = session.call("run_next", round=number)["pendingEffects"]
    assert task["prompt"] == LONG_TASK
    assert LONG_TASK in session.stop()
    assert session.post(view, "done")["status"] == "completed"
    session.finish()


def test_a_command_starts_a_run_once_a_projects_server_is_approved(machine, hosts):
    machine.env["CRECHE_STOP_WAIT"] = "0"
    hosts.install("qwen-code", scope="project")
    machine.run("qwen", "mcp", "approve", "creche")
    assert "qwen-code: its hooks run" in machine.creche("doctor", "qwen").stdout

    fifo = Fifo(machine)
    flow = machine.process(f"""
        async def process(inputs, ctx):
            await ctx.task(Shell({fifo.command!r}, external=True))
            return ctx.host.name
    """)
    session = hosts.headless("qwen-code", "/creche:until make it green")
    assert 'Call `run_start` with the process "until"' in session.context()
    assert "The person's words: make it green" in session.context()
    assert "creche:ship" not in json.dumps(session.conversation.raw)  # It costs no tokens.
    session.call("run_start", process="until", inputs={"goal": "make it green", "check": "false"})
    session.call("run_next")
    assert "make it green" in session.stop()
    session.call("run_cancel")

    views = [session.call("run_start", process=flow), session.call("run_status")]
    assert len({re.search(r'"round": (\d+)', view["instructions"])[1] for view in views}) == 2
    assert "run_next to keep waiting" in session.stop()
    fifo.reached()
    fifo.open()
    assert session.call("run_next")["output"] == "qwen-code"
    session.finish()


def test_a_person_interrupts_clears_and_hears_of_a_failure(machine, hosts, notices):
    def hooks():
        return [p for p in machine.processes() if p.cmdline()[-2:] == ["qwen-code", "stop"]]

    fifo = Fifo(machine)
    flow = machine.process(f"""
        async def process(inputs, ctx):
            await ctx.task(Shell({fifo.command!r}, external=True))
            return await ctx.task(Agent("The only task."))
    """)
    machine.json("install", "qwen", "--statusline")
    terminal = hosts.terminal("qwen-code")
    terminal.type("Use Creche.")
    terminal.listen()
    run_id = terminal.call("run_start", process=flow)["runId"]
    terminal.reply(Say("I wait."))
    until(hooks, "the hold")
    terminal.shows("creche flow: echo")
    terminal.press("Escape")
    terminal.type("What is going on?")
    terminal.listen()
    terminal.reply(Say("Not much."))
    terminal.shows('is unfinished. Say "continue the Creche run"')
    fifo.reached()
    fifo.open()

    terminal.type("/clear")
    terminal.hides("Not much.")
    terminal.type("Hello again.")
    terminal.listen()
    assert f"tell the person this: Creche: run {run_id} (flow) is unfinished" in terminal.context()
    terminal.call("run_resume", runId=run_id)
    assert "The only task." in terminal.stop()  # The server's environment still has the old id.
    terminal.reply(Fail(400, "the request is refused"))
    notices.wait_for("its host's turn failed (400 the request is refused)")
