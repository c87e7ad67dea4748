"""Every captured stream of a real agent, read as a dispatch reads it."""

import itertools

import pytest

from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import Thread
from tests.agents.streams import CAPTURES, acp_capture, finish, lines, reader_for

UNKNOWN = (None, None)
# The answer, and the input and output tokens.
ANSWERS = {
    "claude-code/headless-block-cap": ("", (900, 180)),
    "claude-code/headless-cached-tokens": ("done", (1150, 20)),
    "claude-code/headless-denied": ("I could not write it.", (200, 40)),
    "claude-code/headless-loop": ("All done.", (400, 80)),
    "claude-code/headless-output-limit": ("PART ONE, PART TWO", (200, 40)),
    "claude-code/headless-overloaded-twice": ("fine", (100, 20)),
    "claude-code/headless-resume": ("done", (200, 40)),
    "claude-code/headless-structured": ('{"n":3}', (100, 20)),
    "claude-code/headless-structured-ignored": ("done", (200, 40)),
    "claude-code/headless-subagent": ("main done", (600, 120)),
    "claude-code/headless-success": ("Hello.", (100, 20)),
    "claude-code/headless-tool-use": ("It printed hi.", (200, 40)),
    "codex/headless-cached-tokens": ("done", (100, 20)),
    "codex/headless-code-mode": ("done", (300, 60)),
    "codex/headless-denied": ("I could not write it.", (200, 40)),
    "codex/headless-file-change": ("Wrote a.txt.", (200, 40)),
    "codex/headless-loop": ("All done.", (400, 80)),
    "codex/headless-resume": ("done", (200, 40)),
    "codex/headless-structured": ('{"n": 3}', (100, 20)),
    "codex/headless-structured-ignored": ("done", (100, 20)),
    "codex/headless-structured-invalid": ('{"n": "x"}', (100, 20)),
    "codex/headless-success": ("Hello.", (100, 20)),
    "codex/headless-tool-use": ("It printed hi.", (200, 40)),
    "codex/headless-websockets-refused": ("hi", (100, 20)),
    "gemini-cli/stream-auto-model": ("done", (200, 40)),
    "gemini-cli/stream-router-busy": ("hi", (100, 20)),
    "gemini-cli/stream-stop-hook-loop": ("second", (400, 80)),
    "gemini-cli/stream-success": ("done", (100, 20)),
    "gemini-cli/stream-thinking": ("hi", (100, 5020)),
    "gemini-cli/stream-tool-use": ("It printed hi.", (200, 40)),
    "copilot/stream-output-limit": ("PART ONE, PART TWO", UNKNOWN),
    "copilot/stream-permission-denied": ("done", UNKNOWN),
    "copilot/stream-stop-hook-loop": ("second", UNKNOWN),
    "copilot/stream-subagent": ("done", UNKNOWN),
    "copilot/stream-success": ("done", UNKNOWN),
    "copilot/stream-tool-use": ("It printed hi.", UNKNOWN),
    "opencode/stream-compacted": ("After.", (107, 23)),
    "opencode/stream-denied": ("Refused.", (300, 60)),
    "opencode/stream-retried": ("Hello.", (100, 20)),
    "opencode/stream-tool-use": ("It printed hi.", (200, 40)),
    "pi/stream-denied": ("Refused.", (300, 60)),
    "pi/stream-retried": ("Hello.", (100, 20)),
    "pi/stream-tool-use": ("It printed hi.", (200, 40)),
    "qwen-code/stream-continued": ("b c", (300, 60)),
    "qwen-code/stream-denied": ("Refused.", (300, 60)),
    "qwen-code/stream-tool-use": ("It printed hi.", (200, 40)),
}
# The cause, words that the message must keep, and the tokens that were spent all the same.
FAILURES = {
    "claude-code/headless-error-401": ("not_authenticated", "401", None),
    "claude-code/headless-error-429": ("rate_limited", "429", None),
    "claude-code/headless-error-500": ("overloaded", "500", None),
    "claude-code/headless-error-bad-resume": ("crashed", "No conversation found", None),
    "claude-code/headless-error-credit": ("no_credit", "Credit balance", None),
    "claude-code/headless-error-extra-usage": ("no_credit", "out of extra usage", None),
    "claude-code/headless-error-login-expired": ("not_authenticated", "401", None),
    "claude-code/headless-error-max-budget": ("crashed", "maximum budget", 240),
    "claude-code/headless-error-max-turns": ("bad_answer", "max_turns", 240),
    "claude-code/headless-error-no-credentials": ("not_authenticated", "Not logged in", None),
    "claude-code/headless-error-output-limit": ("bad_answer", "cut off", 480),
    "claude-code/headless-error-refusal": ("bad_answer", "refused", 240),
    "claude-code/headless-error-unknown-model": ("unsupported", "no-such-model", None),
    "claude-code/headless-error-unreachable": ("overloaded", "Connection refused", None),
    "claude-code/headless-limit-five-hour": ("rate_limited", "5-hour limit", None),
    "claude-code/headless-limit-opus": ("rate_limited", "Opus limit", None),
    "claude-code/headless-sigint": ("crashed", "stop_reason=tool_use", 120),
    "claude-code/headless-sigterm": ("crashed", "before it finished", 101),
    "claude-code/headless-structured-invalid": ("bad_answer", "must be integer", 600),
    "codex/headless-error-401": ("not_authenticated", "401", None),
    "codex/headless-error-429": ("rate_limited", "429", None),
    "codex/headless-error-500": ("overloaded", "high demand", None),
    "codex/headless-error-bad-resume": ("crashed", "no rollout found", None),
    "codex/headless-error-capacity": ("overloaded", "at capacity", None),
    "codex/headless-error-credits": ("no_credit", "out of credits", None),
    "codex/headless-error-login-expired": ("not_authenticated", "sign in again", None),
    "codex/headless-error-missing-provider-key": ("not_authenticated", "SCRIPTED_API_KEY", None),
    "codex/headless-error-no-credentials": ("not_authenticated", "401", None),
    "codex/headless-error-not-git": ("crashed", "trusted directory", None),
    "codex/headless-error-not-included": ("no_credit", "upgrade to Plus", None),
    "codex/headless-error-output-limit": ("bad_answer", "cut off", None),
    "codex/headless-error-quota": ("no_credit", "Quota exceeded", None),
    "codex/headless-error-spend-cap": ("no_credit", "spend cap", None),
    "codex/headless-error-unknown-model": ("unsupported", "no-such-model", None),
    "codex/headless-error-unreachable": ("crashed", "before it finished", None),
    "codex/headless-limit": ("rate_limited", "usage limit", None),
    "codex/headless-sigint": ("crashed", "before it finished", None),
    "codex/headless-sigterm": ("crashed", "before it finished", None),
    "gemini-cli/stderr-429": ("rate_limited", "429", None),
    "gemini-cli/stderr-no-auth-method": ("not_authenticated", "Auth method", None),
    "gemini-cli/stderr-no-key": ("not_authenticated", "GEMINI_API_KEY", None),
    "gemini-cli/stderr-unknown-session": ("crashed", "Invalid session", None),
    "gemini-cli/stderr-untrusted": ("crashed", "not trusted", None),
    "gemini-cli/stream-400": ("not_authenticated", "API key not valid", None),
    "gemini-cli/stream-401": ("not_authenticated", "API key not valid", None),
    "gemini-cli/stream-404-unknown-model": ("unsupported", "nope", None),
    "gemini-cli/stream-429": ("rate_limited", "Rate limit", None),
    "gemini-cli/stream-500": ("crashed", "Internal error", None),
    "gemini-cli/stream-daily-quota": ("rate_limited", "14h2m3s", None),
    "gemini-cli/stream-loop-detected": ("crashed", "Loop detected", 480),
    "gemini-cli/stream-sigterm": ("crashed", "before it finished", None),
    "copilot/stderr-no-credentials": ("not_authenticated", "No authentication", None),
    "copilot/stderr-unknown-session": ("crashed", "No session", None),
    "copilot/stream-401": ("not_authenticated", "401", None),
    "copilot/stream-402": ("no_credit", "no quota", None),
    "copilot/stream-404-unknown-model": ("unsupported", "nope", None),
    "copilot/stream-429": ("rate_limited", "Rate limit", None),
    "copilot/stream-500": ("overloaded", "Internal error", None),
    "opencode/stream-401": ("not_authenticated", "API key not valid", None),
    "opencode/stream-402": ("no_credit", "billing", None),
    "opencode/stream-429": ("rate_limited", "Slow down", None),
    "opencode/stream-500": ("overloaded", "Something broke", None),
    "opencode/stream-output-limit": ("bad_answer", "cut off", 120),
    "opencode/stream-unknown-model": ("unsupported", "no/such", None),
    "pi/stream-401": ("not_authenticated", "API key not valid", None),
    "pi/stream-402": ("no_credit", "billing", None),
    "pi/stream-429": ("rate_limited", "Slow down", None),
    "pi/stream-500": ("overloaded", "Something broke", None),
    "pi/stream-output-limit": ("bad_answer", "cut off", 120),
    "qwen-code/stream-401": ("not_authenticated", "API key not valid", None),
    "qwen-code/stream-402": ("no_credit", "Payment required", None),
    "qwen-code/stream-500": ("overloaded", "Something broke", None),
}


