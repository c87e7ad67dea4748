"""What is refused before any agent is paid, and in which words."""

import os
import shutil
import sys

import pytest
from msgspec.structs import replace

from creche import Agent
from tests.conftest import missing
from tests.workspace.test_backlog import night as night
from tests.workspace.test_backlog import statuses

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
TICKET = "- Add\n  Implement: touch added"
SIGNING = """
    ssh-keygen -q -t ed25519 -N '{passphrase}' -f ~/key
    git config gpg.format ssh; git config user.signingKey ~/key; git config commit.gpgSign true
"""


async def refusal(night, **inputs):
    before = night.sh("git for-each-ref; git count-objects")
    view = await night.run(TICKET, **inputs)
    assert (view.status, view.in_preflight) == ("failed", True), view
    assert not night.tasks and night.sh("git for-each-ref; git count-objects") == before
    assert not view.error.startswith(("RuntimeError", "TaskFailed"))
    return view.error


def log_out(agent):
    probe = agent.probe

    async def logged_out(context):
        return replace(await probe(context), authenticated=False, remedy="Run `login`.")

    agent.probe = logged_out


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"check": "pytets -q"}, "The command `pytets` is not found. It runs in a fresh worktree"),
        ({"check": "cat uncommitted.txt"}, "lacks your changes to uncommitted.txt. Commit"),
        ({"setup": "cat uncommitted.txt"}, "lacks your changes to uncommitted.txt. Commit"),
        ({"fix": "echo two >> list.txt"}, "changes list.txt before any work"),
        ({"branch": "main/night"}, "cannot have a branch `main/night` beside the branch `main`"),
    ],
)
async def test_a_refusal_has_the_true_cause(night, inputs, said):
    assert said in await refusal(night, **inputs)


async def test_a_branch_that_lacks_a_commit_is_not_taken_for_uncommitted_work(night):
    night.sh("git branch night; git add uncommitted.txt; git commit -qm Data")
    error = await refusal(night, branch="night", check="cat uncommitted.txt")
    assert "merge it into that branch" in error


async def test_an_empty_command_is_none_and_a_refusal_points_at_no_file_of_ours(night):
    error = await refusal(night, setup="", lock="", fix="", check="echo Oops; false")
    assert error.endswith("Oops")
    assert (await refusal(night, branch="main")).endswith("name another `branch`.")


async def test_independent_faults_are_told_at_once(night):
    error = await refusal(night, fix="echo E501; false", check="echo Oops; false")
    assert "E501" in error and "Oops" in error and "uncommitted" not in error


async def test_a_linter_that_fails_is_told_from_the_tests(night):
    night.sh("echo 'def test_one(): pass' > test_it.py; git add .; git commit -qm Test")
    error = await refusal(night, check=f"{PYTEST} && echo E501 && false")
    assert "Its tests are not the cause" in error and "E501" in error


async def test_a_locked_key_is_refused_with_no_prompt_before_anything_slow(night, lab):
    if not shutil.which("ssh-keygen"):
        missing("ssh-keygen", "install OpenSSH's client")
    night.sh(SIGNING.format(passphrase="made-up"))
    night.sh("printf '#!/bin/sh\\necho made-up' > ~/ask; chmod +x ~/ask")
    lab.env |= {"SSH_ASKPASS": f"{lab.env['HOME']}/ask", "SSH_ASKPASS_REQUIRE": "force"}

    error = await refusal(night, setup="exit 3", reviewer="cyd")

    assert "git cannot sign" in error and "ssh-agent" in error and "passphrase" in error
    assert "There is no agent `cyd`" in error and "exit 3" not in error


async def test_a_repository_with_no_commit_or_of_another_owner_says_so(night, lab):
    night.sh("git update-ref -d HEAD")
    assert "has no commit" in await refusal(night)
    if os.getuid() == 0:
        night.sh("chown -R 12345 .")
        assert "safe.directory" in (await night.run(TICKET)).error


async def test_a_night_copes_with_a_branch_called_creche_and_with_no_name(night, lab):
    night.sh("git branch creche; git config --remove-section user")
    night.sh("git config user.useConfigOnly true")
    view = await night.run(f"{TICKET}\n- Break\n  Implement: touch broken", rounds=1)

    assert statuses(view) == {"Add": "merged", "Break": "failed"}
    own = night.sh("git branch --list 'creche-*'").split()
    assert own == [f"creche-{view.run_id}", f"creche-{view.run_id}-2"]
    assert any("`user.name`" in line.text for line in await lab.events(view, "logged"))
    assert "is left to do" not in (again := await night.run(TICKET)).output["summary"]
    assert again.output["branch"] == view.output["branch"]


@pytest.mark.parametrize(
    ("process", "inputs", "adapter"),
    [
        ("backlog", {"tickets": "TODO.md", "check": "true"}, "bob"),
        ("backlog", {"tickets": "TODO.md", "check": "true", "reviewer": "bob"}, None),
        ("best-of", {"goal": "Add", "check": "true", "judge": "bob"}, None),
        ("best-of", {"goal": "Add", "check": "true", "agents": ["bob"]}, None),
        ("review", {"agents": ["bob"]}, None),
        ("ship", {"goal": "Add", "check": "true", "reviewer": "bob"}, None),
        ("until", {"goal": "Add", "check": "true"}, "bob"),
        ("each", {"task": "Add", "items": ["a"], "agent": "bob"}, None),
    ],
)
async def test_an_agent_that_is_logged_out_is_refused(night, lab, process, inputs, adapter):
    night.sh("echo '- Add' > TODO.md")
    log_out(night.agents[1])
    view = await lab.run(process, inputs, adapter=adapter)

    assert "`bob` is not logged in. Run `login`." in view.error
    assert view.in_preflight and not night.tasks


async def test_a_fallback_or_a_model_can_stand_in_for_a_login(night, lab):
    async def process(inputs, ctx):
        await ctx.require_agents(Agent("Go.", adapter="bob", **inputs))

    async def is_refused(**options):
        return (await lab.run(process, options)).status == "failed"

    bob = night.agents[1]
    log_out(bob)
    assert not await is_refused(fallback=["ann"])
    assert await is_refused(fallback=["host"]) and await is_refused(model="free")
    bob.login_depends_on_model = True
    assert await is_refused() and not await is_refused(model="free")


async def test_a_hosts_model_and_its_person_both_hear_of_a_refusal(night, lab):
    gate = lab.gate()
    flow = lab.write(f"""
        async def process(inputs, ctx):
            with ctx.preflight():
                await ctx.task(Shell({gate.command!r}, external=True))
                raise RuntimeError("Unlock your key.")
    """)
    view = await lab.start(flow)
    assert view.in_preflight and "Do not end your turn" in view.instructions
    await gate.open()

    verdict = await lab.hook()

    assert "Unlock your key." in verdict.reason and "Do not do the work" in verdict.reason
    assert "Unlock your key." in verdict.message
    at_once = await lab.start("backlog", {"tickets": "TOOD.md", "check": "true"})
    assert "TOOD.md" in at_once.error and "was refused" in at_once.instructions


async def test_a_preflight_comes_first_and_ends_when_an_agent_is_asked(night, lab):
    async def late(inputs, ctx):
        await ctx.now()
        with ctx.preflight():
            pass

    async def paying(inputs, ctx):
        with ctx.preflight():
            await ctx.task(Agent("Go\n"))
            raise RuntimeError("Too late.")

    assert "before the first `await`" in (await lab.run(late)).error
    view = await lab.run(paying)
    assert "Too late." in view.error and not view.in_preflight
