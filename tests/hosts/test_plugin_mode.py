"""Real hosts are held to a process, and real agents work behind their backs."""

import json

import pytest

from tests.agents.real import PROGRAMS, each
from tests.hosts.real import ONE, ONE_GEMINI_PROCESS, WHO, effect_in
from tests.rig.conversation import Call

SESSION = "5a94c1d2-0000-4000-8000-000000000001"
STRIPPED_BY_COPILOT = ("COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BASE_URL", "COPILOT_OFFLINE")
# Where each host dispatches: to its own kind too where that is cheap, as it may refuse to nest.
TARGETS = {
    "claude-code": ["claude-code", "opencode"],
    "codex": ["codex", "gemini-cli"],
    "gemini-cli": ["copilot", "codex"],
    "copilot": ["copilot", "claude-code"],
    "qwen-code": ["pi"],
    "pi": ["qwen-code"],
}
TWENTY = """
    async def process(inputs, ctx):
        return [await ctx.task(Agent(f"Task number {n}.")) for n in range(20)]
"""


@pytest.mark.agents("claude", "codex")
@pytest.mark.parametrize(("host", "reviewer"), [("claude-code", "codex"), ("codex", "claude-code")])
def test_a_host_that_stops_early_is_blocked_and_another_agent_reviews(
    machine, hosts, host, reviewer
):
    flow = machine.process(f"""
        async def process(inputs, ctx):
            plan = await ctx.task(Agent("Plan " + inputs["goal"]))
            review = await ctx.task(Agent("{WHO}", title="Review", external=True))
            return [ctx.host.name, plan, review]
    """)
    hosts.install(host, reviewer)
    session = hosts.headless(host)

    run_id = session.call("run_start", process=flow, inputs={"goal": "a parser"})["runId"]
    reason = session.stop()
    assert "Plan a parser" in reason
    assert "mcp__creche__task_post" in reason
    view = session.call("task_post", effectId=effect_in(reason), value="the plan")
    assert (view["status"], view["pendingEffects"]) == ("running", [])
    assert f"Run {run_id} (flow) completed" in session.stop()
    session.finish()

    assert machine.json("show", run_id)["output"] == [host, "the plan", reviewer]
    [spent] = machine.events(run_id, "cost_recorded")
    assert spent["adapter"] == reviewer
    assert (spent["cost"]["inputTokens"], spent["cost"]["outputTokens"]) == (700, 30)


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    "host",
    [
        pytest.param(host, marks=pytest.mark.agents(*map(PROGRAMS.get, [host, *agents])))
        for host, agents in TARGETS.items()
    ],
)
def test_each_host_dispatches_and_each_agent_is_dispatched_to(machine, hosts, host):
    agents = TARGETS[host]
    if host == "copilot":
        keys = "".join(f"{name}={machine.env[name]}\n" for name in STRIPPED_BY_COPILOT)
        machine.configure(f"""
            [projects."{machine.project}"]
            env_file = "keys.env"
            [agents.claude-code]
            env = {{ ANTHROPIC_API_KEY = "{machine.env["ANTHROPIC_API_KEY"]}" }}
        """)
        (machine.state / "keys.env").write_text(keys)
    flow = machine.process(f"""
        async def process(inputs, ctx):
            return [await ctx.task(Agent("{WHO}", title="Ask", adapter=a)) for a in inputs["all"]]
    """)
    hosts.install(*({host, *agents} & TARGETS.keys()))
    session = hosts.headless(host)

    run_id = session.call("run_start", process=flow, inputs={"all": agents})["runId"]
    assert "completed" in session.stop()
    session.finish()

    assert machine.json("show", run_id)["output"] == agents
    spent = machine.events(run_id, "cost_recorded")
    assert [(e["adapter"], e["cost"]["inputTokens"], e["cost"]["outputTokens"]) for e in spent] == [
        (agent, 700, 30) for agent in agents
    ]


@pytest.mark.agents("copilot", "claude")
def test_a_key_that_the_host_stripped_is_named_as_the_cause(machine, hosts):
    flow = machine.process(f"""
        async def process(inputs, ctx):
            return await ctx.task(Agent("{WHO}", title="Ask", adapter="claude-code"))
    """)
    hosts.install("copilot")
    session = hosts.headless("copilot")
    session.call("run_start", process=flow)
    reason = session.stop()
    session.finish()
    assert "Claude Code is not authenticated" in reason
    assert "strip API keys" in reason
    assert "`env_file` under [agents.claude-code]" in reason


