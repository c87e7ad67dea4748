"""Gets one usable answer from an agent, with one repair if it is ill-typed."""

import dataclasses
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import msgspec
import trio
from msgspec.structs import replace

from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, AgentReport
from creche.actors.adapter.meter import Meter
from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.system.contexts import ExecContext
from creche.actors.system.disks import DiskWatch
from creche.actors.system.secrets import Secrets
from creche.protocol.base.errors import OwnFailure, first_cause
from creche.protocol.base.text import shorten
from creche.protocol.base.values import Schema, encode, plain
from creche.protocol.host import prompts
from creche.protocol.run import agent_prompts, posts

log = logging.getLogger(__name__)
_PARTIAL_CHARS = 100_000
# No disk causes these, whatever the agent has read or said of one.
_OF_THE_PROVIDER = ("rate_limited", "no_credit", "overloaded")


class Asked(Exception):
    """The agent has ended its turn with this question for the person."""


@dataclass
class AgentAttempt:
    """One agent's try at a task."""

    adapter: Adapter
    context: ExecContext
    job: AgentJob
    type_error: Callable[[object], Awaitable[str | None]]
    meter: Meter
    repair: str | None = None  # The job's prompt, once that asks for a repair.
    schema: Schema | None = None  # The job lacks it if it would keep the agent from asking.
    may_ask: bool = False
    reports: list[AgentReport] = field(default_factory=list)

    @property
    def text(self) -> str:
        """What the agent has said last."""
        return self.reports[-1].text if self.reports else ""

    def has_worked(self, error: AgentError) -> bool:
        """Whether the agent may have changed anything, before it ended with `error`."""
        if error.cause in ("not_installed", "not_authenticated") and not self.reports[0].thread:
            return len(self.reports) > 1
        if error.cause == "unsupported" and self.reports == [AgentReport()]:
            return False  # Its adapter refused the job.
        return not all(report.is_untouched for report in self.reports)

    def pass_on(self, messages: Sequence[str]) -> bool:
        """Send messages to the agent as it works. False if it cannot take them."""
        send = self.reports[-1].send if self.reports else None
        if self.repair or not send:
            return False
        for message in messages:
            send(message)
        return True

    async def answer(self) -> object:
        """Run the agent, and give its answer. Raises Asked, if the agent may ask and does."""
        name = self.adapter.name
        schema = self.schema
        report = await self._ask()
        if self.may_ask and (question := agent_prompts.question_in(report.text)):
            raise Asked(question)
        try:
            return await self.value_of(report.text)
        except ValueError as problem:
            if schema is None:
                raise AgentError("bad_answer", f"The answer cannot be stored: {problem}.") from None
            if self.repair:
                message = f"{name}'s answer does not fit `output`, asked twice: {problem}."
                raise AgentError("bad_answer", message) from None
            again = prompts.repair(str(problem), schema, None if report.thread else report.text)
        self.job = replace(self.job, prompt=again, schema=schema, thread=self.meter.thread)
        self.repair = again
        return await self.answer()

    async def value_of(self, text: str) -> object:
        """The value that an answer stands for. Raises ValueError if it does not fit."""
        if self.schema is None:
            return plain(text)
        value = posts.fitted(text, self.schema)
        if problem := await self.type_error(value):
            raise ValueError(problem)
        return value

    async def _ask(self) -> AgentReport:
        name = self.adapter.name
        report = AgentReport()
        self.reports.append(report)
        disks = DiskWatch.around(self.context)
        disks.require_room()  # Before anything is paid.
        edits = DiskWatch([] if self.job.access == "read" else [self.context.cwd])
        context = disks.listening(edits.listening(dataclasses.replace(self.context, log=self._log)))
        try:
            try:
                async with nursery_until_exit() as nursery:
                    nursery.start_soon(self.meter.watch, report, nursery)
                    await self.adapter.run(self.job, context, report)
            finally:
                self.reports[-1] = AgentReport()  # This stands if the report is not valid.
                report = _validated(report)
                self.reports[-1] = report
                with trio.CancelScope(shield=True):
                    await self.meter.close(report)
        except Exception as error:
            cause = first_cause(error)
            if not (isinstance(cause, AgentError) and cause.cause in _OF_THE_PROVIDER):
                disks.excuse_failure()
            if isinstance(cause, AgentError | OwnFailure):
                raise cause from None
            log.exception("the adapter %s crashed", name)
            message = f"The adapter for {name} crashed: {cause!r}. See daemon.log."
            raise AgentError("crashed", message) from None
        edits.require_room()  # It may believe in edits that were lost, so it must look again.
        if not self.text.strip():
            message = f"{name} ended with no answer. `creche logs` shows what it did."
            raise AgentError("bad_answer", message)
        return report

    def _log(self, output: bytes) -> None:
        self.context.log(output)
        self.meter.hear()


def partial_of(text: str, secrets: Secrets) -> str:
    """What a failed task had said, for its process."""
    return shorten(secrets.hide(text), _PARTIAL_CHARS, "`creche logs`")


def _validated(report: AgentReport) -> AgentReport:
    """A copy of a report that is fit to journal. Another package's adapter may have filled it."""
    final = dataclasses.replace(report, text=report.text or "", send=None)
    return msgspec.json.decode(encode(final), type=AgentReport)
