"""What goes wrong under git for a moment, or is left by one that was killed, costs no round."""

import errno
import os
import shutil

import pytest

from creche import Shell, TaskFailed
from creche.actors.workspace import records
from creche.actors.workspace.guard.copies import restored_copy
from creche.protocol.base.errors import PassingFailure

GIT = shutil.which("git", path=os.defpath)
PROJECT = "git init -q; echo old > a; echo true > check.sh; git add .; git commit -qm First\n"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(PassingFailure, "pauses_s", (0,))


async def require_landed_in_one_round(team, sh, view):
    assert view.status == "completed", view.waiting_for
    assert [ticket["status"] for ticket in view.output["tickets"]] == ["merged"]
    assert sh(f"git show {view.output['branch']}:a") == "new\n"
    assert len(team.author.jobs) == len(team.reviews) == 1
    assert not view.warnings


async def test_a_ticket_lands_though_git_is_killed_at_each_verb(machine, sh, team, monkeypatch):
    monkeypatch.setattr(PassingFailure, "pauses_s", (0,) * 30)
    sh(PROJECT)
    (machine.bin / "git").write_text(f"""#!/bin/sh
        for verb; do case $verb in -*|*=*) ;; *) break;; esac; done
        [ -e ~/armed ] && mkdir ~/killed-$verb 2> /dev/null && kill -9 $$
        exec {GIT} "$@"
    """)
    (machine.bin / "git").chmod(0o700)
    view = await team.backlog("sh check.sh", {"Renew": "echo new > a; touch ~/armed"})
    (machine.home / "armed").unlink()
    await require_landed_in_one_round(team, sh, view)
    assert {"killed-update-ref", "killed-write-tree"} <= set(os.listdir(machine.home))


@pytest.mark.parametrize("mishap", ["exit 1", "kill -9 $PPID"], ids=["fails", "git is killed"])
async def test_an_update_goes_on_after_a_mishap_in_a_filter(machine, sh, team, mishap):
    """A git that is killed there leaves `index.lock`, as at a reboot."""
    sh(f"""{PROJECT}
        echo 'a filter=big' > .gitattributes; git add .; git commit -qm Filter
        git config filter.big.required true; git config filter.big.clean cat
        git config filter.big.smudge 'rmdir ~/armed 2> /dev/null && {mishap}; cat'
    """)
    view = await team.backlog("sh check.sh", {"Renew": "echo new > a; mkdir ~/armed"})
    assert not (machine.home / "armed").exists()
    await require_landed_in_one_round(team, sh, view)


@pytest.mark.parametrize(
    "debris",
    [
        "touch .git/index.lock .git/HEAD.lock .git/packed-refs.lock",
        ": > .git/index; : > .git/refs/stash",
        "head -c 200 /dev/zero > .git/index",
        "id=$(git hash-object -w a); cd .git/objects; rm -f ??/*; : > ${id%${id#??}}/${id#??}",
        "echo '[[[' >> .git/config",
    ],
    ids=["locks", "an empty index", "a zeroed index", "an empty object", "a broken config"],
)
async def test_debris_in_a_worktree_costs_no_round(sh, team, debris):
    sh(PROJECT)
    view = await team.backlog("git status && git fsck", {"Renew": f"echo new > a; {debris}"})
    await require_landed_in_one_round(team, sh, view)


async def test_a_file_that_git_refuses_is_still_the_works_fault(sh, team):
    sh(PROJECT)
    unfit = "echo 'a working-tree-encoding=UTF-16' > .gitattributes; echo new > a"
    [ticket] = (await team.backlog("true", {"Renew": unfit})).output["tickets"]
    assert ticket["status"] == "failed" and "BOM is required" in ticket["reason"]


@pytest.mark.parametrize(
    "work",
    ["mkdir junk; touch junk/x; chmod 555 junk", "echo new > d/f; chmod 555 d"],
    ids=["ignored", "tracked"],
)
async def test_a_folder_that_git_may_not_write_is_the_works_fault(machine, sh, team, work):
    """As is one that a container has made."""
    sh(f"mkdir d; echo old > d/f; echo junk > .gitignore; {PROJECT}")
    if os.getuid() == 0:
        as_anyone = "setpriv --bounding-set -dac_override"
        (machine.bin / "git").write_text(f'#!/bin/sh\nexec {as_anyone} {GIT} "$@"')
        (machine.bin / "git").chmod(0o700)

    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        await ctx.task(Shell(work, cwd=worktree.path, check=True))
        await worktree.update("main")

    view = await team.lab.run(process)
    assert view.status == "failed" and "Permission denied" in view.error, view.waiting_for


async def test_a_lock_is_cleared_for_the_next_task_unless_git_holds_it(machine, sh, team):
    sh(PROJECT)

    async def process(inputs, ctx):
        worktree = await ctx.worktree()

        def task(script):
            return ctx.task(Shell(script, cwd=worktree.path))

        async def beside_it():
            await ctx.task(Shell("until [ -e ~/editing ]; do sleep 0.02; done"))
            was_kept = (await task("test -e .git/index.lock")).ok
            await ctx.task(Shell("touch ~/looked"))
            return was_kept

        editor = "touch ~/editing; until [ -e ~/looked ]; do sleep 0.02; done; kill -9 $PPID #"
        committing = task(f"echo new > a; GIT_EDITOR='{editor}' git commit -a")
        killed, was_kept = await ctx.parallel(committing, beside_it())
        return killed.exit_code, was_kept, (await task("git commit -qam Next")).ok

    assert (await team.lab.run(process)).output == [137, True, True]


async def test_the_persons_lock_is_left_and_named(machine, sh, team):
    sh(PROJECT)
    lock = machine.project / ".git/refs/heads/night.lock"
    view = await team.backlog("true", {"Renew": f"echo new > a; touch {lock}"}, branch="night")
    assert view.status == "paused" and str(lock) in view.waiting_for[0]
    lock.unlink()
    await team.lab.resume(view)
    await require_landed_in_one_round(team, sh, await team.lab.wait(view))


async def test_no_lock_is_cleared_through_a_link(machine, sh, team):
    sh(PROJECT + "touch .git/index.lock .git/refs/heads/main.lock")

    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        theirs = machine.project / ".git"
        for link in (f"ln -s {theirs}/refs .git/refs/theirs", f"rm -rf .git; ln -s {theirs} .git"):
            await ctx.task(Shell(link, cwd=worktree.path, check=True))
            await ctx.task(Shell("true", cwd=worktree.path))

    assert (await team.lab.run(process)).status == "completed"
    assert len(list(machine.project.glob(".git/**/*.lock"))) == 2


@pytest.mark.parametrize(
    ("module", "name", "code"),
    [(records, "encode", errno.EIO), (restored_copy, "copy_path", errno.EDQUOT)],
    ids=["saving a record", "copying for the guard"],
)
async def test_no_process_can_catch_the_machines_error(sh, team, monkeypatch, module, name, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    async def process(inputs, ctx):
        try:
            worktree = await ctx.worktree()
            await ctx.task(Shell("echo : >> check.sh", cwd=worktree.path))
            return (await ctx.check("sh check.sh", cwd=worktree.path)).ok
        except TaskFailed as error:
            return str(error)

    sh(PROJECT)
    with monkeypatch.context() as patch:
        patch.setattr(module, name, fail)
        view = await team.lab.run(process)
    assert view.status == "paused" and os.strerror(code) in view.waiting_for[0], view.output
    await team.lab.resume(view, process)
    assert (await team.lab.wait(view)).output is True
