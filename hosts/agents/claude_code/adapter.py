"""Claude Code as a dispatch target."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

import msgspec

from creche.actors.adapter.interface import AgentError, AgentJob, AgentReport
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, ask
from creche.actors.system.placeholders import Placeholders
from creche.hosts.agents import guarded
from creche.hosts.agents.base.dispatch.files import scratch_folder
from creche.hosts.agents.base.dispatch.program import MAX_ARGUMENT_BYTES, ProgramAdapter, flags_of
from creche.hosts.agents.base.dispatch.schemas import enforceable
from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.claude_code import instructions, policy, sandbox
from creche.hosts.agents.claude_code.layers import config_folder, layers
from creche.hosts.agents.claude_code.placeholders import make_readable, placeholders
from creche.hosts.agents.claude_code.reader import ClaudeCodeReader
from creche.hosts.agents.claude_code.settings import carried, merged
from creche.hosts.agents.claude_code.stream import ClaudeCodeEvent, ClaudeCodeRecord
from creche.protocol.journal.parties import AgentInfo
from creche.protocol.journal.tasks import Access

_LISTENING = ("--input-format=stream-json", "--replay-user-messages")
_READ_TOOLS = ("Read", "Grep", "Glob")
_EDIT_TOOLS = (*_READ_TOOLS, "Edit", "Write", "NotebookEdit")
_ALL_TOOLS = (*_EDIT_TOOLS, "Bash", "WebFetch", "WebSearch")
_PROVIDER_SWITCHES = {
    "anthropic": None,
    "bedrock": "CLAUDE_CODE_USE_BEDROCK",
    "vertex": "CLAUDE_CODE_USE_VERTEX",
    "foundry": "CLAUDE_CODE_USE_FOUNDRY",
}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_NO_SANDBOX = "It runs no commands at `edit` without its sandbox, which needs bubblewrap and socat."


class ClaudeCodeAdapter(ProgramAdapter):
    """Runs a job with `claude --print`."""

    name = "claude-code"
    display_name = "Claude Code"
    command = ("claude",)
    event_type = ClaudeCodeEvent
    how_to_install = "Run `npm install -g @anthropic-ai/claude-code`"
    how_to_log_in = "Run `claude auth login`, or set ANTHROPIC_API_KEY"

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        reader = ClaudeCodeReader(self.name, job, report)
        reader.begin()
        # Otherwise `@path` is replaced by that file, wherever it is.
        env = {"CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1"}
        if job.access != "full":  # At `full`, a subfolder's instructions come as an attachment.
            env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"
        env |= self._provider_env(job.provider) | self._effort_env(job.effort)
        is_sandboxed = job.access == "edit" and not await sandbox.remedy(context)
        flags, ours = _confinement(job.access, context, is_sandboxed)
        theirs = await carried(job.access, context)
        with scratch_folder() as scratch:
            file = Path(scratch, "settings.json")  # Not an argument, since it may hold keys.
            # Its `env` outranks the environment.
            file.write_bytes(msgspec.json.encode(merged(merged(theirs, ours), {"env": env})))
            argv = [*self.command, *policy.HEADLESS, f"--settings={file}", *flags]
            if is_sandboxed and (await policy.loaded(context, argv)).sandboxes_every_command:
                argv.append("--allowedTools=Bash")  # Or it refuses `FOO=1 pytest`, and loops.
            elif theirs:
                await self._require_accepted(theirs, context)
            options = [
                *_options(job),
                *await instructions.flags(job.access, theirs, context, scratch),
            ]
            # Only on SIGINT does it say what the job has cost.
            launch = Launch([*argv, *_LISTENING, *options], env, signal.SIGINT)
            await self.follow(context, launch, reader)
            if report.denied and job.access != "read":
                _require_unhindered(await policy.loaded(context, argv), job.access, report.denied)

    def sandbox_placeholders(self, access: Access, context: ExecContext) -> Placeholders:
        return placeholders(access, context)

    def instruction_files(self, context: ExecContext) -> Sequence[str]:
        return instructions.FILES

    def interactive(self, job: AgentJob, context: ExecContext) -> Launch:
        return Launch([*self.command, *_options(job)], self._provider_env(job.provider))

    def session_file(self, context: ExecContext) -> SessionFile:
        return SessionFile(config_folder(context), "projects/*/{}.jsonl".format, ClaudeCodeRecord)

    async def probe(self, context: ExecContext) -> AgentInfo:
        remedy = self.locate(context) and await sandbox.remedy(context)
        info = await super().probe(context)
        if info.usable and remedy:
            return msgspec.structs.replace(info, remedy=f"{_NO_SANDBOX} {remedy}")
        return info

    def has_shell(self, access: Access, context: ExecContext) -> bool:
        return access == "full" or (access == "edit" and sandbox.is_known_to_work(context))

    async def is_authenticated(self, context: ExecContext) -> bool:
        return (await ask(context, [*self.command, "auth", "status"])).exit.code == 0

    async def models(self, context: ExecContext) -> Sequence[str]:
        argv = [*self.command, *policy.HEADLESS, "--setting-sources=user"]
        match await policy.control(context, argv, "initialize"):
            case {"models": [*models]}:
                return [str(m["value"]) for m in models if isinstance(m, dict) and "value" in m]
        return ()

    def credential_files(self, context: ExecContext) -> Sequence[Path]:
        # Not a worktree's copies, so that its tasks count as on the workspace's account.
        own = (layer.file for layer in layers(context) if not layer.is_copy)
        return [config_folder(context) / ".credentials.json", *dict.fromkeys(own)]

    async def _require_accepted(self, settings: Json, context: ExecContext) -> None:
        """Fail the job if Claude Code would ignore `settings`. It is started once to find out."""
        with scratch_folder() as scratch:
            file = Path(scratch, "settings.json")
            file.write_bytes(msgspec.json.encode(settings))
            argv = [*self.command, *policy.HEADLESS, "--restricted", f"--settings={file}"]
            fault = (await policy.loaded(context, argv)).fault_in_ours()
        if fault:
            existing = (layer.file for layer in layers(context) if layer.file.exists())
            files = " or ".join(map(str, dict.fromkeys(existing)))
            problem = f"Claude Code would ignore its settings, restrictions and all, for {fault}."
            raise AgentError("unsupported", f"{problem} Mend that in {files}.")

    def _effort_env(self, effort: str | None) -> dict[str, str]:
        self.require_known("effort", effort, _EFFORTS)  # It would only warn.
        # Not `--effort`, which the person's own value of this variable would outrank.
        return {"CLAUDE_CODE_EFFORT_LEVEL": effort} if effort else {}

    def _provider_env(self, provider: str | None) -> dict[str, str]:
        if provider is None:
            return {}
        self.require_known("provider", provider, _PROVIDER_SWITCHES)
        return {
            switch: "1" if name == provider else ""
            for name, switch in _PROVIDER_SWITCHES.items()
            if switch
        }


def _options(job: AgentJob) -> list[str]:
    options = {
        "model": job.model,
        "max-turns": job.max_turns,
        "resume": job.thread and job.thread.conversation_id,
        "json-schema": _schema_argument(job),
    }
    return flags_of(options)


def _schema_argument(job: AgentJob) -> str | None:
    """The job's schema as JSON, if the API can enforce it and a command line can hold it."""
    schema = enforceable(job.schema)
    if not schema:
        return None
    encoded = msgspec.json.encode(schema)
    return encoded.decode() if len(encoded) < MAX_ARGUMENT_BYTES else None


