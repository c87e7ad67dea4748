"""Agents that are not built in: plain commands, and adapters from other packages."""

import sys

import pytest

from creche.adapters import AgentJob, Thread
from creche.protocol.base.limits import MAX_VALUE_BYTES


def command(bench, source, *arguments):
    argv = [sys.executable, "-c", f"import os, sys; {source}", *arguments]
    bench.configure(mine={"type": "command", "command": argv})


def package(machine, **points):
    """Make a package with these entry points visible to the machine's Python."""
    folder = machine.root / "packages"
    (folder / "acme-1.dist-info").mkdir(parents=True)
    (folder / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    entries = "".join(f"{name} = {target}\n" for name, target in points.items())
    (folder / "acme-1.dist-info/entry_points.txt").write_text(f"[creche.adapters]\n{entries}")
    machine.env["PYTHONPATH"] = str(folder)
    return folder


async def test_a_command_echoes_a_large_prompt_without_a_deadlock(bench):
    bench.configure(mine={"type": "command", "command": ["cat"]})
    prompt = "-x @file /é " * 50_000 + "end"
    assert (await bench.run("mine", prompt)).text == prompt


async def test_a_command_gets_the_options_that_are_set(bench):
    command(bench, "print(*sys.argv[1:])", "-m={model}", "-n={max_turns}", "{access}", "{other}")
    assert (await bench.run("mine")).text == "edit {other}"
    report = await bench.run("mine", model="{access}", max_turns=3, access="read")
    assert report.text == "-m={access} -n=3 read {other}"


@pytest.mark.parametrize(
    ("option", "value", "named"),
    [
        ("model", "m", "{model}"),
        ("provider", "p", "{provider}"),
        ("max_turns", 1, "{max_turns}"),
        ("access", "read", "{access}"),
        ("keeps_thread", True, "`thread`"),
    ],
)
async def test_a_command_is_not_started_with_an_option_it_cannot_take(option, value, named, bench):
    command(bench, "open('started', 'w')")
    error = await bench.fail("mine", **{option: value})
    assert error.cause == "unsupported"
    assert named in str(error)
    assert not (bench.machine.project / "started").exists()


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("sys.exit('Invalid API key')", "not_authenticated"),
        ("sys.exit('HTTP 429')", "rate_limited"),
        ("sys.exit('line 401 is wrong')", "crashed"),
        ("os.kill(os.getpid(), 9)", "crashed"),
    ],
)
async def test_a_failed_command_is_sorted_and_keeps_what_it_said(ending, cause, bench):
    command(bench, f"print('half', flush=True); {ending}")
    assert (await bench.fail("mine", "unread" * 100_000)).cause == cause
    assert bench.report.text == "half"


async def test_a_command_that_prints_without_end_is_ended(bench):
    bench.configure(mine={"type": "command", "command": ["yes"]})
    assert (await bench.fail("mine")).cause == "bad_answer"
    assert len(bench.report.text) < 2 * MAX_VALUE_BYTES


async def test_what_a_command_leaves_running_is_ended_and_counted(bench):
    bench.configure(mine={"type": "command", "command": ["sh", "-c", "sleep 600 & echo done"]})
    report = await bench.run("mine")
    assert (report.text, report.left_running, bench.machine.processes()) == ("done", 1, [])


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gemini-cli", "copilot"])
async def test_a_missing_program_is_named_with_its_remedy(agent, bench):
    bench.configure(**{agent: {"command": ["absent"]}})
    error = await bench.fail(agent)
    assert error.cause == "not_installed"
    assert "npm install" in str(error)


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("claude-code", {"provider": "other"}),
        ("gemini-cli", {"provider": "other"}),
        ("copilot", {"provider": "other"}),
        ("copilot", {"provider": "azure"}),
        ("qwen-code", {"provider": "other"}),
        ("opencode", {"provider": "openai"}),
        ("opencode", {"model": "of-no-provider"}),
        ("pi", {"provider": "openai"}),
        ("pi", {"effort": "odd"}),
        ("codex", {"prompt": "x" * (2**20 + 1)}),
        ("gemini-cli", {"prompt": "é" * (2**22 + 1)}),
    ],
)
async def test_a_built_in_agent_refuses_what_it_cannot_honour(agent, options, bench):
    bench.configure(**{agent: {"command": ["absent"]}})
    assert (await bench.fail(agent, **options)).cause == "unsupported"


async def test_a_faulty_section_says_what_is_wrong(bench):
    bench.configure(codx={"concurrency": 1}, mine={"type": "acp"})
    assert "`codex`" in str(await bench.fail("codx"))
    assert "`command`" in str(await bench.fail("mine"))


def test_a_type_in_the_config_outranks_a_built_in_agent(machine):
    machine.configure('[agents.opencode]\ntype = "command"\ncommand = ["cat"]')
    agents = {agent["name"]: agent for agent in machine.json("agents")["agents"]}
    assert agents["opencode"]["capabilities"] == []


DUCK = """
from creche.adapters import AgentInfo, Launch

class Duck:
    name, display_name, capabilities = "duck", "Duck", ("swim",)

    def __init__(self, section):
        pass

    async def probe(self, site):
        return AgentInfo(
            name=self.name,
            display_name=self.display_name,
            installed=True,
            authenticated=True,
            capabilities=self.capabilities,
        )

    async def run(self, job, site, report):
        report.text = "quack"

class Drake(Duck):
    name = "drake"

    def interactive(self, job, site):
        return Launch(["pond", job.thread.conversation_id])
"""


@pytest.fixture
def ducks(machine):
    """A package whose adapters subclass nothing."""
    folder = package(machine, duck="ducks:Duck", drake="ducks:Drake")
    (folder / "ducks.py").write_text(DUCK)
    return folder


def test_an_adapter_that_subclasses_nothing_does_tasks(machine, ducks):
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("hello", external=True, needs=["swim"]))
    """)
    assert machine.json("run", flow)["output"] == "quack"


async def test_an_adapter_that_subclasses_nothing_may_be_interactive(bench, ducks, monkeypatch):
    monkeypatch.syspath_prepend(ducks)
    adapters = bench.agents.adapters
    job = AgentJob("", thread=Thread("drake", "42"))
    assert adapters["duck"].interactive(job, bench.context) is None
    assert adapters["drake"].interactive(job, bench.context).argv == ["pond", "42"]


def test_a_broken_package_harms_no_other_agent(machine):
    folder = package(
        machine, absent="nowhere:A", exits="exits:A", wrong="builtins:str", codex="x:y"
    )
    (folder / "exits.py").write_text("raise SystemExit(3)")
    machine.configure('[agents.mine]\ntype = "command"\ncommand = ["cat"]')
    agents = {agent["name"]: agent for agent in machine.json("agents")["agents"]}
    for name in ("absent", "exits", "wrong"):
        assert (agents[name]["installed"], agents[name]["probeStatus"]) == (False, "error")
        assert "failed to load" in agents[name]["remedy"]
    assert (agents["mine"]["probeStatus"], agents["codex"]["displayName"]) == ("ok", "Codex")
