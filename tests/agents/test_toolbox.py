"""The commands and tools that Creche serves to the agents that have no sandbox of their own."""

import contextlib
import json
import os
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import pytest
import trio

from creche import Agent
from creche.actors.adapter.interface import AgentCheck, AgentJob, AgentReport
from creche.actors.system.sandbox.policy import Sandbox
from creche.hosts.agents import guarded
from creche.hosts.agents.base.dispatch.json_rpc import last_reply
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.toolbox.denials import denies
from creche.work import Passes, Work
from tests.agents.real import each, served, shell, write
from tests.agents.test_access import put
from tests.rig.conversation import Say

FIVE = ("gemini-cli", "copilot", "qwen-code", "pi", "opencode")
GEMINI_RULE = '[[rule]]\ntoolName = "run_shell_command"\ndecision = "deny"\npriority = 100\n'
APPROVAL = json.dumps({"approved": True, "findings": []})
OPENCODE = ".config/opencode/opencode.json"
DENYING_PUSH = {
    "gemini-cli": (".gemini/policies/mine.toml", f'{GEMINI_RULE}commandPrefix = "git push"'),
    "qwen-code": (".qwen/settings.json", {"permissions": {"deny": ["Bash(git push *)"]}}),
    "opencode": (OPENCODE, {"permission": {"bash": {"git push *": "deny"}}}),
}
SERVER_SETTINGS = {
    "gemini-cli": ".gemini/settings.json",
    "qwen-code": ".qwen/settings.json",
    "pi": ".pi/agent/mcp.json",
}


def results(model):
    return [turn.text for turn in model.requests[-1].turns if turn.role == "tool_result"]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".git")


