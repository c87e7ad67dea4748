"""Failures, sorted by what would help, whichever kind of agent tells of them."""

import json
from datetime import datetime

import pytest

from creche.hosts.agents.base.dispatch.failures import cause_of, crash
from creche.hosts.agents.base.dispatch.resets import reset_in
from tests.agents.real import each
from tests.agents.streams import finish, lines, reader_for
from tests.rig.agents import pi
from tests.rig.conversation import Say

SENTENCES = {
    "You've hit your 5-hour limit · resets 6:33pm (UTC)": "rate_limited",
    "You've hit your weekly limit · resets Dec 29, 3:33pm (UTC)": "rate_limited",
    "You\u2019ve hit your usage limit. Buy credits or try again at 6:33 PM.": "rate_limited",
    "You have exhausted your capacity on this model.": "rate_limited",
    "You have hit your ChatGPT usage limit (plus plan). Try again in ~120 min.": "rate_limited",
    "Credit balance is too low": "no_credit",
    "API Error: 400 You're out of extra usage.": "no_credit",
    "Your workspace is out of credits.": "no_credit",
    "You hit your spend cap set by the owner of your workspace.": "no_credit",
    "To use Codex with your ChatGPT plan, upgrade to Plus.": "no_credit",
    "Quota exceeded. Check your plan and billing details.": "no_credit",
    "Selected model is at capacity. Please try a different model.": "overloaded",
    "API Error: 529 Overloaded": "overloaded",
    "Your access token could not be refreshed because it has expired.": "not_authenticated",
    "Manual authorization is required but the session is non-interactive.": "not_authenticated",
}


@pytest.mark.parametrize(("sentence", "cause"), SENTENCES.items())
def test_a_sentence_is_sorted_alike_from_a_command_and_over_acp(sentence, cause):
    assert crash(1, f"ERROR: {sentence}\n".encode()).cause == cause
    assert crash(1, b"", stdout=sentence).cause == cause
    opened = lines({"id": 1, "result": {}}, {"id": 2, "result": {"sessionId": "s"}})
    error = {"code": -32603, "message": "Internal error", "data": {"message": sentence}}
    assert finish(reader_for("acp"), opened, lines({"id": 3, "error": error}))[1].cause == cause


@pytest.mark.parametrize(
    "said", ["connect ECONNREFUSED 127.0.0.1:5432", "got HTTP 503", "the method is overloaded"]
)
def test_words_mean_an_outage_only_in_an_agents_own_error(said):
    assert (cause_of(said), crash(1, said.encode()).cause) == ("overloaded", "crashed")


@pytest.mark.parametrize(
    "said",
    [
        "terminated",  # These two are pi's.
        "Stream ended without finish_reason",
        "terminated (cause: UND_ERR_SOCKET: other side closed)",  # Qwen Code's.
        "Model stream ended without a finish reason.",
        "[API Error: terminated]",  # Gemini CLI's.
        "[API Error: Incomplete JSON segment at the end]",
        "Failed native model HTTP request: error decoding response body",  # Copilot's.
        "Failed to finalize chat-completions stream: missing finish_reason for choice 0",
        "API returned an empty or malformed response: stream_truncated",  # Claude Code's.
    ],
)
def test_a_reply_that_broke_off_is_an_outage(said):
    assert cause_of(said) == "overloaded"


@each("pi")
async def test_a_stream_that_ends_too_soon_is_an_outage(agent, bench, model):
    settings = pi.SETTINGS | {"retry": {"baseDelayMs": 1}}
    (bench.machine.home / ".pi/agent/settings.json").write_text(json.dumps(settings))
    model.will(Say("Half of an ans", ending=None))
    assert (await bench.fail(agent)).cause == "overloaded"


def test_what_a_program_says_once_it_is_at_work_does_not_sort_it():
    assert crash(1, b"", "I made it print: Credit balance is too low").cause == "crashed"
    assert crash(1, b"ModuleNotFoundError: x", has_begun=True).cause == "crashed"
    assert crash(1, b"write error: Disk quota exceeded").cause == "crashed"