def _confinement(
    access: Access, context: ExecContext, is_sandboxed: bool
) -> tuple[list[str], Json]:
    """The flags and settings that hold Claude Code to `access`."""
    if access == "full":
        # Root has no such mode, and an organisation may forbid it. Then the tools' names serve.
        mode = "acceptEdits" if os.geteuid() == 0 else "bypassPermissions"
        flags = [f"--permission-mode={mode}", f"--allowedTools={','.join(_ALL_TOOLS)}"]
        return flags, {"deniedMcpServers": [{"serverName": "creche"}]}
    settings: Json = {"disableAllHooks": True}
    tools = list(_READ_TOOLS if access == "read" else _EDIT_TOOLS)
    if access == "edit":
        settings |= sandbox.edit_rules(context)
    if is_sandboxed:
        tools.append("Bash")
        make_readable(context)
        settings = merged(settings, sandbox.settings(guarded.sandbox_of(context), context))
    mode = "dontAsk" if access == "read" else "acceptEdits"
    # An organisation's servers cannot be left out, but their tools can.
    servers = "--disallowedTools=mcp__*" if policy.has_managed_servers() else "--strict-mcp-config"
    flags = ["--restricted", servers, f"--permission-mode={mode}", f"--tools={','.join(tools)}"]
    return flags, settings


def _require_unhindered(loaded: policy.Loaded, access: Access, denied: Sequence[str]) -> None:
    """Fail the job if its settings refused it something that `access` promises."""
    commands = [action for action in denied if action.partition(":")[0] == "Bash"]
    if setting := loaded.obstacle(access, is_command=bool(commands)):
        raise AgentError(
            "unsupported",
            f"Claude Code was refused `{(commands or denied)[0]}` at `{access}` access, because of"
            f" `{setting}` in its settings. If they are your organisation's, ask whoever manages"
            " them, or choose another agent from `creche agents`.",
        )
