"""A fork keeps the results that were made in a worktree, and the worktree with them."""

import json

import pytest

from tests.workspace.repositories import PLAIN, SUBMODULE

FLOW = """
    async def process(inputs, ctx):
        worktree = await ctx.worktree(setup="echo ready > built", branch=inputs.get("branch"))
        work = "echo paid >> $HOME/bill; echo x >> a; echo n > n; rm d/f; " + inputs.get("more", "")
        await ctx.task(Shell(work, cwd=worktree.path, check=True))
        {end}
"""


@pytest.fixture
def failed(machine, sh):
    """Gives the id of a run that has failed on its last line."""

    def failed(setup=PLAIN, end="typo", **inputs):
        sh(setup + "echo built > .git/info/exclude")
        flow = machine.process(FLOW.format(end=end), "../flow.py")
        ended = machine.creche("run", flow, "--inputs", json.dumps(inputs), "--json")
        assert ended.returncode == 1, ended.stderr
        return json.loads(ended.stdout)["runId"]

    return failed


def fork(machine, run_id, end):
    machine.process(FLOW.format(end=end), "../flow.py")
    return json.loads(machine.creche("fork", run_id, "--follow", "--json").stdout)


APPLY = 'await ctx.task(Shell("cat built", cwd=worktree.path, check=True)); await worktree.apply()'


def test_a_typo_on_the_last_line_pays_for_nothing_again(machine, sh, failed):
    run_id = failed(SUBMODULE, more="echo x > lib/l.py; git init -q new; echo n > new/n")
    sh("git reflog expire --expire=now --all; git gc -q --prune=now")

    again = fork(machine, run_id, "another_typo")
    assert fork(machine, again["runId"], APPLY)["status"] == "completed"

    assert sh("cat a n lib/l.py new/n $HOME/bill; ls") == "a\nx\nn\nx\nn\npaid\na\ne\nlib\nn\nnew\n"
    assert not list(machine.state.glob("runs/*/*/.git"))


def test_a_forks_commit_goes_to_the_same_branch(machine, sh, failed):
    run_id = failed(branch="b")
    commit = 'return await worktree.commit("Work")'

    assert fork(machine, run_id, commit)["output"] + "\n" == sh("git rev-parse b")

    assert sh("git diff --name-only main b; cat $HOME/bill") == "a\nd/f\nn\npaid\n"
    assert "The branch `b` has moved" in machine.creche("fork", run_id).stderr


def test_a_refused_apply_is_tried_again_from_the_kept_worktree(machine, sh, failed):
    end = 'await ctx.task(Shell("echo mine > n")); await worktree.apply()'
    run_id = failed(end=end)
    sh("rm n")

    view = fork(machine, run_id, end)

    assert (view["status"], view["warnings"]) == ("completed", [])
    assert sh("cat n $HOME/bill") == "n\npaid\n"
    assert not list(machine.state.glob("runs/*/*/.git"))


def test_an_apply_that_was_taken_back_is_made_again(machine, sh, failed):
    run_id = failed(end="await worktree.apply(); await worktree.revert(); typo")
    assert sh("git status --short") == ""
    fork(machine, run_id, "await worktree.apply()")
    assert sh("cat n") == "n\n"


def test_a_live_fork_keeps_its_worktree_from_prune_and_from_another_fork(machine, sh, failed):
    run_id = failed()
    machine.process(FLOW.format(end=f'await ctx.breakpoint("Go?"); {APPLY}'), "../flow.py")
    live = machine.json("fork", run_id)

    assert machine.json("prune", "--older-than", "0s")["pruned"] == []
    assert f"Run {live['runId']} has the worktree" in machine.creche("fork", run_id).stderr

    machine.json("approve", live["pendingEffects"][0]["effectId"])
    machine.creche("events", live["runId"], "--follow")
    assert sh("cat n") == "n\n"
    assert len(machine.json("prune", "--older-than", "0s")["pruned"]) == 2
    assert not list(machine.state.glob("r*/*"))


def test_prune_takes_a_kept_worktree_away(machine, sh, failed):
    failed(end='await ctx.task(Shell("echo mine > n")); await worktree.apply()')
    assert list(machine.state.glob("runs/*/*/.git"))
    machine.json("prune", "--older-than", "0s")
    assert not list(machine.state.glob("r*/*"))


