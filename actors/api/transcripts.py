"""Weaves a dispatch's log and its events into one transcript."""

import codecs
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import trio

from creche.actors.adapter.interface import Agents
from creche.actors.api.queries import LOG_POLL_S, Emit, Queries
from creche.actors.home import Home
from creche.actors.run.published import Published
from creche.actors.store.actor import Journal
from creche.actors.system.log_files import NOTE, gap_in_words, part_at, size_of
from creche.actors.system.secrets import Secrets
from creche.protocol import wire
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.base.text import shorten
from creche.protocol.journal import events as ev
from creche.protocol.present.transcript import (
    RAW,
    Entry,
    event_entry,
    joined,
    latest_action,
    launch_entry,
)
from creche.protocol.present.tree import RunTree

# Gives None for a line that is not one of the agent's events.
Transcriber = Callable[[bytes], Sequence[Entry] | None]
_CHUNK_BYTES = 2**18
_LINE_BYTES = 2 * MAX_VALUE_BYTES
_RECENT_BYTES = 2**18  # In which to look for the latest action.
_PLAIN_CHARS = 4000  # Of a line that an agent's reader cannot make out.


class _Placed(NamedTuple):
    """An event, with the byte of the log at which it happened."""

    offset: int
    event: ev.Event


@dataclass
class _Cursor:
    """How far a transcript has been sent, in its log and in its events."""

    path: Path
    offset: int  # At first it may be negative, and then counts from the log's end.
    after: int  # The number of the last event that is told or passed over.
    emit: Emit

    async def seek_from_end(self, size: int, placed: Sequence[_Placed]) -> None:
        """Makes a negative offset a real one. It is no earlier than the first event to be told."""
        self.offset = await trio.to_thread.run_sync(_line_start, self.path, size + self.offset)
        if self.after:
            first_untold = next((p.offset for p in placed if p.event.seq > self.after), 0)
            self.offset = max(self.offset, first_untold)
        passed = (p.event.seq for p in placed if p.offset < self.offset)
        self.after = max([self.after, *passed])

    async def send_output(self, end: int, transcriber: Transcriber | None, is_over: bool) -> None:
        while self.offset < end:
            read = partial(_read, self.path, self.offset, end, transcriber, is_over=is_over)
            entries, reached = await trio.to_thread.run_sync(read)
            if reached == self.offset:
                return
            self.offset = reached
            await self.emit(wire.TranscriptChunk(tuple(entries), self.offset, self.after))

    async def send_event(self, entry: Entry, seq: int) -> None:
        self.after = seq
        await self.emit(wire.TranscriptChunk((entry,), self.offset, self.after))


