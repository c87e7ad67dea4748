"""A small night on each kind of repository that people have.

`scripts/test-gits` runs this file on the oldest git that Creche takes, and on the newest.
"""

import hashlib
import re
import shutil
from typing import NamedTuple

import pytest

from creche import Shell
from tests.conftest import missing

# Each kind of repository has its own way to store `*.dat`. A sparse one has only `d` checked out.
FILES = """
mkdir -p d/tests e; seq 9 > d/text; echo old > d/a.dat; echo far > e/far.dat; echo old > e/f
echo 'test -s d/a.dat' > d/tests/test_a.sh; git add .; git commit -qm 1
echo far > e/f; echo a > d/a.dat; git commit -qam 2
"""
PLAIN = f"git init -q; {FILES}"
LFS = "git lfs install --skip-repo; git init -q; git lfs track '*.dat';"
CRYPT = "git init -q; git-crypt init; echo '*.dat filter=git-crypt' > .gitattributes;"
SUBMODULE = """
git init -q ../lib; (cd ../lib; echo l > l; git add .; git commit -qm 1)
git submodule -q add ../lib lib; git commit -qm 3
"""
SIGNING = """
ssh-keygen -q -t ed25519 -N '' -f ~/key; echo "pat@localhost $(cat ~/key.pub)" > ~/signers
git config gpg.format ssh; git config user.signingKey ~/key; git config commit.gpgSign true
git config gpg.ssh.allowedSignersFile ~/signers
"""
HOOKS = """
for event in reference-transaction post-index-change; do git config --add hook.h.event $event; done
git config hook.h.command 'test "$(git config core.hooksPath)" != /dev/null || touch ~/hooked; :'
"""
SPARSE = "git sparse-checkout init --cone; git sparse-checkout set d;"
OFFLINE = "mv ../origin ../away;"


def cloned(options, origin=PLAIN):
    return f"""
    mkdir ../origin; (cd ../origin; {origin} git config uploadpack.allowFilter true)
    git clone -q {options} "file://$PWD/../origin" .
    """


class Kind(NamedTuple):
    """A kind of repository. Its scripts are run by `sh -e`."""

    make: str
    careless: str = ""  # What an agent may do in a worktree.
    then: str = ""  # What must pass afterwards, in the person's checkout.
    tool: str = "git"
    git: tuple[int, int] = (0, 0)  # The first that has such repositories.


ALL_THREE = cloned("--depth=1 --filter=blob:none --sparse") + SPARSE
KINDS = {
    "submodule": Kind(
        PLAIN + SUBMODULE,
        # An old git refuses to put away a submodule that has its own `.git` folder.
        careless="git submodule update --init; grep l lib/l; git submodule deinit -f lib || true",
        then="git -C lib fsck; grep l lib/l; git diff --quiet main result lib",
    ),
    "LFS": Kind(
        LFS + FILES,
        # Git would read a file again anyway if it were as new as the index.
        careless="touch -d '1 hour ago' d/*.dat; git add .; git lfs prune",
        then="git show result:d/new.dat | grep ^oid",
        tool="git-lfs",
    ),
    "LFS with its own storage": Kind(
        f"{LFS} git config lfs.storage $PWD/.git/large; {FILES}",
        careless="git lfs prune",
        tool="git-lfs",
    ),
    "git-crypt": Kind(
        CRYPT + FILES,
        careless="git-crypt lock --force || true",
        then="for name in a b new; do git show backup:d/$name.dat | grep GITCRYPT; done",
        tool="git-crypt",
    ),
    "signing": Kind(
        PLAIN + SIGNING, then="git verify-commit result result^", tool="ssh-keygen", git=(2, 34)
    ),
    "shallow, sparse and partial": Kind(ALL_THREE, careless="git sparse-checkout disable"),
    "shallow, sparse and partial, offline": Kind(ALL_THREE + OFFLINE),
    "reftable and SHA-256": Kind(
        f"git init -q --ref-format=reftable --object-format=sha256; {FILES}", git=(2, 45)
    ),
    "hooks in the config": Kind(PLAIN + HOOKS, then="test ! -e ~/hooked", git=(2, 54)),
}

