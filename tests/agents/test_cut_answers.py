"""No real agent passes off part of an answer as the whole, whatever has cut it."""

import pytest

from tests.agents.real import PROGRAMS, each, shell
from tests.rig.conversation import Fail, Say

LIMIT = "cut off at the model's output limit"


def case(agent, *values):
    return pytest.param(agent, *values, marks=pytest.mark.agents(PROGRAMS[agent]))


@pytest.mark.parametrize(
    ("agent", "ending", "words"),
    [
        case("claude-code", "pause_turn", "`pause_turn`"),
        case("codex", "content_filter", "`content_filter`"),
        case("gemini-cli", "max_tokens", LIMIT),
        case("gemini-cli", "recitation", "`recitation`"),
        case("copilot", "length", LIMIT),
        case("copilot", "content_filter", "`content_filter`"),
        case("qwen-code", "length", LIMIT),
        case("qwen-code", "content_filter", "`safety`"),
        case("pi", "content_filter", "`content_filter`"),
        case("opencode", "content_filter", "content filter"),
    ],
)
async def test_an_answer_that_stays_cut_off_fails(agent, ending, words, bench, model):
    if agent == "codex":  # It would ask five more times, with pauses.
        config = bench.machine.home / ".codex/config.toml"
        config.write_text(
            config.read_text().replace("wire_api", "stream_max_retries = 0\nwire_api")
        )
    model.will(Say("part ", ending=ending))
    error = await bench.fail(agent, access="read")
    assert (error.cause, words in str(error)) == ("bad_answer", True), error
    if agent == "copilot":
        assert bench.report.text == "part " * len(model.requests)


@each("qwen-code")
async def test_an_answer_is_whole_if_its_rest_comes_and_not_if_that_fails(agent, bench, model):
    def in_parts(conversation):
        said = "".join(turn.text for turn in conversation.turns if turn.role == "assistant")
        parts = ("One, ", "two, ", "three, ")  # It asks for the rest three times at most.
        unsaid = [Say(part, ending="length") for part in parts if part not in said]
        return unsaid[0] if unsaid else Say("four.")

    model.will(in_parts)
    report = await bench.run(agent, access="read")
    assert (report.text, report.warnings) == ("One, two, three, four.", ())
    cut = Say("One, ", ending="length")
    model.will(cut, cut, Fail(400, "No more"))  # First it asks again, with a higher limit.
    assert LIMIT in str(await bench.fail(agent, access="read"))


@each("gemini-cli")
async def test_the_answer_is_the_last_reply_just_as_the_model_said_it(agent, bench, model):
    said = "<!-- lint: off -->\n# \N{ZERO WIDTH JOINER}Notes\n\x1b[1m<!-- end -->\n"
    model.will(Say("# No", ending=None), Say(said))
    # A launcher on Node.js, as `npx` is, must pass our script on.
    launcher = """
        require("node:child_process").spawnSync("gemini", process.argv.slice(2), {stdio: "inherit"})
    """
    bench.configure(**{agent: {"command": ["node", str(bench.machine.write("run.cjs", launcher))]}})
    report = await bench.run(agent)
    assert (report.text, report.warnings) == (said, ())


@each("gemini-cli", "qwen-code")
async def test_an_answer_is_in_doubt_if_our_script_did_not_load(agent, bench, model):
    bench.configure(**{agent: {"command": ["env", "-u", "NODE_OPTIONS", PROGRAMS[agent]]}})
    [warning] = (await bench.run(agent, access="read")).warnings
    assert "may have been cut off" in warning


@each("gemini-cli")
async def test_a_reply_that_breaks_off_is_an_outage_and_may_erase_its_prompt(agent, bench, model):
    model.will(shell(agent, "true"), Say("Half an ans", ending=None))
    assert (await bench.fail(agent, "The pelican.", access="full")).cause == "overloaded"
    thread = bench.report.thread

    model.will(Say("Half an ans", ending=None), Fail(400, "No more"))
    await bench.fail(agent, "The heron.", thread=thread)
    assert (bench.report.is_untouched, bench.report.heard, bench.report.text) == (True, None, "")
    adapter = bench.agents.adapters[agent]
    assert await adapter.remembers(thread, "pelican", bench.context)
    assert not await adapter.remembers(thread, "heron", bench.context)
