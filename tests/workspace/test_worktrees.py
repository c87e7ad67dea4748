import shlex
import shutil
from pathlib import Path

import pytest

from creche import RunFailed, Shell, TaskFailed
from tests.conftest import missing
from tests.lab import Gate
from tests.workspace.repositories import ODD_SETTINGS, PLAIN, SUBMODULE, files


def editing(*commands):
    """A process that runs each command in one worktree, and applies it after an approval."""

    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        for command in commands:
            done = await ctx.task(Shell(command, cwd=worktree.path, check=True))
            patch = await worktree.patch()
            await ctx.breakpoint(str(worktree.path))
            await worktree.apply()
        return {"printed": done.stdout, "patch": patch}

    return process


async def question(run):
    view = await run.next()
    assert view.pending_effects, view
    return view.pending_effects[0]


async def approved(run, times=1):
    for _ in range(times):
        await run.approve((await question(run)).effect_id)
    return await run.result()


async def cleanup_errors(run):
    return [e["error"] async for e in run.events() if e["type"] == "cleanup_finished"]


def kept_patch(machine):
    [patch] = machine.state.glob("runs/*/*.patch")
    return patch


def assert_removed(machine, git):
    assert len(git("worktree", "list").splitlines()) == 1
    assert {file.suffix for file in machine.state.glob("runs/*/*")} <= {".log", ".patch"}


async def test_it_starts_from_the_workspace_as_it_is_and_leaves_git_alone(machine, git, start):
    machine.write("a.txt", "staged\n")
    git("add", "a.txt")
    machine.write("a.txt", "unstaged\n")
    machine.write("new ü.txt", "untracked\n")
    machine.write("build/out", "ignored\n")
    (machine.project / "z.txt").unlink()
    machine.write(".git/hooks/post-checkout", "#!/bin/sh\nexit 1\n").chmod(0o755)
    looks = [("status", "--short"), ("diff", "--cached"), ("for-each-ref",)]
    before = [git(*look) for look in looks]

    output = await approved(await start(editing("ls; cat *.txt")))

    assert output == {"printed": "a.txt\nnew ü.txt\nunstaged\nuntracked\n", "patch": ""}
    assert [git(*look) for look in looks] == before
    assert_removed(machine, git)


async def test_nothing_changes_until_every_kind_of_change_is_applied(machine, git, start):
    before = files(machine.project)
    run = await start(
        editing(
            "echo two >> a.txt; git -c user.name=T -c user.email=t@localhost commit -am Mine; "
            r"rm z.txt; printf '\0\377' > blob; chmod +x blob; ln -s a.txt link"
        )
    )
    await question(run)
    assert files(machine.project) == before

    assert "+two" in (await approved(run))["patch"]

    assert git("status", "--short") == " M a.txt\n D z.txt\n?? blob\n?? link\n"
    assert (machine.project / "blob").read_bytes() == b"\0\377"
    assert (machine.project / "blob").stat().st_mode & 0o100
    assert (machine.project / "link").readlink() == Path("a.txt")
    assert "+two" in kept_patch(machine).read_text()
    assert_removed(machine, git)


async def test_a_workspace_in_a_subfolder_gets_the_same_subfolder(machine, git, start):
    machine.write("lib/deep/x.txt", "x\n")

    output = await approved(
        await start(editing("ls; echo y > x.txt; echo b > ../../a.txt"), "lib/deep")
    )

    assert output["printed"] == "x.txt\n"
    assert (machine.project / "lib/deep/x.txt").read_text() == "y\n"
    assert (machine.project / "a.txt").read_text() == "b\n"


async def test_a_repository_needs_no_commit(machine, start):
    machine.run("git", "init")
    machine.write("a.txt", "one\n")
    await approved(await start(editing("echo two >> a.txt")))
    assert files(machine.project) == {"a.txt": b"one\ntwo\n"}


async def test_a_second_apply_brings_what_has_changed_since_the_first(machine, git, start):
    await approved(await start(editing("echo two >> a.txt", "true", "echo three >> a.txt")), 3)

    assert (machine.project / "a.txt").read_text() == "one\ntwo\nthree\n"
    assert "+two\n+three" in kept_patch(machine).read_text()


