"""A full disk pauses a run or holds it up. It fails nothing, and costs no round."""

import contextlib
import errno
import json
import os
import tempfile
import time
from functools import partial

import pytest

from creche import Agent
from creche.actors.adapter.interface import AgentError
from creche.actors.system.disks import DiskWatch
from creche.protocol.base.errors import DiskFull
from tests.conftest import missing
from tests.lab import FakeAgent, Lab
from tests.small_disk import small_disk

AGENT = """
    prompt=$(cat)
    [ "$1" = read ] && exec echo '{"approved": true, "findings": []}'
    echo "$prompt" | tr '\\n' ' ' >> ~/paid; echo >> ~/paid
    . ~/author.sh
    echo Done.
"""


@pytest.fixture
def mount(machine):
    """Puts a folder of the machine on a small disk, for all that is run there from then on."""
    with contextlib.ExitStack() as stack:

        def mount(folder):
            try:
                disk = stack.enter_context(small_disk(folder, mib=16))
            except OSError:
                missing("a mount namespace", "run it on Linux, with user namespaces allowed")
            machine.run = partial(machine.run, *disk.enter, "env", "-C", machine.project)
            return disk

        yield mount


def start_backlog(machine, sh, author):
    (machine.home / "agent.sh").write_text(AGENT)
    (machine.home / "author.sh").write_text(author)
    (machine.home / "TODO.md").write_text("- [ ] Add a feature\n")
    command = json.dumps(["sh", str(machine.home / "agent.sh"), "{access}"])
    config = f'notify = []\n[agents.writer]\ntype = "command"\ncommand = {command}'
    sh(f"mkdir -p $CRECHE_HOME; echo '{config}' > $CRECHE_HOME/config.toml")
    sh("git init -q; echo filler > .gitignore; git add .; git commit -qm First")
    inputs = {"tickets": str(machine.home / "TODO.md"), "check": "true", "agents": ["writer"]}
    return machine.json("run", "backlog", "--detach", "--inputs", json.dumps(inputs))["runId"]


def follow(machine, *arguments):
    return json.loads(machine.creche(*arguments, "--no-input", "--json").stdout)


def free_once_it_waits(machine, run_id, disk):
    while "Runs go on once" not in machine.creche("show", run_id).stderr:
        time.sleep(0.05)
    disk.free()
    while machine.creche("show", run_id).returncode:
        time.sleep(0.05)


def paid(machine):
    return (machine.home / "paid").read_text().splitlines()


def test_a_ticket_outlasts_the_repositorys_full_disk_and_is_paid_for_once(machine, sh, mount):
    disk = mount(machine.project)
    run_id = start_backlog(machine, sh, f"echo whole > feature; {disk.filling}")
    paused = follow(machine, "watch", run_id)
    assert paused["status"] == "paused" and "a disk is full" in paused["waitingFor"][0]
    disk.free()
    assert follow(machine, "resume", run_id, "--follow")["status"] == "completed"
    assert sh(f"git show creche/{run_id}:feature") == "whole\n"
    assert len(paid(machine)) == 1


def test_an_agent_whose_edits_were_lost_is_told_to_look_again(machine, sh, mount):
    disk = mount(machine.state)
    author = f"mkdir ~/once && {disk.filling}; echo whole > feature"
    run_id = start_backlog(machine, sh, author)
    free_once_it_waits(machine, run_id, disk)
    assert follow(machine, "watch", run_id)["status"] == "paused"
    assert follow(machine, "resume", run_id, "--follow")["status"] == "completed"
    assert sh(f"git show creche/{run_id}:feature") == "whole\n"
    _, second = paid(machine)
    assert "the disk was full" in second
    tasks = [e["title"] for e in machine.events(run_id, "effect_requested") if e["kind"] == "agent"]
    assert tasks == ["1: Implement", "1: Review"]


def test_no_process_can_catch_what_fails_for_a_full_disk(machine, sh, mount):
    disk = mount(machine.root / "tmp")
    sh("git init -q; git commit -qm First --allow-empty")
    machine.configure("notify = []")
    machine.turn_sandbox_off()  # Which would give a command another temporary folder.
    flow = machine.process("""
        import subprocess

        async def process(filling, ctx):
            def write(name):  # It fails without a word, and only the first time.
                return f"mkdir ~/{name} && {filling}; echo x 2> /dev/null > $TMPDIR/{name}"

            try:
                await ctx.worktree(setup=write("setup"))
                await ctx.step(subprocess.check_call, write("step"), shell=True)
                shell = await ctx.task(Shell(write("shell"), retries=3))
                check = await ctx.check(write("check"))
            except TaskFailed as error:
                return str(error)
            return shell.ok and check.ok
    """)
    view = follow(machine, "run", flow, "--inputs", json.dumps(disk.filling))
    for _ in ("setup", "step", "shell", "check"):
        assert view["status"] == "paused", view["output"]
        assert f"the disk of {machine.root}/tmp had no room" in view["waitingFor"][0]
        disk.free()
        view = follow(machine, "resume", view["runId"], "--follow")
    assert view["output"] is True


