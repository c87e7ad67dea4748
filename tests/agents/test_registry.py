"""An agent is one folder, and one line in the registry."""

import inspect
import json
import re
import shutil
import subprocess
import sys
import textwrap
import urllib.request
from pathlib import Path

import pytest

from creche.hosts.agents.identity import caller_from_shell
from creche.hosts.agents.registry import BUILT_IN, HOST_NAMES, find_dialect
from creche.protocol.wire import Caller

ROOT = Path(__file__).parents[2]
PACKAGES = {"app": "creche", **{n: f"creche/{n}" for n in ("protocol", "actors", "hosts")}}
FOLDERS = {Path(inspect.getfile(type(dialect))).parent.name for dialect in BUILT_IN}
ZEBRA = {
    "__init__.py": "",
    "host.py": """
        from creche.hosts.agents.base.host.dialect import Dialect
        from creche.protocol.journal.parties import Host, HostBehaviour

        class ZebraDialect(Dialect):
            host = Host(name="zebra", label="Zebra CLI")
            default_behaviour = HostBehaviour("zebra_")
            events = {"stop": "Halt"}
            dispatched_mark = "ZEBRA_DISPATCHED"
            hue = 7

            def reply(self, moment, payload, verdict):
                return [{"goOn": verdict.reason} if verdict.reason else {}]
    """,
    "adapter.py": """
        from creche.adapters import Launch, Output, ProgramAdapter

        class Zebra(ProgramAdapter):
            name, display_name, command = "zebra", "Zebra CLI", ("zebra",)

            async def is_authenticated(self, context):
                return True

            async def run(self, job, context, report):
                await self.talk(context, Launch(self.command), output := Output())
                report.text = output.text.strip()
    """,
    "install.py": """
        from creche.hosts.agents.base.install.additions import HookGroups
        from creche.hosts.agents.base.install.setup import Setup
        from creche.hosts.agents.zebra.host import ZebraDialect

        class ZebraSetup(Setup):
            dialect, program = ZebraDialect(), "zebra"

            def hook_files(self, target):
                return [target.root / "zebra.json"]

            def additions(self, target, launcher):
                return [HookGroups(self.hook_files(target)[0], self.groups(launcher))]

            def approvals(self, target):
                return []
    """,
}


@pytest.fixture
def zebra(machine):
    """The machine runs a copy of Creche that has a made-up agent."""
    copy = machine.root / "copy"
    for folder, package in PACKAGES.items():
        shutil.copytree(ROOT / folder, copy / package)
    agents = copy / "creche/hosts/agents"
    (agents / "zebra").mkdir()
    for name, text in ZEBRA.items():
        (agents / "zebra" / name).write_text(textwrap.dedent(text))
    registry = agents / "registry.py"
    registry.write_text(registry.read_text().replace("_FOLDERS = (\n", '_FOLDERS = (\n"zebra",\n'))
    (machine.bin / "zebra").write_text("#!/bin/sh\necho stripes 1.2\n")
    (machine.bin / "zebra").chmod(0o755)
    machine.env["PYTHONPATH"] = str(copy)


def test_a_new_agent_is_installed_and_held_by_its_hook(machine, zebra):
    assert machine.json("install")["hosts"] == ["zebra"]
    [group] = json.loads((machine.home / "zebra.json").read_text())["hooks"]["Halt"]
    flow = machine.process("async def process(inputs, ctx): await ctx.task(Agent('Graze.'))")
    machine.json("start", flow, "--session", "s", "--host", "zebra")

    def stop(**env):
        command = group["hooks"][0]["command"]
        return machine.run("sh", "-c", command, stdin='{"session_id": "s"}', env=env).stdout

    assert "Graze." in json.loads(stop())["goOn"]
    assert json.loads(stop(ZEBRA_DISPATCHED="1")) == {}


def test_a_new_agent_is_discovered_dispatched_to_and_shown(machine, zebra):
    [found] = [agent for agent in machine.json("agents")["agents"] if agent["installed"]]
    assert (found["name"], found["version"]) == ("zebra", "1.2")
    flow = machine.process(
        "async def process(inputs, ctx): return await ctx.task(Agent('Go.', adapter='zebra'))"
    )
    assert machine.json("run", flow)["output"] == "stripes 1.2"
    for command in ("hook", "start", "demo"):
        assert "zebra" in machine.creche(command, "--help").stdout
    address = machine.json("ui")["url"].partition("#")[0]
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with browser.open(f"{address}agents.js") as index:
        assert b'["zebra", 7]' in index.read()


def test_an_agent_that_only_takes_tasks_is_no_host_and_its_shell_is_no_persons():
    assert "opencode" not in HOST_NAMES and not find_dialect("opencode")
    caller = caller_from_shell({"OPENCODE": "1", "OPENCODE_PID": "7"}, "/")
    assert caller == Caller("agent-shell", workspace="/", env={})


def test_only_the_registry_and_the_agents_folders_name_an_agent():
    words = {folder.partition("_")[0] for folder in FOLDERS}
    assert len(words) == len(BUILT_IN)
    # A name as short as "pi" is part of many words, and of `Math.PI`.
    pattern = "|".join(w if len(w) > 2 else rf"(?<![\w.]){w}\b" for w in words)
    agents = ROOT / "hosts" / "agents"
    naming = {
        file
        for package in PACKAGES
        for file in (ROOT / package).rglob("*.*")
        if file.suffix != ".pyc"
        and file.parent not in [agents / folder for folder in FOLDERS]
        and re.search(pattern, file.read_text(), re.IGNORECASE)
    }
    assert naming == {agents / "registry.py"}


def loaded_by(module):
    code = f"import sys, {module}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_daemon_is_launched_before_any_slow_import():
    slow = {"click", "dataclasses", "msgspec", "trio"}
    assert not slow.intersection(loaded_by("creche.hosts.client.launch"))


@pytest.mark.parametrize("module", ["creche._daemon", "creche._cli.running"])
def test_starting_loads_no_adapter_and_no_setup(module):
    loaded = loaded_by(module)
    ours = [name.split(".")[3:] for name in loaded if name.startswith("creche.hosts.agents.")]
    assert {parts[1] for parts in ours if parts[0] in FOLDERS and parts[1:]} == {"host"}
    assert not {"jsonschema", "packaging", "pathspec", "tomlkit"}.intersection(loaded)
