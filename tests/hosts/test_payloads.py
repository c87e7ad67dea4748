"""What a hook makes of a host's payload, and what it prints."""

import json
from pathlib import Path

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from creche.hosts.agents.identity import caller_from_mcp
from creche.hosts.agents.registry import DIALECTS
from creche.hosts.hook import relay
from creche.hosts.hook import translate as hook
from creche.protocol.host.sessions import Verdict
from creche.protocol.present.views import PendingEffect

CAPTURES = Path(__file__).parents[1] / "captures"
FILES = sorted(CAPTURES.glob("*/hook-*.json"))
HOSTS = [dialect.host.name for dialect in DIALECTS]
BLOCK = Verdict("why", "note", "context", (PendingEffect("r.1", "agent", "title", "prompt"),))

# Each capture's moment and text. The rest mean nothing to Creche.
MEANINGS = {
    "claude-code": {
        "pre-tool-use": ("tool", ""),
        "session-end-clear": ("session-end", "clear"),
        "session-end-other": ("session-end", "other"),
        "session-end-prompt-input-exit": ("session-end", "prompt_input_exit"),
        "session-end-resume": ("session-end", "resume"),
        "session-start-clear": ("session-start", "clear"),
        "session-start-compact": ("session-start", "compact"),
        "session-start-fork": ("session-start", "fork"),
        "session-start-resume": ("session-start", "resume"),
        "session-start-startup": ("session-start", "startup"),
        "stop": ("stop", ""),
        "stop-again": ("stop", ""),
        "stop-background-tasks": ("stop", ""),
        "stop-failure": ("failure", "API Error: 400 bad"),
        "user-prompt-submit": ("prompt", "go"),
    },
    "codex": {
        "interrupt": ("interrupt", ""),
        "pre-tool-use": ("tool", ""),
        "session-end": ("session-end", "other"),
        "session-start-clear": ("session-start", "clear"),
        "session-start-compact": ("session-start", "compact"),
        "session-start-fork": ("session-start", "fork"),
        "session-start-resume": ("session-start", "resume"),
        "session-start-startup": ("session-start", "startup"),
        "stop": ("stop", ""),
        "stop-again": ("stop", ""),
        "user-prompt-submit": ("prompt", "go"),
    },
    "copilot": {
        "SessionStart-claude-style": ("session-start", "new"),
        "Stop-claude-style": ("stop", ""),
        "agentStop": ("stop", ""),
        "agentStop-active": ("stop", ""),
        "preToolUse": ("tool", ""),
        "sessionEnd": ("session-end", "complete"),
        "sessionStart": ("session-start", "new"),
        "sessionStart-resume": ("session-start", "resume"),
        "userPromptSubmitted": ("prompt", "go"),
    },
    "gemini-cli": {
        "AfterAgent": ("stop", ""),
        "AfterAgent-active": ("stop", ""),
        "BeforeAgent": ("prompt", "go"),
        "BeforeTool": ("tool", ""),
        "SessionEnd": ("session-end", "exit"),
        "SessionStart": ("session-start", "startup"),
        "SessionStart-clear": ("session-start", "clear"),
        "SessionStart-resume": ("session-start", "resume"),
    },
    "qwen-code": {
        "pre-tool-use": ("tool", ""),
        "session-end-clear": ("session-end", "clear"),
        "session-start-clear": ("session-start", "clear"),
        "stop": ("stop", ""),
        "stop-again": ("stop", ""),
        "stop-failure": ("failure", "400 refused"),
        "user-prompt-submit": ("prompt", "Use Creche."),
    },
}


def respond(host, payload, verdict=BLOCK, moment=None, env=None):
    """The signal that reached the supervisor, if any, and the lines that were printed."""
    signals = [None]

    async def ask(signal):
        signals.append(signal)
        return verdict

    output = trio.run(hook.respond, hook.HookCall(host, moment, payload, env or {}, "/"), ask)
    return signals[-1], [json.loads(line) for line in output.text.splitlines()]


def capture(name):
    host, _, event = name.partition("/")
    return (CAPTURES / host / f"hook-{event}.json").read_bytes()


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_captured_payload_is_read(file):
    host, name, payload = file.parent.name, file.stem.removeprefix("hook-"), file.read_bytes()
    signal, printed = respond(host, payload, env={"CODEX_SESSION_ID": "of the outer host"})
    if name not in MEANINGS[host]:
        assert (signal, printed) == (None, [{}])
        return
    fields = json.loads(payload)
    assert (signal.moment, signal.text) == MEANINGS[host][name]
    assert signal.session_id == fields.get("session_id", fields.get("sessionId"))
    assert relay._session_id(payload).decode() == signal.session_id
    assert (signal.workspace, signal.host.name, signal.env) == ("/home/user/project", host, {})
    assert signal.background == (name == "stop-background-tasks")
    if signal.moment == "stop":
        assert signal.first_stop != name.endswith(("-again", "-active"))


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("claude-code/stop", [{"decision": "block", "reason": "why", "systemMessage": "note"}]),
        ("codex/stop", [{"decision": "block", "reason": "why", "systemMessage": "note"}]),
        (
            "gemini-cli/AfterAgent",
            [{"decision": "block", "reason": "why", "systemMessage": "note"}],
        ),
        (
            "copilot/agentStop",
            [{"type": "progress", "message": "note"}, {"decision": "block", "reason": "why"}],
        ),
    ],
)
def test_a_block_has_only_the_keys_that_its_host_accepts(name, lines):
    host = name.partition("/")[0]
    assert respond(host, capture(name))[1] == lines
    assert respond(host, capture(name), Verdict())[1] == [{}]