def test_no_agent_is_started_while_a_disk_is_full(machine, sh, mount):
    disk = mount(machine.root / "tmp")
    machine.configure('notify = []\n[agents.writer]\ntype = "command"\ncommand = ["cat"]')
    flow = machine.process("""
        async def process(filling, ctx):
            await ctx.task(Shell(filling))
            return await ctx.task(Agent("Write.", adapter="writer"))
    """)
    view = follow(machine, "run", flow, "--inputs", json.dumps(disk.filling))
    assert view["status"] == "paused" and "a disk is full" in view["waitingFor"][0]
    assert len(machine.events(view["runId"], "dispatch_started")) == 1
    disk.free()
    assert follow(machine, "resume", view["runId"], "--follow")["output"].strip() == "Write."


def test_a_run_waits_while_its_own_disk_is_full_and_then_goes_on(machine, sh, mount):
    disk = mount(machine.state)
    machine.open_sandbox(machine.state)
    sh("git init -q; git commit -qm First --allow-empty")
    flow = machine.process("""
        async def process(filling, ctx):
            worktree = await ctx.worktree(setup=f"mkdir ~/once && {filling}; echo x > built")
            return (await ctx.task(Shell("cat built", cwd=worktree.path))).stdout
    """)
    run_id = machine.json("run", flow, "--detach", "--inputs", json.dumps(disk.filling))["runId"]
    free_once_it_waits(machine, run_id, disk)
    assert follow(machine, "watch", run_id)["output"] == "x\n"


def test_a_worktree_may_be_on_another_disk_than_the_state_folder(machine, sh, mount, spaced_home):
    mount(machine.state)
    sh("git init -q; git commit -qm First --allow-empty")
    flow = machine.process("""
        async def process(inputs, ctx):
            worktree = await ctx.worktree(branch="work")
            await ctx.task(Shell("echo new > a", cwd=worktree.path))
            await worktree.commit("Add a")
    """)
    view = follow(machine, "run", flow)
    assert view["status"] == "completed", view["waitingFor"]
    assert sh("git show work:a") == "new\n"


def disk_with(monkeypatch, free_bytes, files=1000, free_files=900):
    blocks = free_bytes // 4096
    counts = (2**30, blocks, blocks, files, free_files, free_files)
    disk = os.statvfs_result((4096, 4096, *counts, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda _: disk)


def test_words_alone_excuse_nothing(tmp_path, monkeypatch):
    disk_with(monkeypatch, 2**34)
    watch = DiskWatch([str(tmp_path)])
    watch.hear(b"FAILED test_save: OSError: No space left on device")
    watch.excuse_failure()


def test_a_disk_that_was_full_when_a_program_said_so_still_counts(tmp_path, monkeypatch):
    disk_with(monkeypatch, 0)
    watch = DiskWatch([str(tmp_path)])
    watch.hear(b"npm error code ENOSPC")
    disk_with(monkeypatch, 2**34)
    with pytest.raises(DiskFull):
        watch.require_room()


def test_a_low_disk_excuses_only_a_failure_that_speaks_of_it(tmp_path, monkeypatch):
    disk_with(monkeypatch, 2**26)
    watch = DiskWatch([str(tmp_path)])
    watch.excuse_failure()
    watch.hear(b"ERROR: Could not install packages: No space left on device")
    watch.require_room()
    with pytest.raises(DiskFull, match="too little room"):
        watch.excuse_failure()


def test_an_apis_quota_is_no_disks(tmp_path, monkeypatch):
    disk_with(monkeypatch, 2**26)
    watch = DiskWatch([str(tmp_path)])
    watch.hear(b"FAILED test_upload: 429 Quota exceeded for quota metric")
    watch.excuse_failure()


def test_a_disk_that_counts_no_files_is_not_out_of_them(tmp_path, monkeypatch):
    disk_with(monkeypatch, 2**34, files=1, free_files=0)
    DiskWatch([str(tmp_path)]).require_room()
    disk_with(monkeypatch, 2**34, free_files=0)
    with pytest.raises(DiskFull):
        DiskWatch([str(tmp_path)]).require_room()


async def test_a_low_disk_hides_no_agents_usage_limit(machine, monkeypatch):
    async def limited(job, context, report):
        context.log(b"Read save.py: if error.errno == errno.ENOSPC:\n")
        raise AgentError("rate_limited", "The usage limit is reached.")

    async def process(inputs, ctx):
        return await ctx.task(Agent("Write.", adapter="first", fallback=["second"]))

    disk_with(monkeypatch, 2**26)
    lab = Lab(machine.root)
    async with lab.open(FakeAgent("first", limited), FakeAgent("second", "Done.")):
        view = await lab.run(process)
    assert view.output == "Done.", view.waiting_for


def test_a_quota_is_found_by_a_write(tmp_path, monkeypatch):
    def refuse(**_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    disk_with(monkeypatch, 2**34)
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    watch = DiskWatch([str(tmp_path)])
    watch.hear(b"cc: error: Disk quota exceeded")
    with pytest.raises(DiskFull):
        watch.require_room()
