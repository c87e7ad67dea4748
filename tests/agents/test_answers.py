"""An answer and its cost arrive whole, however the agent gives them."""

import pytest

from creche.actors.system import exchange
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import Thread
from tests.agents.streams import CAPTURES, finish, lines, reader_for


@pytest.fixture
def prints(programs):
    """Makes a program print each of `steps`, or run it if it is a line of Python."""

    def make(name, *steps):
        source = (f"os.write(1, {s!r})" if isinstance(s, bytes) else s for s in steps)
        programs(name, "\n".join(["import signal, time", *source]))

    return make


@pytest.mark.parametrize(
    ("agent", "program", "capture", "text", "tokens"),
    [
        ("claude-code", "claude", "headless-success", "Hello.", 120),
        ("codex", "codex", "headless-success", "Hello.", 120),
        ("gemini-cli", "gemini", "stream-success", "done", 120),
    ],
)
async def test_an_agent_that_lingers_is_ended_and_its_answer_kept(
    agent, program, capture, text, tokens, bench, prints, monkeypatch
):
    monkeypatch.setattr(exchange, "LINGER_S", 0.05)
    stream = (CAPTURES / agent / f"{capture}.jsonl").read_bytes()
    prints(program, stream, "while True: print('still here', flush=True); time.sleep(0.01)")
    report = await bench.run(agent, access="read")  # At `edit` it is first asked of its sandbox.
    assert (report.text, report.cost.tokens) == (text, tokens)


def message(message_id, text):
    return {"type": "assistant", "message": {"id": message_id, "content": [{"text": text}]}}


def test_claude_code_has_not_said_all_while_a_background_task_may_wake_it():
    reader, states = reader_for("claude-code"), []
    tasks = {"type": "system", "subtype": "background_tasks_changed"}
    result = {"type": "result", "result": "done"}
    woken = {"type": "system", "subtype": "init"}
    for event in (tasks | {"tasks": [{}]}, result, tasks, woken, message("m", "more"), result):
        reader.hear(lines(event))
        states.append(reader.has_said_all)
    assert states == [False, False, True, False, False, True]


def test_the_blocks_of_claude_codes_last_message_are_joined():
    parts = message("a", "Let me see."), message("b", "First. "), message("b", "Second.")
    stream = lines(*parts, {"type": "result", "result": "Second."})
    assert finish(reader_for("claude-code"), stream)[0].text == "First. Second."


def test_the_parts_of_copilots_last_response_are_joined():
    parts = ("a", "Let me see."), ("b", "First. "), ("b", "Second.")
    events = (
        {"type": "assistant.message", "data": {"apiCallId": i, "content": t}} for i, t in parts
    )
    assert finish(reader_for("copilot"), lines(*events))[0].text == "First. Second."


@pytest.fixture
def session(machine):
    """The file of Gemini CLI's session `s`."""
    file = machine.home / ".gemini/tmp/project/chats/session-2026-s.jsonl"
    file.parent.mkdir(parents=True)
    return file


def reply(message_id, text, read):
    tokens = {"input": read, "output": 1, "total": read + 10}
    return {"id": message_id, "type": "gemini", "content": text, "tokens": tokens}


async def test_each_call_in_a_session_file_is_charged_once(bench, prints, session):
    charged, hidden, new = reply("a", "", 100), reply("b", "", 2000), reply("c", "", 30000)
    session.write_bytes(lines(charged, charged, hidden))
    appends = f"open({str(session)!r}, 'ab').write({lines(new, new)!r})"
    prints("gemini", appends, "os.kill(os.getpid(), signal.SIGKILL)")
    await bench.fail(
        "gemini-cli",
        thread=Thread(
            "gemini-cli", "s", Cost(usd=None, input_tokens=100, output_tokens=10, cached_tokens=0)
        ),
    )
    report = bench.report
    assert (report.cost, report.calls) == (
        Cost(usd=None, input_tokens=32000, output_tokens=20, cached_tokens=0),
        (Cost(usd=None, input_tokens=30000, output_tokens=10, cached_tokens=0),),
    )
    assert report.thread.total == Cost(
        usd=None, input_tokens=32100, output_tokens=30, cached_tokens=0
    )
