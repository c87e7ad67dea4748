"""Weaves a dispatch's log and its events into one transcript."""

import codecs
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import trio

from creche.actors.adapter.interface import Agents
from creche.actors.api.queries import LOG_POLL_S, Emit, Queries
from creche.actors.home import Home
from creche.actors.run.published import Published
from creche.actors.store.actor import Journal
from creche.actors.system.output import NOTE, size_of
from creche.protocol import wire
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.base.text import shorten
from creche.protocol.journal import events as ev
from creche.protocol.present.transcript import RAW, Entry, account_of, joined, latest_action
from creche.protocol.present.tree import RunTree

# Gives None for a line that is not one of the agent's events.
Transcriber = Callable[[bytes], Sequence[Entry] | None]
_CHUNK_BYTES = 2**18
_LINE_BYTES = 2 * MAX_VALUE_BYTES
_RECENT_BYTES = 2**18  # In which to look for the latest action.
_PLAIN_CHARS = 4000  # Of a line that an agent's reader cannot make out.


@dataclass(frozen=True)
class Transcripts:
    """The handler of `transcript`, and of the latest actions in a `tree`."""

    queries: Queries
    published: Published
    journal: Journal
    agents: Agents
    home: Home

    async def stream(self, request: wire.Transcript, emit: Emit) -> None:
        effect_id, offset, after = request.effect_id, request.offset, request.after
        path = await self.queries.log_of(effect_id)

        async def read_to(end: int, adapter: str | None, is_over: bool) -> None:
            nonlocal offset
            while offset < end:
                place = (path, offset, end, self._transcriber(adapter), is_over)
                entries, reached = await trio.to_thread.run_sync(_read, *place)
                if reached == offset:
                    return
                offset = reached
                await emit(wire.TranscriptChunk(tuple(entries), offset, after))

        seen, events = None, list[ev.Event]()
        while True:
            grows, seq = self.queries.is_growing(effect_id), self._seq(effect_id)
            if seq is None or seq != seen:
                events = await self.journal.call(self.journal.store.events_about, effect_id)
            seen, placed = seq, _placed(events, size := size_of(path))
            if self._seq(effect_id) != seq:
                continue  # Some of that output may follow an event that we have not read.
            if later := [position for position, e in placed if e.seq == request.before]:
                grows, size = False, later[0]
                placed = [(position, e) for position, e in placed if e.seq < (request.before or 0)]
            if offset < 0:
                offset = await trio.to_thread.run_sync(_line_start, path, size + offset)
                begins = (position for position, e in placed if after and e.seq > after)
                offset = max(offset, next(begins, 0))
                after = max([after, *(e.seq for position, e in placed if position < offset)])
            adapter, has_begun = None, False
            for position, event in placed:
                if event.seq > after and (
                    account := account_of(
                        event, has_begun and getattr(event, "adapter", None) == adapter
                    )
                ):
                    is_at_work = isinstance(event, ev.MessageSent | ev.TaskAttached)
                    await read_to(position, adapter, is_over=not is_at_work)
                    await emit(wire.TranscriptChunk(tuple(account), offset, after := event.seq))
                if isinstance(event, ev.DispatchStarted):
                    adapter, has_begun = event.adapter, True
                has_begun &= (
                    not isinstance(event, ev.AttemptFailed) or event.error.kind == "interrupted"
                )
            await read_to(size, adapter, is_over=not grows)
            if not (request.follow and grows):
                return
            await trio.sleep(LOG_POLL_S)

    async def with_actions(self, tree: RunTree) -> RunTree:
        for node in tree.nodes:
            is_at_work = node.status in ("running", "waiting") and not node.result
            if node.kind == "agent" and node.effect_id and is_at_work:
                path, transcriber = self.home.log_of(node.effect_id), self._transcriber(node.by)
                if size := size_of(path):
                    node.action = await trio.to_thread.run_sync(_latest, path, size, transcriber)
        for child in tree.children.values():
            await self.with_actions(child)
        return tree

    def _seq(self, effect_id: str) -> int | None:
        run = self.published.live.get(ev.run_of(effect_id))
        return run.seq if run else None

    def _transcriber(self, name: str | None) -> Transcriber | None:
        adapter = self.agents.adapters.get(name or "")
        return adapter.transcribe if adapter and adapter.prints_events else None


def _placed(events: Sequence[ev.Event], size: int) -> list[tuple[int, ev.Event]]:
    """Each with its place in the log. One that names none comes just before the next that does."""
    placed = []
    for event in reversed(events):
        size = min(size, getattr(event, "log_offset", size))
        placed.append((size, event))
    return placed[::-1]


def _latest(path: Path, size: int, transcriber: Transcriber | None) -> str:
    start = _line_start(path, size - _RECENT_BYTES)
    return latest_action(_read(path, start, size, transcriber, is_over=False)[0])


def _line_start(path: Path, offset: int) -> int:
    """Of the first line that begins after `offset`."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.seek(offset) + len(file.readline(_LINE_BYTES)) if offset > 0 else 0
    return 0


def _read(
    path: Path, offset: int, end: int, transcriber: Transcriber | None, is_over: bool
) -> tuple[list[Entry], int]:
    """A chunk's entries, and where it ends. Unless the output `is_over`, a line may yet go on."""
    entries, enough = list[Entry](), min(end, offset + _CHUNK_BYTES)
    room = _LINE_BYTES if transcriber else _CHUNK_BYTES
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(offset)
        while offset < enough and (line := file.readline(min(end - offset, room))):
            is_whole = line.endswith(b"\n") or (is_over and offset + len(line) == end)
            if is_whole or (transcriber and len(line) == room):
                entries += _entries(line.rstrip(b"\r\n"), transcriber)
                offset += len(line)
                continue
            if not transcriber:
                text, used = codecs.utf_8_decode(line, "replace", False)
                entries += [Entry("plain", text, is_partial=True)] * bool(used)
                offset += used
            break
    return joined(entries), offset


def _entries(line: bytes, transcriber: Transcriber | None) -> Sequence[Entry]:
    if line.startswith(NOTE):
        return [Entry("problem", line.removeprefix(NOTE).decode(errors="replace"))]
    if not transcriber:
        return [Entry("plain", line.decode(errors="replace"))]
    if (entries := transcriber(line)) is not None:
        return [entry for entry in entries if entry.text]
    text = shorten(line.decode(errors="replace"), _PLAIN_CHARS, RAW)
    return [Entry("plain", text)] if text.strip() else []
