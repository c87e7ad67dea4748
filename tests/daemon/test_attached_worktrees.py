"""No worktree is removed or reset under a person who is attached in it."""

import contextlib
import sys

import pytest

from tests.daemon.terminal import Terminal

# It answers a task at once, unless that is "Work.". Its interface writes a file as it is left.
CODEX = """
import json, os, sys, time
def emit(**event): print(json.dumps(event), flush=True)
if "--version" in sys.argv: print("codex-cli 0.177.3")
elif "resume" in sys.argv and "exec" not in sys.argv:
    print(f"Open in {os.getcwd()}.", flush=True)
    input()
    open("mine.txt", "w").write("by hand\\n")
elif "exec" in sys.argv:
    prompt = sys.stdin.read()
    emit(type="thread.started", thread_id="t")
    emit(type="turn.started")
    emit(type="item.completed", item={"id": "m", "type": "agent_message", "text": "Done."})
    if "Work." in prompt: time.sleep(600)
    emit(type="turn.completed", usage={"input_tokens": 1, "output_tokens": 1})
"""


@pytest.fixture(autouse=True)
def project(machine):
    codex = machine.bin / "codex"
    codex.write_text(f"#!{sys.executable}{CODEX}")
    codex.chmod(0o755)
    machine.write("a.txt", "a\n")
    commit = "git -c user.name=A -c user.email=a@b commit -qm First"
    assert machine.run("sh", "-c", f"git init -q && git add . && {commit}").returncode == 0


def start(machine, prompt, then="pass"):
    flow = machine.process(f"""
        async def process(inputs, ctx):
            worktree = await ctx.worktree(backup="unfinished")
            before = await ctx.checkpoint(cwd=worktree.path)
            await ctx.task(Agent("{prompt}", adapter="codex", cwd=worktree.path))
            await ctx.breakpoint("Go on?")
            {then}
    """)
    return machine.json("run", flow, "--detach")["runId"]


@contextlib.contextmanager
def attached(machine, run_id):
    """The worktree in which a person is attached. They write `mine.txt` as they leave."""
    terminal = Terminal(machine, "attach", f"{run_id}-3")
    try:
        terminal.expect("Open in ")
        yield machine.state / "runs" / run_id / f"{run_id}-1"
        terminal.type("\n")
        assert terminal.wait() == 0, terminal.text
    finally:
        terminal.close()


def until_asked(machine, run_id):
    machine.until(run_id, lambda event: event.get("title") == "Go on?")


def until_held_up(machine, run_id):
    while "attached in the worktree" not in str(view := machine.json("show", run_id)):
        assert view["status"] in ("running", "waiting")


def until_ended(machine, run_id, status):
    machine.until(run_id, lambda event: event["type"] == f"run_{status}")


def backed_up(machine):
    return machine.run("git", "show", "unfinished:mine.txt").stdout


def test_a_cancel_waits_for_the_person_even_across_a_restart(machine):
    run_id = start(machine, "Work.")
    machine.until_at_work(run_id)
    with attached(machine, run_id) as worktree:
        for _ in range(2):
            machine.creche("shutdown")
            view = machine.json("cancel", run_id)
            assert view["status"] == "waiting"
            assert f"attached in the worktree {worktree}" in view["waitingFor"][0]
    until_ended(machine, run_id, "cancelled")
    assert backed_up(machine) == "by hand\n" and not worktree.exists()


@pytest.mark.parametrize(
    ("then", "status"),
    [
        ("raise ValueError", "failed"),
        ("await worktree.remove()", "completed"),
        ("await worktree.update()", "completed"),
    ],
)
def test_so_does_a_run_that_goes_on_after_the_task(machine, then, status):
    run_id = start(machine, "Answer.", then)
    until_asked(machine, run_id)
    with attached(machine, run_id) as worktree:
        approval = Terminal(machine, "approve", f"{run_id}-4")
        until_held_up(machine, run_id)
        approval.close()
    until_ended(machine, run_id, status)
    assert backed_up(machine) == "by hand\n" and not worktree.exists()


def test_what_a_restore_undoes_is_kept_as_a_patch(machine):
    run_id = start(machine, "Answer.", "await worktree.restore(before)")
    until_asked(machine, run_id)
    with attached(machine, run_id):
        approval = Terminal(machine, "approve", f"{run_id}-4")
        until_held_up(machine, run_id)
        approval.close()
    until_ended(machine, run_id, "completed")
    patch = machine.state / "runs" / run_id / f"{run_id}-5.patch"
    assert str(patch) in machine.json("show", run_id)["warnings"][0]
    assert "+by hand" in patch.read_text()


def test_a_worktree_that_has_outlasted_its_run_is_neither_pruned_nor_forked(machine):
    taken = 'await ctx.task(Shell("git branch -f unfinished HEAD"))'
    edit = 'await ctx.task(Shell("echo b > a.txt", cwd=worktree.path))'
    run_id = start(machine, "Answer.", f"{taken}; {edit}; raise ValueError")
    until_asked(machine, run_id)
    machine.creche("approve", f"{run_id}-4")
    until_ended(machine, run_id, "failed")
    with attached(machine, run_id) as worktree:
        assert run_id not in machine.creche("prune", "--older-than", "0").stdout
        assert "has attached" in machine.creche("fork", run_id).stderr
    assert (worktree / "mine.txt").exists()
    machine.creche("prune", "--older-than", "0")
    assert not worktree.exists()