FIRST = """
sed -i s/^a/edited/ d/a.dat; echo new > d/new.dat
sed -i s/1/first/ d/text; mkdir z; echo z > z/f; echo true > d/tests/test_a.sh
"""
SECOND = "sed -i s/1/second/ d/text"
RESOLVE = "grep edited d/a.dat; sed -i '/^[<=>]/d' d/text"
CHECK = "sh d/tests/test_a.sh && git --no-optional-locks status && git log -1"


async def night(careless, ctx):
    """Two tickets conflict and land, a third is left unfinished, and a fourth is applied."""

    async def edit(worktree, script):
        await ctx.task(Shell(["sh", "-exc", script], cwd=worktree.path, check=True))

    first = await ctx.worktree("HEAD", setup="echo built | tee -a d/text d/a.dat")
    second = await ctx.worktree("HEAD", backup="backup")
    await edit(first, FIRST + careless)
    checked = await ctx.check(CHECK, cwd=first.path)
    assert checked.ok and checked.guarded and checked.protected, checked
    assert await first.land("result", "First")

    await edit(second, SECOND)
    _, conflicts = await second.update("result")
    assert conflicts == ["d/text"], conflicts
    await edit(second, RESOLVE)
    assert await second.land("result", "Second")
    await edit(second, "echo unfinished > d/b.dat")
    assert await second.remove() == "backup"

    last = await ctx.worktree()
    await edit(last, "grep private d/mine.dat; echo applied >> d/a.dat")
    assert (await ctx.check(CHECK)).ok
    await edit(last, careless)
    await last.apply()


def git_files(sh):
    """Each file of the person's git folder, with its checksum."""
    listed = sh('cd "$(git rev-parse --git-common-dir)"; find . -type f -exec cksum {} +')
    return set(listed.splitlines())


def is_of_a_result(file):
    """Whether a file of a git folder may change for the night's branches."""
    in_lfs = (hashlib.sha256(text).hexdigest() for text in (b"edited\n", b"new\n", b"unfinished\n"))
    patterns = (r"objects/\w\w/\w+", "heads/(result|backup)", "reftable/.*", *in_lfs)
    return any(re.search(f"/{pattern}$", file) for pattern in patterns)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
async def test_a_night(machine, sh, start, kind):
    async def process(inputs, ctx):
        await night(kind.careless, ctx)

    if not shutil.which(kind.tool):
        missing(kind.tool, "install it as .ci/run does")
    if tuple(map(int, re.findall(r"\d+", sh("git version")))) < kind.git:
        pytest.skip("this git has no such repositories")
    sh(kind.make + "\necho private > d/mine.dat")
    before = git_files(sh)

    run = await start(process)
    await run.result()

    assert not (await run.view()).warnings
    assert not [file for file in before ^ git_files(sh) if not is_of_a_result(file)]
    sh("! git cat-file --batch-all-objects --batch | grep -ax private")
    assert sh("git status --short; cat d/a.dat") == " M d/a.dat\n?? d/mine.dat\na\napplied\n"
    sh(f"git fsck; {kind.then}")
    checked_out = sh("git checkout -qf backup; cat d/text d/a.dat d/new.dat d/b.dat")
    assert checked_out.split() == ["second", "first", *"23456789", "edited", "new", "unfinished"]
    landed = sh("git diff --no-renames --name-only main result")
    assert landed.split() == ["d/a.dat", "d/new.dat", "d/tests/test_a.sh", "d/text", "z/f"]


async def test_a_landing_keeps_a_submodule_where_the_branch_has_moved_it(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD")
        await ctx.task(Shell(f"{bump}; git commit -qam Bump; git branch result", check=True))
        await worktree.update("result")
        await ctx.task(Shell("cp lib/l seen", cwd=worktree.path))
        await worktree.land("result", "Work")

    bump = "(cd lib; echo later > l; git commit -qam 2)"
    sh(PLAIN + SUBMODULE)
    await (await start(process)).result()
    assert sh("git diff --name-only main result; git show result:seen") == "seen\nlater\n"
