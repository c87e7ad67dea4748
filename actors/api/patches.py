"""Serves a change: as the bytes of its patch, or coloured and file by file."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import trio

from creche.actors.api.queries import Emit
from creche.actors.home import Home
from creche.actors.run.registry import RunRegistry
from creche.actors.store.actor import Journal
from creche.actors.workspace.git.redacted import readable
from creche.actors.workspace.workspaces import Workspaces
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, no_effect
from creche.protocol.base.text import shorten
from creche.protocol.guard.protected_paths import Protection
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import Changes
from creche.protocol.journal.effects import BreakpointRequest, ChangesRequest, ShellRequest

_PAGE_BYTES = 2**20
_PAGE_LINES = 2000
_LINE_CHARS = 10_000
_MOST_LINES = 100_000  # A page slows down beyond this. The files that follow are only named.
_REST = "`creche diff`"
# Git takes this line for a hunk of no file. So it quotes it, and writes `[hidden]` to no file.
_NOT_TO_APPLY = "@@ -0,0 +0,0 @@ Secrets are hidden in this diff. For `git apply`, use {}\n"
_MODE_LINES = ("old mode ", "new mode ", "new file mode ", "deleted file mode ")


@dataclass(frozen=True)
class Patches:
    """The handlers of `diff` and `colouredDiff`."""

    runs: RunRegistry
    journal: Journal
    workspaces: Workspaces
    home: Home

    async def diff(self, request: wire.Diff, emit: Emit) -> None:
        changes = await self._changes(request)
        if request.stat:
            await emit(wire.DiffChunk(changes.files))
            return
        path = self._path_of(changes)
        shown = readable(path)
        async with await trio.open_file(shown, "rb") as patch:
            await emit(wire.DiffChunk(changes.files))
            if shown != path:
                await emit(wire.DiffChunk(patch=os.fsencode(_NOT_TO_APPLY.format(path))))
            while data := await patch.read(_PAGE_BYTES):
                await emit(wire.DiffChunk(patch=data))

    async def coloured(self, request: wire.ColouredDiff, emit: Emit) -> None:
        changes = await self._changes(request)
        path = readable(self._path_of(changes))
        # It is opened at once, since the next reader of a live run's change replaces the file.
        with path.open(encoding="utf-8", errors="backslashreplace", newline="\n") as patch:
            events = await self.journal.events(request.run_id or ev.run_of(request.effect_id or ""))
            protected = await trio.to_thread.run_sync(_protected, changes, events)
            await emit(wire.ColouredChunk(changes.files, protected))
            chunks = _coloured(patch)
            while chunk := await trio.to_thread.run_sync(next, chunks, None):
                await emit(chunk)

    async def _changes(self, request: wire.Diff | wire.ColouredDiff) -> Changes:
        if (request.run_id is None) == (request.effect_id is None):
            raise CrecheError("Give either a `runId` or an `effectId`.")
        if request.run_id:
            run = await self.runs.state(request.run_id)
            root = await self.runs.state(run.root_id)
            return await self.workspaces.whole_change(root)
        effect_id = str(request.effect_id)
        match await self.journal.call(self.journal.store.events_about, effect_id):
            case [ev.EffectRequested(request=BreakpointRequest(changes=Changes() as changes)), *_]:
                return changes
            case [ev.EffectRequested(request=ChangesRequest()), *_, ev.EffectResolved(value=value)]:
                return msgspec.convert(value, Changes)
            case [*_, ev.EffectResolved() as landed] if landed.files:
                origin = landed.kept_from or effect_id
                patch = self.home.run_folder(ev.run_of(origin)) / f"{origin}.patch"
                return Changes(files=landed.files, patch_path=str(patch))
            case []:
                raise no_effect(effect_id)
        remedy = f"`creche diff {ev.run_of(effect_id)}` shows that of its run."
        raise CrecheError(f"{effect_id} carries no change. {remedy}", "not_found")

    def _path_of(self, changes: Changes) -> Path:
        path = Path(changes.patch_path).resolve()
        if not (path.is_relative_to(self.home.run_folder("").resolve()) and path.is_file()):
            where = "Ask the supervisor that made it."
            raise CrecheError(f"This supervisor has no patch {path}. {where}", "not_found")
        return path


def _protected(changes: Changes, events: Sequence[ev.Event]) -> tuple[str, ...]:
    """The changed paths that any check of the run protects. With no check, the usual ones."""
    guards = set()
    for event in events:
        if isinstance(event, ev.EffectRequested) and isinstance(event.request, ShellRequest):
            guard = event.request.guard
            if guard and guard.protect != []:
                patterns = tuple(guard.protect) if guard.protect else None
                folder = guard.since.folder if guard.since else ""
                guards.add((patterns, event.request.line, folder))
    protections = [Protection(*guard) for guard in guards]
    protections = protections or [Protection(patterns=None, command="", folder="")]
    return tuple(f.path for f in changes.files if any(p.covers(f.path) for p in protections))


def _coloured(patch: Iterable[str]) -> Iterator[wire.ColouredChunk]:
    from creche.protocol.present.page_elements import coloured  # Its parsers are slow to load.

    for index, numbered in itertools.groupby(_lines(patch), lambda pair: pair[0]):
        for page in _pages(line for _, line in numbered):
            yield wire.ColouredChunk(index=index, lines=tuple(coloured(page)))


def _pages(lines: Iterable[str]) -> Iterator[str]:
    """The lines, in texts that are each small enough for a frame."""
    page: list[str] = []
    size = 0
    for line in lines:
        page.append(line)
        size += len(line)
        if len(page) == _PAGE_LINES or size > _PAGE_BYTES:
            yield "".join(page)
            page = []
            size = 0
    yield "".join(page)


def _lines(patch: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The lines to show, each with its file's place in the list.

    A file's own lines have a prefix, so none can pose as a header.
    """
    index = -1
    header = None
    part = "header"
    count = 0
    for line in patch:
        if line.startswith("diff --git "):
            if line != header:  # A file that becomes a link has two sections.
                index += 1
            header = line
            part = "header"
        elif part == "left out":
            continue
        elif count >= _MOST_LINES:
            part = "left out"
            yield index, f"\\ The change is too long to show whole: see {_REST}.\n"
        elif line == "GIT binary patch\n":
            part = "left out"
            yield index, "\\ Binary content is not shown.\n"
        elif part == "hunk" or line.startswith("@@"):
            part = "hunk"
            count += 1
            yield index, shorten(line.removesuffix("\n"), _LINE_CHARS, _REST) + "\n"
        elif line.startswith(_MODE_LINES) and not line.endswith("file mode 100644\n"):
            yield index, f"\\ {line}"
