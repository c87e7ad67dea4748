"""Folds the facts of an agent's output into the report of its launch."""

import io
import re
from collections.abc import Callable, Iterable

import msgspec

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.exchange import ProgramExchange
from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.failures import TOO_LONG, Fault, cause_of, crash
from creche.hosts.agents.base.dispatch.lines import MAX_LINE_BYTES, Lines, events_in
from creche.hosts.agents.base.dispatch.replies import cut_by
from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.hosts.agents.base.dispatch.tally import Tally
from creche.protocol.base.errors import Cause
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.base.text import shorten
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import Thread

MAX_OPEN_TOOLS = 1000
MAX_LABEL_CHARS = 200
_MAX_DENIALS = 100
_MAX_WARNINGS = 10
_MAX_UNSENT = 1000
# An id goes into the journal, and onto the command line of the thread's next job.
_CONVERSATION_ID = re.compile(r"[^\0-][^\0]{0,999}")


class Reader(ProgramExchange):
    """Keeps one launch's report, and finds its fault if there is one.

    The report is current after each chunk of output, but for its text. An agent's own reader
    extends `read`, for its own facts and for those that mean something more with that agent.
    """

    event_type: type[facts.AgentEvent]
    enforces_max_turns = False  # The agent does so itself.

    def __init__(self, agent: str, job: AgentJob, report: AgentReport) -> None:
        super().__init__()
        self.job = job
        self.report = report
        self.conversation_id = job.thread.conversation_id if job.thread else ""
        self.finished = False  # The agent has said that its work is over.
        self.fault: Fault | None = None
        self.cut: Fault | None = None  # Why the latest reply is not whole. Another may follow.
        self.has_finish_reason = False  # For any reply.
        self.background_tasks = 0  # They go on after the tool that started them.
        self.messages_taken = 0  # Of those sent as it works. Its model has them once it goes on.
        self.tally = Tally(job.thread.total if job.thread else Cost())
        self.session_file: SessionFile | None = None
        self.replaced_tool: str | None = None  # It has Creche's instead, so a refusal is no loss.
        self._agent = agent
        self._lines = Lines()
        self._answer = io.StringIO()
        self._has_worked = False
        self._retries = 0  # Since the model last answered.
        self._retry_cause: Cause = "crashed"
        self._open_tools: dict[int, str] = {}  # By the hash of an id, which may be any length.
        self._awaited: set[int] = set()  # Those of them that are not left in the background.
        self._turns = 0
        self._signs_of_life = 0
        self.on_news: Callable[[], None] = lambda: None  # Of work that its output does not show.
        report.is_untouched = True

    # The life of a launch.

    def history(self) -> Cost:
        """What the session file has counted. Ask before the launch: it passes over those lines."""
        calls = {
            fact.call_id: fact.cost
            for fact in self._session_facts()
            if isinstance(fact, facts.CallCost)
        }
        return sum(calls.values(), Cost())

    def hear(self, stdout: bytes) -> None:
        self.look_around()
        for line in self._lines.feed(stdout or b"\n"):
            if line is None:
                self.say("")  # That may have been the answer, so what came before is not.
                continue
            events = events_in(line, self.event_type)
            if not any(event.is_command_output for event in events):
                self._signs_of_life += 1
            for event in events:
                for fact in event.facts():
                    self.read(fact)
        self.update_report()

    def hear_stderr(self, stderr: bytes) -> None:
        super().hear_stderr(stderr)
        self._signs_of_life += 1
        self.report.signs_of_life = self._signs_of_life

    def look_around(self) -> None:
        before = self._signs_of_life
        for fact in self._session_facts():
            self.read_session_fact(fact)
            self._signs_of_life += 1
        self.update_report()
        if self._signs_of_life > before:
            self.on_news()

    @property
    def awaited_tools(self) -> int:
        """How many tools it waits for. While there is one, its silence is no stall."""
        return len(self._awaited) + self.awaited_in_background

    @property
    def awaited_in_background(self) -> int:
        """How many of its background tasks it waits for, rather than for its model."""
        return self.background_tasks

    @property
    def has_said_all(self) -> bool:
        return self.finished and not self.background_tasks

    def close(self) -> None:
        """Complete the report, however the agent ended."""
        self.look_around()
        self.report.text = self.answer
        self.report.send = None
        self.report.left_running = self.exit.left_running

    def verdict(self) -> Fault | None:
        """Why the launch failed, if it did. Ask once it is closed."""
        if self.finished and self.cut:
            return self.fault or self.cut
        has_failed = self.exit.code and not self.has_lingered
        if self.fault is None and (has_failed or not self.finished):
            return crash(self.exit.code, self.stderr_tail, has_begun=self._has_worked)
        return self.fault

    def update_report(self) -> None:
        report = self.report
        report.model = report.model and shorten(report.model, MAX_LABEL_CHARS)
        report.cost = self.tally.cost
        report.calls = tuple(self.tally.calls.values())
        report.is_untouched = not self._has_worked
        report.tools_running = self.awaited_tools
        report.signs_of_life = self._signs_of_life
        if _CONVERSATION_ID.fullmatch(self.conversation_id):
            report.thread = Thread(self._agent, self.conversation_id, self.tally.total)

    def _session_facts(self) -> Iterable[facts.Fact]:
        return self.session_file.new_facts(self.conversation_id) if self.session_file else ()

    # What each fact means.

    def read(self, fact: facts.Fact) -> None:
        """Take the next fact. One that means nothing for the report is passed over."""
        match fact:
            case facts.Said(text, is_chunk=True):
                self.say_more(text)
            case facts.Said(text):
                self.say(text)
            case facts.ToolCall(str(call_id)):
                self.start_tool(call_id, fact.label)
            case facts.ToolRunning(call_id, label):
                self.start_tool(call_id, label)
            case facts.ToolResult(call_id):
                self.end_tool(call_id, is_denied=fact.is_denied)
            case facts.Denied(action):
                self.deny(action)
            case facts.Opened(conversation_id):
                self._name_conversation(conversation_id)
            case facts.Replied():
                self.note_progress()
            case facts.ModelUsed(model):
                self.report.model = model
            case facts.CallCost(call_id, cost):
                self.tally.count_call(call_id, cost)
            case facts.ConversationCost(total) if not self.tally.calls:
                self.tally.count_conversation(total)
            case facts.Retry(reason, status):
                self.note_retry(reason, status)
            case facts.Stopped(reason):
                self.has_finish_reason = True
                self.cut = cut_by(reason)
            case facts.Failed(reason, status):
                self.fail(reason, status)
            case facts.Finished():
                self.finished = True

    def read_session_fact(self, fact: facts.Fact) -> None:
        """Take a fact that this launch has added to the session file."""
        self.read(fact)

    def _name_conversation(self, conversation_id: str) -> None:
        if not conversation_id:
            return
        if self.job.thread and conversation_id != self.conversation_id:
            # In another conversation, the model would not know its task.
            self.give_up("crashed", f"it did not load the conversation {self.conversation_id}")
        else:
            self.conversation_id = conversation_id

    # The answer.

    @property
    def answer(self) -> str:
        return self._answer.getvalue()

    def say(self, text: str) -> None:
        """Take the agent's latest message, which is its answer unless another follows."""
        self._answer = io.StringIO()
        self.say_more(text)

    def say_more(self, text: str) -> None:
        if self._answer.tell() + len(text) > MAX_VALUE_BYTES:
            self.give_up(TOO_LONG.cause, TOO_LONG.detail)
        elif text:
            self._answer.write(text)
            self.note_progress()

    def note_progress(self) -> None:
        self._has_worked = True
        self._retries = 0
        self._retry_cause = "crashed"
        self.report.early_answer = ""
        self.report.heard = self.messages_taken

    # Tools.

    def start_tool(self, call_id: str, label: str) -> None:
        self.note_progress()
        if len(self._open_tools) < MAX_OPEN_TOOLS:
            self._open_tools[hash(call_id)] = shorten(label, MAX_LABEL_CHARS)
            self._awaited.add(hash(call_id))

    def end_tool(self, call_id: str, *, is_denied: bool = False) -> None:
        """Close a call. The last that is awaited ends a turn: the agent goes back to its model."""
        label = self._open_tools.pop(hash(call_id), None)
        if label is None:
            return
        self._awaited.discard(hash(call_id))
        if is_denied:
            self.deny(label)
        if self._awaited or self.enforces_max_turns:
            return
        self._turns += 1
        if self.job.max_turns is not None and self._turns >= self.job.max_turns:
            self.run_out_of_turns()

    def leave_tools_running(self) -> None:
        """Take the open calls to be in the background, since the model has gone on."""
        self._awaited.clear()

    def deny(self, action: str) -> None:
        action = shorten(action, MAX_LABEL_CHARS)
        if action in self.report.denied or action.partition(":")[0] == self.replaced_tool:
            return
        if len(self.report.denied) == _MAX_DENIALS:
            self.report.denied = (*self.report.denied[:-1], "more, which `creche logs` shows")
        else:
            self.report.denied += (action,)

    # What goes wrong.

    def warn(self, text: str) -> None:
        """Add a warning, which the run shows however the task ends."""
        if text not in self.report.warnings and len(self.report.warnings) < _MAX_WARNINGS:
            self.report.warnings += (text,)

    def note_retry(self, message: str, status: int | None = None) -> None:
        """Let the agent retry, for minutes, unless that is hopeless or nothing would be lost."""
        cause = cause_of(message, status)
        self._retries += 1
        self._retry_cause = cause
        if self._retries < 2:  # One retry is how an agent renews an expired login.
            return
        is_hopeless = cause in ("not_authenticated", "no_credit")
        if is_hopeless or (cause == "rate_limited" and not self._has_worked):
            self.give_up(cause, message)

    def note_fault(self, fault: Fault) -> None:
        """Keep `fault`, unless there is an earlier one."""
        self.fault = self.fault or fault

    def recover(self) -> None:
        """Forget a fault that the agent has got past, unless we are ending it for that."""
        if not self.has_heard_enough:
            self.fault = None

    def fail(self, message: str, status: int | None = None) -> None:
        """Take a failure that the agent reports. It will exit by itself."""
        cause = cause_of(message, status)
        if cause == "crashed" and status is None:  # Its retries may have said more.
            cause = self._retry_cause
        self.note_fault(Fault(cause, message))

    def give_up(self, cause: Cause, message: str) -> None:
        """Fail the job, and end the agent."""
        self.note_fault(Fault(cause, message))
        self.has_heard_enough = True

    def run_out_of_turns(self) -> None:
        self.give_up("bad_answer", "it used up its turns. Raise `max_turns`, or split the task")

    # Our side of a protocol.

    def send_line(self, message: object) -> None:
        """Queue a line of JSON for the agent's stdin, within a bound on what it leaves unread."""
        if len(self.unsent) < _MAX_UNSENT and sum(map(len, self.unsent)) < MAX_LINE_BYTES:
            self.unsent.append(msgspec.json.encode(message) + b"\n")
        else:
            self.give_up("crashed", "it keeps asking, and reads none of the answers")

    def stop_sending(self) -> None:
        """Close the agent's stdin once it has what is queued."""
        self.has_more_to_say = False
        self.report.send = None
