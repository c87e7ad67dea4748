"""Git worktrees that belong to a run. Each action may be repeated after a crash."""

from pathlib import Path

import trio

from creche.actors.home import Home
from creche.actors.system.command import Command
from creche.actors.system.spawner import Site
from creche.protocol.effects import ShellRequest
from creche.protocol.errors import TaskFailed
from creche.protocol.events import run_of
from creche.protocol.limits import MAX_VALUE_BYTES
from creche.protocol.values import shorten

# $1 is the worktree, and the files beside it hold its state. Folders are read through a private
# index, so that nobody's staging area changes, and the person's hooks are not run on a copy.
_PRELUDE = """
set -eu
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
git() {
    command git -c core.hooksPath=/dev/null -c core.fsmonitor=false \\
        -c user.name=Creche -c user.email=creche@localhost "$@"
}
capture() {
    index=$(git rev-parse --git-path index)
    rm -f "$1.index" "$1.index.lock"
    if [ -f "$index" ]; then cp -p "$index" "$1.index"; fi
    (export GIT_INDEX_FILE="$1.index"; git add --all :/ >&2 && git write-tree)
}
keep_patch() {
    # Without its own `.git`, git would read some repository further up.
    [ -e "$1/.git" ] || { echo "$1 is no longer a worktree" >&2; exit 1; }
    tree=$(cd "$1" && capture "$1")
    git diff-tree -p --binary "$(cat "$1.base")" "$tree" > "$1.patch.new"
    mv "$1.patch.new" "$1.patch"
}
"""
_CREATE = """
git rev-parse --show-toplevel > /dev/null
tree=$(capture "$1")
head=$(git rev-parse --quiet --verify HEAD || true)
git commit-tree --no-gpg-sign ${head:+-p "$head"} -m "The workspace as it was" "$tree" > "$1.base"
rm -rf "$1"
git worktree add --quiet --force --detach "$1" "$(cat "$1.base")" >&2
folder=$1/$(git rev-parse --show-prefix)
mkdir -p "$folder"
printf %s "${folder%/}"
"""
# `git apply --check` misses a file that stands where a folder must go, or the reverse, and the real
# thing then stops halfway. So the change is first rehearsed on an index of the workspace.
_APPLY = """
keep_patch "$1"
cd "$(git rev-parse --show-toplevel)"
since=$(cat "$1.applied" 2> /dev/null || cat "$1.base")
git diff-tree -p --binary "$since" "$tree" > "$1.change"
[ -s "$1.change" ] || exit 0
if ! { [ -e "$1.applying" ] && git apply --reverse --check "$1.change" 2> /dev/null; }; then
    git apply --check --whitespace=nowarn "$1.change"
    capture "$1" > /dev/null
    (
        export GIT_INDEX_FILE="$1.index"
        git diff-tree -r -z --name-only --diff-filter=A "$since" "$tree" |
            xargs -0 -r git --literal-pathspecs ls-files -z --others -- |
            git update-index --add -z --stdin
        git apply --cached --whitespace=nowarn "$1.change"
    )
    : > "$1.applying"
    git apply --whitespace=nowarn "$1.change"
fi
echo "$tree" > "$1.applying"
mv "$1.applying" "$1.applied"
"""
_REMOVE = """
if [ -e "$1/.git" ]; then keep_patch "$1"; fi
rm -rf "$1"
git worktree remove --force --force "$1" 2> /dev/null || true  # It may never have been added.
rm -f "$1.index" "$1.base" "$1.change" "$1.applying" "$1.applied"
"""


class Worktrees:
    """Its methods raise TaskFailed."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._one_at_a_time = trio.Lock()  # Git trips over a worktree that is half made.

    async def create(self, worktree: str, site: Site) -> str:
        self._path(worktree).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return await self._git(_CREATE, worktree, site, "A worktree needs a git repository.")

    async def patch(self, worktree: str, site: Site) -> str:
        await self._git('keep_patch "$1"', worktree, site, "Cannot read the worktree.")
        with self._path(worktree).with_suffix(".patch").open("rb") as file:
            return shorten(
                file.read(MAX_VALUE_BYTES).decode(errors="replace"), MAX_VALUE_BYTES // 8
            )

    async def apply(self, worktree: str, site: Site) -> None:
        kept = self._path(worktree).with_suffix(".patch")
        problem = f"The patch does not apply, so no file was changed. It is kept as {kept}."
        with trio.CancelScope(shield=True):  # Half a patch would be worse than all of it.
            await self._git(_APPLY, worktree, site, problem)

    async def remove(self, worktree: str, site: Site) -> None:
        await self._git(_REMOVE, worktree, site, f"Cannot remove {self._path(worktree)}.")

    def _path(self, worktree: str) -> Path:
        return self._home.run_folder(run_of(worktree)) / worktree

    async def _git(self, script: str, worktree: str, site: Site, problem: str) -> str:
        argv = ["/bin/sh", "-c", _PRELUDE + script, "sh", str(self._path(worktree))]
        async with self._one_at_a_time:
            result = await Command(ShellRequest(argv), site).run()
        if not result.ok:
            raise TaskFailed(f"{problem} Git said: {shorten(result.stderr.strip(), 2000)}")
        return result.stdout