@each()
def test_a_host_finishes_twenty_tasks(machine, hosts, agent):
    del machine.env[ONE_GEMINI_PROCESS]  # Here it starts as it does for a person.
    hosts.install(agent)
    session = hosts.headless(agent)
    view = session.call("run_start", process=machine.process(TWENTY))
    for number in range(20):
        if agent != "copilot" or number < 8:  # The others honour a block before every task.
            assert f"Task number {number}." in session.stop(f"I stop before {number}.")
        view = session.post(view, f"answer {number}")
    session.finish()
    assert (view["status"], view["output"]) == ("completed", [f"answer {n}" for n in range(20)])


@each("copilot")
def test_at_the_cap_on_blocks_the_person_is_told_how_to_go_on(machine, hosts, notices, agent):
    hosts.install(agent)
    session = hosts.headless(agent, "Use Creche.", f"--session-id={SESSION}")
    view = session.call("run_start", process=machine.process(TWENTY))
    for number in range(8):
        assert ("last time" in session.stop()) == (number == 7)
        view = session.post(view, "done")
    session.finish()
    notices.wait_for('no more than 8 blocks in a row. Say "continue the Creche run"')

    session = hosts.headless(agent, "continue the Creche run", f"--resume={SESSION}")
    assert session.call("run_next")["pendingEffects"] == view["pendingEffects"]
    assert "Task number 8." in session.stop()


@each()
def test_a_project_installation_holds_the_host_too(machine, hosts, git, agent):
    machine.env["COPILOT_ALLOW_ALL"] = "true"  # Trusts the folder.
    hosts.install(agent, *{"claude-code"} - {agent}, scope="project")  # Copilot reads both.
    session = hosts.headless(agent)
    view = session.call("run_start", process=machine.process(ONE))
    assert "The only task." in session.stop()
    assert session.post(view, "done")["status"] == "completed"
    session.finish()
    [started] = machine.events(view["runId"], "run_started")
    assert started["host"]["name"] == agent


@pytest.mark.agents("codex")
def test_a_task_too_long_for_a_block_reaches_codex_whole(machine, hosts):
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent(" ".join(map(str, range(15_000)))))
    """)
    hosts.install("codex")
    session = hosts.headless("codex")
    [task] = session.call("run_start", process=flow)["pendingEffects"]
    assert task["prompt"].split() == list(map(str, range(15_000)))
    assert "Call mcp__creche__run_next to read it" in session.stop()
    assert session.call("run_next")["pendingEffects"] == [task]


@pytest.mark.agents("codex")
def test_codex_is_held_when_it_calls_tools_from_javascript(machine, hosts):
    def call(tool, **arguments):
        source = f"text(await tools.mcp__creche__{tool}({json.dumps(arguments)}))"
        session.reply(Call("functions.exec", {"input": source}))
        return session.listen()

    hosts.install("codex")
    session = hosts.headless("codex", "Use Creche.", "--model=gpt-6.2-sol")
    flow = machine.process(ONE)
    assert "The only task." in call("run_start", process=flow)
    assert "completed" in call("task_post", effectId=effect_in(session.stop()), value="done")
    session.finish()


@pytest.mark.agents("claude", "codex")
def test_codex_answers_a_breakpoint_that_claude_code_queued(machine, hosts):
    flow = machine.process("""
        async def process(inputs, ctx):
            answer = await ctx.breakpoint("Ship it?", queue="team")
            return await ctx.task(Agent(f"Ship, and {answer.feedback}."))
    """)
    hosts.install("claude-code", "codex")
    owner, member = hosts.headless("claude-code"), hosts.headless("codex")
    view = owner.call("run_start", process=flow)
    assert (view["status"], view["pendingEffects"]) == ("waiting", [])

    member.call("queue_join", queue="team")
    reason = member.stop()
    assert "Ship it?" in reason
    answer = {"approved": True, "feedback": "tag it"}
    assert not member.call("task_post", effectId=effect_in(reason), value=answer)["pendingEffects"]
    member.finish()

    reason = owner.stop()
    assert "Ship, and tag it." in reason
    view = owner.call("task_post", effectId=effect_in(reason), value="shipped")
    owner.finish()
    assert (view["status"], view["output"]) == ("completed", "shipped")
    [claimed] = machine.events(view["runId"], "effect_claimed")
    answered, shipped = machine.events(view["runId"], "effect_resolved")
    assert claimed["sessionId"] == answered["sessionId"] != shipped["sessionId"]
    assert claimed["sessionId"] in member.output()
