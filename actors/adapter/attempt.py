"""Gets one usable answer from an agent, with one repair if it is ill-typed."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from dataclasses import replace as varied

import msgspec
from msgspec.structs import replace

from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, AgentReport
from creche.actors.system.spawner import Site
from creche.protocol import posts, prompts
from creche.protocol.errors import OwnFailure, first_cause
from creche.protocol.values import encode, plain

log = logging.getLogger(__name__)


@dataclass
class Attempt:
    """One agent's try at a task. After a rate limit, `answer` takes up where it was refused."""

    adapter: Adapter
    site: Site
    job: AgentJob
    type_error: Callable[[object], Awaitable[str | None]]
    reports: list[AgentReport] = field(default_factory=list)
    _is_repair: bool = False

    @property
    def text(self) -> str:
        return self.reports[-1].text if self.reports else ""

    async def answer(self) -> object:
        name, schema = self.adapter.name, self.job.schema
        report = await self._ask()
        try:
            if schema is None:
                return plain(report.text)
            if problem := await self.type_error(value := posts.fitted(report.text, schema)):
                raise ValueError(problem)
            return value
        except ValueError as problem:
            if schema is None:
                raise AgentError("bad_answer", f"The answer cannot be stored: {problem}.") from None
            if self._is_repair:
                message = f"{name}'s answer does not fit `output`, asked twice: {problem}."
                raise AgentError("bad_answer", message) from None
            again = prompts.repair(str(problem), schema, None if report.thread else report.text)
        self.job, self._is_repair = replace(self.job, prompt=again, thread=report.thread), True
        return await self.answer()

    async def _ask(self) -> AgentReport:
        name = self.adapter.name
        self.reports.append(report := AgentReport())
        try:
            try:
                await self.adapter.run(self.job, self.site, report)
            finally:
                self.reports.pop()
                self.reports.append(report := _checked(report))
        except Exception as error:
            if isinstance(cause := first_cause(error), AgentError | OwnFailure):
                raise cause from None
            log.exception("the adapter %s crashed", name)
            message = f"The adapter for {name} crashed: {cause!r}. See daemon.log."
            raise AgentError("crashed", message) from None
        if not self.text.strip():
            message = f"{name} ended with no answer. `creche logs` shows what it did."
            raise AgentError("bad_answer", message)
        return report


def _checked(report: AgentReport) -> AgentReport:
    """Another package's adapter may have put anything in it, and the journal must stay readable."""
    return msgspec.json.decode(encode(varied(report, text=report.text or "")), type=AgentReport)
