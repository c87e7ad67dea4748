"""`ask`, `tell`, `answer` and `logs`, as a person and a script use them."""

import contextlib
import json

import pytest

from creche import Agent
from tests.daemon.support import Fifo, gone
from tests.daemon.terminal import Terminal

ESCAPES = "\x1b]0;title\x07\x1b[2J"


def agents(machine, **scripts):
    """Agents that are shell scripts, and read their prompt from stdin."""
    machine.configure(
        "".join(
            f'[agents.{name}]\ntype = "command"\n'
            f"command = {json.dumps(['sh', '-c', script, '{access}'])}\n"
            for name, script in scripts.items()
        )
    )


@pytest.fixture
def terminal(machine):
    with contextlib.ExitStack() as stack:
        yield lambda *words: stack.enter_context(contextlib.closing(Terminal(machine, *words)))


def test_ask_prints_the_whole_answer_and_says_who_gave_none(machine):
    agents(machine, echo="cat", mute="echo Broken. >&2; exit 1")
    context = "\n".join(f"line {n}" for n in range(20_000))
    ended = machine.creche("ask", "echo", "Why?", stdin="\ufeff" + context)
    assert ended.returncode == 0
    assert ended.stdout.startswith("Why?\n") and ended.stdout.endswith(f"\n\n{context}\n")

    ended = machine.creche("ask", "echo", "mute", "Why?")
    assert ended.stdout == "## echo\n\nWhy?\n" and "mute gave no answer" in ended.stderr
    ended = machine.creche("ask", "mute", "Why?")
    assert (ended.returncode, ended.stdout) == (1, "") and "Broken." in ended.stderr
    for words, said in [
        (("eccho", "Why?"), "echo"),
        (("echo", " "), "empty"),
        (("echo", "mute"), "no question"),
    ]:
        ended = machine.creche("ask", *words)
        assert ended.returncode == 1 and said in ended.stderr
    assert len(machine.json("runs")) == 3


def test_ctrl_c_cancels_an_ask(machine, terminal):
    fifo = Fifo(machine)
    agents(machine, slow=f"echo Reading the parser; {fifo.command}")
    asking = terminal("ask", "slow", "Why?")
    agent = fifo.reached()
    asking.expect("): Reading the parser")
    asking.type("\x03")
    assert asking.wait() == 130 and gone(agent)
    assert [run["status"] for run in machine.json("runs")] == ["cancelled"]


def test_questions_are_put_in_the_terminal_until_the_answer_fits(machine, terminal):
    agents(machine, asker="grep -A1 'They answer' || echo 'QUESTION FOR THE PERSON: Which?'")
    flow = machine.process("""
        async def process(inputs, ctx):
            said = await ctx.task(Agent("Go.", title="Pick", adapter="asker", may_ask=True))
            return [said.split()[-1], await ctx.ask("How many?", int)]
    """)
    running = terminal("run", flow)
    running.expect('asker asks, for "Pick"')
    running.expect("Your answer: ")
    running.type("Blue\n")
    running.expect("How many?")
    running.expect("Your answer: ")
    running.type("several\n")
    running.expect("answer again")
    running.expect("Your answer: ")
    running.type("-3\n")
    assert running.wait() == 0
    assert machine.json("show", machine.json("runs")[0]["runId"])["output"] == ["Blue", -3]


def test_a_script_answers_and_a_models_shell_cannot(machine):
    flow = machine.process("async def process(inputs, ctx): return await ctx.ask('Up?', bool)")
    assert machine.creche("run", flow, "--no-input").returncode == 3
    question = f"{machine.json('runs')[0]['runId']}-1"
    for command in (("answer", question, "true"), ("tell", question, "Hi"), ("attach", question)):
        ended = machine.creche(*command, env={"CLAUDECODE": "1"})
        assert ended.returncode == 1 and "Only a person" in ended.stderr
    assert "creche answer" in machine.creche("approve", question).stderr
    assert machine.json("answer", question, "-", stdin="true\n")["output"] is True


def test_logs_are_a_transcript_in_a_terminal_and_the_agents_own_output_elsewhere(machine, terminal):
    fifo = Fifo(machine)
    script = f"""
        grep -q tabs || {{ printf 'Spaces{ESCAPES}\\n'; {fifo.command}; exit; }}
        test -e tried || {{ touch tried; echo Oops; exit 7; }}
        echo Tabs
    """
    agents(machine, writer=script)
    flow = machine.process(
        "async def process(inputs, ctx): await ctx.task(Agent('Go.', adapter='writer', retries=1))"
    )
    run_id = machine.json("run", flow, "--detach")["runId"]
    fifo.reached()
    logs = terminal("logs", "-f", f"{run_id}-1")
    logs.expect("Spaces")
    machine.json("tell", f"{run_id}-1", "Use tabs.")
    for words in ("You: Use tabs.", "It was stopped", "Oops", "The attempt ended", "Tabs", "done"):
        logs.expect(words)
    assert logs.wait() == 0 and "\x1b]0" not in logs.shown and "\x1b[2J" not in logs.shown

    piped = machine.creche("logs", f"{run_id}-1").stdout
    assert "Oops\n" in piped and "You:" not in piped
    raw = terminal("logs", "--raw", f"{run_id}-1")
    assert (raw.wait(), raw.text) == (0, piped)


async def test_a_program_tells_and_answers(start):
    async def process(inputs, ctx):
        task = ctx.task(Agent("Write it.", queue="q"), detailed=True)
        return await ctx.race(task, ctx.ask("How many?", int))

    run = await start(process)
    [question] = (await run.next()).pending_effects
    view = await run.tell(question.effect_id.replace("-2", "-1"), "Use tabs.")
    assert "when the task goes on" in view.notice
    await run.answer(question.effect_id, 3)
    assert await run.result() == 3
