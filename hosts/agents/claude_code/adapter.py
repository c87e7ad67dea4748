"""Claude Code as a dispatch target."""

import os
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.exchange import Launch, ask
from creche.actors.system.spawner import Site
from creche.hosts.agents.base.program import ProgramAdapter, contents, scratch_folder, user_home
from creche.hosts.agents.base.reader import decoded
from creche.hosts.agents.base.schemas import enforceable
from creche.hosts.agents.claude_code.stream import ClaudeCodeReader
from creche.protocol.tasks import Access

_HEADLESS = ("--print", "--output-format=stream-json", "--verbose")
_READ_TOOLS = ("Read", "Grep", "Glob")
_EDIT_TOOLS = (*_READ_TOOLS, "Edit", "Write", "NotebookEdit")
_ALL_TOOLS = (*_EDIT_TOOLS, "Bash", "WebFetch", "WebSearch")
_PROVIDER_SWITCHES = {
    "anthropic": None,
    "bedrock": "CLAUDE_CODE_USE_BEDROCK",
    "vertex": "CLAUDE_CODE_USE_VERTEX",
    "foundry": "CLAUDE_CODE_USE_FOUNDRY",
}
_SANDBOX = {
    "enabled": True,
    "failIfUnavailable": True,
    "autoAllowBashIfSandboxed": True,
    "allowUnsandboxedCommands": False,
}
_WIDENING_SETTINGS = {"permissions", "sandbox", "hooks", "enabledPlugins"}
_MAX_ARGUMENT_BYTES = 100_000  # Linux refuses one of 128 KiB.
_LIST_MODELS = b'{"type":"control_request","request_id":"1","request":{"subtype":"initialize"}}\n'


class ClaudeCode(ProgramAdapter):
    """Runs a job with `claude --print`."""

    name = "claude-code"
    display_name = "Claude Code"
    command = ("claude",)
    how_to_install = "Run `npm install -g @anthropic-ai/claude-code`"
    how_to_log_in = "Run `claude auth login`, or set ANTHROPIC_API_KEY"

    async def run(self, job: AgentJob, site: Site, report: AgentReport) -> None:
        reader = ClaudeCodeReader(self.name, job, report)
        # Otherwise a prompt that starts with `/clear` runs that command.
        reader.unsent.append((" " * job.prompt.startswith("/") + job.prompt).encode())
        # Otherwise `@path` is replaced by that file, wherever it is.
        env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1", **self._provider_env(job.provider)}
        flags, settings = _confinement(job.access, site)
        if job.access != "full":  # `--restricted` reads CLAUDE.md from added folders only.
            flags.append(f"--add-dir={site.cwd}")
            env["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        settings["env"] = _table(settings, "env") | env  # It outranks the environment.
        with scratch_folder() as scratch:
            file = Path(scratch, "settings.json")  # Not an argument, since it may hold keys.
            file.write_bytes(msgspec.json.encode(settings))
            argv = [*self.command, *_HEADLESS, f"--settings={file}", *flags, *_options(job)]
            # Only on SIGINT does it say what the job has cost.
            await self.follow(site, Launch(argv, env, signal.SIGINT), reader)

    async def is_authenticated(self, site: Site) -> bool:
        return (await ask(site, [*self.command, "auth", "status"])).exit.code == 0

    async def models(self, site: Site) -> Sequence[str]:
        inert = ["--safe-mode", "--setting-sources=user", "--no-session-persistence"]
        argv = [*self.command, *_HEADLESS, "--input-format=stream-json", *inert]
        for line in (await ask(site, argv, _LIST_MODELS)).stdout.splitlines():
            match decoded(line, object):
                case {"response": {"response": {"models": [*models]}}}:
                    return [str(m["value"]) for m in models if isinstance(m, dict) and "value" in m]
        return ()

    def credential_files(self, site: Site) -> Sequence[Path]:
        return [_config_folder(site) / ".credentials.json", *_settings_files(site)]

    def _provider_env(self, provider: str | None) -> dict[str, str]:
        if provider is None:
            return {}
        if provider not in _PROVIDER_SWITCHES:
            known = ", ".join(_PROVIDER_SWITCHES)
            raise self.unsupported(f"it has no provider `{provider}`, only {known}")
        return {
            switch: "1" if name == provider else ""
            for name, switch in _PROVIDER_SWITCHES.items()
            if switch
        }


def _options(job: AgentJob) -> list[str]:
    schema = enforceable(job.schema)
    encoded = msgspec.json.encode(schema) if schema else b""
    options = {
        "model": job.model,
        "max-turns": job.max_turns,
        "resume": job.thread and job.thread.conversation_id,
        "json-schema": len(encoded) < _MAX_ARGUMENT_BYTES and encoded.decode(),
    }
    return [f"--{name}={value}" for name, value in options.items() if value]


def _confinement(access: Access, site: Site) -> tuple[list[str], dict[str, Any]]:
    """The flags and settings that hold Claude Code to `access`."""
    if access == "full":
        flags = ["--permission-mode=bypassPermissions"]
        if os.geteuid() == 0:  # It offers root no such mode, so its checks stay on.
            flags = ["--permission-mode=acceptEdits", f"--allowedTools={','.join(_ALL_TOOLS)}"]
        return flags, {"deniedMcpServers": [{"serverName": "creche"}]}
    settings = _harmless_settings(site)
    tools = list(_READ_TOOLS if access == "read" else _EDIT_TOOLS)
    if access == "edit" and _can_sandbox(site):
        tools.append("Bash")
        settings["sandbox"] = _SANDBOX
    mode = "dontAsk" if access == "read" else "acceptEdits"
    flags = ["--restricted", "--strict-mcp-config", f"--permission-mode={mode}"]
    return [*flags, f"--tools={','.join(tools)}"], settings


def _harmless_settings(site: Site) -> dict[str, Any]:
    """`--restricted` drops every settings file, but the user's login and all denials must hold."""
    files = [decoded(contents(file), dict[str, Any]) or {} for file in _settings_files(site)]
    denials = []
    for settings in files:
        if isinstance(rules := _table(settings, "permissions").get("deny"), list):
            denials += rules
    kept = {key: value for key, value in files[0].items() if key not in _WIDENING_SETTINGS}
    return kept | {"permissions": {"deny": denials}, "disableAllHooks": True}


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    return table if isinstance(table := settings.get(key), dict) else {}


def _can_sandbox(site: Site) -> bool:
    path = site.env.get("PATH", "")
    return sys.platform == "darwin" or all(shutil.which(p, path=path) for p in ("bwrap", "socat"))


def _config_folder(site: Site) -> Path:
    return Path(site.env.get("CLAUDE_CONFIG_DIR") or user_home(site) / ".claude")


def _settings_files(site: Site) -> list[Path]:
    """The user's, then the project's."""
    project = Path(site.cwd, ".claude")
    user = _config_folder(site) / "settings.json"
    return [user, project / "settings.json", project / "settings.local.json"]
