"""Discovery: on the real CLIs, and on stand-ins that count their probes."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

from creche.hosts.agents.discovery import cache as cache
from creche.hosts.agents.discovery.adapters_cli import read_report
from tests.agents.real import PROGRAMS
from tests.agents.streams import CAPTURES
from tests.lab import FakeAgent

DOCTOR = CAPTURES / "adapters-cli" / "doctor.json"
PATIENT = 60
CODEX = """
    if sys.argv[1] == "--version":
        open(os.environ["HOME"] + "/probes", "a").write("x")
        print("codex-cli 1.2.3")
    elif sys.argv[1] == "login":
        print("Logged in with sk-SECRET")
"""


def probes(machine):
    return len((machine.home / "probes").read_text())


def by_name(discovery):
    return {agent.name: agent for agent in discovery.agents}


@pytest.mark.agents(*PROGRAMS.values())
def test_the_real_agents_are_found_without_calling_a_model(machine, model):
    found = machine.creche("agents", "--json", f"--timeout={PATIENT}").stdout
    agents = json.loads(found)["agents"]
    assert [agent["name"] for agent in agents] == list(PROGRAMS)
    for agent in agents:
        assert (agent["installed"], agent["authenticated"]) == (True, True), agent
        assert agent["version"].count(".") == 2
        assert agent["models"] or agent["name"] == "qwen-code", agent  # Its settings list none.
    assert model.requests == []
    assert not [key for name, key in machine.env.items() if "KEY" in name and key in found]


async def test_with_no_agent_nothing_is_available(bench):
    bench.machine.env |= {"ADAPTER_PROVIDER": "codex", "ADAPTER_MODEL": "m"}
    found = await bench.discover()
    assert (found.available, found.agents) == (False, ())
    assert (found.default_provider, found.default_model) == ("codex", "m")


async def test_a_key_in_the_config_counts_as_a_login(bench, programs):
    programs("codex", "sys.exit(sys.argv[1] == 'login')")
    codex = by_name(await bench.discover(timeout_s=PATIENT))["codex"]
    assert (codex.installed, codex.authenticated) == (True, False)
    assert "codex login" in codex.remedy
    bench.configure(codex={"env": {"CODEX_API_KEY": "k"}})
    assert by_name(await bench.discover(timeout_s=PATIENT))["codex"].usable


async def test_a_hung_probe_says_so_and_holds_up_no_other(bench, programs):
    programs("claude", "import signal; signal.signal(15, signal.SIG_IGN); signal.pause()")
    bench.configure(mine={"type": "command", "command": ["cat"]})
    agents = by_name(await bench.discover(timeout_s=0.5))
    assert (agents["claude-code"].probe_status, agents["claude-code"].usable) == ("timeout", False)
    assert agents["mine"].usable
    assert bench.machine.processes() == []


async def test_a_probe_that_timed_out_is_repeated_for_a_caller_with_more_time(bench, programs):
    programs("codex", "import signal; os.path.exists('well') or signal.pause()")
    assert by_name(await bench.discover(timeout_s=0.2))["codex"].probe_status == "timeout"
    bench.machine.write("well", "")
    assert by_name(await bench.discover(timeout_s=PATIENT))["codex"].probe_status == "ok"


async def test_a_failed_probe_is_an_error_that_quotes_nothing(bench, programs):
    programs("codex", "sys.exit('bad key sk-SECRET')")
    bench.configure(mine={"type": "acp", "command": ["codex"]})
    found = await bench.discover(timeout_s=PATIENT)
    assert [by_name(found)[name].probe_status for name in ("codex", "mine")] == ["error"] * 2
    assert "SECRET" not in repr(found)


async def test_a_result_is_reused_for_a_minute_unless_forced(bench, programs, monkeypatch):
    programs("codex", CODEX)
    first = await bench.discover(timeout_s=PATIENT)
    bench.machine.env |= {"CLAUDE_CODE_MESSAGING_TOKEN": "differs by session", "SHLVL": "9"}
    assert (await bench.discover(timeout_s=PATIENT), probes(bench.machine)) == (first, 1)
    await bench.discover(timeout_s=PATIENT, force=True)
    assert probes(bench.machine) == 2
    later = time.time() + cache.FRESH_S + 1
    monkeypatch.setattr(time, "time", lambda: later)
    await bench.discover(timeout_s=PATIENT)
    assert probes(bench.machine) == 3


@pytest.mark.parametrize("change", ["path", "folder", "key", "login", "damage"])
async def test_a_result_is_not_reused_after_a_change(change, bench, programs):
    machine = bench.machine
    programs("codex", CODEX)
    await bench.discover(timeout_s=PATIENT)
    if change == "path":
        machine.env["PATH"] += ":/more"
    elif change == "folder":
        machine.project = machine.home
    elif change == "key":
        machine.env["CODEX_API_KEY"] = "sk-SECRET"
    elif change == "login":
        (machine.home / ".codex").mkdir()
        (machine.home / ".codex/auth.json").write_text("{}")
    else:
        next((machine.state / "discovery").iterdir()).write_text('{"at": ')
    await bench.discover(timeout_s=PATIENT)
    assert probes(machine) == 2
    assert not any("SECRET" in file.read_text() for file in (machine.state / "discovery").iterdir())


@pytest.mark.parametrize("force", [False, True])
async def test_concurrent_callers_share_one_probe(force, bench, programs):
    programs("codex", CODEX)
    agents, results = bench.agents, []

    async def call():
        results.append(await agents.discover(bench.context, force, PATIENT))

    async with trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(call)
    assert (len(results), len(set(results)), probes(bench.machine)) == (10, 1, 1)


def test_the_command_line_and_asyncio_programs_share_one_probe(machine, programs):
    programs("codex", CODEX)
    script = "import asyncio, creche; "
    script += f"print(asyncio.run(creche.discover_external_agents({PATIENT})).agents[1].version)"
    calls = [("creche", "agents", f"--timeout={PATIENT}")] * 2 + [(sys.executable, "-c", script)]
    with ThreadPoolExecutor() as pool:
        ended = list(pool.map(lambda argv: machine.run(*argv), calls))
    assert all("1.2.3" in each.stdout and "SECRET" not in each.stdout for each in ended), ended
    assert probes(machine) == 1


async def test_discovery_needs_no_home_to_write_to(bench, programs):
    programs("codex", CODEX)
    bench.machine.state.write_text("a file where the folder should be")
    assert (await bench.discover(timeout_s=PATIENT)).available


async def test_adapters_doctor_is_asked_only_when_nothing_is_installed(bench, programs):
    report = DOCTOR.read_text().replace('"agent": "gemini"', '"agent": "goose"')
    programs("adapters", f"assert sys.argv[1:] == ['doctor', '--json']; print({report!r})")
    found = await bench.discover(timeout_s=PATIENT)
    claude, goose = by_name(found)["claude-code"], by_name(found)["goose"]
    assert found.available
    assert (claude.authenticated, claude.version, claude.usable) == (True, "2.1.358", False)
    assert (goose.installed, goose.probe_status) == (True, "unconfigured")
    assert "[agents.goose]" in goose.remedy
    assert "not-a-r" not in repr(found)

    programs("codex", CODEX)
    assert list(by_name(await bench.discover(timeout_s=PATIENT))) == list(PROGRAMS)


@pytest.mark.parametrize("source", ["print('Usage: adapters')", "import signal; signal.pause()"])
async def test_a_broken_adapters_cli_finds_nothing(source, bench, programs):
    programs("adapters", source)
    found = await bench.discover(timeout_s=0.5)
    assert (found.available, found.agents, bench.machine.processes()) == (False, (), [])


@pytest.mark.parametrize("key", [None, "data", "report", "result"])
def test_each_layout_of_the_doctors_report_is_read(key):
    body = json.loads(DOCTOR.read_text())["data"]
    agents = read_report(json.dumps({key: body} if key else body).encode(), ())
    assert [a.name for a in agents if a.installed] == ["claude-code", "codex", "gemini-cli"]


async def test_a_run_waits_longer_to_learn_whether_a_slow_agent_is_usable(lab):
    async def process(inputs, ctx):
        return [agent.probe_status for agent in (await ctx.agents()).agents]

    slow = FakeAgent("slow")
    slow.probe_s = 12
    hung = FakeAgent("hung")
    hung.probe_s = 3600
    async with lab.open(slow, hung):
        assert (await lab.run(process)).output == ["ok", "timeout"]
