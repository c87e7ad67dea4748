"""Every captured stream of a real agent, read as a dispatch reads it."""

import pytest

from creche.protocol.cost import Cost
from creche.protocol.events import Thread
from tests.agents.streams import CAPTURES, acp_capture, finish, lines, reader_for

UNKNOWN = (None, None)
# The answer, and the input and output tokens.
ANSWERS = {
    "claude-code/headless-block-cap": ("", (900, 180)),
    "claude-code/headless-cached-tokens": ("done", (1150, 20)),
    "claude-code/headless-denied": ("I could not write it.", (200, 40)),
    "claude-code/headless-loop": ("All done.", (400, 80)),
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
    "gemini-cli/stream-auto-model": ("done", (200, 40)),
    "gemini-cli/stream-stop-hook-loop": ("second", (400, 80)),
    "gemini-cli/stream-success": ("done", (100, 20)),
    "gemini-cli/stream-tool-use": ("It printed hi.", (200, 40)),
    "copilot/stream-permission-denied": ("done", UNKNOWN),
    "copilot/stream-stop-hook-loop": ("second", UNKNOWN),
    "copilot/stream-subagent": ("done", UNKNOWN),
    "copilot/stream-success": ("done", UNKNOWN),
    "copilot/stream-tool-use": ("It printed hi.", UNKNOWN),
}
# The cause, words that the message must keep, and the tokens that were spent all the same.
FAILURES = {
    "claude-code/headless-error-401": ("not_authenticated", "401", None),
    "claude-code/headless-error-429": ("rate_limited", "429", None),
    "claude-code/headless-error-500": ("overloaded", "500", None),
    "claude-code/headless-error-bad-resume": ("crashed", "No conversation found", None),
    "claude-code/headless-error-max-budget": ("crashed", "maximum budget", 240),
    "claude-code/headless-error-max-turns": ("bad_answer", "max_turns", 240),
    "claude-code/headless-error-no-credentials": ("not_authenticated", "Not logged in", None),
    "claude-code/headless-error-unknown-model": ("unsupported", "no-such-model", None),
    "claude-code/headless-error-unreachable": ("overloaded", "Connection refused", None),
    "claude-code/headless-sigint": ("crashed", "stop_reason=tool_use", 120),
    "claude-code/headless-sigterm": ("crashed", "before it finished", None),
    "claude-code/headless-structured-invalid": ("bad_answer", "must be integer", 600),
    "codex/headless-error-401": ("not_authenticated", "401", None),
    "codex/headless-error-429": ("rate_limited", "429", None),
    "codex/headless-error-500": ("overloaded", "high demand", None),
    "codex/headless-error-bad-resume": ("crashed", "no rollout found", None),
    "codex/headless-error-missing-provider-key": ("not_authenticated", "SCRIPTED_API_KEY", None),
    "codex/headless-error-no-credentials": ("not_authenticated", "401", None),
    "codex/headless-error-not-git": ("crashed", "trusted directory", None),
    "codex/headless-error-unknown-model": ("unsupported", "no-such-model", None),
    "codex/headless-error-unreachable": ("crashed", "before it finished", None),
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
    "gemini-cli/stream-loop-detected": ("crashed", "Loop detected", 480),
    "gemini-cli/stream-sigterm": ("crashed", "before it finished", None),
    "copilot/stderr-no-credentials": ("not_authenticated", "No authentication", None),
    "copilot/stderr-unknown-session": ("crashed", "No session", None),
    "copilot/stream-401": ("not_authenticated", "401", None),
    "copilot/stream-404-unknown-model": ("unsupported", "nope", None),
    "copilot/stream-429": ("rate_limited", "Rate limit", None),
    "copilot/stream-500": ("overloaded", "Internal error", None),
}


def read(name, **options):
    """A stream is read with exit code 0, so that it alone must show a failure."""
    reader = reader_for(name.partition("/")[0], **options)
    for suffix in ("stderr", "txt"):
        if (stderr := CAPTURES / f"{name}.{suffix}").exists():
            reader.overhear(stderr.read_bytes())
    if (stdout := CAPTURES / f"{name}.jsonl").exists():
        return finish(reader, stdout.read_bytes())
    return finish(reader, exit_code=1)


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
    assert (fault.cause, report.text, report.cost.tokens) == (cause, "", tokens)
    assert words in fault.detail


def test_what_was_denied_is_named():
    assert read("claude-code/headless-denied")[0].denied == ("Write: /home/user/project/a.txt",)
    assert read("copilot/stream-permission-denied")[0].denied == (
        "create: /home/user/project/w.txt",
        "bash: touch s.txt",
        "creche-task_post",
    )


def test_cached_tokens_are_part_of_the_input():
    assert read("claude-code/headless-cached-tokens")[0].cost == Cost(0.00125, 1150, 20, 1000)
    assert read("codex/headless-cached-tokens")[0].cost == Cost(None, 100, 20, 60)


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_a_resumed_job_is_not_charged_for_the_earlier_one(agent):
    first, _ = read(f"{agent}/headless-success")
    second, _ = read(f"{agent}/headless-resume", thread=first.thread)
    assert second.cost == first.cost
    assert second.thread.total == first.cost + first.cost


def test_an_agent_that_lost_its_count_is_charged_what_it_reports():
    thread = Thread("codex", "id", Cost(None, 5000, 1000))
    assert read("codex/headless-resume", thread=thread)[0].cost.tokens == 240


def test_the_model_is_the_one_that_did_the_work():
    assert read("gemini-cli/stream-auto-model")[0].model == "gemini-3.8-flash"


def test_copilots_tokens_come_from_its_usage_file():
    reader = reader_for("copilot")
    reader.read_usage((CAPTURES / "copilot/usage-output-file.json").read_bytes())
    assert reader.report.cost == Cost(None, 100, 20, 0)


@pytest.mark.parametrize(("agent", "tokens"), [("gemini-cli", 120), ("copilot", 240)])
def test_an_acp_session(agent, tokens):
    report, fault = finish(reader_for("acp"), acp_capture(agent))
    assert (report.text, report.cost.tokens, fault) == ("firstsecond", tokens, None)


def test_claude_codes_last_result_counts():
    failed = {"type": "result", "is_error": True, "result": "API Error: 500"}
    stream = lines(failed, {"type": "result", "result": "recovered"})
    report, fault = finish(reader_for("claude-code"), stream)
    assert (report.text, fault) == ("recovered", None)