@dataclass(frozen=True)
class Transcripts:
    """The handler of `transcript`, and of the latest actions in a `tree`."""

    queries: Queries
    published: Published
    journal: Journal
    agents: Agents
    home: Home

    async def stream(self, request: wire.Transcript, emit: Emit) -> None:
        effect_id = request.effect_id
        path = await self.queries.log_of(effect_id)
        cursor = _Cursor(path, request.offset, request.after, emit)
        events: list[ev.Event] = []
        read_at_seq = None
        while True:
            grows = self.queries.is_growing(effect_id)
            seq = self._seq(effect_id)
            if seq is None or seq != read_at_seq:
                events = await self.journal.call(self.journal.store.events_about, effect_id)
                read_at_seq = seq
            size = size_of(path)
            if self._seq(effect_id) != seq:
                continue  # Some of that output may follow an event that we have not read.
            placed = _placed(events, size)
            if end := next((p for p in placed if p.event.seq == request.before), None):
                grows = False
                size = end.offset
                placed = [p for p in placed if p.event.seq < end.event.seq]
            if cursor.offset < 0:
                await cursor.seek_from_end(size, placed)
            await self._weave(cursor, placed, size, is_over=not grows)
            if not (request.follow and grows):
                return
            await trio.sleep(LOG_POLL_S)

    async def with_actions(self, tree: RunTree) -> RunTree:
        """Fills in the latest action of each agent that is at work, and gives the same tree."""
        for node in tree.nodes:
            is_at_work = node.status in ("running", "waiting") and not node.result
            if node.kind == "agent" and node.effect_id and is_at_work:
                path = self.home.log_of(node.effect_id)
                if size := size_of(path):
                    transcriber = self._transcriber(node.by)
                    node.action = await trio.to_thread.run_sync(_latest, path, size, transcriber)
        for child in tree.children.values():
            await self.with_actions(child)
        return tree

    async def _weave(
        self, cursor: _Cursor, placed: Sequence[_Placed], size: int, is_over: bool
    ) -> None:
        """Sends each event that is yet to be told after the output before it, and then the rest."""
        adapter = None  # Of the latest launch, whose output is being read.
        has_conversation = False  # That launch's agent could go on from where it is.
        for offset, event in placed:
            if event.seq > cursor.after:
                if isinstance(event, ev.DispatchStarted):
                    is_continued = has_conversation and event.adapter == adapter
                    entry: Entry | None = launch_entry(event, is_continued)
                else:
                    entry = event_entry(event, _request_in(placed))
                if entry:
                    is_at_work = isinstance(event, ev.MessageSent | ev.TaskAttached)
                    transcriber = self._transcriber(adapter)
                    await cursor.send_output(offset, transcriber, is_over=not is_at_work)
                    await cursor.send_event(entry, event.seq)
            if isinstance(event, ev.DispatchStarted):
                adapter = event.adapter
                has_conversation = True
            elif isinstance(event, ev.AttemptFailed) and event.error.kind != "interrupted":
                has_conversation = False
        await cursor.send_output(size, self._transcriber(adapter), is_over)

    def _seq(self, effect_id: str) -> int | None:
        run = self.published.live.get(ev.run_of(effect_id))
        return run.seq if run else None

    def _transcriber(self, name: str | None) -> Transcriber | None:
        adapter = self.agents.adapters.get(name or "")
        return adapter.transcribe if adapter and adapter.prints_events else None


def _placed(events: Sequence[ev.Event], size: int) -> list[_Placed]:
    """The events in their log. One that names no offset comes just before the next that does."""
    placed = []
    offset = size
    for event in reversed(events):
        if isinstance(event, ev.DispatchStarted | ev.MessageSent):
            offset = min(offset, event.log_offset)
        placed.append(_Placed(offset, event))
    return placed[::-1]


def _request_in(placed: Sequence[_Placed]) -> ev.EffectRequested:
    first = placed[0].event
    assert isinstance(first, ev.EffectRequested)
    return first


def _latest(path: Path, size: int, transcriber: Transcriber | None) -> str:
    start = _line_start(path, size - _RECENT_BYTES)
    entries, reached = _read(path, start, size, transcriber, is_over=False)
    if reached < size:  # It may go on in a new part of the log.
        entries += _read(path, reached, size, transcriber, is_over=False)[0]
    return latest_action(Secrets({}).redact(entries))  # The log has lost only the known ones.


def _line_start(path: Path, offset: int) -> int:
    """The offset of the first line that begins after `offset`."""
    if offset <= 0:
        return 0
    with contextlib.suppress(OSError), part_at(path, offset) as part:
        return offset if part.start > offset else offset + len(part.file.readline(_LINE_BYTES))
    return 0


def _read(
    path: Path, offset: int, end: int, transcriber: Transcriber | None, is_over: bool
) -> tuple[list[Entry], int]:
    """A chunk's entries, and where it ends. Unless the output `is_over`, a line may yet go on."""
    entries: list[Entry] = []
    enough = min(end, offset + _CHUNK_BYTES)
    room = _LINE_BYTES if transcriber else _CHUNK_BYTES
    with contextlib.suppress(OSError), part_at(path, offset) as part:
        if part.start > offset:
            reached = min(part.start, end)
            return [Entry("problem", gap_in_words(reached - offset))], reached
        if not part.is_last and part.end <= end:  # No line goes on in the next part.
            end = part.end
            is_over = True
        while offset < enough and (line := part.file.readline(min(end - offset, room))):
            is_whole = line.endswith(b"\n") or (is_over and offset + len(line) == end)
            if is_whole or (transcriber and len(line) == room):
                entries += _entries(line.rstrip(b"\r\n"), transcriber)
                offset += len(line)
                continue
            if not transcriber:  # Plain text is shown as it comes, in whole characters.
                text, used = codecs.utf_8_decode(line, "replace", False)
                if used:
                    entries.append(Entry("plain", text, is_partial=True))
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
