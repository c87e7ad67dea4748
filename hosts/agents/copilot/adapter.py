"""GitHub Copilot CLI as a dispatch target."""

import json
import os
import re
import uuid
from collections.abc import Sequence
from pathlib import Path

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, ask
from creche.hosts.agents.acp.adapter import opens_session
from creche.hosts.agents.base.dispatch.files import contents, scratch_folder, user_home
from creche.hosts.agents.base.dispatch.program import flags_of
from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.hosts.agents.copilot.reader import CopilotReader
from creche.hosts.agents.copilot.stream import CopilotEvent, CopilotRecord
from creche.hosts.agents.registry import CONFIGURATION_NAMES
from creche.hosts.agents.toolbox.adapter import ToolboxAdapter
from creche.hosts.agents.toolbox.server import SERVER_NAME, ToolServer
from creche.protocol.journal.tasks import Access

_ALWAYS = ("--no-auto-update", "--disable-mcp-server=creche")
# Which of these a model is given depends on its family.
_READ_TOOLS = ("view", "grep", "rg", "glob")
_EDIT_TOOLS = (*_READ_TOOLS, "create", "edit", "apply_patch")
_INSTRUCTIONS = (
    *("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md"),
    *(".github/copilot-instructions.md", ".github/instructions/**/*.instructions.md"),
)
_PROVIDERS = ("github", "openai", "azure", "anthropic")
_BASE_URL = "COPILOT_PROVIDER_BASE_URL"
_TOKENS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")  # The first that is set counts.
_MODEL_LIST = re.compile(r'`model`:.*\n((?: +- ".*"\n)+)')


class CopilotAdapter(ToolboxAdapter):
    """Runs a job with `copilot`, which takes the prompt on stdin."""

    name = "copilot"
    display_name = "GitHub Copilot CLI"
    command = ("copilot",)
    event_type = CopilotEvent
    how_to_install = "Run `npm install -g @github/copilot`"
    how_to_log_in = (
        "Run `copilot login`, or set COPILOT_GITHUB_TOKEN, "
        "or COPILOT_PROVIDER_BASE_URL and COPILOT_PROVIDER_API_KEY"
    )

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        env = self._provider_env(job.provider, context)
        if job.access != "full":
            env["COPILOT_ALLOW_ALL"] = None
        reader = CopilotReader(self.name, job, report)
        reader.unsent.append(job.prompt.encode())
        # The stream names the session only in its last line, which a stopped job never prints.
        reader.conversation_id = reader.conversation_id or str(uuid.uuid4())
        reader.session_file = self.session_file(context)
        argv = [*self.command, *_ALWAYS, "--output-format=json"]
        session_flag = "--resume" if job.thread else "--session-id"
        argv.append(f"{session_flag}={reader.conversation_id}")
        argv += flags_of({"model": job.model, "reasoning-effort": job.effort})
        with scratch_folder() as scratch:
            usage = Path(scratch, "usage.json")
            argv.append(f"--usage-output-file={usage}")
            try:
                async with self.toolbox(context, reader) as server:
                    argv += _confinement(job.access, context, server)
                    await self.follow(context, Launch(argv, env), reader)
            finally:
                reader.read_usage(contents(usage))

    def instruction_files(self, context: ExecContext) -> Sequence[str]:
        return _INSTRUCTIONS

    def interactive(self, job: AgentJob, context: ExecContext) -> Launch:
        assert job.thread
        flags = flags_of({"resume": job.thread.conversation_id, "model": job.model})
        return Launch(
            [*self.command, "--no-auto-update", *flags], self._provider_env(job.provider, context)
        )

    def session_file(self, context: ExecContext) -> SessionFile:
        return SessionFile(
            _own_folder(context), "session-state/{}/events.jsonl".format, CopilotRecord
        )

    async def is_authenticated(self, context: ExecContext) -> bool:
        if context.env.get(_BASE_URL):
            return True
        for variable in _TOKENS:
            if token := context.env.get(variable):
                return not token.startswith("ghp_")  # It refuses a classic one, and tries no other.
        # It has no status command, but refuses to open a session without a login.
        argv = [*self.command, *_ALWAYS, "--disable-builtin-mcps", "--acp"]
        return await opens_session(self, context, argv)

    def model_to_price(self, model: str | None, context: ExecContext) -> str | None:
        model = model or context.env.get("COPILOT_MODEL")
        return None if model == "auto" else model

    async def models(self, context: ExecContext) -> Sequence[str]:
        listed = _MODEL_LIST.search((await ask(context, [*self.command, "help", "config"])).text)
        return re.findall(r'"(.*)"', listed[1]) if listed else ()

    def credential_files(self, context: ExecContext) -> Sequence[Path]:
        return [_own_folder(context) / "config.json", user_home(context) / ".config/gh/hosts.yml"]

    def _provider_env(self, provider: str | None, context: ExecContext) -> dict[str, str | None]:
        if provider is None:
            return {}
        if provider == "github":
            return {_BASE_URL: None}
        self.require_known("provider", provider, _PROVIDERS)
        if not context.env.get(_BASE_URL):
            raise self.unsupported(
                f"provider `{provider}` needs {_BASE_URL} in `env` under [agents.copilot]"
            )
        return {"COPILOT_PROVIDER_TYPE": provider}


def _own_folder(context: ExecContext) -> Path:
    return Path(context.env.get("COPILOT_HOME") or user_home(context) / ".copilot")


def _confinement(access: Access, context: ExecContext, server: ToolServer | None) -> list[str]:
    """The flags that hold Copilot to `access`. A denial outranks every saved approval."""
    if access == "full":
        return ["--allow-all"]
    flags = ["--deny-tool=shell", "--disable-builtin-mcps", "--disallow-temp-dir"]
    if not server:
        return [*flags, f"--available-tools={','.join(_READ_TOOLS)}", "--deny-tool=write"]
    tools = [*_EDIT_TOOLS, *(f"{SERVER_NAME}-{name}" for name in server.names)]
    flags += [f"--available-tools={','.join(tools)}", "--allow-tool=write"]
    flags.append(f"--additional-mcp-config={json.dumps(server.entry(tools=['*']))}")
    flags.append(f"--allow-tool={SERVER_NAME}")
    # A relative pattern would also match the folders above. Its syntax has no escapes.
    folder = re.sub(r"[^\w/.-]+", "*", os.path.realpath(context.cwd).rstrip("/"))
    guarded = (f"{folder}/{name}{below}" for name in CONFIGURATION_NAMES for below in ("", "/**"))
    return flags + [f"--deny-tool=write({pattern})" for pattern in guarded]
