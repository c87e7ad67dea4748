"""The base of an adapter whose agent gets its commands at `edit` from Creche."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from creche.actors import project_settings
from creche.actors.settings import AgentSettings
from creche.actors.system.contexts import ExecContext
from creche.actors.system.placeholders import Placeholders
from creche.actors.system.sandbox import probe
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.system.secrets import secrets_in
from creche.hosts.agents import guarded
from creche.hosts.agents.base.dispatch.files import scratch_folder
from creche.hosts.agents.base.dispatch.program import ProgramAdapter
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.toolbox.commands import ShellTool, check_tool
from creche.hosts.agents.toolbox.denials import Denial, denies, denies_all
from creche.hosts.agents.toolbox.files import FileTools
from creche.hosts.agents.toolbox.server import ServedTool, ToolServer, serving
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.parties import AgentInfo
from creche.protocol.journal.tasks import Access


class ToolboxAdapter(ProgramAdapter):
    """Its `run` opens the `toolbox`, and tells the agent where that is."""

    own_shell = "bash"  # The name of the agent's own tool, which stays denied.

    def __init__(self, settings: AgentSettings) -> None:
        super().__init__(settings)
        self._keys = {name for name, value in settings.env.items() if secrets_in(name, value)}

    def denied_commands(self, context: ExecContext) -> Sequence[Denial]:
        """What the agent's own settings deny to its own shell."""
        return ()

    async def probe(self, context: ExecContext) -> AgentInfo:
        if self.locate(context):
            with contextlib.suppress(CrecheError):  # A run says what is wrong with the file.
                if project_settings.sandbox_settings(context.cwd):
                    context = replace(context, sandbox=Sandbox(await probe.find(context)))
        return await super().probe(context)

    def has_shell(self, access: Access, context: ExecContext) -> bool:
        if access != "edit":
            return access == "full"
        return _has_sandbox(context) and not denies_all(self.denied_commands(context))

    def sandbox_placeholders(self, access: Access, context: ExecContext) -> Placeholders:
        if access == "edit" and _has_sandbox(context):
            return guarded.placeholders(context)
        return Placeholders()

    @contextlib.asynccontextmanager
    async def toolbox(
        self, context: ExecContext, reader: Reader
    ) -> AsyncIterator[ToolServer | None]:
        """Serve the tools of the reader's job for the block. Only `edit` has any."""
        if reader.job.access != "edit":
            yield None
            return
        with scratch_folder() as temp:
            async with serving(self._tools(context, reader, temp)) as server:
                yield server
        if not server.was_listed:
            reader.warn(
                f"{self.name} did not load Creche's tools, so it could run no command. "
                "See whether its settings forbid MCP servers or extensions."
            )
        elif reader.report.denied and not _has_sandbox(context):
            reader.warn(f"{self.name} has no shell, for lack of a sandbox. See `creche doctor`.")

    def _tools(self, context: ExecContext, reader: Reader, temp: str) -> list[ServedTool]:
        # The keys that the config gives the agent are for its model, and not for the project.
        env = {name: value for name, value in context.env.items() if name not in self._keys}
        context = replace(context, env=env)
        denials = self.denied_commands(context)
        if context.sandbox and self.has_shell("edit", context):
            reader.replaced_tool = self.own_shell
            sandbox = replace(context.sandbox, temp=context.sandbox.temp or temp)
            return [ShellTool(context, sandbox, denials, reader).tool]
        tools = FileTools(context.cwd, reader).tools
        check = reader.job.check
        if check and not denies(denials, check.command):
            tools.append(check_tool(check, context))
        return tools


def _has_sandbox(context: ExecContext) -> bool:
    return bool(context.sandbox and context.sandbox.is_enforced)
