"""Follows one launch of pi."""

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.pi import stream


class PiReader(Reader):
    """Judges a launch by its model's last reply, since pi exits with 0 however that has fared."""

    event_type = stream.PiEvent
    _calls = 0

    def read(self, fact: facts.Fact) -> None:
        match fact:
            case stream.WorkBegan():
                self.finished = False
            case stream.NextCallCost(cost):
                self._calls += 1
                self.tally.count_call(str(self._calls), cost)
            case stream.BrokenReply():
                self.recover()  # This reply's own fault follows.
            case facts.Replied():
                self.recover()
                super().read(fact)
            case stream.EffortUsed(model, effort) if self.job.effort and effort != self.job.effort:
                self.warn(
                    f"{model} ran at the effort `{effort}`, since it lacks `{self.job.effort}`."
                )
            case stream.WorkAborted():
                self.note_fault(Fault("crashed", "its turn was aborted"))
            case _:
                super().read(fact)

    def read_session_fact(self, fact: facts.Fact) -> None:
        """Pass it over: the stream has told of these calls already, under no id."""
