"""Follows one launch of Gemini CLI."""

import re

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.failures import CUT_OFF, Fault
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.base.dispatch.replies import BROKE_OFF
from creche.hosts.agents.gemini_cli import stream

_RETRY = re.compile(rb"Attempt \d+ failed[^\n]*")
_TIP = "\n\n\N{ELECTRIC LIGHT BULB}"  # How the advice after an error begins, which is untrue.
_LOGIN_FAILED = 41  # An exit code.


class GeminiReader(Reader):
    """Takes retries from stderr, and knows that a prompt may be erased until it has a reply."""

    event_type = stream.GeminiEvent
    _complaint = ""
    _is_routed = False
    _has_reply = False  # If the first reply breaks off for good, it erases the prompt.
    _is_prompt_erased = False

    def read(self, fact: facts.Fact) -> None:
        match fact:
            case stream.ReplyStarted():
                if self.cut != CUT_OFF:  # Otherwise it has asked for the rest.
                    self.say("")
                self.cut = BROKE_OFF  # After a tool, it accepts a reply that has no end.
            case facts.ToolCall():
                self._has_reply = True
                super().read(fact)
            case facts.ToolResult():
                super().read(fact)
                self.say("")  # The answer is what follows the last tool.
            case stream.ModelRouted():
                self._is_routed = True
            case stream.Complaint(message):
                self._complaint = message
            case stream.GeminiResult():
                self._read_result(fact)
            case facts.PromptErased():
                self._is_prompt_erased = not self._has_reply
            case _:
                super().read(fact)

    def note_progress(self) -> None:
        if self._has_reply:
            super().note_progress()

    def hear_stderr(self, stderr: bytes) -> None:
        super().hear_stderr(stderr)
        if self._is_routed and b"ContentStream" not in stderr:
            return  # The router does not stream, and the job goes on without it if it is busy.
        for retry in _RETRY.findall(stderr):  # The stream is silent meanwhile.
            self.note_retry(retry.decode(errors="replace"))

    def close(self) -> None:
        super().close()
        if self._is_prompt_erased:
            self.report.text = ""  # Any text would count as proof that the model has the prompt.

    def verdict(self) -> Fault | None:
        fault = super().verdict()
        if fault and self.exit.code == _LOGIN_FAILED:
            return fault._replace(cause="not_authenticated")
        return fault

    def _read_result(self, result: stream.GeminiResult) -> None:
        self.tally.count_launch(result.cost)
        if not result.is_success or (self._complaint and not self.answer):
            problem = result.error or self._complaint or "it reported an error"
            self.fail(problem.partition(_TIP)[0])
        elif not (self.answer or result.cost.input_tokens):
            self.give_up("unsupported", "it called no model, as when a prompt is too long for one")
        elif self.answer:
            self._has_reply = True
            self.note_progress()
