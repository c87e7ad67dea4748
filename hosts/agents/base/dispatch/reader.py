"""What reading any agent's stream of JSON lines involves."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeVar

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.exchange import Exchange
from creche.hosts.agents.base.dispatch.failures import TOO_LONG, Fault, cause_of, crash
from creche.hosts.agents.base.dispatch.lines import Lines, events_in
from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.hosts.agents.base.dispatch.tally import Tally
from creche.protocol.base.errors import Cause
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.base.values import shorten
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import Thread

_MAX_DENIALS = 100
_MAX_WARNINGS = 10
MAX_OPEN_TOOLS = 1000
MAX_LABEL_CHARS = 200
# An id goes into the journal, and onto the command line of the thread's next job.
_CONVERSATION_ID = re.compile(r"[^\0-][^\0]{0,999}")

E = TypeVar("E")


class Reader(Exchange, ABC, Generic[E]):
    """Turns one agent's events into a report, and finds the fault if there is one.

    The report is current after each chunk of output, but for its text.
    """

    event_type: type[E]
    keeps_max_turns = False  # The agent does so itself.

    def __init__(self, agent: str, job: AgentJob, report: AgentReport) -> None:
        super().__init__()
        self.job = job
        self.report = report
        self.conversation_id = job.thread.conversation_id if job.thread else ""
        self.finished = False  # The agent has said that its work is over.
        self.fault: Fault | None = None
        self.background_tasks = 0  # They go on after the tool that started them.
        self.messages_taken = 0  # Of those sent as it works. Its model has them once it goes on.
        self.tally = Tally(job.thread.total if job.thread else Cost())
        self.session_file: SessionFile | None = None
        self._agent = agent
        self._lines = Lines()
        self._answer = io.StringIO()
        self._has_worked = False
        self._refusals = 0
        self._last_refusal: Cause = "crashed"
        self._open_tools: dict[int, str] = {}  # By the hash of an id, which may be any length.
        self._turns = 0
        report.is_untouched = True

    @abstractmethod
    def read(self, event: E) -> None: ...

    def call_in(self, record: bytearray) -> tuple[str, Cost] | None:
        """The id and the cost of a model call, if this line of the session file tells of one."""
        return None

    def read_record(self, record: bytearray) -> None:
        """Take a line that this launch has added to the session file."""
        if call := self.call_in(record):
            self.tally.count_call(*call)

    def history(self) -> Cost:
        """What the session file has counted. Ask before the launch: it passes over those lines."""
        return sum(dict(filter(None, map(self.call_in, self._new_records()))).values(), Cost())

    @property
    def answer(self) -> str:
        return self._answer.getvalue()

    @property
    def has_said_all(self) -> bool:
        return self.finished and not self.background_tasks

    def look_around(self) -> None:
        for record in self._new_records():
            self.read_record(record)
        self.update_report()

    def hear(self, stdout: bytes) -> None:
        self.look_around()
        for line in self._lines.feed(stdout or b"\n"):
            if line is None:
                self.say("")  # That may have been the answer, so what came before is not.
                continue
            for event in events_in(line, self.event_type):
                self.read(event)
        self.update_report()

    def update_report(self) -> None:
        report = self.report
        report.model = report.model and shorten(report.model, MAX_LABEL_CHARS)
        report.cost, report.calls = self.tally.cost, tuple(self.tally.calls.values())
        report.is_untouched = not self._has_worked
        report.tools_running = len(self._open_tools) + self.background_tasks
        if _CONVERSATION_ID.fullmatch(self.conversation_id):
            report.thread = Thread(self._agent, self.conversation_id, self.tally.total)

    def close(self) -> None:
        """Complete the report, however the agent ended."""
        self.look_around()
        self.report.text, self.report.send = self.answer, None
        self.report.left_running = self.exit.left_running

    def verdict(self) -> Fault | None:
        has_failed = self.exit.code and not self.has_lingered
        if self.fault is None and (has_failed or not self.finished):
            return crash(self.exit.code, self.stderr_tail, has_begun=self._has_worked)
        return self.fault

    def name_conversation(self, conversation_id: str) -> None:
        """In another conversation than the one asked for, the model would not know its task."""
        if self.job.thread and conversation_id not in ("", self.conversation_id):
            self.give_up("crashed", f"it did not load the conversation {self.conversation_id}")
        else:
            self.conversation_id = conversation_id or self.conversation_id

    def say(self, text: str) -> None:
        """The agent's latest message, which is its answer unless another follows."""
        self._answer = io.StringIO()
        self.say_more(text)

    def say_more(self, text: str) -> None:
        if self._answer.tell() + len(text) > MAX_VALUE_BYTES:
            self.give_up(TOO_LONG.cause, TOO_LONG.detail)
        elif text:
            self._answer.write(text)
            self.note_progress()

    def note_progress(self) -> None:
        self._has_worked, self.report.early_answer = True, ""
        self.report.heard = self.messages_taken
        self._refusals, self._last_refusal = 0, "crashed"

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
        if not (self._open_tools or self.keeps_max_turns):
            self._turns += 1
            if self.job.max_turns is not None and self._turns >= self.job.max_turns:
                self.run_out_of_turns()

    def run_out_of_turns(self) -> None:
        self.give_up("bad_answer", "it used up its turns. Raise `max_turns`, or split the task")

    def deny(self, action: str) -> None:
        if (action := shorten(action, MAX_LABEL_CHARS)) in self.report.denied:
            return
        if len(self.report.denied) == _MAX_DENIALS:
            self.report.denied = (*self.report.denied[:-1], "more, which `creche logs` shows")
        else:
            self.report.denied += (action,)

    def warn(self, text: str) -> None:
        """The run shows it, however the task ends."""
        if text not in self.report.warnings and len(self.report.warnings) < _MAX_WARNINGS:
            self.report.warnings += (text,)

    def note_retry(self, message: str, status: int | None = None) -> None:
        """Agents retry for minutes. Let them, unless it is hopeless or nothing would be lost."""
        self._refusals += 1
        self._last_refusal = cause = cause_of(message, status)
        if self._refusals < 2:  # One retry is how an agent renews an expired login.
            return
        is_hopeless = cause in ("not_authenticated", "no_credit")
        if is_hopeless or (cause == "rate_limited" and not self._has_worked):
            self.give_up(cause, message)

    def fail(self, message: str, status: int | None = None) -> None:
        """The agent reports a failure, and will exit by itself."""
        cause = cause_of(message, status)
        if cause == "crashed" and status is None:  # Its retries may have said more.
            cause = self._last_refusal
        self.fault = self.fault or Fault(cause, message)

    def give_up(self, cause: Cause, message: str) -> None:
        self.fault = self.fault or Fault(cause, message)
        self.has_heard_enough = True

    def _new_records(self) -> Iterable[bytearray]:
        return self.session_file.new_lines(self.conversation_id) if self.session_file else ()


def status_in(message: str) -> int | None:
    """The HTTP status, with which the vendors' libraries begin an error's message."""
    found = re.match(r"(?:[\w ]{1,40} \()?([45]\d\d)\b", message)
    return int(found[1]) if found else None


def call_label(tool: str, arguments: object) -> str:
    """A tool's name with the command or path that it was given."""
    given = arguments if isinstance(arguments, dict) else {}
    target = next(filter(None, map(given.get, ("command", "file_path", "filePath", "path"))), None)
    return f"{tool}: {target}" if target and isinstance(target, str) else tool
