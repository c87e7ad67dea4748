"""The four real CLIs, on the scripted model."""

import os
import uuid
from functools import partial

import pytest
import trio

from creche.protocol.base.values import schema_of
from creche.protocol.journal.events import Thread
from tests.agents.real import each, shell
from tests.rig.agents import gemini
from tests.rig.conversation import Call, Fail, Say

MODELS = {"claude-code": "claude-sonnet-4-5", "gemini-cli": "gemini-2.5-pro"}


def tokens(cost):
    return cost.input_tokens, cost.output_tokens


@each()
async def test_a_large_awkward_prompt_arrives_as_text(agent, bench, model):
    bench.machine.write("notes.txt", "CONTENT OF THE FILE")
    body = "-x !ls me@example.org @dataclass é\n" + "Some words to fill a line.\n" * 19_000 + "End."
    name = MODELS.get(agent, "chosen")
    bench.machine.env["COPILOT_PROVIDER_MAX_PROMPT_TOKENS"] = "1000000"
    answer = " ".join(map(str, range(100_000)))  # Far more than a pipe holds.
    model.will(Say(answer))
    effort = "low" if agent in ("codex", "copilot") else None
    first = await bench.run(agent, f"/clear @notes.txt\n{body}", model=name, effort=effort)
    asked = model.requests[-1].raw
    assert asked.get("reasoning_effort", asked.get("reasoning", {}).get("effort")) == effort
    heard = model.heard("user")
    assert body in heard
    assert "/clear " in heard
    assert "@notes.txt" in heard
    assert "CONTENT OF THE FILE" not in str(model.requests[-1].raw)
    assert (first.text, first.model, model.requests[-1].model) == (answer, name, name)
    assert tokens(first.cost) == (100, 20)
    assert (first.cost.usd is not None) == (agent == "claude-code")


@each()
async def test_a_prompt_may_begin_like_a_flag_or_a_mention(agent, bench, model):
    bench.machine.write("notes.txt", "CONTENT OF THE FILE")
    for prompt in ("--help me@example.org", "@notes.txt is a name"):
        assert (await bench.run(agent, prompt, access="read")).text == "done"
        assert prompt in model.heard("user")
        assert "CONTENT OF THE FILE" not in str(model.requests[-1].raw)


@each("gemini-cli", "copilot")
async def test_a_prompt_beyond_the_models_window_is_unsupported(agent, bench, model):
    assert (await bench.fail(agent, "Some words.\n" * 500_000)).cause == "unsupported"


@each("gemini-cli", "qwen-code")
async def test_commands_get_the_users_own_node_options(agent, bench, model):
    bench.machine.env["NODE_OPTIONS"] = "--no-warnings"
    model.will(shell(agent, "printenv NODE_OPTIONS > seen"), Say("done"))
    await bench.run(agent, access="full")
    assert (bench.machine.project / "seen").read_text() == "--no-warnings\n"


@each()
@pytest.mark.parametrize(("status", "cause"), [(401, "not_authenticated"), (429, "rate_limited")])
async def test_a_refusal_ends_the_job_without_long_retries(agent, status, cause, bench, model):
    model.will(Fail(status, "API key not valid" if status == 401 else "Slow down"))
    error = await bench.fail(agent)
    assert error.cause == cause
    assert (f"[agents.{agent}]" in str(error)) == (status == 401)
    assert len(model.requests) <= 4
    assert (bench.report.cost.tokens, bench.report.is_untouched) == (None, True)


@each()
async def test_a_missing_key_is_named_as_the_cause(agent, bench, model):
    for name in [name for name in bench.machine.env if "KEY" in name or "COPILOT_" in name]:
        del bench.machine.env[name]
    error = await bench.fail(agent)
    assert error.cause == "not_authenticated"
    assert "env_file" in str(error)
    assert not await bench.agents.adapters[agent].is_authenticated(bench.context)


@each()
async def test_an_unknown_conversation_fails_before_the_model_is_called(agent, bench, model):
    error = await bench.fail(agent, thread=Thread(agent, str(uuid.uuid4())))
    assert (error.cause, bench.report.is_untouched, model.requests) == ("crashed", True, [])


