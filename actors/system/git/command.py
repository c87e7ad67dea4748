"""How git is run: its arguments, its environment, its deadline and its errors.

A person's config and `GIT_*` variables can point git at another repository, hide a change from it,
or alter what it prints. Each command is run without those. What defines a repository's content or
an author stays in force: filters, line endings, ignore rules, names and signing.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from creche.actors.system import own_failures
from creche.protocol.base.errors import DiskFull, OwnFailure, PassingFailure, TaskFailed

DEADLINE_S = 600.0

_SETTINGS = (
    # Nothing runs but the command itself.
    "core.hooksPath=/dev/null",
    "hook.post-index-change.enabled=false",  # The config can name hooks too. These are the events
    "hook.reference-transaction.enabled=false",  # that Creche's commands cause.
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    # No changed file is taken for unchanged.
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    # Any file can be stored, in an index that is one file.
    "core.safecrlf=false",
    "core.splitIndex=false",
    # What a journal or a record names is on the disk first, even if the power is cut.
    "core.fsync=objects,reference",
    "core.fsyncMethod=batch",
    # Paths, diffs and logs come out in one form.
    "core.quotePath=false",
    "core.bigFileThreshold=512m",
    "diff.suppressBlankEmpty=false",
    "diff.indentHeuristic=true",
    "grep.patternType=basic",
    "i18n.logOutputEncoding=UTF-8",
    "log.showSignature=false",
)
_OPTIONS = [word for setting in _SETTINGS for word in ("-c", setting)]
# These choose the repository.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
)
_REMOVED_VARIABLES = (
    *REPOSITORY_VARIABLES,
    # These change what a diff shows, or what a path means.
    "GIT_DIFF_OPTS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
)
_VARIABLES: dict[str, str | None] = {
    **dict.fromkeys(_REMOVED_VARIABLES),
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LANGUAGE": "en",  # Some of its messages are read.
}


class GitFailed(TaskFailed):
    """Git refused the request, or is not installed. Any other failure of it is an OwnFailure."""


class GitTimeout(PassingFailure):
    """Git was ended at its deadline."""

    pauses_s = (0,)


@dataclass(frozen=True)
class GitOutput:
    """What one command printed, and whether it succeeded."""

    ok: bool
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        """Stdout as prose, in which a byte that is not UTF-8 is replaced."""
        return self.stdout.decode(errors="replace")

    @property
    def line(self) -> str:
        """Stdout as a path or a name, without its last line break."""
        return os.fsdecode(self.stdout).removesuffix("\n")

    @property
    def items(self) -> list[str]:
        """The paths or fields of a command that was given `-z`."""
        return nul_separated(self.stdout)

    @property
    def error(self) -> str:
        return self.stderr.decode(errors="replace").strip()


@dataclass(frozen=True)
class GitCommand:
    """One run of git. `blocking.run` and `supervised.run` carry it out."""

    arguments: Sequence[str]
    cwd: str
    env: Mapping[str, str] = field(default_factory=dict)  # Set on purpose, as GIT_DIR may be.
    stdin: bytes = b""
    deadline_s: float = DEADLINE_S
    check: bool = True  # Whether a refusal raises GitFailed. An OwnFailure is always raised.

    @property
    def argv(self) -> list[str]:
        return ["git", *_OPTIONS, *self.arguments]

    @property
    def env_changes(self) -> dict[str, str | None]:
        """What to change in the caller's environment. None removes a variable."""
        return {**_VARIABLES, **self.env}

    def result(self, exit_code: int, stdout: bytes, stderr: bytes) -> GitOutput:
        """Git's answer. Raises an OwnFailure if it has given none."""
        output = GitOutput(exit_code == 0, stdout, stderr)
        ending = f"it exited with {exit_code}" if exit_code >= 0 else f"it got signal {-exit_code}"
        problem = f"`git {self._verb}` failed in {self.cwd}: {output.error or ending}"
        if own_failures.is_out_of_room(output.error):
            raise DiskFull(problem)
        if not own_failures.is_gits_answer(exit_code, output.error, may_say_no=not self.check):
            raise PassingFailure(problem)
        if self.check and not output.ok:
            raise GitFailed(problem)
        return output

    def not_started(self, error: OSError) -> GitFailed | OwnFailure:
        problem = f"Cannot run git: {error.filename}: {error.strerror}."
        return own_failures.own_failure_of(error) or GitFailed(problem)

    def timed_out(self) -> GitTimeout:
        return GitTimeout(f"`git {self._verb}` took more than {self.deadline_s:g} s in {self.cwd}.")

    @property
    def _verb(self) -> str:
        """The first argument that is neither an option nor a setting."""
        return next(word for word in self.arguments if not (word.startswith("-") or "=" in word))


def nul_terminated(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))


def nul_separated(data: bytes) -> list[str]:
    """The reverse of `nul_terminated`."""
    return os.fsdecode(data).split("\0")[:-1]
