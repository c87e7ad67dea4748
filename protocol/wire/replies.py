"""What a supervisor sends to a client: the values that answer requests, and their frame."""

from typing import Any, Literal

from creche.protocol.base.errors import ErrorCode
from creche.protocol.base.record import Record
from creche.protocol.journal.changes import FileChange
from creche.protocol.journal.effects import Task
from creche.protocol.present.report.summary import RunReport
from creche.protocol.present.transcript import Entry
from creche.protocol.present.views import PendingEffect, RunSummary
from creche.protocol.present.waits import WaitReason


class RunChange(Record, frozen=True):
    """Where a run stands, now that it has changed."""

    run: RunSummary
    questions: tuple[PendingEffect, ...]
    waiting_for: tuple[str, ...]
    has_environment: bool = True  # A restart loses it.
    needs: tuple[WaitReason, ...] = ()  # What only a person can end, the most pressing first.


class TaskList(Record, frozen=True):
    """The work that a caller could do."""

    pending_effects: tuple[PendingEffect, ...] = ()  # Of the caller's own run.
    shared: tuple[PendingEffect, ...] = ()


class Assignment(Record, frozen=True):
    """A queued task that a worker has claimed."""

    effect_id: str
    request: Task
    lease_s: float  # The claim lapses unless it is renewed so often.
    needs_prices: bool = False  # Its run has a budget in dollars.


class Attachment(Record, frozen=True):
    """How to open a task's conversation, on the supervisor's machine."""

    effect_id: str
    agent: str
    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str | None]  # Changes to the caller's own. Null removes a variable.
    lock: str  # Whoever has the conversation open holds an `flock` on this file.
    is_held: bool  # The task is unfinished, and waits for `detach`.
    notice: str | None = None
    worktree: str | None = None  # It is left alone while a shared `flock` is held on this folder.


class TranscriptChunk(Record, frozen=True):
    entries: tuple[Entry, ...]
    offset: int  # Where the next chunk begins in the log,
    after: int  # and in the journal.


class LogChunk(Record, frozen=True):
    text: str
    offset: int  # Where the next chunk begins.


class DiffChunk(Record, frozen=True, omit_defaults=True):
    """The files come first, and then the patch. Bytes that are not UTF-8 survive as base64."""

    files: tuple[FileChange, ...] = ()
    patch: bytes = b""


class ColouredChunk(Record, frozen=True, omit_defaults=True):
    """The files come first, and then the lines of each, with its index among them."""

    files: tuple[FileChange, ...] = ()
    protected: tuple[str, ...] = ()  # The paths that a check of the run guards.
    index: int | None = None
    lines: tuple[tuple[str, str], ...] = ()  # "added", "removed", "hunk" or "", and the text.


class Reported(Record, frozen=True):
    report: RunReport
    markdown: str  # It fits a pull request's body, and so may leave out some of `report`.


class SupervisorStatus(Record, frozen=True):
    pid: int | None
    version: str
    home: str
    live_runs: int = 0
    store: str | None = None
    trouble: str | None = None  # Why it can start nothing.


class Problem(Record, frozen=True):
    code: ErrorCode
    message: str


class ReplyFrame(Record, frozen=True, omit_defaults=True):
    """A supervisor's frame. Any number of "item" come before a call's "result" or "error"."""

    id: int | None
    type: Literal["item", "result", "error"]
    value: Any = None
    error: Problem | None = None
