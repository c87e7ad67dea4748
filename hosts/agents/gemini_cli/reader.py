"""Follows one launch of Gemini CLI."""

import re

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.gemini_cli import stream
from creche.protocol.base.limits import MAX_VALUE_BYTES

_RETRY = re.compile(rb"Attempt \d+ failed[^\n]*")
_TIP = "\n\n\N{ELECTRIC LIGHT BULB}"  # How the advice after an error begins, which is untrue.
_LOGIN_FAILED = 41  # An exit code.


class GeminiReader(Reader):
    """Takes retries from stderr, and checks the streamed answer against the session file."""

    event_type = stream.GeminiEvent
    _complaint = ""
    _is_routed = False
    _kept = ""  # What the session file has of the answer.
    _kept_id = ""

    def read(self, fact: facts.Fact) -> None:
        match fact:
            case facts.ToolResult():
                super().read(fact)
                self.say("")  # The answer is what follows the last tool.
            case stream.ModelRouted():
                self._is_routed = True
            case stream.Complaint(message):
                self._complaint = message
            case stream.GeminiResult():
                self._read_result(fact)
            case facts.PromptKept():
                self._kept = ""
            case stream.ReplyKept(message_id, text, model) if message_id != self._kept_id:
                self._kept = (self._kept + text)[:MAX_VALUE_BYTES]
                self._kept_id = message_id
                self.report.model = model or self.report.model
            case _:
                super().read(fact)

    def hear_stderr(self, stderr: bytes) -> None:
        super().hear_stderr(stderr)
        if self._is_routed and b"ContentStream" not in stderr:
            return  # The router does not stream, and the job goes on without it if it is busy.
        for retry in _RETRY.findall(stderr):  # The stream is silent meanwhile.
            self.note_retry(retry.decode(errors="replace"))

    def close(self) -> None:
        super().close()
        # When a reply breaks off it asks again, and streams both. It keeps only the whole one.
        streamed = self.answer.strip()
        if self.finished and self._kept not in ("", streamed) and streamed.endswith(self._kept):
            self.report.text = self._kept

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
