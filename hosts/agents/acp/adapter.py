"""Any agent that speaks the Agent Client Protocol on its standard streams."""

from collections.abc import Sequence

from creche.actors.adapter.interface import AgentError, AgentJob, AgentReport
from creche.actors.settings import AgentSettings
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch
from creche.actors.system.placeholders import Placeholders
from creche.hosts.agents.acp.reader import AcpReader
from creche.hosts.agents.acp.sandbox import around_agent, placeholders
from creche.hosts.agents.acp.stream import AcpEvent
from creche.hosts.agents.base.dispatch.program import ProgramAdapter
from creche.hosts.agents.registry import BUILT_IN, DISPATCHED
from creche.protocol.journal.tasks import Access


class AcpAdapter(ProgramAdapter):
    """An agent with `type = "acp"` in config.toml."""

    event_type = AcpEvent

    def __init__(self, name: str, settings: AgentSettings) -> None:
        self.name = self.display_name = name
        super().__init__(settings)

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        if job.provider:
            raise self.unsupported("ACP has no choice of `provider`")
        env: dict[str, str | None] = {**DISPATCHED}  # It may be any of the built-in agents.
        if job.access != "full":
            for dialect in BUILT_IN:
                if dialect.allow_all_variable:
                    env[dialect.allow_all_variable] = None
        # The sandbox would take a missing program for one that has crashed.
        if self.locate(context) and (sandbox := around_agent(context, [self.name, *self.command])):
            reader = AcpReader(self.name, job, report, context.cwd, is_sandboxed=True)
            await self.follow(context, Launch(self.command, env, sandbox=sandbox), reader)
            if not reader.has_own_sandbox:
                return
        reader = AcpReader(self.name, job, report, context.cwd)
        await self.follow(context, Launch(self.command, env), reader)

    def sandbox_placeholders(self, access: Access, context: ExecContext) -> Placeholders:
        return placeholders(context)

    async def version(self, context: ExecContext) -> None:
        return None  # Its command line is unknown, and may have no `--version`.

    def has_shell(self, access: Access, context: ExecContext) -> bool:
        return access == "full"

    async def is_authenticated(self, context: ExecContext) -> bool:
        return await opens_session(self, context, self.command)


async def opens_session(adapter: ProgramAdapter, context: ExecContext, argv: Sequence[str]) -> bool:
    """Whether it opens a session, or wants a login first. With no prompt, it calls no model."""
    reader = AcpReader(adapter.name, AgentJob("", "read"), AgentReport(), context.cwd)
    try:
        await adapter.follow(context, Launch(argv), reader)
    except AgentError as error:
        if error.cause == "not_authenticated":
            return False
        # Not the agent's own words, which may quote a key.
        problem = f"{adapter.display_name} opens no ACP session. Check that it runs by hand."
        raise AgentError(error.cause, problem) from None
    return True