async def test_what_the_person_changes_elsewhere_meanwhile_stays(machine, git, start):
    run = await start(editing("echo theirs > a.txt"))
    await question(run)
    machine.write("z.txt", "mine\n")

    await approved(run)

    assert [(machine.project / f).read_text() for f in ("a.txt", "z.txt")] == ["theirs\n", "mine\n"]


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [("a.txt", "a.txt"), ("n", "n"), ("n/x", "n"), ("n", "n/x"), ("build", "build/ignored")],
)
async def test_a_conflict_changes_no_file_and_all_is_kept(machine, git, start, theirs, mine):
    command = f"mkdir -p $(dirname {theirs}); echo theirs | tee {theirs} z.txt"
    run = await start(editing(command))
    await question(run)
    machine.write(mine, "mine\n")
    before = files(machine.project)

    with pytest.raises(RunFailed, match="no file was changed") as failed:
        await approved(run)

    assert files(machine.project) == before
    assert str(kept_patch(machine)) in str(failed.value)
    assert kept_patch(machine).read_text().count("+theirs") == 2
    assert f"other changes to {theirs}." in str(failed.value)
    worktree = kept_patch(machine).with_suffix("")
    assert (worktree / theirs).read_text() == "theirs\n"
    [warning] = (await run.next()).warnings
    assert f"it is kept in {worktree}" in warning


