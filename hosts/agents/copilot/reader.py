"""Follows one launch of Copilot."""

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.failures import Fault, cause_of
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.copilot import stream
from creche.protocol.base.errors import Cause

_CAUSES: dict[str, Cause] = {
    "authentication": "not_authenticated",
    "authorization": "not_authenticated",
    "policy": "not_authenticated",  # The account may not use it, and another agent may do.
    "quota": "no_credit",
    "context_limit": "unsupported",
}
_LIMITS_ON_ALL_MODELS = ("user_weekly_rate_limited", "user_global_rate_limited")


class CopilotReader(Reader):
    """Joins an answer from its messages, and from the deltas of those that never came whole."""

    event_type = stream.CopilotEvent
    _message_id: str | None = None
    _beginning = ""  # Of an answer that met the output limit. It comes only as deltas.
    _is_streaming = False  # No message has yet repeated the latest deltas.
    _error_code = ""

    def read(self, fact: facts.Fact) -> None:
        match fact:
            case stream.CallStarted():
                self.background_tasks = 0
                self._is_streaming = False
                self.report.early_answer = ""
            case stream.TextDelta(text):
                if not self._is_streaming:
                    self.say(self._beginning)
                self.say_more(text)
                self._is_streaming = True
            case facts.Said():
                self._read_message(fact)
            case stream.CallFailed(code):
                self._error_code = code
                self._is_streaming = False
            case stream.TurnEnded():
                self._beginning = self.answer if self._is_streaming else ""
            case stream.AwaitsCommands():
                self.background_tasks = 1
                self.report.early_answer = "" if self.fault or self.cut else self.answer
            case stream.SessionError():
                self._read_error(fact)
            case facts.Finished():
                self.background_tasks = 0
                super().read(fact)
            case _:
                super().read(fact)

    def read_usage(self, file: bytes) -> None:
        """Take the contents of the usage file, which it writes as it exits."""
        self.tally.count_conversation(stream.total_in(file))
        self.update_report()

    def _read_message(self, said: facts.Said) -> None:
        earlier = self.answer if said.is_part_of(self._message_id) else self._beginning
        self.say(earlier + said.text)
        self._message_id = said.message_id
        self._is_streaming = False
        self.recover()  # It has got past any error, as by switching to another model.

    def _read_error(self, error: stream.SessionError) -> None:
        code = error.code or self._error_code
        cause = _CAUSES.get(error.kind) or cause_of(f"{error.message} {code}", error.status)
        is_for_all_models = code in _LIMITS_ON_ALL_MODELS
        self.note_fault(Fault(cause, error.message, is_for_all_models=is_for_all_models))
