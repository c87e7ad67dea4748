"""OpenCode as a dispatch target."""

import contextlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import trio

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch
from creche.hosts.agents.base.dispatch import own_settings
from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.files import contents, scratch_folder
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.program import flags_of
from creche.hosts.agents.confinement import script_env
from creche.hosts.agents.opencode import settings
from creche.hosts.agents.opencode.reader import OpenCodeReader
from creche.hosts.agents.opencode.stream import OpenCodeEvent
from creche.hosts.agents.toolbox.adapter import ToolboxAdapter
from creche.hosts.agents.toolbox.denials import Denial, denial_of
from creche.protocol.journal.events import Thread

# With a title it spends no call on making one up. Our plugin answers for the level, so `--auto`.
_HEADLESS = ("run", "--format=json", "--title=Creche task", "--auto")
_VENDORS = (
    *("OPENCODE", "ANTHROPIC", "OPENAI", "OPENROUTER", "GEMINI", "GOOGLE_GENERATIVE_AI"),
    *("DEEPSEEK", "GROQ", "MISTRAL", "XAI"),
)


class OpenCodeAdapter(ToolboxAdapter):
    """Runs a job with `opencode run`, which takes the prompt on stdin."""

    name = "opencode"
    display_name = "OpenCode"
    command = ("opencode",)
    npm_package = "opencode-ai"
    event_type = OpenCodeEvent
    how_to_install = "Run `npm install -g opencode-ai`"
    login_depends_on_model = True  # Some of its models are free.
    how_to_log_in = "Run `opencode auth login`, or set a provider's key, such as ANTHROPIC_API_KEY"

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        argv = [*self.command, *_HEADLESS, *self._choices(job)]
        if job.effort:
            argv.append(f"--variant={job.effort}")
        if job.access != "full" and (plugin := settings.project_plugin(context)):
            problem = f"it would run the project's plugin or provider, in {plugin}, with no limits"
            raise self.unsupported(f"{problem}. That needs `full` access")
        if not (job.model or await self.is_authenticated(context)):
            problem = "it would send the task to one of its free models, and no `model` names one"
            raise self.error(Fault("not_authenticated", problem))
        reader = OpenCodeReader(self.name, job, report)
        reader.unsent.append(job.prompt.encode())
        env = script_env(job.access, context.cwd)
        env["PWD"] = context.cwd  # It believes this rather than the folder that it is started in.
        env["CRECHE_EFFORT"] = job.effort
        with scratch_folder() as scratch:
            if job.access == "full":
                env |= settings.unconfined(context)
            else:
                env |= await trio.to_thread.run_sync(settings.confined, context, scratch)
            async with self.toolbox(context, reader) as server:
                env |= server.script_env if server else {"CRECHE_TOOLBOX": None}
                await self.follow(context, Launch(argv, env), reader)

    def instruction_files(self, context: ExecContext) -> Sequence[str]:
        return settings.instruction_files(context)

    def interactive(self, job: AgentJob, context: ExecContext) -> Launch:
        return Launch([*self.command, *self._choices(job)], {"PWD": context.cwd})

    async def remembers(self, thread: Thread, text: str, context: ExecContext) -> bool:
        database = _data_folder(context) / (context.env.get("OPENCODE_DB") or "opencode.db")
        return await trio.to_thread.run_sync(_has_text, database, thread.conversation_id, text)

    def denied_commands(self, context: ExecContext) -> Sequence[Denial]:
        return [denial_of(pattern) for pattern in settings.denied_commands(context)]

    async def is_authenticated(self, context: ExecContext) -> bool:
        # Asking it takes seconds. Its free models need no login, but nobody has chosen them.
        if decoded(contents(_logins(context)), dict):
            return True
        if any(context.env.get(f"{vendor}_API_KEY") for vendor in _VENDORS):
            return True
        return any(
            layer.get("provider") or layer.get("model") for layer in settings.layers(context)
        )

    async def models(self, context: ExecContext) -> Sequence[str]:
        providers = own_settings.merged(*settings.layers(context)).get("provider", {})
        return [
            f"{name}/{model}"
            for name, provider in providers.items()
            for model in provider.get("models", ())
        ]

    def credential_files(self, context: ExecContext) -> Sequence[Path]:
        return [_logins(context), *settings.user_files(context)]

    def _choices(self, job: AgentJob) -> list[str]:
        session = job.thread and job.thread.conversation_id
        return flags_of({"session": session, "model": self._qualified_model(job)})

    def _qualified_model(self, job: AgentJob) -> str | None:
        """The job's model as `provider/model`, if it names either."""
        if not (job.provider or job.model):
            return None
        if job.provider and job.model:
            return f"{job.provider}/{job.model}"
        if job.model and "/" in job.model:
            return job.model
        raise self.unsupported("it needs both a `provider` and a `model`, or `provider/model`")


def _data_folder(context: ExecContext) -> Path:
    return settings.own_folder(context, "DATA", ".local/share")


def _logins(context: ExecContext) -> Path:
    return _data_folder(context) / "auth.json"


def _has_text(database: Path, session_id: str, text: str) -> bool:
    """Whether its database has a message of the session with `text` in it."""
    query = "SELECT 1 FROM part WHERE session_id = ? AND instr(json_extract(data, '$.text'), ?)"
    try:
        connection = sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)
        with contextlib.closing(connection):
            return bool(connection.execute(query, (session_id, text)).fetchone())
    except (sqlite3.Error, ValueError):
        return False  # Better that its model hears a message twice than not at all.
