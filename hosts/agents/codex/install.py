"""What `creche install` adds to Codex, and what `creche doctor` looks for there."""

from pathlib import Path
from typing import Any

import tomlkit

from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import ask
from creche.hosts.agents.base.dispatch.json_rpc import last_reply
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.base.install import slash_commands
from creche.hosts.agents.base.install.additions import Addition, Default, HookGroups, OwnEntry
from creche.hosts.agents.base.install.launcher import RELAY_NAME, Launcher
from creche.hosts.agents.base.install.setup import (
    HARMLESS_TOOLS,
    NEEDED_TOOLS,
    SERVER_VARIABLES,
    Setup,
    Target,
    skill,
)
from creche.hosts.agents.base.install.switches import (
    NO_HOOKS,
    NO_SERVER,
    NO_TOOLS,
    SetupFault,
    Switch,
)
from creche.hosts.agents.codex.adapter import MANAGED_FOLDER
from creche.hosts.agents.codex.host import CodexDialect
from creche.protocol.host.sessions import Moment

_TRUST_HOOKS = 'Start `codex`, and at "Hooks need review" trust Creche\'s hooks.'
_TRUST_FOLDER = "Start `codex` in this folder, and trust the folder."
_STARTUP_S = 120
_FIRST_REQUEST_WAIT_MS = 30_000  # Shorter, since the person's own servers get it too.
_REPLY_TOKENS = 50_000  # By default it cuts the middle out of a reply, and so of a long task.


class CodexSetup(Setup):
    """Adds hooks, the MCP server with its approvals, the skill, and commands."""

    dialect = CodexDialect()
    program = "codex"
    tested_version = "0.177.3"
    switches = (
        Switch("features.hooks", "false", NO_HOOKS),
        Switch("allow_managed_hooks_only", "true", NO_HOOKS),
        Switch("mcp_servers.creche.enabled", "false", NO_SERVER),
        Switch("mcp_servers.creche.enabled_tools", "omits", NO_TOOLS, NEEDED_TOOLS),
        Switch("mcp_servers.creche.disabled_tools", "lists", NO_TOOLS, NEEDED_TOOLS),
    )

    def hook_files(self, target: Target) -> list[Path]:
        folder = target.folder(".codex", "CODEX_HOME")
        return [folder / "hooks.json", folder / "config.toml"]

    def additions(self, target: Target, launcher: Launcher) -> list[Addition]:
        hooks, config = self.hook_files(target)
        tools: dict[str, Json] = {tool: {"approval_mode": "approve"} for tool in HARMLESS_TOOLS}
        for tool in (*HARMLESS_TOOLS, "run_start", "run_resume", "agent_ask"):
            tools.setdefault(tool, {})["output_token_limit"] = _REPLY_TOKENS
        server = launcher.server() | {
            "env_vars": list(SERVER_VARIABLES),
            "startup_timeout_sec": _STARTUP_S,
            "tools": tools,
        }
        return [
            HookGroups(hooks, self.groups(launcher)),
            OwnEntry(config, ("mcp_servers", "creche"), server),
            # Has its first request wait for servers that are still starting. So would the server's
            # `required`, but with that Codex would refuse to start once Creche is deleted.
            Default(config, ("mcp_optional_startup_grace_ms",), _FIRST_REQUEST_WAIT_MS),
            skill(target.root / ".agents" / "skills"),
            *slash_commands.as_skills(config.with_name("skills")),
        ]

    def handler(self, moment: Moment, launcher: Launcher) -> Json:
        status = {"statusMessage": "Creche is working"} if moment == "stop" else {}
        return super().handler(moment, launcher) | status

    def approvals(self, target: Target) -> list[str]:
        folder = [_TRUST_FOLDER] if target.scope == "project" else []
        return [
            *folder,
            _TRUST_HOOKS,
            'Allow `run_start` when it asks; "Always" serves `exec` too.',
        ]

    def settings_files(self, target: Target) -> list[Path]:
        own = (self.hook_files(scope)[1] for scope in (target.in_project, target.user))
        managed = (MANAGED_FOLDER / name for name in ("requirements.toml", "managed_config.toml"))
        return [*managed, *own, MANAGED_FOLDER / "config.toml"]

    async def faults(self, target: Target, context: ExecContext) -> list[SetupFault]:
        return await self._hook_faults(target, context) + await self._server_faults(context)

    async def _server_faults(self, context: ExecContext) -> list[SetupFault]:
        """Why Codex would not start the server: an organisation may allow only other ones."""
        output = await ask(context, [self.program, "mcp", "get", "creche", "--json"])
        if reason := (decoded(output.stdout, Json) or {}).get("disabled_reason"):
            fix = "Ask your administrator to allow the MCP server `creche`."
            return [SetupFault(f"{NO_SERVER}, because of {reason}", fix)]
        return []

    async def _hook_faults(self, target: Target, context: ExecContext) -> list[SetupFault]:
        listing = await list_hooks(context)
        if listing is None:
            return [
                SetupFault("Codex did not list its hooks", "See that `codex app-server` starts.")
            ]
        file = self.hook_files(target)[0].resolve()
        ours = [
            hook
            for hook in listing["hooks"]
            if RELAY_NAME in str(hook.get("command")) and Path(hook["sourcePath"]).resolve() == file
        ]
        if not ours:
            fix = f"See that Codex can read {file}, and that its feature `hooks` is on."
            problem = " ".join(["Codex does not load the hooks", *map(str, listing["warnings"])])
            return [SetupFault(problem, _TRUST_FOLDER if target.scope == "project" else fix)]
        if any(hook["trustStatus"] != "trusted" for hook in ours):
            return [SetupFault("the hooks are not trusted, so Codex skips them", _TRUST_HOOKS)]
        if not all(hook["enabled"] for hook in ours):
            return [SetupFault("a hook is switched off", "Switch it on under `/hooks` in Codex.")]
        return []

    async def demo_command(
        self, launcher: Launcher, prompt: str, context: ExecContext
    ) -> list[str]:
        hooks = [_flag(f"hooks.{event}", [group]) for event, group in self.groups(launcher).items()]
        # Trust for these hooks alone. Codex's own flag would run every untrusted hook.
        listing = await list_hooks(context, *hooks) or {"hooks": []}
        ours = (hook for hook in listing["hooks"] if hook["source"] == "sessionFlags")
        trust = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in ours}
        server = launcher.server() | {"required": True, "default_tools_approval_mode": "approve"}
        return [
            "codex",
            "exec",
            "--skip-git-repo-check",
            "--ephemeral",
            "--sandbox=workspace-write",
            *hooks,
            _flag("hooks.state", trust),
            _flag("mcp_servers.creche", server),
            "--",
            prompt,
        ]


def _flag(key: str, value: Any) -> str:
    """The flag that sets `key` to `value` for one start of Codex."""
    holder = tomlkit.array()
    holder.append(value)  # Inside an array, everything is written inline.
    return f"--config={key}={holder.as_string()[1:-1]}"


async def list_hooks(context: ExecContext, *flags: str) -> Any:
    """What Codex makes of the hooks for a folder, or None if it does not say."""
    client = {"name": "creche", "version": "0"}
    requests: list[Json] = [
        {"id": 0, "method": "initialize", "params": {"clientInfo": client}},
        {"method": "initialized"},
        {"id": 1, "method": "hooks/list", "params": {"cwds": [context.cwd]}},
    ]
    listings, _ = await last_reply(context, ["codex", "app-server", *flags], requests)
    return listings["data"][0] if listings else None
