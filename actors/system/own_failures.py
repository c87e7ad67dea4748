"""Tells the machine's failures from those of the work, for Creche's own use of files and of git.

A process can catch a TaskFailed, and may pay an agent to mend it. So only what is known to be the
fault of the work or the request is listed here, and everything else is an OwnFailure.
"""

import contextlib
import errno
import os
import re
from collections.abc import Iterator

from creche.protocol.base.errors import DiskFull, OwnFailure, PassingFailure

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
# What the names, kinds and permissions of a project's files can cause.
_OF_THE_FILES = (
    None,  # `shutil` has refused a file, such as a named pipe.
    errno.EACCES,
    errno.EEXIST,
    errno.EILSEQ,
    errno.EINVAL,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOEXEC,
    errno.ENOTDIR,
    errno.ENOTEMPTY,
    errno.ENXIO,
    errno.EPERM,
)
_GIT_REFUSALS = (
    # There is no repository to use.
    "not a git repository|must be run in a work tree|dubious ownership|invalid gitfile",
    r"cannot use bare repository|cannot chdir to|bad config line \d+ in file \.git/config",
    # A name stands for nothing.
    "bad (revision|object)|unknown revision|invalid (object name|revision range)",
    "not a valid (object|branch|ref)|needed a single revision|dereferences to|is ambiguous",
    "no upstream configured|no such branch|does not point to a branch|log for .* only has",
    "does not exist in|exists on disk, but not in|branch .* not found|not our ref",
    # A branch is not as the request needs it.
    "but expected|unable to resolve reference|already exists|exists; cannot create",
    "checked out at|used by worktree",
    # Git will not take a file or a path.
    "invalid path|beyond a symbolic link|is in submodule|outside repository|file name too long",
    "unable to (index file|add|process path)|does not have a commit checked out",
    r"adding files failed|open\(.*permission denied|cannot merge binary files",
    "does not apply|patch failed|BOM is (required|prohibited)|failed to encode|is not the same",
    "NUL byte in commit log",
    # A file or a folder of the checkout is read-only, or another user's.
    "(unable to (unlink|create (file|symlink))|cannot create directory at|git rm:|failed to stat)"
    " .*: (permission denied|operation not permitted)",
    "failed to remove .*: (permission denied|operation not permitted|directory not empty)",
    # The person has not told git who they are.
    "unable to auto-detect|empty ident name|no (email|name) was given",
)
_GIT_REFUSAL = re.compile("|".join(_GIT_REFUSALS), re.IGNORECASE)
_GIT_COMPLAINT = re.compile(r"^(?:fatal:|error:|warning: failed to remove) .*", re.MULTILINE)
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.EIO)


def own_failure_of(error: OSError) -> OwnFailure | None:
    """The machine's failure that an error stands for. None if the project's files caused it."""
    if error.errno in _OF_THE_FILES:
        return None
    problem = f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror)
    return DiskFull(problem) if error.errno in NO_ROOM else PassingFailure(problem)


@contextlib.contextmanager
def raising_own_failures() -> Iterator[None]:
    """Raise an OwnFailure in place of an OSError of the block, if the machine is at fault."""
    try:
        yield
    except OSError as error:
        raise own_failure_of(error) or error from None


def is_out_of_room(stderr: str) -> bool:
    """Whether git says that a disk or a quota is full."""
    return "Out of diskspace" in stderr or _ends_a_line(stderr, NO_ROOM)


def is_gits_answer(exit_code: int, stderr: str, may_say_no: bool) -> bool:
    """Whether git has done what it was asked, or has refused for a fault in the request.

    `may_say_no` is for a command that answers by its exit code, as `check-ignore` does.
    """
    if exit_code < 0 or _ends_a_line(stderr, (*NO_ROOM, *_SHORTAGES)):
        return False  # Even with 0, since git only warns of a folder that it could not open.
    if exit_code == 0:
        return True
    if complaints := _GIT_COMPLAINT.findall(stderr):
        return all(map(_GIT_REFUSAL.search, complaints))
    return may_say_no and (exit_code == 1 or (exit_code < 128 and not stderr))


def _ends_a_line(stderr: str, codes: tuple[int, ...]) -> bool:
    causes = tuple(f": {os.strerror(code)}" for code in codes)
    return any(line.endswith(causes) for line in stderr.splitlines())