def test_gemini_is_given_its_arguments_back_with_the_session():
    signal, [answer] = respond("gemini-cli", capture("gemini-cli/BeforeTool"), Verdict())
    arguments = {"id": "T1", "value": {"a": 1}, "crecheSessionId": signal.session_id}
    assert answer == {"hookSpecificOutput": {"tool_input": arguments}}


@pytest.mark.parametrize(
    ("host", "name", "moment", "env"),
    [
        ("claude-code", "copilot/Stop-claude-style", "stop", {"COPILOT_CLI": "1"}),
        ("claude-code", "claude-code/stop", "wake", {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}),
        ("claude-code", "claude-code/subagent-stop", "stop", {}),
        ("codex", "codex/stop", "stop", {"CRECHE_DISPATCHED": "1"}),
        ("gemini-cli", "gemini-cli/AfterAgent", "stop", {"GEMINI_CLI_CRECHE_DISPATCHED": "1"}),
    ],
)
def test_a_stop_that_is_not_the_sessions_own_is_ignored(host, name, moment, env):
    assert respond(host, capture(name), moment=moment, env=env) == (None, [{}])


@pytest.mark.parametrize(
    ("given", "honoured"), [("", 7), ("3", 2), ("1", 0), ("500", 99), ("0", 7), ("many", 7)]
)
def test_qwen_code_honours_one_block_fewer_than_its_cap(given, honoured):
    env = {"QWEN_CODE_STOP_HOOK_BLOCK_CAP": given}
    signal, _ = respond("qwen-code", capture("qwen-code/stop"), env=env)
    assert signal.behaviour.block_cap == honoured


def test_qwen_code_is_held_for_well_under_the_minute_that_kills_its_turn():
    assert respond("qwen-code", capture("qwen-code/stop"))[0].wait_s == 20


@pytest.mark.parametrize(("status", "is_busy"), [("running", True), ("completed", False)])
def test_qwen_code_is_busy_only_with_a_task_that_still_runs(status, is_busy):
    fields = json.loads(capture("qwen-code/stop")) | {"background_tasks": [{"status": status}]}
    assert respond("qwen-code", json.dumps(fields).encode())[0].background == is_busy


def test_under_an_editor_qwen_codes_call_names_its_session():
    meta = {"qwen-code/invocation": {"version": 1, "sessionId": "s", "promptId": "p"}}
    caller = caller_from_mcp("qwen-cli-mcp-client-creche", meta, {}, {}, "/")
    assert (caller.session_id, caller.ticket) == ("s", None)


def test_a_wrapper_declares_its_host_and_a_known_host_is_marked_as_observed():
    tools = [{"name": "Run", "category": "shell"}, {"description": "nameless"}]
    declared = {"name": "x", "hostAgentName": "mine", "tools": tools, "supportsBlock": False}
    env = {"AGENT_CAPABILITIES_JSON": json.dumps(declared), "AGENT_SESSION_ID": "s"}
    signal, _ = respond("generic", b"{}", env=env | {"AGENT_WORKSPACE_ROOT": "/w"})
    assert (signal.session_id, signal.workspace, signal.host.name) == ("s", "/w", "mine")
    assert ([t.name for t in signal.host.tools], signal.host.tools_source) == (["Run"], "declared")
    assert not signal.behaviour.supports_block

    signal, _ = respond("codex", capture("codex/stop"), env={"AGENT_CAPABILITIES_JSON": "{oops"})
    assert signal.host.tools_source == "observed"
    assert "exec_command" in [tool.name for tool in signal.host.tools]


@given(st.sampled_from(FILES), st.data())
def test_a_truncated_payload_lets_the_host_stop_with_a_message(file, data):
    whole = file.read_bytes().strip()
    cut = whole[: data.draw(st.integers(1, len(whole) - 1))]
    signal, printed = respond(file.parent.name, cut)
    assert signal is None
    assert "decision" not in printed[-1]
    assert "is not JSON" in json.dumps(printed)


_FIELDS = sorted({name for file in FILES for name in json.loads(file.read_bytes())})
_TEXT = st.text(st.characters(), max_size=20)  # Lone surrogates and NULs too.
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXT, inner, max_size=2),
    max_leaves=4,
)
_ALTERED = st.builds(
    lambda file, changes: json.dumps(json.loads(file.read_bytes()) | changes).encode(),
    st.sampled_from(FILES),
    st.dictionaries(st.sampled_from(_FIELDS), _VALUES, max_size=6),
)
_PAYLOADS = st.binary() | _VALUES.map(lambda value: json.dumps(value).encode()) | _ALTERED


@given(st.sampled_from(HOSTS), st.sampled_from([None, "stop", "tool", "prompt"]), _PAYLOADS)
def test_any_payload_is_a_signal_or_silence_or_a_clear_message(host, moment, payload):
    signal, printed = respond(host, payload, moment=moment)
    assert ("decision" in printed[-1]) == bool(signal and signal.moment == "stop")
    assert "Error(" not in json.dumps(printed)  # As an exception that nobody expected would show.
    if signal:
        assert signal.session_id
        assert (signal.session_id + signal.workspace + signal.text).encode()


@given(st.sampled_from(HOSTS), _ALTERED)
def test_the_relays_shortcut_never_finds_another_session_than_the_daemon(host, payload):
    signal, _ = respond(host, payload, moment="stop")
    if signal:
        assert relay._session_id(payload).decode() in ("", signal.session_id)
