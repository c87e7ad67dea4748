"""Gets one usable answer from an agent, through rate limits and one repair."""

import itertools
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import trio
from msgspec.structs import replace

from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, AgentReport
from creche.actors.system.secrets import Secrets
from creche.actors.system.spawner import Site
from creche.protocol import events as ev
from creche.protocol import prompts, rules
from creche.protocol.values import plain

log = logging.getLogger(__name__)

_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 5, 300


@dataclass
class Conversation:
    adapter: Adapter
    site: Site
    patient: bool  # Whether to sit out a rate limit, there being no other agent to try.
    deadline: float
    misfit: Callable[[object], Awaitable[str | None]]
    reports: list[AgentReport] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.reports[-1].text if self.reports else ""

    async def answer(self, job: AgentJob) -> object:
        report = await self._ask(job)
        try:
            return await self._value(report.text, job)
        except ValueError as problem:
            if job.schema is None:
                raise AgentError("bad_answer", f"The answer cannot be stored: {problem}.") from None
            again = prompts.repair(str(problem), job.schema, None if report.thread else report.text)
        report = await self._ask(replace(job, prompt=again, thread=report.thread))
        try:
            return await self._value(report.text, job)
        except ValueError as problem:
            message = f"{self.adapter.name}'s answer does not fit `output`, asked twice: {problem}."
            raise AgentError("bad_answer", message) from None

    async def _value(self, text: str, job: AgentJob) -> object:
        if job.schema is None:
            return plain(text)
        if problem := await self.misfit(value := rules.fitted(text, job.schema)):
            raise ValueError(problem)
        return value

    def resolved(
        self, effect_id: str, value: object, seconds: float, secrets: Secrets
    ) -> ev.Outcome:
        return ev.EffectResolved(
            effect_id,
            value,
            self.adapter.name,
            self.reports[-1].model,
            seconds=seconds,
            denied=tuple(secrets.hide(item) for r in self.reports for item in r.denied),
            left_running=sum(report.left_running for report in self.reports),
        )

    async def _ask(self, job: AgentJob) -> AgentReport:
        for tries in itertools.count():
            self.reports.append(report := AgentReport())
            try:
                await self._run(job, report)
                break
            except AgentError as error:
                wait_s = min(_FIRST_BACKOFF_S * 2**tries, _LONGEST_BACKOFF_S)
                has_time = trio.current_time() + wait_s < self.deadline
                if not (error.cause == "rate_limited" and self.patient and has_time):
                    raise
            self.site.log(f"\n[creche] Rate limited. Trying again in {wait_s} s.\n".encode())
            await trio.sleep(wait_s)
        if not report.text.strip():
            message = f"{self.adapter.name} ended with no answer. `creche logs` shows what it did."
            raise AgentError("bad_answer", message)
        return report

    async def _run(self, job: AgentJob, report: AgentReport) -> None:
        try:
            await self.adapter.run(job, self.site, report)
        except AgentError:
            raise
        except Exception as error:
            log.exception("the adapter %s crashed", self.adapter.name)
            message = f"The adapter for {self.adapter.name} crashed: {error!r}. See daemon.log."
            raise AgentError("crashed", message) from None