@pytest.mark.parametrize(
    ("kind", "code", "cause", "is_for_all_models"),
    [
        ("policy", "", "not_authenticated", False),
        ("context_limit", "", "unsupported", False),
        ("quota", "quota_exceeded", "no_credit", False),
        ("rate_limit", "user_weekly_rate_limited", "rate_limited", True),
        ("rate_limit", "user_model_rate_limited", "rate_limited", False),
    ],
)
def test_copilots_kinds_of_error(kind, code, cause, is_for_all_models):
    data = {"errorType": kind, "errorCode": code, "message": "No."}
    _, fault = finish(reader_for("copilot"), lines({"type": "session.error", "data": data}))
    assert (fault.cause, fault.is_for_all_models) == (cause, is_for_all_models)


def test_geminis_retries_say_what_its_last_error_does_not():
    reader = reader_for("gemini-cli")
    reader.hear_stderr(b"Attempt 9 failed with status 500. Retrying with backoff...\n")
    ending = {"type": "result", "status": "error", "error": {"message": "Internal error"}}
    assert finish(reader, lines(ending))[1].cause == "overloaded"


def at(moment):
    return moment and datetime.fromisoformat(f"{moment}+00:00").timestamp()


@pytest.mark.parametrize(
    ("said", "tz", "utc"),
    [
        ("try again at 6:33 PM.", "UTC", "2026-12-25 18:34"),
        ("try again at 6:33 PM.", "America/New_York", "2026-12-25 23:34"),
        ("try again at 11:33 PM.", "JST-9", "2026-12-25 14:34"),
        ("try again at 11:58 AM.", "", "2026-12-25 11:59"),
        ("try again at Dec 29th, 2026 3:33 PM.", ":Europe/Paris", "2026-12-29 14:34"),
        ("resets 12am (Europe/Paris)", "UTC", "2026-12-25 23:01"),
        ("resets Jan 1, 3:33pm (UTC)", "JST-9", "2027-01-01 15:34"),
        ("Your quota will reset after 14h2m3s.", None, "2026-12-26 02:02:03"),
        ("Please try again in 2 hours and 5 minutes.", None, "2026-12-25 14:05"),
        ("Try again in ~120 min.", None, "2026-12-25 14:00"),
        ("It resets in about 3 hrs.", None, "2026-12-25 15:00"),
        ("Please try again in 500ms.", None, "2026-12-25 12:00:00.5"),
        ("try again at 6:33 PM.", "Nowhere/Land", None),
        ("resets Feb 31, 3pm (UTC)", None, None),
        ("Try again later.", None, None),
    ],
)
def test_a_reset_in_words(said, tz, utc):
    assert reset_in(said, at("2026-12-25 12:00"), tz) == at(utc)


@pytest.mark.parametrize(("scope", "is_for_all_models"), [("", True), (" for gpt-9", False)])
async def test_a_commands_limit_is_read_in_its_own_time_zone(scope, is_for_all_models, bench):
    said = f"You've hit your usage limit{scope}. Try again at Jan 2nd, 2099 9:00 AM."
    bench.configure(c={"type": "command", "command": ["sh", "-c", 'echo "$0"; exit 1', said]})
    bench.machine.env["TZ"] = "Asia/Tokyo"
    error = await bench.fail("c")
    assert (error.resets_at, error.is_for_all_models) == (at("2099-01-02 00:01"), is_for_all_models)
    assert str(error).endswith("9:00 AM.")


@pytest.mark.parametrize(
    ("source", "mode"),
    [
        ("#!/no/such/interpreter\n", 0o755),
        ("#!/usr/bin/env no-such-node\n", 0o755),
        ("#!/bin/sh\n", 0o644),
        ("\x7fELF for another machine", 0o755),
        ("#!/usr/bin/env python\nimport no_such_module\n", 0o755),
        ("#!/bin/sh\necho 'Error: Missing optional dependency x.' >&2; exit 1\n", 0o755),
    ],
)
async def test_a_broken_installation_is_not_installed(source, mode, bench):
    program = bench.machine.bin / "codex"
    program.write_text(source)
    program.chmod(mode)
    error = await bench.fail("codex")
    assert error.cause == "not_installed"
    assert "npm install" in str(error)


async def test_an_effort_reaches_a_command_or_is_unsupported(bench):
    bench.configure(
        takes={"type": "command", "command": ["echo", "effort={effort}"]},
        plain={"type": "command", "command": ["echo"]},
    )
    assert (await bench.run("takes", effort="high")).text == "effort=high"
    for agent in ("plain", "gemini-cli"):
        assert (await bench.fail(agent, effort="high")).cause == "unsupported"


