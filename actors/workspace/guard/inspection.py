"""Reads a change for what a check cannot show: edits to old tests, and tricks."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import trio

from creche.actors.workspace.git import blobs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Blob, Delta, Side
from creche.actors.workspace.guard import installs
from creche.actors.workspace.guard.edited_packages import edited_packages
from creche.protocol.guard.edited_tests.comparison import doubtful_steps, edited_tests
from creche.protocol.guard.evidence import ChangedTests, Trick
from creche.protocol.guard.old_code import with_new_tests
from creche.protocol.guard.protected_paths import DERIVED, Protection
from creche.protocol.guard.runner_mentions import may_hide_runner, names_runner
from creche.protocol.guard.source.edits import Edit, role_of
from creche.protocol.guard.tricks import overrides, special_case
from creche.protocol.guard.tricks.gathering import shortlist, tricks_in
from creche.protocol.guard.tricks.hollow import hollow_change
from creche.protocol.guard.tricks.special_case import Sighting
from creche.protocol.journal.changes import Snapshot

T = TypeVar("T")

_MOST_FILE_BYTES = 1_000_000


class Inspection(NamedTuple):
    """What reading a change has found."""

    edited: tuple[ChangedTests, ...] = ()
    tricks: tuple[Trick, ...] = ()
    names_runner: bool = False  # A line that it adds to an unprotected file names a test runner.
    may_hide_runner: bool = False  # An unprotected file that it changes may start one.


async def inspect(
    git: Git,
    since: Snapshot,
    deltas: Sequence[Delta],
    *,
    top: str,
    protection: Protection,
    env: Mapping[str, str],
) -> Inspection:
    """Read `deltas`, which are all that differs between `since` and the checkout at `top`."""
    secrets = dataclasses.replace(git.context, env=env).secrets
    texts = secrets.hide(await texts_of(git, deltas))  # Now, since what is quoted is cut short.
    edits = await _in_thread(lambda: list(_edits(deltas, texts, protection)))
    is_whole = len(edits) == len(deltas)
    tricks = [
        *await _special_cases(git, since, edits, protection),
        *await _overrides(git, since, edits, protection),
        *await _edited_packages(git, since, top=top, env=env),
    ]

    def read() -> Inspection:
        hollow = hollow_change(edits) if is_whole else ()
        return Inspection(
            edited=edited_tests(edits),
            tricks=shortlist([*tricks, *hollow, *doubtful_steps(edits), *tricks_in(edits)]),
            names_runner=names_runner(edits),
            may_hide_runner=may_hide_runner(edits),
        )

    return await _in_thread(read)


async def old_code_with_new_tests(git: Git, code: Sequence[Delta]) -> set[Side]:
    """The sides of a change to `code` that this would be the same as. If unsure, it is neither."""
    rust = [delta for delta in code if delta.path.endswith(".rs")]
    sides: set[Side] = {"old", "new"} if len(rust) == len(code) else {"old"}
    texts = await texts_of(git, rust)
    for delta in rust:
        old = texts.get(delta.old.id) if delta.old else ""
        new = texts.get(delta.new.id) if delta.new else ""
        if old is None or new is None:
            return set()
        merged = with_new_tests(delta.path, old.encode(), new.encode()).decode()
        if merged != old:
            sides.discard("old")
        if merged != new or not (delta.old and delta.new):
            sides.discard("new")
    return sides


async def texts_of(git: Git, deltas: Sequence[Delta]) -> dict[str, str]:
    """Both versions of each file, by id."""
    texts: dict[str, str] = {}
    for git_dir in {delta.git_dir for delta in deltas}:
        sides = (side for d in deltas if d.git_dir == git_dir for side in (d.old, d.new))
        ids = [blob.id for blob in sides if blob]
        texts |= await blobs.texts(git.objects_of(git_dir), ids, most_bytes=_MOST_FILE_BYTES)
    return texts


def _edits(
    deltas: Sequence[Delta], texts: Mapping[str, str], protection: Protection
) -> Iterator[Edit]:
    """A binary or huge file is left out. One that has only now become so counts as emptied."""

    def text_of(blob: Blob | None) -> str | None:
        return texts.get(blob.id) if blob else None

    for delta in deltas:
        old = text_of(delta.old)
        new = text_of(delta.new)
        is_readable = (old if delta.old else new) is not None
        if is_readable and DERIVED.isdisjoint(delta.path.split("/")):
            role = role_of(delta.path, protection)
            yield Edit.of(delta.path, role, old=old or "", new=new or "")


async def _special_cases(
    git: Git, since: Snapshot, edits: Sequence[Edit], protection: Protection
) -> list[Trick]:
    candidates = await _in_thread(lambda: special_case.candidates(edits))
    if not candidates:
        return []
    literals = special_case.spellings(candidates)
    hits = await _search(git, since, literals)
    is_test = functools.cache(protection.is_test)
    sightings = (
        Sighting(literals[hit.word], hit.path, hit.line, is_test(hit.path))
        for hit in hits
        if hit.word in literals
    )
    return await _in_thread(lambda: list(special_case.special_cases(candidates, edits, sightings)))


async def _overrides(
    git: Git, since: Snapshot, edits: Sequence[Edit], protection: Protection
) -> list[Trick]:
    candidates = await _in_thread(lambda: overrides.candidates(edits))
    hits = await _search(git, since, candidates) if candidates else []
    seen = {hit.word for hit in hits if role_of(hit.path, protection) == "test"}
    return [trick for words, trick in candidates.items() if words in seen]


async def _search(git: Git, since: Snapshot, words: Iterable[str]) -> list[blobs.Hit]:
    tree = since.trees[""]
    return await blobs.search(git.objects_of(tree.git_dir), tree.id, words)


async def _edited_packages(
    git: Git, since: Snapshot, *, top: str, env: Mapping[str, str]
) -> list[Trick]:
    if (taken_at := since.taken_at) is None:
        return []
    ignored = await git.at(top).ignored()
    sites = installs.site_packages(env, top)
    return await _in_thread(lambda: edited_packages(top, ignored, sites, since=taken_at))


async def _in_thread(work: Callable[[], T]) -> T:
    """Nothing here writes, so a check that is cancelled need not wait for it."""
    return await trio.to_thread.run_sync(work, abandon_on_cancel=True)