def read(name, **options):
    """A stream is read with exit code 0, so that it alone must show a failure."""
    reader = reader_for(name.partition("/")[0], **options)
    stdout = CAPTURES / f"{name}.jsonl"
    first, newline, rest = (stdout.read_bytes() if stdout.exists() else b"").partition(b"\n")
    reader.hear(first + newline)  # What is on stderr comes after its opening.
    for suffix in ("stderr", "txt"):
        if (stderr := CAPTURES / f"{name}.{suffix}").exists():
            reader.hear_stderr(stderr.read_bytes())
    return finish(reader, rest, exit_code=0 if stdout.exists() else 1)


def test_no_capture_is_left_out():
    files = (file for file in CAPTURES.glob("*/*") if file.name.startswith(("headless", "st")))
    assert {f"{file.parent.name}/{file.stem}" for file in files} == {*ANSWERS, *FAILURES}


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer(name):
    report, fault = read(name)
    assert fault is None
    assert (report.text, (report.cost.input_tokens, report.cost.output_tokens)) == ANSWERS[name]
    assert (report.cost.usd is not None) == name.startswith("claude-code")
    assert report.thread


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure(name):
    cause, words, tokens = FAILURES[name]
    report, fault = read(name)
    assert (fault.cause, report.cost.tokens) == (cause, tokens)
    assert cause == "bad_answer" or not report.text
    assert words in fault.detail


