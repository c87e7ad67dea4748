"""An agent that hangs or loops is told from one that waits for a command."""

import os
import threading
from functools import partial

import pytest
import trio

from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.hosts.agents.codex.stream import CodexRecord
from tests.agents.real import each, shell
from tests.agents.streams import finish, lines, reader_for
from tests.rig.conversation import Call, Say

IN_THE_BACKGROUND = {
    "claude-code": {"run_in_background": True},
    "codex": {"yield_time_ms": 250},
    "copilot": {"mode": "async"},
}


@each(*IN_THE_BACKGROUND)
async def test_only_a_command_in_the_foreground_is_waited_for(agent, bench, model):
    server = shell(agent, "while :; do echo tick; sleep 0.1; done")
    fifo = bench.machine.project / "fifo"
    os.mkfifo(fifo)
    is_hanging = threading.Event()
    is_over = threading.Event()

    def hang(_):
        is_hanging.set()
        is_over.wait()
        return Say("Too late.")

    async def until(condition):
        while not condition():  # A stalled agent gives no event to wait for.
            await trio.sleep(0.02)

    background = Call(server.tool, server.arguments | IN_THE_BACKGROUND[agent])
    model.will(background, shell(agent, "cat fifo"), hang)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(partial(bench.run, agent, access="full"))
            with await trio.to_thread.run_sync(fifo.open, "w", abandon_on_cancel=True):
                await until(lambda: bench.report.tools_running == 1)
            await until(lambda: is_hanging.is_set() and bench.report.tools_running == 0)
            nursery.cancel_scope.cancel()
    finally:
        is_over.set()


def command(state, number):
    return {"type": f"item.{state}", "item": {"id": str(number), "type": "command_execution"}}


SPEECH = {"type": "item.completed", "item": {"type": "agent_message", "text": "It runs."}}


def test_a_command_of_codex_is_in_the_background_once_it_speaks_again():
    reader = reader_for("codex", max_turns=1)
    reader.hear(lines(command("started", 1)))
    assert reader.report.tools_running == 1
    reader.hear(lines(SPEECH))
    assert reader.report.tools_running == 0
    _, fault = finish(reader, lines(command("started", 2), command("completed", 2)))
    assert "max_turns" in fault.detail


def test_codex_is_at_work_while_it_polls_a_command_in_silence(tmp_path):
    reader = reader_for("codex")
    reader.session_file = SessionFile(tmp_path, str, CodexRecord)
    news = []
    reader.on_news = lambda: news.append((reader.report.tools_running, reader.report.signs_of_life))
    reader.hear(lines({"type": "thread.started", "thread_id": "t"}, command("started", 1), SPEECH))
    for kind in ("function_call", "function_call_output"):
        with (tmp_path / "t").open("ab") as file:
            file.write(lines({"type": "response_item", "payload": {"type": kind, "call_id": "c"}}))
        reader.look_around()
        reader.look_around()
    assert news == [(1, 4), (0, 5)]


def test_what_a_command_prints_is_no_sign_that_copilot_lives():
    reader = reader_for("copilot")
    reader.hear(lines({"type": "model.call_start"}))
    reader.hear(lines({"type": "tool.shell_output"}, {"type": "tool.execution_partial_result"}))
    assert reader.report.signs_of_life == 1


def test_claude_code_waits_for_a_background_command_once_it_has_answered():
    reader = reader_for("claude-code")
    tasks = [{"task_type": "local_bash"}]
    reader.hear(lines({"type": "system", "subtype": "background_tasks_changed", "tasks": tasks}))
    assert reader.report.tools_running == 0
    reader.hear(lines({"type": "result", "result": "It runs."}))
    assert reader.report.tools_running == 1


def test_qwen_code_waits_for_a_monitor_only_once_its_model_has_replied():
    reader = reader_for("qwen-code")
    result = {"type": "user", "message": {"content": [{"type": "tool_result"}]}}
    reader.hear(lines({"type": "system", "subtype": "task_started"}, result))
    assert reader.report.tools_running == 0
    reader.hear(lines({"type": "assistant", "message": {"content": [{"text": "It runs."}]}}))
    assert reader.report.tools_running == 1


def test_an_acp_agent_that_speaks_again_has_left_its_command_running():
    def update(name, **fields):
        return {"method": "session/update", "params": {"update": {"sessionUpdate": name, **fields}}}

    reader = reader_for("acp", access="full")
    reader.hear(lines({"id": 1, "result": {}}, {"id": 2, "result": {"sessionId": "s"}}))
    reader.hear(lines(update("tool_call", toolCallId="c", kind="execute")))
    assert reader.report.tools_running == 1
    reader.hear(lines(update("agent_message_chunk", content={"type": "text", "text": "It runs."})))
    assert reader.report.tools_running == 0


@each("opencode")
async def test_opencode_is_ended_when_no_reply_has_a_finish_reason(agent, bench, model):
    model.will(Say("An answer.", ending=None))
    error = await bench.fail(agent)
    assert error.cause == "bad_answer" and "no finish reason" in str(error)


UNFINISHED = {"type": "step_finish", "part": {"reason": "unknown"}}
TOOL = {"type": "tool_use", "part": {"callID": "c", "tool": "read"}}


def by_four_subagents(event):
    return [event | {"isSubagent": True, "part": event["part"] | {"sessionID": s}} for s in "abcd"]


@pytest.mark.parametrize(
    ("events", "max_turns", "is_ended"),
    [
        ([UNFINISHED] * 2, None, False),
        ([UNFINISHED] * 3, None, True),
        ([UNFINISHED] * 2, 2, True),
        ([UNFINISHED | {"isSubagent": True}] * 3, None, True),
        ([{"type": "step_finish", "part": {"reason": "tool-calls"}}] * 3, None, True),
        ([TOOL, UNFINISHED, UNFINISHED] * 5, None, False),
        (by_four_subagents(TOOL) + by_four_subagents(UNFINISHED), None, False),
    ],
)
def test_opencode_may_ask_again_only_a_few_times_in_a_row(events, max_turns, is_ended):
    reader = reader_for("opencode", max_turns=max_turns)
    reader.hear(lines(*events))
    assert reader.has_heard_enough == is_ended
