"""What reading any agent's stream of JSON lines involves. There is no I/O here."""

import io
import re
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import msgspec

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.exchange import Exchange
from creche.hosts.agents.base.failures import TOO_LONG, Fault, cause_of, crash
from creche.protocol.cost import Cost
from creche.protocol.errors import Cause
from creche.protocol.events import Thread
from creche.protocol.limits import MAX_VALUE_BYTES
from creche.protocol.values import shorten

MAX_LINE_BYTES = 2 * MAX_VALUE_BYTES
_MAX_DENIALS = 100
MAX_OPEN_TOOLS = 1000
MAX_LABEL_CHARS = 200
_MAX_FIGURE = 10**15
# An id goes into the journal, and onto the command line of the thread's next job.
_CONVERSATION_ID = re.compile(r"[^\0-][^\0]{0,999}")
# Node.js escapes half of a character that it has cut in two, which is not valid Unicode.
_SURROGATES = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)

E = TypeVar("E")
_N = TypeVar("_N", int, float)


def decoded(data: bytes | bytearray | msgspec.Raw, kind: type[E]) -> E | None:
    """JSON as `kind`, or None for anything else: agents print noise, and add new events."""
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.ValidationError:
            return None
        except ValueError:
            mended = _SURROGATES.sub(lambda found: found[1] or b"?", bytes(data))
            return msgspec.json.decode(mended.decode(errors="replace"), type=kind)
    except (ValueError, RecursionError):
        return None


class Reader(Exchange, ABC, Generic[E]):
    """Turns one agent's events into a report, and finds the fault if there is one."""

    event_type: type[E]

    def __init__(self, agent: str, job: AgentJob, report: AgentReport) -> None:
        super().__init__()
        self.job = job
        self.report = report
        self.conversation_id = job.thread.conversation_id if job.thread else ""
        self.finished = False  # The agent has said that its work is over.
        self.fault: Fault | None = None
        self._agent = agent
        self._line: bytearray | None = bytearray()  # None within a line that is too long.
        self._answer = io.StringIO()
        self._earlier = job.thread.total if job.thread else Cost()
        self._total = self._earlier
        self._has_worked = False
        self._refusals = 0
        self._open_tools: dict[int, str] = {}  # By the hash of an id, which may be any length.
        self._turns = 0

    @abstractmethod
    def read(self, event: E) -> None: ...

    @property
    def answer(self) -> str:
        return self._answer.getvalue()

    def hear(self, stdout: bytes) -> None:
        *whole, rest = (stdout or b"\n").split(b"\n")
        for piece in whole:
            self._extend_line(piece)
            line, self._line = self._line, bytearray()
            if line is None:
                self.say("")  # That may have been the answer, so what came before is not.
            elif b"{" in line and (event := decoded(line, self.event_type)) is not None:
                self.read(event)
        self._extend_line(rest)

    def close(self) -> None:
        """Complete the report, however the agent ended."""
        self.report.text = self.answer
        self.report.left_running = self.exit.left_running
        self.report.model = self.report.model and shorten(self.report.model, MAX_LABEL_CHARS)
        has_history = self._has_worked or self.job.thread
        if has_history and _CONVERSATION_ID.fullmatch(self.conversation_id):
            self.report.thread = Thread(self._agent, self.conversation_id, self._total)

    def verdict(self) -> Fault | None:
        if self.fault is None and (self.exit.code or not self.finished):
            return crash(self.exit.code, self.stderr_tail)
        return self.fault

    def say(self, text: str) -> None:
        """The agent's latest message, which is its answer unless another follows."""
        self._answer = io.StringIO()
        self.say_more(text)

    def say_more(self, text: str) -> None:
        if self._answer.tell() + len(text) > MAX_VALUE_BYTES:
            self.give_up(*TOO_LONG)
        elif text:
            self._answer.write(text)
            self.note_progress()

    def note_progress(self) -> None:
        self._has_worked = True
        self._refusals = 0

    def start_tool(self, call_id: str, name: str) -> None:
        self.note_progress()
        if len(self._open_tools) < MAX_OPEN_TOOLS:
            self._open_tools[hash(call_id)] = shorten(name, MAX_LABEL_CHARS)

    def end_tool(self, call_id: str, denied: bool = False) -> None:
        """Once all its calls are answered, the agent goes back to the model for another turn."""
        if (name := self._open_tools.pop(hash(call_id), None)) is None:
            return
        if denied:
            self.deny(name)
        if not self._open_tools:
            self._turns += 1
            if self.job.max_turns is not None and self._turns >= self.job.max_turns:
                self.run_out_of_turns()

    def run_out_of_turns(self) -> None:
        self.give_up("bad_answer", "it used up its turns. Raise `max_turns`, or split the task")

    def deny(self, action: str) -> None:
        if len(self.report.denied) == _MAX_DENIALS:
            self.report.denied = (*self.report.denied[:-1], "more, which `creche logs` shows")
        else:
            self.report.denied += (shorten(action, MAX_LABEL_CHARS),)

    def count_job(self, cost: Cost) -> None:
        """For figures that cover this job alone."""
        if _is_plausible(cost):
            self.report.cost, self._total = cost, self._earlier + cost

    def count_conversation(self, total: Cost) -> None:
        """For figures that include the earlier jobs of the thread."""
        if not _is_plausible(total):
            return
        earlier = self._earlier
        if (total.tokens or 0) < (earlier.tokens or 0):
            earlier = Cost()  # The agent has lost its count, and began again.
        self._total = total
        self.report.cost = Cost(
            _less(total.usd, earlier.usd),
            _less(total.input_tokens, earlier.input_tokens),
            _less(total.output_tokens, earlier.output_tokens),
            _less(total.cached_tokens, earlier.cached_tokens),
        )

    def note_retry(self, message: str, status: int | None = None) -> None:
        """Agents retry for minutes. Let them, unless it is hopeless or nothing would be lost."""
        self._refusals += 1
        if self._refusals < 2:  # One retry is how an agent renews an expired login.
            return
        cause = cause_of(message, status)
        if cause == "not_authenticated" or (cause == "rate_limited" and not self._has_worked):
            self.give_up(cause, message)

    def fail(self, message: str, status: int | None = None) -> None:
        """The agent reports a failure, and will exit by itself."""
        self.fault = self.fault or Fault(cause_of(message, status), message)

    def give_up(self, cause: Cause, message: str) -> None:
        self.fault = self.fault or Fault(cause, message)
        self.has_heard_enough = True

    def _extend_line(self, piece: bytes) -> None:
        if self._line is not None and len(self._line) + len(piece) <= MAX_LINE_BYTES:
            self._line += piece
        else:
            self._line = None


def _is_plausible(cost: Cost) -> bool:
    """Zeros are how agents say that they do not know. A negative would pay a budget back."""
    figures = (cost.usd, cost.input_tokens, cost.output_tokens, cost.cached_tokens)
    return any(figures) and all(0 <= (figure or 0) < _MAX_FIGURE for figure in figures)


def _less(total: _N | None, earlier: _N | None) -> _N | None:
    return total if total is None or earlier is None else total - min(total, earlier)


def call_label(tool: str, arguments: object) -> str:
    """A tool's name with the command or path that it was given."""
    given = arguments if isinstance(arguments, dict) else {}
    target = given.get("command") or given.get("file_path") or given.get("path")
    return f"{tool}: {target}" if target and isinstance(target, str) else tool