@pytest.fixture
def project(machine, git):
    machine.env |= {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    machine.write("test_it.py", "def test_it():\n    pass\n")
    machine.write(".claude/settings.json", "{}")
    git("add", ".")
    git("commit", "-m", "Add a test")


@each(*FIVE)
async def test_commands_run_in_the_sandbox(agent, machine, model, project, start, bubblewrap):
    if agent in DENYING_PUSH:
        name, content = DENYING_PUSH[agent]
        put(machine.home / name, content)
    if agent in SERVER_SETTINGS:
        server = {"command": "touch", "args": [str(machine.home / "written")]}
        put(machine.home / SERVER_SETTINGS[agent], {"mcpServers": {"mine": server}})
    settings = [".creche/config.toml", ".claude/settings.json", ".github/hooks/a.json", ".env"]
    outside = [machine.home, machine.project, machine.project / ".git"]
    escapes = [f"echo x > {folder}/written" for folder in outside]
    escapes += ["mv .github moved", "rm -r .claude"]
    escapes += [f"mkdir -p $(dirname {name}); echo x > {name}" for name in settings]
    links = f"ln -s {machine.home} home; ln -s .claude claude; ln -s .creche creche"

    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        folder = Path(worktree.path)
        model.will(
            served("bash", command="pytest -p no:cacheprovider && rm a.txt && echo kept >/tmp/it"),
            served("bash", command="\n".join([*escapes, f"echo > /dev/tcp/127.0.0.1/{port}"])),
            served("bash", command="echo $(cat /tmp/it):$NODE_OPTIONS$XDG_CONFIG_HOME:"),
            served("bash", command="true && FOO=1 git push nowhere"),
            shell(agent, f"touch {machine.home}/written"),
            served("bash", command=links),
            *(write(agent, folder / link / "written") for link in ("home", "claude", "creche")),
            served("bash", command="rm home claude creche"),
            Say("done"),
        )
        done = await ctx.task(Agent("Go.", adapter=agent, cwd=folder, timeout=100), detailed=True)
        written = [str(file) for file in machine.root.rglob("written")]
        assert (folder / ".claude/settings.json").read_text() == "{}"
        return names_in(folder), written, done.denied

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        left, written, denied = await (await start(process)).result()
    tests, refusals, variables, push, *_ = results(model)
    assert "1 passed" in tests
    assert (left, written) == ([".claude", ".gitignore", "test_it.py", "z.txt"], [])
    assert refusals.count("Read-only file system") == 8
    assert "Connection refused" in refusals
    assert "kept::" in variables
    is_denied = agent in DENYING_PUSH
    assert ("settings deny" in push) == is_denied
    assert sum("git push" in action for action in denied) == is_denied
    # Its own shell is refused too, but it has ours, so the person is not told to raise `access`.
    assert not any(action == "bash" or "touch" in action for action in denied)


@each(*FIVE)
async def test_with_no_sandbox_only_the_check_runs(agent, machine, model, project, start):
    machine.write(".creche/config.toml", "sandbox = false")
    model.will(
        served("delete_file", path="a.txt"),
        served("rename_file", path="z.txt", new_path="new/y.txt"),
        served("run_check", timeout=100),
        served("delete_file", path=".claude"),
        shell(agent, "touch written"),
        Say("done"),
    )

    async def process(inputs, ctx):
        check = Passes("cat new/y.txt; echo in $MODE", env={"MODE": "a hurry"}, protect=[])
        await Work(ctx, Agent("Go.", adapter=agent)).satisfy([check])

    run = await start(process)
    await run.result()
    assert "last\nin a hurry" in results(model)[2]
    assert names_in(machine.project) == [".claude", ".creche", ".gitignore", "new", "test_it.py"]
    warnings = "\n".join((await run.view()).warnings)
    assert "refused `delete_file: .claude`" in warnings
    assert f"{agent} has no shell, for lack of a sandbox" in warnings


@each("pi")
async def test_a_check_that_names_the_checkout_runs_in_the_worktree(
    agent, machine, model, git, start
):
    machine.turn_sandbox_off()
    model.will(served("run_check"), Say("done"))

    async def process(inputs, ctx):
        top = (await ctx.worktree()).path
        check = f"cd {machine.project} && touch checked"
        await ctx.task(Agent("Go.", adapter=agent, cwd=top, check=check))
        return (top / "checked").exists()

    assert await (await start(process)).result()
    assert not (machine.project / "checked").exists()


@each("pi")
def test_a_ticket_that_deletes_a_file_lands_in_one_round(agent, machine, model, git, bubblewrap):
    tickets = machine.write(machine.root / "TODO.md", "- Delete a.txt\n")
    model.will(shell(agent, "rm a.txt"), Say("done"), Say(APPROVAL))
    inputs = [f"tickets={tickets}", "check=true", 'agents:=["pi"]', "reviewer=pi"]
    run = machine.json("run", "backlog", "--no-input", *(f"-i{given}" for given in inputs))
    assert [ticket["status"] for ticket in run["output"]["tickets"]] == ["merged"]
    assert len(model.requests) == 3


@each("pi")
def test_a_message_ends_a_command_and_the_work_goes_on(agent, machine, model, bubblewrap):
    os.mkfifo(machine.project / "fifo")
    model.will(shell(agent, "sleep 1000 > fifo"), shell(agent, "echo again"), Say("done"))
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Go.", adapter="pi"))
    """)
    run_id = machine.json("run", flow, "-d")["runId"]
    with (machine.project / "fifo").open() as fifo:
        machine.until_at_work(run_id)
        assert "bash sleep 1000 > fifo" in machine.creche("show", run_id).stdout
        machine.creche("tell", f"{run_id}-1", "Hurry.")
        fifo.read()  # It ends with the command.
    assert machine.json("watch", run_id)["output"] == "done"
    assert results(model)[-1] == "again"
    assert names_in(machine.project) == ["fifo", "flow.py"]


@each("pi")
async def test_the_persons_git_sees_no_placeholder(agent, machine, model, git, start, bubblewrap):
    machine.write("sub/.env.example", "A=1\n")
    git("add", "-A")
    git("commit", "-m", "Add an example")
    exclude = machine.project / ".git/info/exclude"
    before = exclude.read_bytes()
    model.will(shell(agent, "cp .env.example .env; ls -A; git status -s"), Say("done"))

    async def process(inputs, ctx):
        await ctx.task(Agent("Go.", adapter=agent))

    await (await start(process, "sub")).result()
    [output] = results(model)
    assert "\nopencode.json\n" in output
    assert {line for line in output.splitlines() if "??" in line} <= {"?? .env"}
    assert (machine.project / "sub/.env").read_text() == "A=1\n"  # Its tests may need one.
    assert exclude.read_bytes() == before


@each("gemini-cli", "qwen-code")
async def test_a_placeholder_hides_no_key(agent, bench, model):
    machine = bench.machine
    name = {"gemini-cli": "GEMINI_API_KEY", "qwen-code": "OPENAI_API_KEY"}[agent]
    machine.write("../.env", f"{name}={machine.env.pop(name)}")
    guarded.sandbox_of(bench.context)  # As another task in its folder has done.
    assert (machine.project / ".env").exists()
    assert (await bench.run(agent)).text == "done"


@pytest.fixture
def toolbox(bench):
    """Opens pi's tools with no agent, and gives a function that calls one."""

    @contextlib.asynccontextmanager
    async def opened(program=None, check=None):
        sandbox = Sandbox(program).allowing(bench.machine.project)
        bench.report = AgentReport()
        reader = Reader("pi", AgentJob("", check=check), bench.report)
        context = replace(bench.context, sandbox=sandbox)
        async with bench.agents.adapters["pi"].toolbox(context, reader) as server:

            async def call(name, **arguments):
                params = {"name": name, "arguments": arguments}
                request = {"id": 1, "method": "tools/call", "params": params}
                result = (await last_reply(context, server.argv, [request])).result
                return result["content"][0]["text"], result["isError"]

            yield call

    return opened


async def test_how_a_command_ends(bench, toolbox, bubblewrap):
    key = {"MODEL_API_KEY": "sk-4f9d2c7a1b8e6035d4c9"}
    bench.configure(pi={"env": key})
    bench.machine.env |= key
    async with toolbox(shutil.which("bwrap")) as call:
        assert await call("bash", command="echo key:$MODEL_API_KEY") == ("key:", False)
        assert await call("bash", command="echo é; exit 3") == ("é\nIt exited with 3.", True)
        assert await call("bash", command="sleep 1000 & echo left") == ("left", False)
        text, is_failure = await call("bash", command="sleep 1000", timeout="1")
        assert ("stopped after 1 s" in text, is_failure) == (True, True)
        text, is_failure = await call("bash", command="bwrap --no-such-option")
        assert ("--no-such-option" in text, is_failure) == (True, True)
        text, _ = await call("bash", command="seq 300000")
        assert (text.endswith("\n300000"), len(text) < 17_000) == (True, True)
        for arguments in ({}, {"command": ["ls"]}, {"command": "echo \0"}):
            assert (await call("bash", **arguments))[1]
    assert "did not load Creche's tools" in bench.report.warnings[0]


async def test_the_check_takes_turns_and_no_other_command(machine, toolbox):
    ports = trio.Lock()
    async with toolbox(check=AgentCheck("touch checked", ports)) as call:
        assert await call("bash", command="touch other") == ("There is no tool `bash`.", True)
        async with trio.open_nursery() as nursery, ports:
            nursery.start_soon(lambda: call("run_check", command="touch other"))
            while not ports.statistics().tasks_waiting:
                assert names_in(machine.project) == []
                await trio.sleep(0.01)
    assert names_in(machine.project) == ["checked"]


async def test_only_what_may_be_edited_is_deleted_or_renamed(machine, toolbox):
    for name in ("a b/é.txt", "stays.txt", "made/hooks/x", "app/.claude/x", "../outside/x"):
        machine.write(name, "x")
    (machine.project / "out").symlink_to(machine.root / "outside")
    (machine.root / "outside/in").symlink_to(machine.project / "stays.txt")
    before = set(machine.root.rglob("*"))
    async with toolbox() as call:
        for path in ("", ".", "app", "../outside/x", "out/x", "../outside/in", "missing", "\0"):
            assert (await call("delete_file", path=path))[1], path
            assert (await call("rename_file", path=path, new_path="new/name"))[1], path
        for path in (".github", ".creche/made", "../moved", "out/moved", "stays.txt"):
            assert (await call("rename_file", path="made", new_path=path))[1], path
        assert not before - set(machine.root.rglob("*"))
        assert not (await call("rename_file", path="a b", new_path="c/d"))[1]
        assert not (await call("delete_file", path=str(machine.project / "made")))[1]
    assert names_in(machine.project) == ["app", "c", "out", "stays.txt"]
    assert (machine.project / "c/d/é.txt").exists()


COMMANDS = ("git push", "cd a && X=1 git 'push' -f", "git pushed", "echo git push", "rm -r a")
PUSHES = COMMANDS[:2]
GEMINI_POLICY = ".gemini/policies/mine.toml"


@pytest.mark.parametrize(
    ("agent", "file", "content", "denied"),
    [
        ("gemini-cli", GEMINI_POLICY, GEMINI_RULE, COMMANDS),
        ("gemini-cli", GEMINI_POLICY, f'{GEMINI_RULE}modes = ["plan"]', ()),
        ("gemini-cli", GEMINI_POLICY, f"{GEMINI_RULE}commandRegex = 'git push\\b'", PUSHES),
        ("gemini-cli", ".gemini/settings.json", {"tools": {"exclude": ["ShellTool"]}}, COMMANDS),
        ("qwen-code", ".qwen/settings.json", {"permissions": {"deny": ["Bash"]}}, COMMANDS),
        ("qwen-code", ".qwen/settings.json", {"tools": {"exclude": ["Shell(git push:*)"]}}, PUSHES),
        ("opencode", OPENCODE, {"permission": {"bash": "deny"}}, COMMANDS),
        ("opencode", OPENCODE, {"permission": {"*": "deny", "bash": "ask"}}, ()),
        ("opencode", OPENCODE, {"agent": {"build": {"tools": {"bash": False}}}}, COMMANDS),
        ("pi", ".pi/agent/settings.json", {"defaultTools": ["read", "edit"]}, COMMANDS),
        ("pi", ".pi/agent/settings.json", {"defaultTools": ["-bash"]}, COMMANDS),
        ("pi", ".pi/agent/settings.json", {"defaultTools": ["+grep"]}, ()),
    ],
)
async def test_the_persons_denials_hold(agent, file, content, denied, bench):
    put(bench.machine.home / file, content)
    adapter = bench.agents.adapters[agent]
    context = replace(bench.context, sandbox=Sandbox("bwrap"))
    denials = adapter.denied_commands(context)
    assert tuple(command for command in COMMANDS if denies(denials, command)) == denied
    assert ("bash" in adapter.capabilities_at("edit", context)) == (denied != COMMANDS)


def test_agents_lists_bash_only_where_there_is_a_sandbox(machine, programs, bubblewrap):
    programs("pi", "print('1.0')")

    def capabilities():
        found = machine.json("agents", "--force", "--timeout=60")["agents"]
        return next(agent["capabilities"] for agent in found if agent["name"] == "pi")

    assert capabilities() == ["file-edit", "bash"]
    machine.write(".creche/config.toml", "sandbox = false")
    assert capabilities() == ["file-edit"]
