"""Finds the secrets that a change adds to a repository, in any file's bytes or in its name.

A file that git-crypt encrypts needs no exception, since its blob holds no secret.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from creche.actors.system.secrets import HIDDEN, Secrets
from creche.actors.workspace.git import blobs, diffs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Versions
from creche.protocol.base.errors import TaskFailed
from creche.protocol.base.text import text_of_file
from creche.protocol.guard.strays import Stray
from creche.protocol.journal.changes import named

_MOST_BYTES = 64 * 2**20  # A larger file is not searched.
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\s+oid sha256:(\w{64})")
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ZERO_IN_WIDE_TEXT = re.compile(r"\0(?:(?=[^\0]\0)|(?<=\0[^\0]\0))")


class Leak(NamedTuple):
    """One place where a secret stands."""

    path: str
    line: int  # 0 if it is in the file's name.
    name: str
    value: str
    forms: tuple[str, ...]  # The texts in which the value is the secret, and no mere word.


async def added_by(git: Git, changed: Mapping[str, Versions]) -> list[Leak]:
    """The secrets that these files have more often than they had. `git` has their store."""
    secrets = git.context.secrets
    new_ids = {path: versions.new.id for path, versions in changed.items() if versions.new}
    new_names = [path for path in new_ids if not changed[path].old]
    found = []
    if secrets.find("\n".join(new_names)):
        found += [leak._replace(line=0) for p in new_names for leak in _leaks_in(p, p, secrets)]
    in_new = await _leaks_by_file(git, new_ids, secrets)
    old_ids = {path: old.id for path in in_new if (old := changed[path].old)}
    in_old = await _leaks_by_file(git, old_ids, secrets)
    for path, leaks in in_new.items():
        before = Counter(leak.value for leak in in_old.get(path, ()))
        more = Counter(leak.value for leak in leaks) - before
        found += [leak for leak in leaks if leak.value in more]
    return found


async def unless_in(git: Git, leaks: Sequence[Leak], *commits: str) -> list[Leak]:
    """The leaks whose secret none of these commits has, as one may have a key for its tests."""
    if not (leaks and commits):
        return list(leaks)
    lines = {form: set(filter(None, form.splitlines())) for leak in leaks for form in leak.forms}
    wanted = "\n".join(set().union(*lines.values())).encode(errors="replace")
    options = ("--text", "-h", "-o", "-F", "--no-color", "--no-line-number", "--no-column")
    output = await git("grep", *options, "-f", "-", *commits, stdin=wanted, check=False)
    known = set(output.text.splitlines())
    return [leak for leak in leaks if not any(lines[form] <= known for form in leak.forms)]


async def require_none(git: Git, commit: str, allowed: Sequence[str]) -> None:
    """Raises TaskFailed if a commit would bring a secret into the person's repository.

    Each of its ancestors that the repository lacks counts too. The files `allowed` do not.
    """
    secrets = git.context.secrets
    places = []
    listing = await git("log", "-z", "--format=%H %P%n%B", commit, "--not", "--all", "--")
    for entry in listing.text.split("\0")[:-1]:
        ids, _, message = entry.partition("\n")
        own, *parents = ids.split()
        changed = await diffs.entries(git, parents[0] if parents else await git.empty_tree(), own)
        leaks = await unless_in(git, await added_by(git, changed), *parents)
        strays = (stray for stray in as_strays(leaks, secrets) if stray.path not in allowed)
        places += [f"{stray.secret} in {stray.path}" for stray in strays]
        in_message = await unless_in(git, _leaks_in("", message, secrets), *parents)
        places += [f"{leak.name} in the message of {own:.12}" for leak in in_message]
    if places:
        raise TaskFailed(
            f"A secret would enter the repository: {named(list(dict.fromkeys(places)))}. Take it "
            "out, or with the person's word have the process name its file in `allow_secrets`."
        )


def as_strays(leaks: Iterable[Leak], secrets: Secrets) -> list[Stray]:
    """The leaks as they may be told: without their values, even in a file's name."""
    lines: dict[tuple[str, str], list[int]] = {}
    for leak in leaks:
        lines.setdefault((secrets.redact(leak.path), leak.name), []).append(leak.line)
    return [Stray("secret", path, name, tuple(each)) for (path, name), each in lines.items()]


def hidden(data: bytes, leaks: Iterable[Leak]) -> bytes | None:
    """A file's bytes with these secrets hidden. None if it is binary, or LFS has its content."""
    encoding = _UTF_16.get(data[:2], "utf-8")
    if "\0" in data.decode(encoding, errors="replace") or _LFS_POINTER.match(data):
        return None
    values = {form: leak.value for leak in leaks for form in leak.forms}
    for form in sorted(values, key=len, reverse=True):
        before, _, after = form.rpartition(values[form])
        data = data.replace(form.encode(encoding), f"{before}{HIDDEN}{after}".encode(encoding))
    return data


async def _leaks_by_file(git: Git, ids: dict[str, str], secrets: Secrets) -> dict[str, list[Leak]]:
    """Of these blobs by path, those that hold a secret."""

    def search(data: bytes) -> list[Leak]:
        return _leaks_in("", _text_of(_past_pointer(git, data)), secrets)

    by_id = {
        blob: await trio.to_thread.run_sync(search, data)
        async for blob, data in blobs.contents(git, ids.values(), most_bytes=_MOST_BYTES)
    }
    return {
        path: [leak._replace(path=path) for leak in by_id[blob]]
        for path, blob in ids.items()
        if by_id.get(blob)
    }


def _leaks_in(path: str, text: str, secrets: Secrets) -> list[Leak]:
    leaks = []
    for found in secrets.find(text):
        line = text.count("\n", 0, found.start) + 1
        value = text[found.start : found.end]
        leaks.append(Leak(path, line, found.name, value, secrets.forms_of(value)))
    return leaks


def _text_of(data: bytes) -> str:
    """Whatever can be read in a file. Without its zeros, wide text is as plain as any other."""
    return _ZERO_IN_WIDE_TEXT.sub("", text_of_file(data))


def _past_pointer(git: Git, data: bytes) -> bytes:
    """A blob's bytes, or if it is a pointer those of the file that LFS would push with it."""
    if git.store and (pointer := _LFS_POINTER.match(data)):
        oid = pointer[1].decode()
        for folder in (git.store.path, git.store.git_dir):
            file = Path(folder, "lfs/objects", oid[:2], oid[2:4], oid)
            if file.is_file() and file.stat().st_size <= _MOST_BYTES:
                return file.read_bytes()
    return data
