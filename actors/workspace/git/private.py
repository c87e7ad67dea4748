"""Makes a private repository, for a worktree or a guard's copy.

It begins with the refs, hooks and settings of the checkout that it stands for, and borrows its
objects. Whatever git then does in it, such as `stash pop`, `branch -D` or `gc`, stays in it.

Its files are written directly, as `gitrepository-layout(5)` describes them. `git clone` would be
slower, and fails on a source that is shallow, sparse and partial at once.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from creche.actors.system.git import exclusions
from creche.actors.workspace.git.client import FIRST_CONFIG, Git, Repository
from creche.actors.workspace.git.store import quoted

_NO_PUSH = "/This copy of the project may not push to/"  # Git's error shows it.
_EXTENSIONS = ("objectformat", "partialclone")  # Git reads these from no included file.


class Setting(NamedTuple):
    """One line of the source's config."""

    scope: str
    file: str
    key: str
    value: str


async def make(
    git: Git,
    source: Repository,
    top: Path,
    *,
    head: str,
    refs: Mapping[str, str] = {},
    may_push: bool = False,
) -> None:
    """Give the folder `top` a `.git` with no index. `head` is a commit, or the ref of a branch.

    `refs` has commits by ref, besides those of the source.
    """
    there = git.at(source.top, GIT_DIR=source.own_dir, GIT_WORK_TREE=source.top)
    settings = await settings_of(there)
    fields = "--format=%(objectname) %(refname) %(symref)"
    listed = await there("for-each-ref", fields, "refs/heads", "refs/tags", "refs/remotes")
    store = git.store_of(source.git_dir)
    store.create()
    if storages := [setting.value for setting in settings if setting.key == "lfs.storage"]:
        store.borrow_large_files(storages[-1])

    folder = top / ".git"
    for name in ("refs/heads", "refs/tags", "hooks", "info"):
        (folder / name).mkdir(parents=True)
    _copy_files(source, folder, _outside_hooks(settings, source))
    copy_keys(source.common_dir, top)
    _write_refs(folder, listed.line, refs)
    _write(folder / "HEAD", f"ref: {head}" if head.startswith("refs/") else head)
    _write(folder / FIRST_CONFIG, *_config(settings, source, top, may_push))
    reset_config(top)
    _write(folder / "objects/info/alternates", *store.object_dirs)  # This marks it as whole.


def reset_config(top: Path) -> None:
    """Take back whatever has been set in the repository at `top` since it was made."""
    draft = shutil.copyfile(top / ".git" / FIRST_CONFIG, top / ".git/config.draft")
    draft.replace(top / ".git/config")


def copy_index(own_dir: str, top: Path) -> None:
    """Give the repository at `top` the index of another, in however many files that is."""
    for pattern in ("index", "sharedindex.*"):
        for file in Path(own_dir).glob(pattern):
            shutil.copy2(file, top / ".git")


def copy_keys(git_dir: str, top: Path) -> None:
    """Give the repository at `top` those of another's git-crypt keys that it lacks."""
    keys = top / ".git/git-crypt/keys"
    for key in Path(git_dir, "git-crypt/keys").glob("*"):
        if not (keys / key.name).exists():
            keys.mkdir(parents=True, exist_ok=True)
            shutil.copy(key, keys)


async def settings_of(git: Git) -> list[Setting]:
    """Git's config in order, without what Creche sets for its own commands."""
    items = (await git("config", "--list", "-z", "--show-scope", "--show-origin")).items
    settings = []
    for scope, origin, line in zip(items[::3], items[1::3], items[2::3], strict=True):
        key, _, value = line.partition("\n")
        if scope != "command":
            settings.append(Setting(scope, origin.removeprefix("file:"), key, value))
    return settings


def _config(
    settings: list[Setting], source: Repository, top: Path, may_push: bool
) -> Iterator[str]:
    """The source's settings are included, not copied, since they may hold a token."""
    values = {setting.key: setting.value for setting in settings}
    extensions = [name for name in _EXTENSIONS if f"extensions.{name}" in values]
    if not may_push:
        yield from _against_pushes(settings)
    yield "[include]"
    for file in _own_files(settings):
        yield f"\tpath = {quoted(os.path.join(source.top, file))}"
    yield "[core]"
    yield f"\trepositoryformatversion = {1 if extensions else 0}"
    yield "\tbare = false"
    yield "\tfsmonitor = false"
    if "core.worktree" in values:
        yield "\tworktree = .."
    if _outside_hooks(settings, source):
        yield f"\thooksPath = {quoted(f'{top}/.git/hooks')}"
    yield "[lfs]\n\tstorage = lfs"
    yield "[gc]\n\tauto = 0"
    yield "[maintenance]\n\tauto = false"
    for name in extensions:
        yield f"[extensions]\n\t{name} = {values[f'extensions.{name}']}"


def _own_files(settings: list[Setting]) -> Iterator[str]:
    """The config files that hold for the source, and would not hold in another folder."""
    previous = Setting("", "", "", "")
    for setting in settings:
        if setting.scope != previous.scope:
            if setting.scope in ("local", "worktree"):
                yield setting.file
        elif setting.file != previous.file and previous.key.startswith("includeif.gitdir"):
            yield setting.file
        previous = setting


def _against_pushes(settings: list[Setting]) -> Iterator[str]:
    """Rewrite each address for a push. Git takes the longest rule that fits, and then the first."""
    yield f'[url "{_NO_PUSH}"]'
    yield "\tpushInsteadOf ="
    for setting in settings:
        if setting.key.endswith(".pushinsteadof"):
            yield f"\tpushInsteadOf = {quoted(setting.value)}"
    # No such rule holds for a `pushurl`. But git tries those in order, and ends at one that fails.
    for setting in settings:
        if remote := re.fullmatch(r"remote\.(.+)\.pushurl", setting.key):
            yield f"[remote {quoted(remote[1])}]\n\tpushurl = {_NO_PUSH}"


def _outside_hooks(settings: list[Setting], source: Repository) -> str | None:
    """The folder that `core.hooksPath` names, unless each checkout has its own."""
    paths = [setting.value for setting in settings if setting.key == "core.hookspath"]
    if paths and paths[-1].startswith(("/", "~", "..")):
        return os.path.join(source.top, os.path.expanduser(paths[-1]))
    return None


def _copy_files(source: Repository, folder: Path, hooks: str | None) -> None:
    """Links are followed, so that nothing can be written through them."""
    shared = ("shallow", "info/exclude", "info/attributes")
    files = {name: Path(source.common_dir, name) for name in shared}
    files["info/sparse-checkout"] = Path(source.own_dir, "info/sparse-checkout")
    for hook in Path(hooks or f"{source.common_dir}/hooks").glob("*"):
        if hook.suffix != ".sample":
            files[f"hooks/{hook.name}"] = hook
    for name, file in files.items():
        if file.is_file():
            shutil.copy(file, folder / name)
    exclusions.drop_lent(folder)


def _write_refs(folder: Path, listed: str, more: Mapping[str, str]) -> None:
    commits = {}
    for line in filter(None, listed.split("\n")):
        commit, ref, target = line.split(" ")
        if target:
            _write(folder / ref, f"ref: {target}")
        else:
            commits[ref] = commit
    commits.update(more)
    _write(folder / "packed-refs", *(f"{commit} {ref}" for ref, commit in commits.items()))


def _write(file: Path, *lines: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
