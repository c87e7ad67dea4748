"""Any program as an agent: the prompt goes to its stdin, and its stdout is the answer."""

import re

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.settings import AgentSettings
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, Output
from creche.hosts.agents.base.dispatch.failures import TOO_LONG, crash
from creche.hosts.agents.base.dispatch.program import ProgramAdapter

_PLACEHOLDER = re.compile(r"\{(model|provider|effort|max_turns|access)\}")


class CommandAdapter(ProgramAdapter):
    """An agent with `type = "command"` in config.toml."""

    capabilities = ()
    reports_cost = False

    def __init__(self, name: str, settings: AgentSettings) -> None:
        self.name = self.display_name = name
        super().__init__(settings)

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        launch = Launch(self._argv(job))
        report.model = job.model
        output = Output(job.prompt.encode())
        try:
            await self.talk(context, launch, output)
        finally:
            report.text = output.text.strip()
            report.left_running = output.exit.left_running
        if output.has_heard_enough:
            raise self.error(TOO_LONG)
        if output.exit.code:
            raise self.error(crash(output.exit.code, output.stderr_tail, report.text), context)

    # Running an unknown program to ask it anything could start real work.
    async def version(self, context: ExecContext) -> None:
        return None

    async def is_authenticated(self, context: ExecContext) -> bool:
        return True

    def _argv(self, job: AgentJob) -> list[str]:
        """The command with the job's options in it, less each word whose option is unset."""
        if job.keeps_thread:
            raise self.unsupported("a plain command cannot continue a `thread`")
        options = {
            "model": job.model,
            "provider": job.provider,
            "effort": job.effort,
            "max_turns": job.max_turns,
            "access": job.access,
        }
        values = {name: str(value) for name, value in options.items() if value is not None}
        required = set(values)
        if job.access != "read":  # An unconfined command can do all that the other levels allow.
            required.remove("access")
        placeholders = set(_PLACEHOLDER.findall(" ".join(self.command)))
        if missing := required - placeholders:
            raise self.unsupported(
                f"its `command` in config.toml has no `{{{min(missing)}}}` to take that option"
            )
        return [
            _PLACEHOLDER.sub(lambda found: values[found[1]], word)
            for word in self.command
            if all(name in values for name in _PLACEHOLDER.findall(word))
        ]
