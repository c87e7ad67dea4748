"""Reviewers and readers of a change see none of its secrets. Every key here is made up."""

import re
from pathlib import Path

import msgspec
import pytest

from creche import Changes, CheckResult, Shell, TaskFailed
from tests.workspace.projects import NODE
from tests.workspace.repositories import PLAIN
from tests.workspace.test_built_ins import APPROVAL, agents, run  # noqa: F401

KEY = "Zq8xVb27KkPw04mmRt5Y"


def test_review_leaves_out_an_untracked_env_file_and_says_so(machine, sh, agents):  # noqa: F811
    sh(PLAIN + "echo DEBUG=0 > .env.test; git add .env.test; git commit -qm Settings")
    sh(f"echo API_KEY={KEY} > .env; echo ODD=unmarked > d/.env.local; echo DEBUG=1 > .env.test")
    sh(f"echo 'key = {KEY}' >> a; echo API_KEY= > .env.example")
    agents(ann="""echo '{"findings": []}'""")

    view = run(machine, "review", agents=["ann"])

    prompt = (machine.home / "ann").read_text()
    assert KEY not in prompt and "unmarked" not in prompt
    assert "b/.env\n@@ This file is left out" in prompt
    assert "+key = [hidden]\n" in prompt and "in place of any secret" in prompt
    assert "+DEBUG=1\n" in prompt and "+API_KEY=\n" in prompt
    assert ".env, d/.env.local" in str(view["warnings"])


async def test_an_env_file_that_a_worktrees_branch_has_is_not_left_out(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("result")
        await ctx.task(Shell("echo DEBUG=1 > .env.test", cwd=worktree.path))
        since, _ = await worktree.update()
        return (await since.changes()).diff

    sh(PLAIN + "git switch -qc result; echo DEBUG=0 > .env.test; git add .; git commit -qm 2")
    sh("git switch -q main")
    assert "+DEBUG=1\n" in await (await start(process)).result()


async def test_the_secrets_that_setup_fetches_into_a_worktree_are_known(machine, sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD", setup=f"cp {vault} .env", backup="kept")
        before = await ctx.checkpoint(worktree.path)
        printed = await ctx.task(Shell("cut -d= -f2 .env | tee key", cwd=worktree.path))
        assert printed.stdout == "[hidden]\n"
        with pytest.raises(TaskFailed, match="VAULT_TOKEN in key"):
            await worktree.land("result", "Work")
        [stray] = await before.strays(to=await ctx.checkpoint(worktree.path))
        return [stray.secret, (await before.changes()).diff]

    vault = machine.project.parent / "vault"
    vault.write_text(f"VAULT_TOKEN={KEY}\n")
    sh(PLAIN + "echo .env >> .git/info/exclude")

    name, diff = await (await start(process)).result()

    assert name == "VAULT_TOKEN" and "+[hidden]\n" in diff
    assert sh("git show kept:key") == "[hidden]\n"


def test_a_reviewer_of_work_is_told_no_secret_of_its_check_or_goal(machine, sh, agents):  # noqa: F811
    sh(PLAIN)
    machine.env["NPM_TOKEN"] = KEY
    agents(ann="echo more >> a; echo Done.", bob=f"echo '{APPROVAL}'")

    run(machine, "ship", goal=f"Use {KEY}.", check=f"T={KEY} true", reviewer="bob", approvals=1)

    prompt = (machine.home / "bob").read_text()
    assert "`T=[hidden] true` passes" in prompt and KEY not in prompt


async def test_a_long_diff_sends_its_reader_to_a_patch_without_secrets(machine, sh, start):
    async def process(inputs, ctx):
        before = await ctx.checkpoint()
        await ctx.task(Shell("seq 1000 > long; echo $API_KEY >> long"))
        return await before.changes(limit=1000)

    sh(PLAIN)
    machine.env["API_KEY"] = KEY

    changes = msgspec.convert(await (await start(process)).result(), Changes)

    named = Path(re.search("The whole patch is (.*)", changes.diff)[1])
    assert named.read_text().endswith("+1000\n+[hidden]\n")
    assert Path(changes.patch_path).read_text().endswith(f"+1000\n+{KEY}\n")


def test_a_runs_diff_hides_secrets_and_then_cannot_be_applied_by_mistake(machine, sh):
    sh(PLAIN)
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Shell("echo $API_KEY > new"))
    """)
    run_id = machine.json("run", flow, env={"API_KEY": KEY})["runId"]
    machine.creche("shutdown")
    sh("rm new")

    shown = machine.creche("diff", run_id).stdout
    refused = machine.run("git", "apply", stdin=shown)

    assert "+[hidden]\n" in shown and KEY not in shown
    assert refused.returncode and not (machine.project / "new").exists()
    sh(f"git apply {re.search('`git apply`, use (.*)', refused.stderr)[1]}")
    assert (machine.project / "new").read_text() == f"{KEY}\n"


async def test_a_key_of_several_lines_is_not_in_a_failed_node_tests_message(machine, sh, start):
    async def process(inputs, ctx):
        return await ctx.check(NODE.check)

    machine.env["SIGNING_KEY"] = "\n".join(f"{KEY}{n}{KEY[::-1]}" for n in range(60))
    test = 'require("node:test")("signs", () => { throw new Error(process.env.SIGNING_KEY) });'
    NODE.having({"test/sign.js": test}).create(machine, sh)

    result = msgspec.convert(await (await start(process)).result(), CheckResult)

    assert "[hidden]" in result.feedback and KEY[:8] not in str(result)
