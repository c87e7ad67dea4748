"""A git that is too old is named before anything is done, and not midway through a night."""

import json

import pytest

from creche import RunFailed
from creche.actors.system.git import version
from tests.workspace.repositories import PLAIN

COMPLAINT = "2.9.5 is too old. Install git 2.33 or later"


@pytest.fixture
def old_git(machine, sh):
    sh(PLAIN)
    git = machine.bin / "git"
    git.unlink(missing_ok=True)
    git.write_text("#!/bin/sh\necho 'git version 2.9.5 (Apple Git-74)'\n")
    git.chmod(0o755)
    return git


@pytest.mark.parametrize("found", ["2.33.0", "2.100.1", "3.0.0"])
def test_a_later_git_will_do(found):
    assert not version.is_too_old(found)


def test_a_run_is_refused_until_git_is_upgraded(machine, old_git):
    flow = machine.process("async def process(i, ctx):\n    await ctx.task(Shell('touch paid'))")

    refused = machine.creche("run", flow)
    findings = json.loads(machine.creche("doctor", "--json").stdout)["findings"]

    assert refused.returncode and COMPLAINT in refused.stderr
    assert not (machine.project / "paid").exists()
    [finding] = (each for each in findings if each["subject"] == "git")
    assert not finding["ok"] and COMPLAINT in f"{finding['text']}. {finding['fix']}"
    old_git.unlink()
    assert machine.json("run", flow)["status"] == "completed"


async def test_a_run_that_has_begun_pauses_before_its_work_on_files(old_git, start):
    async def process(inputs, ctx):
        await ctx.worktree()

    with pytest.raises(RunFailed, match=COMPLAINT):
        await (await start(process)).result()
