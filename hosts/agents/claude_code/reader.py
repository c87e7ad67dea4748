"""Follows one launch of Claude Code, and gives it a person's messages as it works."""

from msgspec import json

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.failures import CUT_OFF, Fault
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.claude_code import stream

_STATUS_OF_ERROR = {"authentication_failed": 401, "billing_error": 402, "rate_limit": 429}
_LIMITS_ON_ALL_MODELS = ("five_hour", "seven_day")


class ClaudeCodeReader(Reader):
    """Joins an answer from its parts, and waits for the last of its results."""

    event_type = stream.ClaudeCodeEvent
    enforces_max_turns = True
    _message_id: str | None = None
    _is_continued = False  # The next message is the rest of this one.
    _api_error = ""  # The kind of the latest.
    _limit = stream.SubscriptionLimit()
    _untaken: tuple[str, ...] = ()  # The first line of each message that it has yet to echo.
    _subagents = 0  # In the background.

    @property
    def awaited_in_background(self) -> int:
        return self.background_tasks if self.finished else self._subagents

    def begin(self) -> None:
        """Give it the prompt. Until its result, it takes messages between its tool calls."""
        prompt = self.job.prompt
        if prompt.startswith("/"):  # Otherwise `/clear` would run that command.
            prompt = f" {prompt}"
        self._write(prompt)
        self.has_more_to_say = True
        self.report.send = self._send

    def read(self, fact: facts.Fact) -> None:
        match fact:
            case facts.Opened():  # Also when a background task wakes it after a result.
                self.finished = False
                self.report.early_answer = ""
                super().read(fact)
            case facts.Replied():
                self.finished = False
                self._api_error = ""
                super().read(fact)
            case facts.Said():
                self._read_text(fact)
            case facts.Continued():
                self._is_continued = True
            case facts.ToolCall():
                self._is_continued = False
                super().read(fact)
            case stream.BackgroundTasks(count, subagents):
                self.background_tasks = count
                self._subagents = subagents
            case stream.SubscriptionLimit():
                self._limit = fact
            case stream.ApiError(kind):
                self._api_error = kind
            case stream.Echo(text):
                while self._untaken and self._untaken[0] in text:
                    self._untaken = self._untaken[1:]
                    self.messages_taken += 1
            case stream.ClaudeCodeResult():
                self._read_result(fact)
            case _:
                super().read(fact)

    def _send(self, message: str) -> None:
        self._untaken += (message.partition("\n")[0],)
        self._write(message)

    def _write(self, text: str) -> None:
        turn = {"type": "user", "message": {"role": "user", "content": text}}
        self.unsent.append(json.encode(turn) + b"\n")
        self.wake()

    def _read_text(self, said: facts.Said) -> None:
        if self._is_continued or said.is_part_of(self._message_id):
            self.say_more(said.text)
        else:
            self.say(said.text)
        self._message_id = said.message_id
        self._is_continued = False

    def _read_result(self, result: stream.ClaudeCodeResult) -> None:
        self.finished = True
        if not self._untaken:  # Otherwise it begins another turn, and can take more in that.
            self.stop_sending()
        if (result.launch_cost.tokens or 0) > (self.tally.cost.tokens or 0):
            self.tally.count_launch(result.launch_cost)
        self.tally.count_conversation(result.conversation_cost)
        self.recover()  # From an earlier result.
        self._read_ending(result)
        if self.background_tasks and not (self.fault or self.cut):
            self.report.early_answer = self.answer

    def _read_ending(self, result: stream.ClaudeCodeResult) -> None:
        if result.ending == "out_of_turns":
            self.run_out_of_turns()
        elif result.ending == "no_valid_output":
            remedy = "Simplify `output`, or explain it in the prompt"
            self.give_up("bad_answer", f"{result.problem}. {remedy}")
        elif self._api_error == "max_output_tokens":
            self.note_fault(CUT_OFF)
        elif result.ending == "refusal":
            self.note_fault(Fault("bad_answer", f"the model refused: {result.problem}"))
        elif result.ending == "error":
            self._read_error(result.problem, result.status)
        elif result.structured_output is not None:
            self.say(result.structured_output)
        elif not (result.text and self.answer.rstrip().endswith(result.text.rstrip())):
            self.say(result.text)  # Otherwise it is the last part of what was said.

    def _read_error(self, problem: str, status: int | None) -> None:
        limit = self._limit
        if status == 429 and limit.status == "rejected" and limit.resets_at:
            is_for_all_models = limit.rate_limit_type in _LIMITS_ON_ALL_MODELS
            self.fault = Fault("rate_limited", problem, limit.resets_at, is_for_all_models)
        else:
            self.fail(problem, _STATUS_OF_ERROR.get(self._api_error, status))
