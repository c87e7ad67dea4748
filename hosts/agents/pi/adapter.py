"""pi as a dispatch target."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, ask
from creche.hosts.agents.base.dispatch import own_settings
from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.files import scratch_folder, user_home
from creche.hosts.agents.base.dispatch.prompts import without_command
from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.confinement import script_env
from creche.hosts.agents.pi import instructions
from creche.hosts.agents.pi.reader import PiReader
from creche.hosts.agents.pi.stream import PiEvent, PiRecord
from creche.hosts.agents.toolbox.adapter import ToolboxAdapter
from creche.hosts.agents.toolbox.denials import Denial, denial_of
from creche.protocol.journal.tasks import Access

_GUARD = Path(__file__).with_name("guard.js")
_READ_TOOLS = ("read", "grep", "find", "ls")
# Extensions run as it starts, and it installs the packages that a project's settings name.
_BARE = ("--no-extensions", "--no-mcp", "--no-approve")
_EFFORTS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_MODEL_ROW = re.compile(r"^\S+ +\S+ +[\d.]+[KM]? ", re.MULTILINE)


class PiAdapter(ToolboxAdapter):
    """Runs a job with `pi --mode json`, which takes the prompt on stdin."""

    name = "pi"
    display_name = "pi"
    command = ("pi",)
    npm_package = "@earendil-works/pi-coding-agent"
    event_type = PiEvent
    how_to_install = "Run `npm install -g @earendil-works/pi-coding-agent`"
    how_to_log_in = "Run `pi` and type /login, or set a provider's key, such as ANTHROPIC_API_KEY"

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        argv = [*self.command, "--mode", "json", *self._confinement(job.access, context)]
        argv += self._choices(job, context)
        argv += instructions.flags(_own_folder(context), context)
        if job.access != "full" and not job.model:
            argv += _usual_model(context)
        reader = PiReader(self.name, job, report)
        reader.unsent.append(without_command(job.prompt).encode())
        reader.session_file = self.session_file(context)
        if job.thread and not _has_session(reader.conversation_id, context):
            # It would begin a new one under that id.
            problem = f"it has no conversation {reader.conversation_id} in {context.cwd}"
            raise self.error(Fault("crashed", problem))
        env = script_env(job.access, context.cwd)
        async with self.toolbox(context, reader) as server:
            env |= server.script_env if server else {}
            await self.follow(context, Launch(argv, env), reader)

    def instruction_files(self, context: ExecContext) -> Sequence[str]:
        return instructions.FILES

    def interactive(self, job: AgentJob, context: ExecContext) -> Launch:
        return Launch([*self.command, *self._choices(job, context)])

    def session_file(self, context: ExecContext) -> SessionFile:
        return SessionFile(_sessions(context), _session_pattern, PiRecord)

    def denied_commands(self, context: ExecContext) -> Sequence[Denial]:
        has_bash = True
        for layer in _layers(context):
            entries = layer.get("defaultTools")
            if not isinstance(entries, list):
                continue
            if not entries or any(str(entry)[:1] not in "+-" for entry in entries):
                has_bash = "bash" in entries  # Plain names replace the list before.
            has_bash = (has_bash or "+bash" in entries) and "-bash" not in entries
        return [] if has_bash else [denial_of("*")]

    async def is_authenticated(self, context: ExecContext) -> bool:
        has_key = any(provider.get("apiKey") for provider in _providers(context).values())
        if has_key or own_settings.read(_own_folder(context) / "auth.json"):
            return True
        # Only it knows which variables hold a key. It lists the models that it has one for.
        with scratch_folder() as empty:
            argv = [*self.command, *_BARE, "--offline", "--list-models"]
            output = await ask(replace(context, cwd=empty), argv)
        return bool(_MODEL_ROW.search(output.text))

    async def models(self, context: ExecContext) -> Sequence[str]:
        return [
            f"{name}/{model['id']}"
            for name, provider in _providers(context).items()
            for model in provider.get("models", ())
        ]

    def credential_files(self, context: ExecContext) -> Sequence[Path]:
        return [_own_folder(context) / name for name in ("auth.json", "models.json")]

    def _confinement(self, access: Access, context: ExecContext) -> list[str]:
        if access == "full":
            return ["--exclude-tools", "mcp__creche__*"]
        old = Path(context.cwd, ".pi", "commands")
        new = old.with_name("prompts")
        if old.exists() and not new.exists():
            raise self.unsupported(f"it would rename {old} to {new} as it starts. Do that first")
        if access == "read":
            return [*_BARE, "--tools", ",".join(_READ_TOOLS)]
        return [*_BARE, "--no-builtin-tools", "--extension", str(_GUARD)]

    def _choices(self, job: AgentJob, context: ExecContext) -> list[str]:
        self.require_known("effort", job.effort, _EFFORTS)  # It would only warn.
        if job.provider and not job.model:
            raise self.unsupported("it takes a `provider` only with a `model`")
        options = {
            "--session-dir": str(_sessions(context)),
            "--session-id": job.thread and job.thread.conversation_id,
            "--provider": job.provider,
            "--model": job.model,
            "--thinking": job.effort,
        }
        return [word for flag, value in options.items() if value for word in (flag, value)]


def _usual_model(context: ExecContext) -> list[str]:
    """The flags that name the model of its settings.

    Without them it takes any other, if this one needs the project's trust or an extension.
    """
    match own_settings.merged(*_layers(context)):
        case {"defaultProvider": str(provider), "defaultModel": str(model)}:
            return ["--provider", provider, "--model", model]
    return []


def _layers(context: ExecContext) -> list[Json]:
    """The person's settings, and the project's."""
    folders = (_own_folder(context), Path(context.cwd, ".pi"))
    return [own_settings.read(folder / "settings.json") for folder in folders]


def _providers(context: ExecContext) -> Json:
    """The providers that the person has added or changed."""
    return dict(own_settings.read(_own_folder(context) / "models.json").get("providers", {}))


def _own_folder(context: ExecContext) -> Path:
    chosen = context.env.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
    if chosen.startswith("~/"):
        return user_home(context) / chosen.removeprefix("~/")
    return Path(context.cwd, chosen)


def _sessions(context: ExecContext) -> Path:
    """Its usual folder for sessions. Its settings could move that into the project."""
    name = re.sub(r"[/\\:]", "-", os.path.realpath(context.cwd).removeprefix("/"))
    return _own_folder(context) / "sessions" / f"--{name}--"


def _has_session(conversation_id: str, context: ExecContext) -> bool:
    return any(_sessions(context).glob(_session_pattern(glob.escape(conversation_id))))


def _session_pattern(conversation_id: str) -> str:
    return f"*_{conversation_id}.jsonl"
