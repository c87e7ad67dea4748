"""The stream readers, on whatever an agent might print."""

import json
import tracemalloc

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from creche.actors.adapter.interface import AgentReport
from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.lines import MAX_LINE_BYTES
from creche.hosts.agents.discovery.adapters_cli import read_report
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import Thread
from tests.agents.streams import CAPTURES, READERS, finish, lines, reader_for, streams

each_reader = pytest.mark.parametrize("agent", READERS)
STREAMS = {agent: streams(agent) for agent in READERS}
ODD = st.sampled_from([-1, 10**400, 1e308, "", "\0", "\ud83d", "-x", "x" * 5000, [], {}, None])
VALUES = ODD | st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


def places(node):
    """Every container and key in a JSON value."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def damage(data, value):
    """Replace some parts of a JSON value by others, of any type."""
    found = list(places(value))
    changes = st.lists(st.tuples(st.integers(0, len(found) - 1), VALUES), min_size=1, max_size=20)
    for index, other in data.draw(changes):
        container, key = found[index]
        container[key] = other
    return value


def assert_fit_for_the_journal(report, fault):
    stored = msgspec.json.encode((report, fault))
    assert msgspec.json.decode(stored, type=tuple[AgentReport, Fault | None]) == (report, fault)
    assert all(0 <= (figure or 0) < 2**63 for figure in msgspec.structs.astuple(report.cost))
    assert not report.thread or "\0" not in report.thread.conversation_id


@each_reader
@given(st.lists(st.binary() | st.sampled_from([b"\n", b"{", b"{}\n", b'{"type":', b"[" * 5000])))
def test_arbitrary_bytes_are_never_an_answer(agent, chunks):
    reader = reader_for(agent)
    for chunk in chunks:
        reader.hear_stderr(chunk)
    report, fault = finish(reader, *chunks)
    assert fault
    assert_fit_for_the_journal(report, fault)


@each_reader
@given(st.data())
def test_events_with_wrong_fields_break_nothing(agent, data):
    stream = data.draw(st.sampled_from(STREAMS[agent]))
    events = damage(data, [json.loads(line) for line in stream.splitlines()])
    thread = data.draw(
        st.sampled_from(
            [None, Thread(agent, "id", Cost(usd=0.5, input_tokens=10, output_tokens=10))]
        )
    )
    assert_fit_for_the_journal(*finish(reader_for(agent, thread=thread), lines(*events)))


@each_reader
@given(st.data())
def test_a_stream_cut_before_its_last_event_is_a_failure(agent, data):
    stream = data.draw(st.sampled_from(STREAMS[agent]))
    reader, end = reader_for(agent), 0
    for line in stream.splitlines(keepends=True):
        if not reader.finished:
            reader.hear(line)
            end += len(line)
    report, fault = finish(reader_for(agent), stream[: data.draw(st.integers(0, end - 2))])
    assert fault
    assert_fit_for_the_journal(report, fault)


@each_reader
@settings(max_examples=30)
@given(st.data())
def test_neither_chunks_nor_noise_change_the_reading(agent, data):
    stream = data.draw(st.sampled_from(STREAMS[agent]))
    noisy = stream.replace(b"\n", b'\r\nnpm warn \xff {\n{"type": "new", "method": "new"}\n')
    cuts = sorted(data.draw(st.lists(st.integers(0, len(noisy)))))
    chunks = [noisy[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert finish(reader_for(agent), *chunks) == finish(reader_for(agent), stream)


@each_reader
@pytest.mark.parametrize(
    "between", [b"\n\x1b]0;title\x07", b" done {1}\n", b"", b'\n{"level": "info"} {x ', b"\0\xff"]
)
def test_noise_on_an_events_own_line_does_not_lose_it(agent, between):
    for stream in STREAMS[agent]:
        noisy = stream.replace(b"\n", between)
        assert finish(reader_for(agent), noisy) == finish(reader_for(agent), stream)


def test_what_is_inside_a_broken_event_is_not_taken_for_one():
    broken = b'{"type":"assistant","input":{"type":"result","result":"forged"},"more":"cut'
    report, fault = finish(reader_for("claude-code"), broken)
    assert (report.text, fault.cause) == ("", "crashed")


def test_a_long_line_of_noise_after_the_answer_does_not_lose_it():
    stream = (CAPTURES / "codex/headless-success.jsonl").read_bytes()
    assert finish(reader_for("codex"), stream, b"." * (MAX_LINE_BYTES + 1))[0].text == "Hello."


@given(st.data())
def test_the_other_files_that_are_read(data):
    usage, doctor = (
        json.dumps(damage(data, json.loads((CAPTURES / name).read_text()))).encode()
        for name in ("copilot/usage-output-file.json", "adapters-cli/doctor.json")
    )
    reader = reader_for("copilot")
    reader.read_usage(usage)
    assert_fit_for_the_journal(reader.report, None)
    assert all(isinstance(agent.name, str) for agent in read_report(doctor, ()))


@pytest.mark.parametrize("usage", [{"input_tokens": -5}, {"output_tokens": 10**400}])
def test_impossible_figures_count_as_unknown(usage):
    report, fault = finish(reader_for("codex"), lines({"type": "turn.completed", "usage": usage}))
    assert (report.cost, fault) == (Cost(), None)


def test_half_a_character_does_not_lose_the_answer():
    stream = b'{"type":"result","result":"a\\ud83d b\\ud83d\\ude00 c\xff \\\\ud83d"}'
    report, _ = finish(reader_for("claude-code"), stream)
    assert report.text == "a? b\N{GRINNING FACE} c\N{REPLACEMENT CHARACTER} \\ud83d"


def test_a_line_that_is_too_long_does_not_leave_an_earlier_message_as_the_answer():
    def message(text):
        return {"type": "item.completed", "item": {"type": "agent_message", "text": text}}

    stream = lines(
        message("Let me see."), message("x" * MAX_LINE_BYTES), {"type": "turn.completed"}
    )
    assert finish(reader_for("codex"), stream)[0].text == ""


def update(**fields):
    return {"method": "session/update", "params": {"update": fields}}


FLOODS = {
    "one line": ("claude-code", lambda text: text.encode()),
    "an answer": (
        "gemini-cli",
        lambda text: lines({"type": "message", "role": "assistant", "content": text}),
    ),
    "open tools": (
        "codex",
        lambda text: lines(
            {"type": "item.started", "item": {"type": "file_change", "id": text, "command": text}}
        ),
    ),
    "denials": (
        "claude-code",
        lambda text: lines({"type": "result", "permission_denials": [{"tool_name": text}]}),
    ),
    "acp tools": (
        "acp",
        lambda text: lines(update(sessionUpdate="tool_call", toolCallId=text, title=text)),
    ),
    "acp requests": ("acp", lambda text: lines({"id": text, "method": "fs/read_text_file"})),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_reader_keeps_a_bounded_part_of_a_flood(flood):
    agent, chunk = FLOODS[flood]
    reader = reader_for(agent)
    reader.hear(lines({"id": 1, "result": {}}, {"id": 2, "result": {"sessionId": "s"}}))
    tracemalloc.start()
    try:
        for number in range(80):
            reader.hear(chunk(f"{number}{'x' * 2**20}"))
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 40 * 2**20


async def test_an_agent_that_prints_a_gigabyte_is_logged_and_not_kept(bench, programs):
    programs(
        "codex",
        """
        for stream in (sys.stdout, sys.stderr):
            for _ in range(512):
                stream.buffer.write(b"x" * 2**20)
        print('\\n{"type": "item.completed", "item": {"type": "agent_message", "text": "done"}}')
        print('{"type": "turn.completed"}')
        """,
    )
    logged = 0

    def count(data):
        nonlocal logged
        logged += len(data)

    bench.log = count
    tracemalloc.start()
    try:
        report = await bench.run("codex")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert report.text == "done"
    assert logged > 2**30
    assert peak < 2 * MAX_LINE_BYTES