async def test_a_cancelled_run_removes_it_and_keeps_work_that_nobody_asked_for(machine, git, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        await ctx.task(Shell("echo precious > new.txt", cwd=worktree.path))
        await ctx.breakpoint("Wait")

    await question(run := await start(process))
    await run.cancel()

    assert_removed(machine, git)
    git("apply", str(kept_patch(machine)))
    assert (machine.project / "new.txt").read_text() == "precious\n"


async def test_worktrees_side_by_side_do_not_see_each_other(machine, git, start):
    async def process(inputs, ctx):
        async def attempt(number):
            worktree = await ctx.worktree()
            command = f"echo {number} >> a.txt; cat a.txt"
            return (await ctx.task(Shell(command, cwd=worktree.path))).stdout

        return await ctx.parallel(*map(attempt, range(6)))

    assert await (await start(process)).result() == [f"one\n{n}\n" for n in range(6)]
    assert_removed(machine, git)


async def test_a_worktree_that_was_deleted_applies_nothing(machine, git, start):
    machine.run("git", "init", machine.root)  # A home folder may be a repository too.
    run = await start(editing("echo two >> a.txt"))
    shutil.rmtree((await question(run)).prompt)

    with pytest.raises(RunFailed, match="no file was changed"):
        await approved(run)

    assert (machine.project / "a.txt").read_text() == "one\n"
    assert "+two" in kept_patch(machine).read_text()
    assert await cleanup_errors(run) == [None]
    assert_removed(machine, git)


async def test_a_worktree_that_lost_its_link_to_git_is_repaired(machine, git, start):
    await approved(await start(editing("rm .git; echo two >> a.txt")))
    assert (machine.project / "a.txt").read_text() == "one\ntwo\n"
    assert_removed(machine, git)


ROT13 = "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m';"
CRLF = "git init -q; git config core.autocrlf {}; git config core.safecrlf true;"
REPOSITORIES = {
    "submodule": (SUBMODULE, "grep l lib/l.py; echo more >> lib/l.py; echo n > lib/n; echo b >> a"),
    "edited submodule": (
        SUBMODULE + "echo mine > lib/l.py",
        "grep mine lib/l.py; echo x >> lib/l.py",
    ),
    "commit in a submodule": (SUBMODULE, "cd lib; echo x > l.py; git commit -qam x"),
    "absent submodule": (SUBMODULE + "git submodule -q deinit lib", "echo n > lib/n"),
    "nested repository": (PLAIN + "git init -q in; echo i > in/i", "echo x >> in/i"),
    "new repository": (PLAIN, "git init -q new; echo n > new/n"),
    "sparse": (
        PLAIN + "git sparse-checkout set d",
        "test ! -e e; echo x >> d/f; mkdir z; echo n > z/n",
    ),
    "sparse index": (PLAIN + "git sparse-checkout set --sparse-index d", "echo x >> d/f"),
    "autocrlf": (CRLF.format("true") + r"printf 'a\r\n' > a; git add a", r"printf 'b\r\n' >> a"),
    "safecrlf": (CRLF.format("input") + PLAIN, r"printf 'b\r\n' > w.bat"),
    "odd settings": (PLAIN + ODD_SETTINGS, "echo 'b ' >> a; mv d/f d/g"),
    "skip-worktree": (
        PLAIN + "git update-index --skip-worktree a; echo l > a",
        "grep l a; echo b >> a",
    ),
    "filter": (
        PLAIN + ROT13 + "echo 's filter=rot' > .gitattributes; echo s > s",
        "grep s s; echo t >> s",
    ),
    "git-crypt": (
        PLAIN + "git-crypt init; echo 's filter=git-crypt' > .gitattributes; echo s > s; git add .;"
        "git commit -qm s",
        "grep -x s s; echo t >> s",
    ),
    "swaps": (PLAIN, "rm a; mkdir a; echo n > a/n; rm -r d; echo d > d; mv e x; ln -s x e"),
    "odd names": (PLAIN, r"echo n > -n; echo n > ':(x)*'; echo n > \"$(printf 'a\nb')\""),
    "read-only folder": (PLAIN, "mkdir ro; echo n > ro/n; chmod a-w ro"),
}


@pytest.mark.parametrize(("setup", "script"), REPOSITORIES.values(), ids=REPOSITORIES)
async def test_applying_gives_the_bytes_of_doing_it_by_hand(
    machine, sh, git_crypt, start, setup, script
):
    sh(setup)
    sh(f"cp -a . ../by-hand; cd ../by-hand; {script.replace('git commit -qam x', 'true')}")

    await approved(await start(editing(["sh", "-ec", script])))

    assert files(machine.project) == files(machine.root / "by-hand")
    assert not list(machine.project.glob(".git/**/worktrees"))
    assert {file.suffix for file in machine.state.glob("runs/*/*")} <= {".log", ".patch"}


@pytest.fixture
def git_crypt(setup):
    if "git-crypt" in setup and not shutil.which("git-crypt"):
        missing("git-crypt", "install it, as with `apt-get install git-crypt`")


async def test_a_file_that_git_will_not_hold_is_named_and_the_worktree_kept(machine, git, start):
    run = await start(editing("mkdir .GIT; echo work > .GIT/x; echo two >> a.txt"))
    with pytest.raises(RunFailed, match=r"git cannot read \.GIT/x\. The worktree is kept"):
        await approved(run)
    assert (machine.project / "a.txt").read_text() == "one\n"
    assert [file.read_text() for file in machine.state.glob("runs/*/*/.GIT/x")] == ["work\n"]


async def test_edits_to_different_lines_of_one_file_are_merged(machine, sh, start):
    sh(PLAIN + "seq 9 > a; chmod 600 a")
    run = await start(editing("sed -i s/1/theirs/ a"))
    await question(run)
    sh("sed -i s/9/mine/ a")

    await approved(run)

    assert sh("sed -n '1p;$p' a; stat -c %a a") == "theirs\nmine\n600\n"


@pytest.mark.parametrize("meanwhile", ["true", "echo mine >> a"])
async def test_revert_takes_all_back_or_nothing(machine, sh, start, meanwhile):
    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        await ctx.task(Shell("echo x >> a; rm -r d; mkdir n; echo n > n/n", cwd=worktree.path))
        await worktree.apply()
        await ctx.breakpoint("Go on?")
        await worktree.revert()

    sh(PLAIN + "echo uncommitted >> a")
    before = files(machine.project)
    await question(run := await start(process))
    sh(meanwhile)
    applied = files(machine.project)

    if meanwhile == "true":
        await approved(run)
        assert files(machine.project) == before and not (machine.project / "n").exists()
    else:
        with pytest.raises(
            RunFailed, match="still applied: these files have been changed since: a"
        ):
            await approved(run)
        assert files(machine.project) == applied


async def test_a_branch_outlives_the_run_and_has_nothing_private(machine, sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree(branch="work/x", copy=["secret"])
        nothing = await worktree.commit("Nothing")
        await ctx.task(
            Shell("git checkout -qb stray; git add -f secret; cp secret n", cwd=worktree.path)
        )
        return [nothing, await worktree.commit("Add n"), await worktree.commit("Again")]

    sh(PLAIN + "echo private >> a; echo p > untracked; echo s > secret; echo secret > .gitignore")
    before = files(machine.project), sh("git status --short --branch")

    nothing, commit, again = await (await start(process)).result()

    assert (nothing, f"{commit}\n", again) == (None, sh("git rev-parse work/x"), None)
    assert sh("git log --format='%an %s' --name-only main..work/x") == "Pat Add n\n\nn\n"
    assert (files(machine.project), sh("git status --short --branch")) == before
    with pytest.raises(RunFailed, match="The branch `work/x` exists"):
        await (await start(process)).result()
    assert sh("git rev-parse work/x") == f"{commit}\n"


async def test_a_commit_names_the_files_that_it_could_not_hold(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree(branch="b")
        await ctx.task(Shell("echo x | tee a lib/l.py", cwd=worktree.path))
        await worktree.commit("Both")

    sh(SUBMODULE)
    with pytest.raises(RunFailed, match=r"other repositories: lib/l\.py\. The worktree is kept"):
        await (await start(process)).result()


async def test_ignored_files_are_copied_and_set_up_and_never_enter_a_patch(machine, sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD~", setup="cat .env > ready", copy=["build/keep*"])
        listing = await ctx.task(
            Shell("cat a ready; ls -A . build; echo B=2 > .env", cwd=worktree.path)
        )
        return [listing.stdout.split(), await worktree.patch()]

    sh(PLAIN + "echo later > a; git commit -qam 2; mkdir build; touch build/keep build/other")
    sh("echo A=1 > .env; printf '.env\\nbuild\\n' > .gitignore")
    (machine.project / ".worktreeinclude").write_bytes(b"\xef\xbb\xbf.env\r\n.gitignore\r\n")

    listing, patch = await (await start(process)).result()

    assert " ".join(listing) == "a A=1 .: .env .git a build d e ready build: keep"
    assert patch == ""


@pytest.mark.parametrize(
    ("setup", "options", "cause"),
    [
        (PLAIN, {"setup": "echo no luck; exit 3", "branch": "b"}, "(?s)setup, .* 3.*no luck"),
        (PLAIN, {"base": "nowhere"}, "There is no commit `nowhere`"),
        (PLAIN, {"branch": "a..b"}, "does not take `a..b`"),
        (PLAIN, {"copy": ".env"}, "ctx.worktree has a bad argument"),
        (PLAIN + r"printf '\377\376a\0' > .worktreeinclude", {}, "is not UTF-8"),
        ("git init -q", {"branch": "b"}, "no commit to start from"),
        ("git init -q ..; echo project > ../.gitignore", {}, "ignores project/"),
    ],
)
async def test_one_that_cannot_be_made_says_why_and_leaves_nothing(
    machine, sh, start, setup, options, cause
):
    async def process(inputs, ctx):
        await ctx.worktree(**options)

    sh(setup)
    with pytest.raises(RunFailed, match=cause):
        await (await start(process)).result()
    assert not sh("find $CRECHE_HOME -name .git; git branch --list b")


async def test_a_slow_checkout_holds_up_no_other_worktree(machine, sh, start):
    async def process(inputs, ctx):
        await ctx.worktree()

    sh(f"mkdir slow; (cd slow; {PLAIN} echo 'a filter=slow' > .gitattributes)")
    sh(f"mkdir quick; (cd quick; {PLAIN})")
    gate = Gate(machine.root, "gate")
    sh(f"git -C slow config filter.slow.smudge {shlex.quote(gate.command)}")
    slow = await start(process, "slow")
    await gate.reached()

    await (await start(process, "quick")).result()

    await slow.cancel()
    assert not sh("find $CRECHE_HOME -name .git")


async def test_outside_a_repository_the_process_is_told_so(machine, start):
    async def process(inputs, ctx):
        try:
            await ctx.worktree()
        except TaskFailed as error:
            return str(error)

    run = await start(process)

    assert "needs a git repository" in await run.result()
    assert await cleanup_errors(run) == [None]


def test_it_outlives_a_restart(machine, git):
    flow = machine.process("""
        async def process(inputs, ctx):
            worktree = await ctx.worktree()
            await ctx.task(Agent("Edit", cwd=worktree.path))
            await worktree.apply()
    """)
    run = machine.json("start", flow, "--session", "s")
    [task] = machine.json("next", "--session", "s", "--wait", "60")["pendingEffects"]
    Path(task["cwd"], "a.txt").write_text("edited\n")
    machine.creche("shutdown")

    machine.json("post", task["effectId"], "--value", '"done"', "--session", "s")
    machine.creche("events", run["runId"], "--follow")

    assert (machine.project / "a.txt").read_text() == "edited\n"
    assert_removed(machine, git)


def test_best_of_applies_an_attempt_without_what_its_check_wrote(machine):
    machine.configure("""
        [agents.idle]
        type = "command"
        command = ["sh", "-c", "cat"]
        [agents.busy]
        type = "command"
        command = ["sh", "-c", "cat; echo new > made"]
    """)
    machine.write("kept", "as it was")
    machine.run("git", "init")
    inputs = [
        "-i",
        "goal=x",
        "-i",
        "check=test -d .git || { touch cache; echo x > kept; }",
        "-i",
        'agents:=["idle", "busy"]',
    ]
    run_id = machine.json("start", "best-of", *inputs)["runId"]
    [question] = machine.json("next", run_id, "--wait", "60")["pendingEffects"]
    assert "by busy" in question["prompt"] and "No other attempt" in question["prompt"]
    machine.json("approve", question["effectId"])
    assert machine.json("next", run_id, "--wait", "60")["status"] == "completed"
    assert sorted(file.name for file in machine.project.iterdir()) == [".git", "kept", "made"]
    assert (machine.project / "kept").read_text() == "as it was"