@pytest.mark.parametrize("limit", [1, 2, 4])
def test_a_fork_of_each_tries_just_the_failed_items_again(machine, sh, limit):
    machine.configure("""
        [agents.ann]
        type = "command"
        command = ["sh", "-c", "head -1 | tee -a $HOME/bill work"]
    """)
    sh(PLAIN + "touch ../1 ../3 ../5")
    inputs = {"task": "{item}", "items": list("12345"), "check": "test -e ../$ITEM", "limit": limit}
    first = machine.json("run", "each", "--adapter", "ann", "--inputs", json.dumps(inputs))
    assert (sorted(first["output"]["failed"]), len(first["warnings"])) == (["2", "4"], 2)
    sh("touch ../2; rm $HOME/bill")

    second = machine.json("fork", first["runId"], "--follow")

    assert sorted(sh("cat $HOME/bill").split()) == ["2", "4"]
    assert (list(second["output"]["answers"]), len(second["warnings"])) == (list("1235"), 1)
    verdicts = [event["verdict"] for event in machine.events(second["runId"], "judged")]
    old_trees = {event["verdict"]["tree"] for event in machine.events(first["runId"], "judged")}
    assert {v["work"] for v in verdicts if v["tree"] not in old_trees} == {"2", "4"}
    sh("touch ../4; rm $HOME/bill")
    assert machine.json("fork", second["runId"], "--follow")["warnings"] == []
    assert sh("cat $HOME/bill") == "4\n"


def test_setup_does_not_undo_the_work_that_a_fork_keeps(machine, sh):
    flow = """
        async def process(inputs, ctx):
            worktree = await ctx.worktree(branch="b", setup="cp a settings; touch litter gone")
            work = "echo x > settings; rm gone; echo y > built; git add -f built"
            await ctx.task(Shell(work, cwd=worktree.path, check=True))
            {}
    """
    sh(PLAIN + "echo built > .git/info/exclude")
    ended = machine.creche("run", machine.process(flow.format("typo"), "../flow.py"), "--json")
    machine.process(flow.format("await worktree.commit('Work')"), "../flow.py")

    machine.json("fork", json.loads(ended.stdout)["runId"], "--follow")

    assert sh("git diff --name-only main b; git show b:settings") == "built\nsettings\nx\n"


def test_a_refused_fork_leaves_nothing(machine, sh, failed):
    run_id = failed(branch="b")
    sh("git checkout -q b; git commit -q --allow-empty -m Mine")
    looks = "git for-each-ref; ls $CRECHE_HOME/records"
    before = sh(looks)

    refused = machine.creche("fork", run_id)

    assert "cannot be brought back" in refused.stderr and sh(looks) == before
    sh("git checkout -q main; git branch -f b main")
    assert fork(machine, run_id, "pass")["status"] == "completed"


WORK = """
    from creche.work import Passes, Work

    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        work = Work(ctx, Agent("Add n.", adapter="ann"), rounds=1, worktree=worktree)
        await work.satisfy([Passes("echo check >> $HOME/bill; test -e n -a -e $HOME/ready")])
        await worktree.apply()
"""


@pytest.mark.parametrize(
    ("unless_ready", "words", "paid_again"),
    [
        ("echo Outcome: cannot; echo Summary: I lack a key.; exit", "a key", "author\ncheck\n"),
        (":", "not done after 1 round", "check\n"),
    ],
    ids=["cannot", "last check"],
)
def test_a_fork_does_again_only_what_the_work_failed_on(
    machine, sh, unless_ready, words, paid_again
):
    machine.open_sandbox()
    sh(PLAIN)
    script = (
        f"echo author >> $HOME/bill; test -e $HOME/ready || {{ {unless_ready}; }}; echo n | tee n"
    )
    machine.configure(f'[agents.ann]\ntype = "command"\ncommand = ["sh", "-c", "{script}"]')
    view = json.loads(machine.creche("run", machine.process(WORK, "../flow.py"), "--json").stdout)
    assert words in view["error"]

    sh("touch $HOME/ready; rm $HOME/bill")
    assert machine.json("fork", view["runId"], "--follow")["status"] == "completed"
    assert sh("cat n; uniq $HOME/bill") == f"n\n{paid_again}"
