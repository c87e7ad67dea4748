"""A message reaches each real agent's model once, and each can ask the person a question."""

import queue
import re
import threading

import pytest

from tests.agents.real import PROGRAMS, each, shell
from tests.daemon.support import Fifo, gone, kill_daemon
from tests.rig.conversation import Say

MESSAGE = "Call it the @pelican table."
APPENDING = """
    import msgspec

    class Row(msgspec.Struct):
        table: str

    async def process(inputs, ctx):
        task = Agent("Append one row.", title="Row", access="full", may_ask=True, output=Row)
        return (await ctx.task(task)).table
"""


def times_heard(conversation, words):
    return sum(turn.text.count(words) for turn in conversation.turns)


def named(conversation):
    """What a model says that has its whole history, and each part of it once."""
    counts = [times_heard(conversation, words) for words in ("Append one row.", "pelican table")]
    has_appended = any(turn.role == "tool_call" for turn in conversation.turns)
    return Say(f'{{"table": "{"pelican" if counts == [1, 1] and has_appended else counts}"}}')


def assert_done_once(machine, run):
    assert (run["output"], run["warnings"]) == ("pelican", [])
    assert (machine.project / "rows").read_text() == "row\n"


def at_work(agent, machine, model, *later):
    """The ids of a run and its task, whose agent is in a tool that the Fifo holds."""
    fifo = Fifo(machine)
    model.will(shell(agent, f"echo row >> rows; {fifo.command}"), *later)
    run_id = machine.json("run", machine.process(APPENDING), "--adapter", agent, "-d")["runId"]
    machine.until_at_work(run_id)
    return run_id, f"{run_id}-1", fifo, fifo.reached()


class Interrupted:
    """A model that runs three commands, and keeps its agent waiting wherever it lacks some words.

    It goes by the conversation alone, since an agent that is being stopped may yet call it, with
    the result of a tool that was stopped first.
    """

    def __init__(self, agent, fifo):
        self.steps = [
            shell(agent, "echo first >> rows"),
            "your program was stopped",
            shell(agent, "echo second >> rows"),
            "pelican",
            shell(agent, f"echo third >> rows; {fifo.command}"),
            "heron",
            "stork",
        ]
        self.lacks = queue.Queue()
        self.is_over = threading.Event()

    def __call__(self, conversation):
        called = "".join(turn.text for turn in conversation.turns if turn.role == "tool_call")
        for step in self.steps:
            if isinstance(step, str):
                if not times_heard(conversation, step):
                    self.lacks.put(step)
                    self.is_over.wait()
                    break
            elif re.search(r"echo \w+", str(step.arguments))[0] not in called:
                return step
        return Say('{"table": "birds"}')

    def waits_for(self, words):
        while self.lacks.get(timeout=120) != words:
            pass


@each(*PROGRAMS)
def test_no_interruption_loses_work_and_each_message_comes_once(agent, machine, model, request):
    def tell_in_a_call(message):
        machine.json("tell", task, message)
        if agent == "claude-code":  # It would take the message only after the reply.
            machine.json("pause", "--now", run_id)
            machine.json("resume", run_id)

    fifo = Fifo(machine)
    model.will(script := Interrupted(agent, fifo))
    request.addfinalizer(script.is_over.set)
    run_id = machine.json("run", machine.process(APPENDING), "--adapter", agent, "-d")["runId"]
    task = f"{run_id}-1"

    script.waits_for("your program was stopped")
    machine.until_at_work(run_id)
    everything = machine.processes()
    kill_daemon(machine)
    assert gone(*everything)
    machine.json("resume", run_id)

    script.waits_for("pelican")
    assert (machine.project / "rows").read_text() == "first\nsecond\n"
    tell_in_a_call(MESSAGE)

    tool = fifo.reached()
    machine.json("tell", task, "Or the heron table.")
    if agent == "claude-code":  # It takes the message, and keeps its running tool.
        fifo.open("the tool's own result")

    script.waits_for("stork")  # The last message has had no reply.
    assert gone(tool)
    tell_in_a_call("Or the stork table.")

    run = machine.json("watch", run_id)
    assert (run["output"], run["warnings"]) == ("birds", [])
    assert (machine.project / "rows").read_text() == "first\nsecond\nthird\n"
    heard = model.heard("user") + model.heard("system") + model.heard("tool_result")
    told = ("Append one row.", "pelican table", "heron table", "stork table")
    assert [heard.count(words) for words in told] == [1, 1, 1, 1]
    assert ("own result" in heard) == (agent == "claude-code")


@each("claude-code")
def test_a_message_that_the_agent_had_only_queued_is_sent_again(agent, machine, model):
    run_id, task, _, _ = at_work(agent, machine, model, named)
    machine.json("tell", task, MESSAGE)
    everything = machine.processes()
    kill_daemon(machine)
    assert gone(*everything)
    assert_done_once(machine, machine.json("resume", run_id, "--follow"))


@each("claude-code")
def test_a_message_that_crosses_the_answer_leaves_it_able_to_take_more(agent, machine, model):
    fifo, is_answering, is_told = Fifo(machine), threading.Event(), threading.Event()

    def slow_answer(_):
        is_answering.set()
        is_told.wait()
        return Say('{"table": "heron"}')

    model.will(slow_answer, shell(agent, f"echo row >> rows; {fifo.command}"), named)
    run_id = machine.json("run", machine.process(APPENDING), "--adapter", agent, "-d")["runId"]
    assert is_answering.wait(120)
    machine.json("tell", f"{run_id}-1", "Wait.")
    is_told.set()
    fifo.reached()
    machine.json("tell", f"{run_id}-1", MESSAGE)
    fifo.open("the tool's own result")
    assert_done_once(machine, machine.json("watch", run_id))
    assert "own result" in model.heard("tool_result")


@each()
def test_a_question_is_answered_after_a_restart(agent, machine, model):
    asks = Say("QUESTION FOR THE PERSON: Which table?")
    model.will(shell(agent, "echo row >> rows"), asks, named)
    ended = machine.creche("run", machine.process(APPENDING), "--adapter", agent, "--no-input")
    assert ended.returncode == 3 and f'{agent} asks, for "Row"' in ended.stderr
    (run,) = machine.json("runs")
    (question,) = machine.json("show", run["runId"])["pendingEffects"]
    assert not [p for p in machine.processes() if "creche" not in " ".join(p.cmdline())]
    kill_daemon(machine)
    machine.json("answer", question["effectId"], MESSAGE)
    assert_done_once(machine, machine.json("watch", run["runId"]))


@pytest.mark.agents("claude", "codex")
def test_two_agents_are_asked_about_what_is_piped_in_and_then_followed_up(machine, model):
    def echo(conversation):
        return Say(" ".join(w for w in ("pelican", "heron") if times_heard(conversation, w)))

    model.will(echo)
    first = machine.creche("ask", "claude", "codex", "Which?", "-t", "birds", stdin="A pelican.")
    assert first.stdout == "## claude-code\n\npelican\n\n## codex\n\npelican\n", first.stderr
    again = machine.creche("ask", "codex", "Not a heron?", "--thread", "birds")
    assert again.stdout == "pelican heron\n", again.stderr
    assert list(machine.project.iterdir()) == []
