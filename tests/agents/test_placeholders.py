"""What the real agents' sandboxes make in a checkout is gone, however the agent ended."""

import contextlib
import json
import os

import psutil
import pytest

from creche import Agent, Shell
from tests.agents.real import PROGRAMS, each, shell
from tests.daemon.support import Fifo, gone, kill_daemon
from tests.rig.conversation import Call, Say

WORKING = """
    async def process(inputs, ctx):
        return await ctx.task(Agent("Work.", cwd={cwd!r}))
"""
DENIALS = {
    "permissions": {"deny": ["Edit(./keys.txt)", "Edit(./a/b/c.txt)", "Edit(./src/made/**)"]},
    "sandbox": {"filesystem": {"denyWrite": ["src/locked"]}},
}


@pytest.fixture
def project(machine, git):
    """A repository in which the person has things that look like placeholders."""
    machine.write(".claude/settings.local.json", json.dumps(DENIALS))
    machine.write(".bashrc", "").chmod(0o444)
    machine.write("src/.profile", "").chmod(0o444)
    for folder in (".aws", "src/deep", "src/theirs/.claude"):
        (machine.project / folder).mkdir(parents=True)
    return machine.project


def entries(project):
    return {str(path.relative_to(project)) for path in project.rglob("*")}


def kill(processes):
    """All are stopped first, so that none cleans up after another."""
    for send in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                send(process)
    assert gone(*processes)


def by_killing_the_agent(machine, run_id):
    def is_agent(process):
        with contextlib.suppress(psutil.Error):
            return not {"--print", "exec"}.isdisjoint(process.cmdline())

    agents = list(filter(is_agent, machine.processes()))
    kill(agents + [child for agent in agents for child in agent.children(recursive=True)])
    machine.until(run_id, lambda event: event["type"] == "effect_failed")


def by_a_reboot(machine, run_id):
    kill(machine.processes())
    machine.json("show", run_id)


def by_killing_the_daemon(machine, run_id):
    kill_daemon(machine)
    machine.json("show", run_id)


def by_a_pause(machine, run_id):
    machine.json("pause", run_id, "--now")


def by_a_cancel(machine, run_id):
    machine.json("cancel", run_id)


def by_a_shutdown(machine, run_id):
    machine.creche("shutdown")


def case(agent, *others):
    return pytest.param(agent, *others, marks=pytest.mark.agents(PROGRAMS[agent]))


@pytest.mark.parametrize(
    ("agent", "cwd", "end"),
    [
        case("claude-code", ".", by_a_reboot),
        case("claude-code", "src", by_killing_the_agent),
        case("claude-code", ".", by_a_cancel),
        case("codex", "src", by_killing_the_daemon),
        case("codex", ".", by_a_pause),
        case("codex", "src", by_a_shutdown),
    ],
)
def test_none_stays_of_an_agent_that_is_cut_off(
    agent, cwd, end, machine, project, model, background
):
    os.mkfifo(said := machine.root / "said")
    model.will(shell(agent, f"touch empty; echo > {said}; sleep 300"), Say("done"))
    flow = machine.process(WORKING.format(cwd=cwd))
    expected = entries(project) | {os.path.normpath(f"{cwd}/empty")}
    background("run", flow, "--adapter", agent)
    said.read_text()
    assert entries(project) > expected
    (running,) = machine.json("runs")
    end(machine, running["runId"])
    assert entries(project) == expected


@pytest.mark.agents("claude")
def test_none_stays_where_claude_codes_shell_has_been(machine, project, model):
    commands = ("mkdir new; cd new", "true", "cd ../src/theirs", "true")
    model.will(*(shell("claude-code", command) for command in commands), Say("done"))
    flow = machine.process(WORKING.format(cwd="."))
    expected = entries(project) | {"new"}
    machine.json("run", flow, "--adapter", "claude-code")
    assert entries(project) == expected


@pytest.mark.agents("codex")
def test_none_lands_when_codex_answers_with_a_command_still_running(machine, git, model):
    os.mkfifo(said := machine.root / "said")
    command = f"touch .gitmodules; echo > {said}; sleep 300"

    def answer(_):
        said.read_text()
        return Say("done")

    model.will(Call("exec_command", {"cmd": command, "yield_time_ms": 250}), answer)
    flow = machine.process(
        """
        async def process(inputs, ctx):
            worktree = await ctx.worktree()
            await ctx.task(Agent("Work.", cwd=worktree.path))
            await worktree.land("result", "Work")
    """,
        name="build/flow.py",
    )
    machine.json("run", flow, "--adapter", "codex")
    assert git("diff", "--name-only", "HEAD", "result").split() == [".gitmodules"]


@each("claude-code", "codex")
async def test_a_live_sandbox_keeps_its_own_and_no_checkpoint_has_them(
    agent, machine, git, model, start
):
    fifo = Fifo(machine)
    guarded = machine.project / {"claude-code": ".mcp.json", "codex": ".claude"}[agent]
    model.will(shell(agent, f"touch .editorconfig; {fifo.command}"), Say("done"))
    before = entries(machine.project)

    async def meanwhile(ctx, since):
        await ctx.task(Shell("cat ../said"))
        await ctx.task(Agent("Come and go.", adapter=agent))
        files = (await since.changes()).files
        is_guarded = guarded.exists()
        await ctx.task(Shell("echo > ../go"))
        return [file.path for file in files], is_guarded

    async def process(inputs, ctx):
        since = await ctx.checkpoint()
        return (await ctx.parallel(meanwhile(ctx, since), ctx.task(Agent("Stay.", adapter=agent))))[
            0
        ]

    assert await (await start(process)).result() == [[".editorconfig"], True]
    assert entries(machine.project) == before | {".editorconfig"}
