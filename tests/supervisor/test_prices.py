"""A budget in dollars pays no agent whose cost it could not count."""

import contextlib
import sqlite3
from pathlib import Path

import pytest
import trio

from creche import Agent, CrecheError, TaskFailed
from creche.actors.home import Home
from creche.actors.settings import Settings
from creche.actors.system.contexts import ExecContext
from creche.adapters import Cost
from creche.hosts.agents.loader import load_agents
from creche.protocol import wire
from creche.protocol.journal.cost import Budget
from creche.work import Reviewed, Work
from tests.lab import FakeAgent

BUDGET = Budget(usd=5)
PRICE = {"input": 1, "output": 1}


class Silent(FakeAgent):
    """As a plain command."""

    reports_cost = False


class ByTokens(FakeAgent):
    def model_to_price(self, model, context):
        return model or "home-made"


def reporting(cost, model=None):
    async def launch(job, context, report):
        report.cost = cost
        report.model = model
        return "fine"

    return launch


def doing(*tasks):
    async def one(task, ctx):
        try:
            return (await ctx.task(task, detailed=True)).adapter
        except TaskFailed as error:
            return f"{error.cause}: {error}"

    async def process(inputs, ctx):
        return await ctx.parallel(*(one(task, ctx) for task in tasks))

    return process


async def test_a_start_that_names_an_agent_of_no_price_is_refused_with_the_remedy(lab):
    agents = Silent("plain", "fine"), ByTokens("tokens", "fine")
    async with lab.open(*agents):
        with pytest.raises(CrecheError, match=r'reports no cost.*\[prices."plain"\]'):
            await lab.run(doing(Agent("Go.")), adapter="plain", budget=BUDGET)
        for inputs, model in (
            ({"agents": ["tokens"], "model": "odd"}, "odd"),
            ({"agents": ["tokens"], "model": "gpt-5.5", "reviewer": "tokens"}, "home-made"),
        ):
            with pytest.raises(CrecheError, match=rf'\[prices."{model}"\].*--budget-tokens'):
                await lab.run(
                    "backlog", {"tickets": "T.md", "check": "true"} | inputs, budget=BUDGET
                )
        assert not lab.published.live and not any(agent.jobs for agent in agents)

        flow = lab.write('async def process(inputs, ctx): await ctx.task(Agent("Go."))')
        done = await lab.run(flow, adapter="plain", budget=Budget(tokens=500))
        with pytest.raises(CrecheError, match="reports no cost"):
            await lab.ask(wire.Fork(done.run_id, budget=BUDGET, caller=lab.caller()))


async def test_an_agent_that_a_process_chooses_is_refused_or_passed_over_unpaid(lab):
    async def parent(inputs, ctx):
        offered = [agent.name for agent in (await ctx.agents()).agents if agent.usable]
        return offered, *await ctx.subprocess(child)

    child = doing(
        Agent("Go.", adapter="plain"),
        Agent("Go.", adapter="tokens"),
        Agent("Go.", adapter="absent", fallback=["plain", "tokens", "priced"]),
        Agent("Go.", adapter="tokens", model="gpt-5.5"),
        Agent("Go.", adapter="free"),
        Agent("Go."),
    )
    plain = Silent("plain", "fine")
    tokens = ByTokens("tokens", "fine")
    agents = plain, tokens, FakeAgent("priced", "fine"), Silent("free", "fine")
    async with lab.open(*agents, prices={"priced": PRICE, "free": {"input": 0, "output": 0}}):
        view = await lab.run(parent, budget=BUDGET)
    offered, of_plain, of_tokens, *workers = view.output
    assert offered == ["priced", "free"]
    assert of_plain.startswith("unsupported: `--budget-usd` cannot limit plain")
    assert of_tokens.startswith("unsupported: `--budget-usd` cannot limit tokens")
    assert workers == ["priced", "tokens", "free", "priced"]
    assert (plain.jobs, [job.model for job in tokens.jobs]) == ([], ["gpt-5.5"])
    assert not view.warnings


@pytest.mark.parametrize(
    ("launch", "paid", "remedy"),
    [
        (reporting(Cost(input_tokens=9), "odd"), 1, '[prices."odd"]'),
        (reporting(Cost()), 1, "reports no cost"),
        (reporting(Cost(input_tokens=9), "gpt-5.5"), 3, None),
        (reporting(Cost(usd=0.1), "odd"), 3, None),
    ],
)
async def test_an_agent_whose_first_task_has_no_price_gets_no_other(lab, launch, paid, remedy):
    process = doing(*[Agent("Go.", adapter="fake")] * 3)
    async with lab.open(agent := FakeAgent("fake", launch), agents={"fake": {"concurrency": 1}}):
        view = await lab.run(process, budget=BUDGET)
        assert len(agent.jobs) == view.output.count("fake") == paid
        assert (await lab.run(process)).output == ["fake"] * 3
    refusals = [said for said in view.output if said != "fake"]
    assert len(view.warnings) == bool(remedy)
    assert all(remedy in said for said in [*refusals, *view.warnings])


