"""Runs git: within a deadline, and with none of the settings that would change what it reads."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import trio

from creche.actors.home import Home
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Exchange, Launch, talk
from creche.protocol.base.errors import TaskFailed

# Filters, line endings and ignore rules are left on, since they define what a repository holds.
_SETTINGS = (
    *("core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=false", "submodule.recurse=false"),
    # Each of these lets git take a changed file for unchanged.
    *("core.fsmonitor=false", "core.untrackedCache=false", "core.ignoreStat=false"),
    *("core.trustctime=true", "core.checkStat=default"),
    *("core.safecrlf=false", "core.splitIndex=false", "core.quotePath=false"),
    *("diff.suppressBlankEmpty=false", "diff.indentHeuristic=true", "core.bigFileThreshold=512m"),
)
_OPTIONS = [word for setting in _SETTINGS for word in ("-c", setting)]
_REPOSITORY = ("DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY", "NAMESPACE")
_READING = ("DIFF_OPTS", *(f"{k}_PATHSPECS" for k in ("LITERAL", "GLOB", "NOGLOB", "ICASE")))
_ENV: dict[str, str | None] = {
    **dict.fromkeys(f"GIT_{name}" for name in (*_REPOSITORY, *_READING)),
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LANGUAGE": "en",
}


class GitFailed(TaskFailed):
    """Git refused. The message has its own words."""


class Repository(NamedTuple):
    """One checkout."""

    top: str
    own_dir: str  # Has its index and its HEAD.
    git_dir: str  # Has the objects and branches, which its worktrees share.
    folder: str  # Where it was found from: a path from `top`, which ends in a slash unless empty.


class Reply(Exchange):
    """All that one git command printed."""

    def __init__(self, stdin: bytes) -> None:
        super().__init__()
        self.unsent.append(stdin)
        self.stdout = bytearray()

    def hear(self, stdout: bytes) -> None:
        self.stdout += stdout

    @property
    def line(self) -> str:
        return os.fsdecode(bytes(self.stdout)).removesuffix("\n")

    @property
    def items(self) -> list[str]:
        """Those of a command that was given `-z`."""
        return os.fsdecode(bytes(self.stdout)).split("\0")[:-1]

    @property
    def complaint(self) -> str:
        return self.stderr_tail.decode(errors="replace").strip()

    @property
    def ok(self) -> bool:
        return self.exit.code == 0


@dataclass(frozen=True)
class Git:
    """Git in the folder of `context`, on behalf of one run."""

    context: ExecContext
    home: Home
    run_id: str
    deadline_s: float
    locks: WeakValueDictionary[str, trio.Lock]  # By `git_dir`. All runs share them.
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def records(self) -> Path:
        return self.home.records_folder(self.run_id)

    def at(self, folder: str | os.PathLike[str], **env: str) -> "Git":
        return replace(self, context=replace(self.context, cwd=os.fspath(folder)), env=env)

    def objects_of(self, git_dir: str) -> "Git":
        """For commands that need no checkout. A submodule's settings may name one that is gone."""
        return self.at("/", GIT_DIR=git_dir, GIT_WORK_TREE=git_dir)

    def lock(self, git_dir: str) -> trio.Lock:
        """Held while worktrees are added or removed, and while files are read or replaced."""
        return self.locks.setdefault(git_dir, trio.Lock())

    async def __call__(self, *arguments: str, stdin: bytes = b"", check: bool = True) -> Reply:
        """Raises TaskFailed if git cannot run or takes too long, and with `check` if it fails."""
        verb = next(word for word in arguments if not (word.startswith("-") or "=" in word))
        launch, reply = Launch(["git", *_OPTIONS, *arguments], {**_ENV, **self.env}), Reply(stdin)
        try:
            with trio.fail_after(self.deadline_s):
                await talk(self.context, launch, reply)
        except OSError as error:
            raise GitFailed(f"Cannot run git: {error.filename}: {error.strerror}.") from None
        except trio.TooSlowError:
            raise TaskFailed(
                f"`git {verb}` took more than {self.deadline_s:g} s in {self.context.cwd}. "
                "Look for a filter that hangs, or raise `timeouts.git` in config.toml."
            ) from None
        if check and not reply.ok:
            raise GitFailed(f"`git {verb}` failed in {self.context.cwd}: {reply.complaint}")
        return reply

    async def repository(self) -> Repository:
        """The checkout that holds this folder. Raises GitFailed if there is none."""
        places = ("--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-prefix")
        lines = (await self("rev-parse", *places)).line.split("\n")
        if len(lines) != len(places):
            raise GitFailed(f"The path {self.context.cwd!r} has a line break. Rename the folder.")
        top, own_dir, git_dir, folder = lines
        return Repository(
            top, own_dir, os.path.realpath(os.path.join(self.context.cwd, git_dir)), folder
        )

    async def resolve(self, name: str) -> str | None:
        """The id of an object, if there is one of that name."""
        reply = await self("rev-parse", "-q", "--verify", "--end-of-options", name, check=False)
        return reply.line if reply.ok else None

    async def empty_tree(self) -> str:
        return (await self("mktree")).line


def nul_terminated(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))


def may_be_in_git(folder: str) -> bool:
    """Spares a run outside git the cost of asking."""
    parent = os.path.dirname(folder)
    return os.path.lexists(f"{folder}/.git") or (parent != folder and may_be_in_git(parent))
