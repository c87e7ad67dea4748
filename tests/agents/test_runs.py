"""The real CLIs behind `creche run`."""

from tests.agents.real import each
from tests.rig.conversation import Fail, Say


def spent(cost):
    return cost["inputTokens"], cost["outputTokens"]


@each()
def test_a_thread_goes_on_through_a_repair_and_each_task_is_charged_once(agent, machine, model):
    flow = machine.process("""
        async def process(inputs, ctx):
            first = await ctx.task(Agent("Remember the pelican.", thread="t"))
            second = await ctx.task(Agent("Count it.", thread="t", output=list[int]))
            return first, second, await ctx.task(Agent("Something else."))
    """)
    model.will(Say("noted"), Say("one bird", 300, 7), Say("[1]", 1000, 3), Say("apart", 50, 5))
    run = machine.json("run", flow, "--adapter", agent)
    assert run["output"] == ["noted", [1], "apart"]
    remembers = [any("pelican" in turn.text for turn in asked.turns) for asked in model.requests]
    assert remembers == [True, True, True, False]
    costs = [event["cost"] for event in machine.events(run["runId"], "cost_recorded")]
    assert [spent(cost) for cost in costs] == [(100, 20), (300, 7), (1000, 3), (50, 5)]
    assert spent(run["cost"]) == (1450, 35)


@each("codex")
def test_a_refused_key_falls_back_and_a_stripped_one_comes_from_the_config(agent, machine, model):
    machine.write("keys.env", f"SCRIPTED_API_KEY={machine.env.pop('SCRIPTED_API_KEY')}")
    machine.configure(f"""
        [agents.codex]
        env_file = "{machine.project / "keys.env"}"
        [agents.echo]
        type = "command"
        command = ["cat"]
    """)
    flow = machine.process("""
        async def process(inputs, ctx):
            task = Agent("hello", adapter="codex", fallback=["echo"])
            return [(await ctx.task(task, detailed=True)).adapter for _ in range(2)]
    """)
    model.will(Say("done"), Fail(401, "API key not valid"))
    assert machine.json("run", flow)["output"] == ["codex", "echo"]