async def test_a_timeout_does_not_rule_out_an_agent_that_names_its_dollars_at_the_end(lab):
    async def launch(job, context, report):
        report.model = "too-new-for-the-list"
        report.cost = Cost(input_tokens=9)
        if job.prompt.startswith("Hang."):
            await trio.sleep_forever()
        report.cost += Cost(usd=0.1)
        return "fine"

    async def process(inputs, ctx):
        with pytest.raises(TaskFailed, match="took more than"):
            await ctx.task(Agent("Hang.", adapter="fake", timeout=0.2))
        return await ctx.task(Agent("Go.", adapter="fake"))

    async with lab.open(FakeAgent("fake", launch)):
        assert (await lab.run(process, budget=BUDGET)).output == "fine"


@pytest.mark.parametrize("is_backlog", [True, False])
async def test_a_review_goes_to_no_agent_that_the_budget_would_refuse(lab, is_backlog):
    async def write(job, context, report):
        Path(context.cwd, "new.py").write_text("x = 1")
        return "Done."

    async def process(inputs, ctx):
        await Work(ctx, Agent("Add it.", adapter="priced")).satisfy([Reviewed()])

    start = "git init -q; git config user.name T; git config user.email t@example.invalid"
    start += "; echo '- Add it' > T.md; git add .; git commit -qm First"
    await trio.run_process(["sh", "-ec", start], cwd=lab.project, env=lab.env)
    # The second agent has a price only as an author, on the model that is named for it.
    inputs = {"tickets": "T.md", "check": "true", "agents": ["priced", "tokens"]}
    inputs["model"] = {"tokens": "gpt-5.5"}
    author = FakeAgent("priced", write, '{"approved": true, "findings": []}')
    async with lab.open(author, ByTokens("tokens", "fine"), prices={"priced": PRICE}):
        arguments = ("backlog", inputs) if is_backlog else (process,)
        view = await lab.run(*arguments, budget=BUDGET)
    assert "priced reviewed its own work" in str(view.warnings), view


def test_a_plain_command_is_paid_neither_by_a_run_nor_by_a_queues_worker(machine, background):
    machine.configure('[agents.plain]\ntype = "command"\ncommand = ["touch", "paid"]')
    flow = machine.process(
        'async def process(inputs, ctx): await ctx.task(Agent("Go.", queue="q"))'
    )
    refused = machine.creche("run", flow, "--adapter", "plain", "--budget-usd", "5")
    assert refused.returncode == 1 and "cannot limit plain" in refused.stderr
    background("worker", "--queue", "q", "--adapter", "plain")
    assert "cannot limit plain" in machine.creche("run", flow, "--budget-usd", "5").stderr
    assert not (machine.project / "paid").exists()


@pytest.mark.parametrize(
    ("agent", "asked", "env", "priced"),
    [
        ("codex", None, {}, "of-its-config"),
        ("codex", "asked", {}, "asked"),
        ("gemini-cli", None, {"GEMINI_MODEL": "odd"}, "odd"),
        ("gemini-cli", "auto-gemini-3", {"GEMINI_MODEL": "odd"}, None),
        ("copilot", None, {"COPILOT_MODEL": "odd"}, "odd"),
        ("copilot", "auto", {}, None),
        ("qwen-code", None, {"OPENAI_MODEL": "odd"}, "odd"),
        ("qwen-code", None, {}, None),
        ("claude-code", "opus", {}, None),  # These three report dollars.
        ("pi", "odd", {}, None),
        ("opencode", "odd", {}, None),
    ],
)
def test_the_model_that_needs_a_price_before_a_launch(machine, agent, asked, env, priced):
    (machine.home / ".codex").mkdir(exist_ok=True)
    (machine.home / ".codex/config.toml").write_text('model = "of-its-config"')
    adapter = load_agents(Home(machine.state), Settings()).adapters[agent]
    context = ExecContext(str(machine.project), machine.env | env, spawner=None)
    assert adapter.model_to_price(asked, context) == priced


async def test_a_run_that_began_before_prices_were_needed_goes_on(lab):
    flow = lab.write("""
        async def process(inputs, ctx):
            await ctx.task(Agent("For the host."))
            return await ctx.task(Agent("Go.", adapter="plain"))
    """)
    async with lab.open(Silent("plain", "fine")):
        view = await lab.start(flow, budget=BUDGET)
    with contextlib.closing(sqlite3.connect(lab.home.store)) as store, store:
        store.execute("""UPDATE events SET body = replace(body, ',"needsPrices":true', '')""")
    async with lab.open(Silent("plain", "fine")):
        await lab.resume(view, session="s")
        await lab.post(view)
        assert (await lab.wait(view)).output == "fine"