@pytest.mark.parametrize(
    ("name", "resets_at", "is_for_all_models"),
    [("five-hour", 1798239600, True), ("opus", 1798585200, False)],
)
def test_claude_code_gives_a_limits_reset_and_reach(name, resets_at, is_for_all_models):
    report, fault = read(f"claude-code/headless-limit-{name}")
    assert (fault.resets_at, fault.is_for_all_models) == (resets_at, is_for_all_models)
    assert report.is_untouched


def changes(name, fact):
    """Each value that a fact of the report takes, as the stream comes line by line."""
    reader, seen = reader_for(name.partition("/")[0]), []
    for line in (CAPTURES / f"{name}.jsonl").read_bytes().splitlines(keepends=True):
        reader.hear(line)
        seen.append(fact(reader.report))
    return [value for value, _ in itertools.groupby(seen)]


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gemini-cli"])
def test_the_report_is_current_after_each_line(agent):
    name = f"{agent}/{'stream' if agent == 'gemini-cli' else 'headless'}-tool-use"
    assert changes(name, lambda r: (bool(r.thread), r.is_untouched, r.tools_running)) == [
        (True, True, 0),
        (True, False, 1),
        (True, False, 0),
    ]


def test_claude_codes_cost_denials_and_subagents_are_known_before_its_result():
    assert changes("claude-code/headless-tool-use", lambda r: r.cost.tokens) == [
        None,
        101,
        202,
        240,
    ]
    assert changes("claude-code/headless-subagent", lambda r: r.tools_running) == [0, 1, 2, 1, 0]
    denied = changes("claude-code/headless-denied", lambda r: (len(r.denied), r.cost.usd))
    assert denied == [(0, None), (1, None), (1, 0.0016)]


