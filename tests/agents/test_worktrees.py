"""The real Claude Code and Codex in a worktree, which has a repository of its own."""

import pytest

from creche import Agent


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
