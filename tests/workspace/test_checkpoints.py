"""What has changed since a checkpoint is what is on disk, whatever git has been told."""

from pathlib import Path

import msgspec
import pytest

from creche import Changes, RunFailed, Shell
from tests.workspace.repositories import ODD_SETTINGS, PLAIN, SUBMODULE, files


@pytest.fixture
def changes_by(start):
    async def changes_by(script, folder=".", at=None, **options):
        async def process(inputs, ctx):
            before = await ctx.checkpoint(at=at)
            await ctx.task(Shell(["sh", "-ec", script], check=True))
            return await before.changes(**options)

        return msgspec.convert(await (await start(process, folder)).result(), Changes)

    return changes_by


def listed(changes):
    return {file.path: file.status for file in changes.files}


async def test_it_changes_no_file_index_branch_or_stash(machine, sh, changes_by):
    sh(PLAIN + "echo s > a; git stash -q; echo 1 > a; git add a; echo 2 > a; echo n > new; rm d/f")
    looks = "git stash list; git branch -av; git log --all --oneline; cksum .git/index .git/HEAD"
    before = files(machine.project), sh(looks)

    assert (await changes_by("true")).summary == "No file changed."

    assert (files(machine.project), sh(looks)) == before


async def test_every_kind_of_change_is_listed_and_the_patch_makes_it(machine, sh, changes_by):
    sh(PLAIN + "echo mine > untracked; echo 'build/' > .gitignore; cp -a . ../before")
    changes = await changes_by(
        r"echo more >> a; rm d/f; echo 1 > '说明 x.py'; printf '\0\377' > blob; rm e/f;"
        r"ln -s a e/f; chmod +x untracked; mkdir build; echo o > build/out;"
        r"echo q > 'q\"uote'; : > empty"
    )

    assert {f.path: (f.status, f.added, f.removed) for f in changes.files} == {
        "a": ("modified", 1, 0),
        "blob": ("added", 0, 0),
        "d/f": ("deleted", 0, 1),
        "e/f": ("modified", 1, 1),
        "empty": ("added", 0, 0),
        'q\\"uote': ("added", 1, 0),
        "untracked": ("modified", 0, 0),
        "说明 x.py": ("added", 1, 0),
    }
    assert "+++ b/说明 x.py" in changes.diff and "A binary file." in changes.diff
    assert changes.summary.startswith("8 files changed (+4 -2): a, blob, d/f,")
    sh(f"cd ../before; git apply {changes.patch_path}; rm -r ../project/build")
    assert files(machine.root / "before") == files(machine.project)


HIDING = {
    "commit": "echo x > a; git commit -qam work",
    "other branch": "git checkout -qb x; echo x > a; git commit -qam work",
    "rewritten history": "echo x > a; git commit -q --amend -am x; git reflog expire --expire=now "
    "--all; git gc -q --prune=now",
    "assume-unchanged": "git update-index --assume-unchanged a; echo x > a",
    "skip-worktree": "git update-index --skip-worktree a; echo x > a",
    "untrack and ignore": "git rm -q --cached a; echo a >> .git/info/exclude; echo x > a",
    "no index": "rm .git/index; echo x > a",
    "same size and time": "cp -p a ../t; echo x > a; touch -r ../t a",
    "binary attribute": "echo '* -diff' > ../attributes; git config core.attributesFile "
    "$PWD/../attributes; echo x > a",
    "replace": "echo x > a; git replace $(git rev-parse HEAD:a) $(git hash-object -w a)",
    "conflict": "git checkout -qb x; echo y > a; git add --renormalize a; git commit -qm y;"
    "git checkout -q main; echo z > a; git add --renormalize a; git commit -qm z;"
    "git merge x || echo x > a",
}


@pytest.mark.parametrize("settings", ["", ODD_SETTINGS], ids=["usual", "odd"])
@pytest.mark.parametrize("script", HIDING.values(), ids=HIDING)
async def test_nothing_done_to_git_hides_an_edit_or_changes_its_diff(
    sh, changes_by, script, settings
):
    sh(PLAIN + settings + "echo u > untracked")
    changes = await changes_by(script)
    assert changes.diff == (
        "diff --git a/a b/a\nindex 78981922613b..587be6b4c3f9 100644\n"
        "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n+x\n"
    )


async def test_an_attribute_does_not_pass_source_off_as_binary(sh, changes_by):
    sh(PLAIN)
    assert (
        "\n+x\n"
        in (await changes_by("echo '* -diff' > .gitattributes; git add .; echo x > a")).diff
    )


async def test_files_that_a_sparse_checkout_hides_are_deleted(sh, changes_by):
    sh(PLAIN)
    assert listed(await changes_by("git sparse-checkout set d")) == {"e/f": "deleted"}


