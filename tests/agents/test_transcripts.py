"""Each agent's captured stream, in the common form."""

import re

import pytest

from creche.hosts.agents.base.dispatch.facts import transcribe
from creche.protocol.present.transcript import joined, latest_action, tool_result
from tests.agents.real import PROGRAMS
from tests.agents.streams import CAPTURES, READERS, acp_capture, reader_for, streams


def entries_of(agent, stream):
    event_type = reader_for(agent).event_type
    found = (transcribe(line, event_type) or () for line in stream.splitlines())
    return joined(entry for entries in found for entry in entries if entry.text)


def captured(agent, name):
    [file] = (CAPTURES / agent).glob(f"*-{name}.jsonl")
    return entries_of(agent, file.read_bytes())


@pytest.mark.parametrize("agent", PROGRAMS)
def test_a_tool_call_its_result_and_the_answer(agent):
    tool, result, said = entries = [e for e in captured(agent, "tool-use") if e.kind != "problem"]
    assert [entry.kind for entry in entries] == ["tool", "result", "said"]
    assert (
        "echo hi" in tool.text
        and re.search("^(Output: )?hi", result.text, re.M)
        and not result.is_failure
    )
    assert said.text == latest_action(entries) == "It printed hi."


@pytest.mark.parametrize("agent", PROGRAMS)
def test_a_refusal_by_the_service_is_a_problem(agent):
    problems = [entry.text for entry in captured(agent, "401") if entry.kind == "problem"]
    assert re.search("401|key", problems[-1])


@pytest.mark.parametrize("agent", ["claude-code", "copilot"])
def test_a_subagent_and_a_denied_call_are_marked(agent):
    entries = captured(agent, "subagent")
    assert any(entry.is_subagent for entry in entries) and not entries[0].is_subagent
    assert any(entry.is_failure for entry in captured(agent, "denied"))


def test_an_acp_agents_chunks_are_joined():
    entries = [(e.kind, e.text) for e in entries_of("acp", acp_capture("gemini-cli"))]
    assert entries[:2] == [("said", "firstsecond"), ("tool", "touch started; sleep 50")]


@pytest.mark.parametrize("agent", READERS)
def test_no_stream_or_stray_line_breaks_it(agent):
    stray = b'not JSON\n[]\n{"type": 1}\n{}\n\xff'
    for stream in (*streams(agent), stray):
        assert all(isinstance(entry.text, str) for entry in entries_of(agent, stream))


def test_a_long_result_says_what_is_left_out_and_a_failure_keeps_its_end():
    output = "\n".join(f"line {n}" for n in range(100))
    passed, failed = tool_result(output).text, tool_result(output, is_failure=True).text
    assert passed.startswith("line 0") and "92 more lines" in passed
    assert failed.endswith("line 99") and "92 more lines" in failed
