"""The real Claude Code and Codex in a worktree, which has a repository of its own."""

import pytest

from creche import Agent, Shell
from tests.agents.real import each, shell
from tests.rig.conversation import Say


@pytest.mark.agents("codex")
@pytest.mark.parametrize(("level", "chosen"), [("trusted", "the-projects"), (None, "scripted")])
async def test_codex_trusts_a_worktree_as_it_does_the_project(
    level, chosen, machine, model, git, start
):
    machine.write(".codex/config.toml", 'model = "the-projects"')
    config = machine.home / ".codex/config.toml"
    if level:
        trust = f'[projects."{machine.project}"]\ntrust_level = "{level}"\n'
        config.write_text(config.read_text() + trust)
    before = config.read_text()

    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        await ctx.task(Agent("Go.", adapter="codex", cwd=worktree.path))

    await (await start(process)).result()
    assert (model.requests[0].model, config.read_text()) == (chosen, before)


@each("claude-code", "codex")
async def test_a_sandbox_reads_history_and_writes_to_no_other_repository(
    agent, machine, model, git, start
):
    machine.write("a.txt", "uncommitted\n")  # So that the worktree needs an object of the store.
    looking = shell(agent, "git status -s && git diff && git log -p --format=%s && echo looked")
    seen = {}

    def note(conversation):
        return Say(next(turn.text for turn in conversation.turns if turn.role == "tool_result"))

    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        await ctx.task(Shell("echo edited >> z.txt", cwd=worktree.path))
        for access in ("read", "edit") if agent == "codex" else ("edit",):  # Or it has no shell.
            model.will(looking, note)
            task = Agent("Look.", adapter=agent, access=access, cwd=worktree.path)
            seen[access] = await ctx.task(task)
        stores = machine.state.glob("records/*/git/*/objects")
        folders = [machine.project / ".git", machine.project / ".git/objects", *stores]
        model.will(*(shell(agent, f"cp a.txt {folder}/written") for folder in folders), note)
        await ctx.task(Agent("Write.", adapter=agent, cwd=worktree.path))
        return len(folders), model.heard("tool_result")

    count, refusals = await (await start(process)).result()
    for output in seen.values():
        assert all(
            part in output for part in ("M z.txt", "+edited", "+uncommitted", "First", "looked")
        ), output
    assert (count, list(machine.root.rglob("written"))) == (3, []), refusals
