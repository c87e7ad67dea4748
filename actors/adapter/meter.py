"""Watches an agent at work: it journals the conversation and the cost, and notices a stall."""

from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
import trio
from msgspec.structs import replace

from creche.actors.adapter import prices
from creche.actors.adapter.interface import AgentError, AgentReport
from creche.actors.settings import Settings
from creche.actors.system.secrets import Secrets
from creche.protocol.base.values import encode
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Cost


@dataclass
class Meter:
    """Reads the reports of one launch, and of its repair."""

    effect_id: str
    agent: str
    model: str | None
    has_task: bool  # The conversation is known to hold the task.
    secrets: Secrets
    settings: Settings
    charge: Callable[[ev.CostRecorded | ev.DispatchProgressed], None]
    observe: Callable[[AgentReport], None]  # Is shown each new state of a report.
    thread: ev.Thread | None = None  # As the journal last heard of it.
    denied: tuple[str, ...] = ()  # What the agent was refused, in the reports that are closed.
    cost: Cost = Cost()  # noqa: RUF009  # Of those reports.
    _heard: trio.Event = field(default_factory=trio.Event)

    def hear(self) -> None:
        """The agent has printed something, so its report may have changed."""
        self._heard.set()

    async def watch(self, report: AgentReport, nursery: trio.Nursery) -> None:
        """Journal each change to `report`, until cancelled. Raises AgentError at a stall."""
        silence_s = self.settings.timeouts.silence
        journaled = None
        signs_of_life = report.signs_of_life
        deadline = trio.current_time() + silence_s
        while True:
            with trio.move_on_at(deadline) as silence:
                await self._heard.wait()
            self._heard = trio.Event()
            if report.signs_of_life is None:
                is_alive = not silence.cancelled_caught
            else:
                is_alive = report.signs_of_life != signs_of_life
                signs_of_life = report.signs_of_life
            if is_alive or report.tools_running != 0:
                deadline = trio.current_time() + silence_s
            elif trio.current_time() >= deadline:
                problem = (
                    f"{self.agent} stalled: it was silent for {silence_s:g} s, and ran no tool."
                )
                raise AgentError("stalled", problem)
            self.observe(report)
            so_far = self._cost_of(report)
            if so_far and so_far != journaled:
                priced = await self._priced(so_far, report)
                self.charge(ev.DispatchProgressed(self.effect_id, priced))
                if not journaled:  # Load the prices before a cost needs them, and go on watching.
                    nursery.start_soon(prices.load)
                journaled = so_far

    async def close(self, report: AgentReport) -> None:
        """Journal the final cost, however the agent has ended."""
        self.observe(report)
        if unpriced := self._cost_of(report):
            event = await self._priced(unpriced, report)
            self.charge(event)
            self.has_task = event.has_task
            self.thread = event.thread
            self.denied += event.denied
            self.cost += event.cost

    def _cost_of(self, report: AgentReport) -> ev.CostRecorded | None:
        """The event that records a report as it stands. None if there is nothing to record."""
        if report.cost == Cost() and not (report.thread or report.denied or report.warnings):
            return None
        event = ev.CostRecorded(
            effect_id=self.effect_id,
            cost=report.cost,
            adapter=self.agent,
            model=report.model or self.model,
            thread=report.thread,
            has_task=self.has_task or not report.is_untouched,
            denied=tuple(map(self.secrets.hide, report.denied)),
            warnings=tuple(map(self.secrets.hide, report.warnings)),
        )
        # Another package's adapter may have put anything in it.
        return msgspec.json.decode(encode(event), type=ev.CostRecorded)

    async def _priced(self, event: ev.CostRecorded, report: AgentReport) -> ev.CostRecorded:
        cost = await prices.priced(event.cost, self.agent, event.model, self.settings, report.calls)
        if (thread := event.thread) and cost is not event.cost:
            # An agent that names its dollars later names them for the whole conversation.
            thread = replace(thread, total=thread.total + Cost(usd=cost.usd))
        return replace(event, cost=cost, thread=thread)
