"""Follows one launch of OpenCode."""

from collections import Counter

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.reader import MAX_OPEN_TOOLS, Reader
from creche.hosts.agents.opencode import stream
from creche.protocol.journal.cost import Cost

_LONG_WAIT_S = 60  # It would sleep until a limit resets, and hold its permit meanwhile.
_MAX_UNFINISHED_REPLIES = 3  # In a row. It calls its model again after each, without end.


class OpenCodeReader(Reader):
    """Counts each call once, though it is told of twice, and ends a long wait for a limit."""

    event_type = stream.OpenCodeEvent

    def __init__(self, agent: str, job: AgentJob, report: AgentReport) -> None:
        super().__init__(agent, job, report)
        self._early_costs: list[Cost] = []  # Of the calls whose tools still run.
        self._is_idle = False
        self._using_tools: set[str] = set()  # The sessions whose reply under way has used one.
        self._unfinished_replies = Counter[str]()  # By session, since subagents work side by side.
        self._has_recovered = False  # As from a prompt that was too long. It still exits with 1.

    @property
    def has_said_all(self) -> bool:
        return self._is_idle  # After an answer it may yet compact the conversation, and go on.

    def read(self, fact: facts.Fact) -> None:
        self._watch_for_loop(fact.fact if isinstance(fact, facts.BySubagent) else fact)
        match fact:
            case stream.ModelChosen(model, efforts):
                self.report.model = model
                self._require_effort(model, efforts)
            case stream.ReplyBegan():
                self.finished = False
                self._is_idle = False
                self.say("")
            case facts.Said(text):
                self.say_more(text)  # A reply may have several parts.
            case stream.EarlyCost(cost):
                if len(self._early_costs) < MAX_OPEN_TOOLS:
                    self._early_costs.append(cost)
                self._recount()
            case facts.CallCost(cost=cost):
                super().read(fact)
                self._drop_early_cost(cost)
                self._recount()
            case stream.ReplyEnded():
                self._read_end(fact)
            case stream.RetryPlanned():
                self._read_retry(fact)
            case stream.SessionFailed(fault):
                self.note_fault(fault)
            case stream.SessionIdle():
                self._is_idle = True
            case _:
                super().read(fact)

    def verdict(self) -> Fault | None:
        if self._has_recovered and self.finished and self.exit.code == 1:
            return self.fault or self.cut
        return super().verdict()

    def _watch_for_loop(self, fact: facts.Fact) -> None:
        """End it after a few replies that neither finish nor use a tool."""
        if isinstance(fact, stream.ToolUsed):
            self._using_tools.add(fact.session_id)
        if not isinstance(fact, stream.ReplyEnded):
            return
        session_id = fact.session_id
        if fact.is_last or session_id in self._using_tools:
            self._using_tools.discard(session_id)
            del self._unfinished_replies[session_id]
            return
        self._unfinished_replies[session_id] += 1
        if self._unfinished_replies[session_id] in (_MAX_UNFINISHED_REPLIES, self.job.max_turns):
            problem = "its model's replies end with no finish reason, so it would ask without end"
            self.give_up("bad_answer", f"{problem}. Check its endpoint, or use another `model`")

    def _require_effort(self, model: str | None, efforts: tuple[str, ...]) -> None:
        if self.job.effort and self.job.effort not in efforts:
            others = f", only {', '.join(efforts)}" if efforts else ""
            self.give_up("unsupported", f"{model} has no effort `{self.job.effort}`{others}")

    def _drop_early_cost(self, final: Cost) -> None:
        """Drop the figure that `final` replaces: one with as many tokens, or else the oldest."""
        early = self._early_costs
        if early:
            early.remove(next((cost for cost in early if cost.tokens == final.tokens), early[0]))

    def _recount(self) -> None:
        self.tally.count_launch(sum([*self.tally.calls.values(), *self._early_costs], Cost()))

    def _read_end(self, reply: stream.ReplyEnded) -> None:
        self.finished = reply.is_last
        if self.has_heard_enough:
            return
        if self.fault:
            self._has_recovered = True
        self.fault = None

    def _read_retry(self, retry: stream.RetryPlanned) -> None:
        fault = retry.fault
        if fault.cause == "crashed":  # It retries only what may pass.
            fault = fault._replace(cause="overloaded")
        if retry.delay_s > _LONG_WAIT_S:
            self.note_fault(fault._replace(resets_at=retry.at))
        if self.fault or fault.cause == "no_credit":
            self.give_up(fault.cause, fault.detail)
