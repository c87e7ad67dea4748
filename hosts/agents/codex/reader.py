"""Follows one launch of Codex."""

import re

from creche.hosts.agents.base.dispatch.facts import Fact, Said
from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.reader import MAX_LABEL_CHARS, Reader
from creche.hosts.agents.codex import stream
from creche.protocol.base.text import shorten

_REFUSAL = re.compile(rb"patch rejected: [^\n;]*|`[^\n`]{1,500}` rejected: policy forbids")


class CodexReader(Reader):
    """Tells which commands Codex waits for, and when an organisation's requirements stop it.

    Its stream shows a command as open until that exits, even once Codex has left it running. Nor
    does it show the calls by which Codex then waits for the command. Its session file has both.
    """

    event_type = stream.CodexEvent
    is_polled = True
    _waits: frozenset[str] | None = None  # The calls, once the session file has told of any.
    _resets_at: float | None = None
    _requirement: str | None = None  # It makes Codex ask for approvals, which nobody can give.

    @property
    def awaited_tools(self) -> int:
        return super().awaited_tools if self._waits is None else len(self._waits)

    def read(self, fact: Fact) -> None:
        match fact:
            case stream.Overruled("approval_policy", requirement):
                self._requirement = requirement
            case stream.Overruled(_, requirement):
                problem = f"your organisation forbids `{self.job.access}` access: {requirement}"
                self.give_up("unsupported", problem)
            case stream.NeverRan(action) if self._requirement:
                action = shorten(action, MAX_LABEL_CHARS)
                self.give_up("unsupported", f"`{action}` needs an approval: {self._requirement}")
            case stream.WaitBegan(call_id):
                self._waits = (self._waits or frozenset()) | {call_id}
            case stream.WaitEnded(call_id) if self._waits:
                self._waits -= {call_id}
            case Said():
                self.leave_tools_running()
                super().read(fact)
            case stream.LimitResets(at):
                self._resets_at = at
            case _:
                super().read(fact)

    def hear_stderr(self, stderr: bytes) -> None:
        super().hear_stderr(stderr)
        for refusal in _REFUSAL.findall(stderr):  # It leaves no event.
            self.deny(refusal.decode(errors="replace"))

    def verdict(self) -> Fault | None:
        fault = super().verdict()
        if fault and fault.cause == "rate_limited" and "usage limit" in fault.detail:
            return fault._replace(resets_at=self._resets_at)  # Its sentence gives only the minute.
        return fault