def test_what_was_denied_is_named():
    assert read("claude-code/headless-denied")[0].denied == ("Write: /home/user/project/a.txt",)
    assert read("copilot/stream-permission-denied")[0].denied == (
        "create: /home/user/project/w.txt",
        "bash: touch s.txt",
        "creche-task_post",
    )


def test_cached_tokens_are_part_of_the_input():
    assert read("claude-code/headless-cached-tokens")[0].cost == Cost(
        usd=0.00125, input_tokens=1150, output_tokens=20, cached_tokens=1000
    )
    assert read("codex/headless-cached-tokens")[0].cost == Cost(
        usd=None, input_tokens=100, output_tokens=20, cached_tokens=60
    )


def resumed(agent, total):
    return Thread(agent, read(f"{agent}/headless-resume")[0].thread.conversation_id, total)


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_a_resumed_job_is_not_charged_for_the_earlier_one(agent):
    first, _ = read(f"{agent}/headless-success")
    second, _ = read(f"{agent}/headless-resume", thread=resumed(agent, first.thread.total))
    assert second.cost == first.cost
    assert second.thread.total == first.cost + first.cost


def test_an_agent_that_lost_its_count_is_charged_what_it_reports():
    thread = resumed("codex", Cost(usd=None, input_tokens=5000, output_tokens=1000))
    assert read("codex/headless-resume", thread=thread)[0].cost.tokens == 240


def test_what_was_estimated_for_a_launch_that_was_cut_off_is_not_charged_again():
    thread = resumed(
        "claude-code",
        Cost(usd=0.0005, input_tokens=100, output_tokens=1, cached_tokens=0, estimated=True),
    )
    cost = read("claude-code/headless-resume", thread=thread)[0].cost
    assert cost == Cost(
        usd=pytest.approx(0.0011), input_tokens=100, output_tokens=39, cached_tokens=0
    )


def test_a_launch_that_claude_code_has_forgotten_is_not_taken_off_the_next():
    thread = resumed(
        "claude-code", Cost(usd=0.0012, input_tokens=190, output_tokens=21, cached_tokens=0)
    )
    report, _ = read("claude-code/headless-resume", thread=thread)
    assert report.cost == Cost(
        usd=0.0008, input_tokens=100, output_tokens=20, cached_tokens=0, estimated=True
    )
    assert report.thread.total == Cost(
        usd=0.0016, input_tokens=200, output_tokens=40, cached_tokens=0
    )


@pytest.mark.parametrize("name", [name for name in ANSWERS if name.endswith("-success")])
def test_an_answer_from_another_conversation_than_was_asked_for_is_no_success(name):
    assert read(name, thread=Thread("agent", "another"))[1].cause == "crashed"


def test_the_model_is_the_one_that_did_the_work():
    assert read("gemini-cli/stream-auto-model")[0].model == "gemini-3.8-flash"


def test_copilots_tokens_come_from_its_usage_file():
    reader = reader_for("copilot")
    reader.read_usage((CAPTURES / "copilot/usage-output-file.json").read_bytes())
    assert reader.report.cost == Cost(usd=None, input_tokens=100, output_tokens=20, cached_tokens=0)


@pytest.mark.parametrize(("agent", "tokens"), [("gemini-cli", 120), ("copilot", 240)])
def test_an_acp_session(agent, tokens):
    report, fault = finish(reader_for("acp"), acp_capture(agent))
    assert (report.text, report.cost.tokens, fault) == ("firstsecond", tokens, None)


def test_claude_codes_last_result_counts():
    failed = {"type": "result", "is_error": True, "result": "API Error: 500"}
    stream = lines(failed, {"type": "result", "result": "recovered"})
    report, fault = finish(reader_for("claude-code"), stream)
    assert (report.text, fault) == ("recovered", None)