TRACEBACK = 'Traceback (most recent call last):\n  File "quota.py", line 3\n    rate_limited()\n'
STDERR = {
    "crashed": [
        "FAILED tests/test_rate_limit.py::test_burst",
        'File "quota.py", line 3',
        "AssertionError: the rate limit was not enforced",
        "AssertionError: 'Rate limit exceeded' not in ''",
        "Error: could not finish the rate limit middleware",
        "Error: no column named quota",
        "login: expected HTTP 401, got 200",
        f"{TRACEBACK}KeyError: 'unauthorized'",
        f"Error: rate limit reached\n{TRACEBACK}ZeroDivisionError: division by zero",
        "You've hit your usage limit.\r\nSwitched the model.\r\npanic: index out of range\r\n",
        "GET /me 401 Unauthorized\nout of memory",
        "Error: HTTP 401 from the docs server\nSegmentation fault (core dumped)",
        "Error: HTTP 401 from the docs server\n" + "edited a file\n" * 20,
        "Error: no such table\n2026-12-25T09:08:04Z WARN telemetry: 401 Unauthorized",
        "[mcp] warning: not logged in",
        "HTTP 429, retrying in 2 s\nboom",
        "HTTP 429, retrying in 2 s\nError: no such table\nGiving up",
        "Error: HTTP 429 from the docs server\nThe command failed: npm test",
        "Error: boom\nError: failed to flush the traces: 401 Unauthorized",
        "Error: boom\n    at unauthorized (/app/auth.js:1:2)\n\nNode.js v22.1.0",
    ],
    "rate_limited": [
        "Rate limit reached.",
        "Error: rate limit",
        "Error: rate limit exceeded. Wait before retrying.",
        "WARN rate limit reached, giving up",
        "Attempt 3 failed with status 429. Retrying...\nError: max retries exceeded",
        "error: you are being rate-limited",
        "HTTP 429",
        "Claude AI usage limit reached|1798223627",
        "You exceeded your current quota, please check your plan.",
        "This request would exceed your organization's rate limit of 30,000 tokens",
        "Rate limit reached for gpt-5.\nLimit 30000, used 29000.",
        f"{TRACEBACK}openai.RateLimitError: slow down",
        "warning: 401 Unauthorized\nError: 429 Too Many Requests\nError: exited with code 1",
        "Failed after 3 attempts. Last error: Quota exceeded for this model",
        "Error: the request failed\n\nCaused by:\n    the usage limit has been reached",
        'ApiError: {\n  "code": "rate_limit_exceeded",\n  "type": "error"\n}\n\nNode.js v22.1.0',
        "my-agent: usage limit reached\nTry again in 2 hours.\nINFO shutting down",
    ],
    "not_authenticated": [
        "Not logged in · Please run /login",
        "Error: rate limit reached\nError: 401 Unauthorized\nSee the manual for this error.",
        "Loaded 3 plugins\nInvalid API key\nGoodbye",
    ],
}


@pytest.mark.parametrize(
    ("said", "cause"), [(said, cause) for cause, logs in STDERR.items() for said in logs]
)
def test_words_on_stderr_are_a_cause_only_if_they_are_why_it_failed(said, cause):
    assert crash(1, said.encode()).cause == cause


@pytest.mark.parametrize(
    "noise",
    [
        "Error: failed to flush telemetry",
        "2026-12-25T09:08:04Z ERROR session: failed to record rollout items: channel closed",
        "Exception ignored in: <function __del__>\nRuntimeError: Event loop is closed",
        "Error: write EPIPE",
        "npm error code 1\nnpm error path /app\nnpm error command sh -c agent",
        "make: *** [Makefile:2: run] Error 1",
        "Error: request failed\nAborted!",
        "An unexpected critical error occurred:[object Object]",
        "Full report available at: /tmp/client-error-Turn.json",
        "If this error persists, contact support.",
        "0 errors\n" + "Tokens: 3\n" * 10,
    ],
)
def test_a_cause_outlasts_what_a_program_prints_on_its_way_out(noise):
    causes = SENTENCES | {"Error: 429 Too Many Requests": "rate_limited"}
    assert {said: crash(1, f"{said}\n{noise}".encode()).cause for said in causes} == causes