@pytest.mark.parametrize(
    ("setup", "script", "expected"),
    [
        (
            SUBMODULE,
            "echo x > lib/l.py; echo n > lib/n",
            {"lib/l.py": "modified", "lib/n": "added"},
        ),
        (
            SUBMODULE + "git submodule -q deinit lib",
            "echo n > lib/n",
            {"lib": "deleted", "lib/n": "added"},
        ),
        (SUBMODULE, "rm -rf lib", {"lib": "deleted", "lib/l.py": "deleted"}),
        (PLAIN, "git init -q new; echo n > new/n", {"new/n": "added"}),
        (PLAIN + "git init -q old; echo o > old/o", "rm -rf old", {"old/": "deleted"}),
        (PLAIN, "mv d x; ln -s x d", {"d": "added", "d/f": "deleted", "x/f": "added"}),
        (PLAIN, "rm a; mkdir a; echo n > a/n", {"a": "deleted", "a/n": "added"}),
        (PLAIN, r"echo n > $(printf 'caf\351')", {"caf\\udce9": "added"}),
        (PLAIN + "git sparse-checkout set --sparse-index d", "echo x > d/f", {"d/f": "modified"}),
        ("git init -q --object-format=sha256; echo a > a; git add a", "rm a", {"a": "deleted"}),
    ],
)
async def test_changes_are_found_wherever_they_are(sh, changes_by, setup, script, expected):
    sh(setup)
    assert listed(await changes_by(script)) == expected


async def test_paths_are_from_the_top_unless_they_are_to_be_relative(sh, changes_by):
    sh(PLAIN)
    script = "echo x >> f; echo x >> ../a"
    assert list(listed(await changes_by(script, "d"))) == ["a", "d/f"]
    relative = await changes_by(script, "d", relative=True)
    assert (list(listed(relative)), relative.diff[:18]) == (["f"], "diff --git a/f b/f")


async def test_a_checkpoint_of_a_commit_or_of_a_merge_base(sh, changes_by):
    sh(SUBMODULE + "git checkout -qb mine; echo m > mine; git add .; git commit -qm mine")
    sh("git checkout -q main; echo t > a; git commit -qam theirs; git checkout -q mine")
    assert listed(await changes_by("true", at="HEAD")) == {}
    assert listed(await changes_by("true", at="main")) == {"a": "modified", "mine": "added"}
    assert listed(await changes_by("true", at="main...")) == {"mine": "added"}
    with pytest.raises(RunFailed, match="There is no commit `--all`"):
        await changes_by("true", at="--all")


async def test_a_long_diff_gives_source_first_and_names_what_it_leaves_out(sh, changes_by):
    sh(PLAIN)
    script = "seq 150 > a.lock; seq 5000 > huge.py; seq 100 > z.py; seq 50 > y.py"
    changes = await changes_by(script, limit=1200)

    assert changes.omitted == ("huge.py", "a.lock")
    assert len(changes.files) == 4 and len(changes.diff) < 1600
    head, _, shown = changes.diff.partition("\n\n")
    assert changes.patch_path in head and "added huge.py (+5000 -0)\nadded a.lock" in head
    assert "+++ b/y.py" in shown and "+++ b/z.py" in shown
    assert "+5000\n" in Path(changes.patch_path).read_text()


@pytest.mark.parametrize("setup", ["true", "git init -q ..; echo project > ../.gitignore"])
async def test_there_is_none_outside_git_or_in_a_folder_that_git_ignores(sh, start, setup):
    async def process(inputs, ctx):
        return await ctx.checkpoint() is None

    sh(setup)
    assert await (await start(process)).result() is True


async def test_creches_own_folder_is_no_part_of_a_repository_that_holds_it(sh, changes_by):
    sh("git init -q ..")
    assert listed(await changes_by("echo n > n")) == {"project/n": "added"}


def test_it_goes_with_prune(machine, sh):
    sh(SUBMODULE + "echo u | tee untracked lib/untracked")
    machine.json("run", machine.process("async def process(i, ctx):\n    await ctx.checkpoint()"))
    assert len(list(machine.state.glob("records/*/git/*/objects"))) == 2

    machine.json("prune", "--older-than", "0s")

    assert not list(machine.state.glob("r*/*"))


def test_a_git_command_has_a_deadline(machine, sh):
    machine.configure("[timeouts]\ngit = 1")
    sh(PLAIN + 'mkfifo ../never; git config filter.slow.smudge "cat $PWD/../never"')
    sh("echo 'a filter=slow' > .gitattributes")
    ended = machine.creche(
        "run", machine.process("async def process(i, ctx):\n    await ctx.worktree()")
    )
    said = ended.stdout + ended.stderr
    assert "`git read-tree` took more than 1 s" in said and "timeouts.git" in said
    [run] = machine.json("runs")
    assert run["status"] == "paused"


def test_a_runs_whole_change_ends_with_the_run(machine, sh):
    sh(PLAIN + "echo mine >> a")
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Shell("echo theirs >> a; git commit -qam work"))
    """)
    run_id = machine.json("run", flow)["runId"]
    sh("echo later > d/f")

    sh(f"creche diff {run_id} | git apply -R")

    assert sh("cat a d/f") == "a\nmine\nlater\n"