@each("gemini-cli")
async def test_a_stale_google_login_on_a_desktop_opens_no_browser(agent, bench, model, programs):
    machine = bench.machine
    gemini.subscribe(machine.home, machine.env, is_stale=True)
    programs("xdg-open", "open('opened', 'w')")
    machine.env |= {"DISPLAY": ":99", "BROWSER": str(machine.bin / "xdg-open")}
    assert (await bench.fail(agent, "y\n\nReview this.")).cause == "not_authenticated"
    assert not (machine.project / "opened").exists()


@each("copilot")
async def test_a_classic_github_token_is_no_login(agent, bench):
    bench.machine.env["GITHUB_TOKEN"] = "ghp_" + "f" * 36
    assert not await bench.agents.adapters[agent].is_authenticated(bench.context)
    assert (await bench.fail(agent)).cause == "not_authenticated"


def in_the_background(agent, command):
    call = shell(agent, command)
    option = {"mode": "async"} if agent == "copilot" else {"run_in_background": True}
    return Call(call.tool, call.arguments | option)


@each("copilot")
async def test_an_answer_outlasts_a_background_command_that_never_ends(agent, bench, model):
    bench.machine.env["COPILOT_TASK_WAIT_TIMEOUT_SECONDS"] = "1"
    model.will(in_the_background(agent, "tail -f /dev/null"), Say("It is running."))
    assert (await bench.run(agent, access="full")).text == "It is running."


@each("claude-code", "copilot")
async def test_an_answer_is_kept_if_the_wait_for_a_background_command_is_cut(agent, bench, model):
    model.will(in_the_background(agent, "tail -f /dev/null"), Say("It is running."))
    heard, bench.log = trio.Event(), lambda _: heard.set()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(partial(bench.run, agent, access="full"))
        while not (heard.is_set() and bench.report.early_answer):
            await (heard := trio.Event()).wait()
        nursery.cancel_scope.cancel()
    assert bench.report.early_answer == "It is running."


@each()
async def test_max_turns_ends_an_agent_that_keeps_working(agent, bench, model):
    model.will(lambda _: shell(agent, f"echo {len(model.requests)} >> turns"))
    error = await bench.fail(agent, access="full", max_turns=2)
    assert "max_turns" in str(error)
    assert (bench.machine.project / "turns").read_text().startswith("1\n2\n")


@each()
async def test_cancelling_ends_the_agent_and_keeps_what_it_reported(agent, bench, model):
    fifo = bench.machine.project / "started"
    os.mkfifo(fifo)
    model.will(shell(agent, "echo > started; tail -f /dev/null"))
    started = trio.lowlevel.FdStream(os.open(fifo, os.O_RDWR))
    async with started, trio.open_nursery() as nursery:
        nursery.start_soon(lambda: bench.run(agent, access="full"))
        await started.receive_some()
        nursery.cancel_scope.cancel()
    assert bench.machine.processes() == []
    assert bench.report.thread
    if agent != "codex":  # It may start a command before the model's reply is over.
        assert tokens(bench.report.cost) == (100, 20)


@each("claude-code", "codex")
async def test_a_simple_schema_is_enforced_natively(agent, bench, model):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object"}
    schema |= {"properties": {"n": schema_of(int)}, "required": ["n"]}
    model.will(Say('{"n":3}') if agent == "codex" else Call("StructuredOutput", {"n": 3}))
    assert (await bench.run(agent, schema=schema, access="read")).text == '{"n":3}'
    if agent == "codex":
        assert model.requests[0].raw["text"]["format"]["schema"]["required"] == ["n"]


@each("codex")
async def test_codex_uses_the_provider_that_is_named(agent, bench, model):
    config = bench.machine.home / ".codex" / "config.toml"
    keyless = (
        '[model_providers.keyless]\nname = "k"\nenv_key = "ABSENT"\nbase_url = "http://127.0.0.1"'
    )
    config.write_text(f"{config.read_text()}\n{keyless}")
    assert "ABSENT" in str(await bench.fail(agent, provider="keyless"))


@each("copilot")
async def test_copilot_uses_the_provider_that_is_named(agent, bench, model):
    env = bench.machine.env
    env["COPILOT_PROVIDER_BASE_URL"] = env["COPILOT_PROVIDER_BASE_URL"].removesuffix("/v1")
    assert (await bench.run(agent, provider="anthropic")).text == "done"
    assert "system" in model.requests[0].raw  # Only Anthropic's API has it.
