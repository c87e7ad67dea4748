"""What Claude Code makes of our settings, and of an organisation's, which outrank them."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import msgspec

from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import ask
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.protocol.journal.tasks import Access

HEADLESS = ("--print", "--output-format=stream-json", "--verbose")
_MANAGED = "/etc/claude-code"
_MANAGED_ON_MACOS = "/Library/Application Support/ClaudeCode"
_INERT = ("--safe-mode", "--no-session-persistence", "--input-format=stream-json")


class _Source(msgspec.Struct, frozen=True):  # Settings that it has accepted.
    source: str
    settings: dict[str, Any] = {}


class _Error(msgspec.Struct, frozen=True):  # Why it has refused some.
    path: str = ""
    message: str = ""


class Loaded(msgspec.Struct, frozen=True):
    """Its answer to `get_settings`."""

    effective: dict[str, Any]
    sources: tuple[_Source, ...]
    errors: tuple[_Error, ...] = ()

    @property
    def managed(self) -> dict[str, Any]:
        """The organisation's settings."""
        return next((s.settings for s in self.sources if s.source == "policySettings"), {})

    @property
    def sandboxes_every_command(self) -> bool:
        """Whether its sandbox is as we set it, with no way out that an organisation has added."""
        sandbox = self.effective.get("sandbox", {})
        switches = ("enabled", "failIfUnavailable", "autoAllowBashIfSandboxed")
        has_way_out = sandbox.get("allowUnsandboxedCommands") or sandbox.get("excludedCommands")
        return all(map(sandbox.get, switches)) and not (has_way_out or self.fault_in_ours())

    def fault_in_ours(self) -> str | None:
        """Why it ignores our settings file, as it does for one bad value. None if it took it."""
        if any(source.source == "flagSettings" for source in self.sources):
            return None
        reasons = dict.fromkeys(f"`{error.path}`: {error.message}" for error in self.errors)
        return "; ".join(reasons) or None

    def obstacle(self, access: Access, is_command: bool) -> str | None:
        """The setting that took away what `access` promises, if that explains a refusal."""
        managed = self.managed
        rules = managed.get("permissions", {})
        if access == "full" and managed.get("allowManagedPermissionRulesOnly"):
            return "allowManagedPermissionRulesOnly"
        if not is_command:
            return None
        for kind in ("deny", "ask"):
            if {"Bash", "Bash(*)"} & set(rules.get(kind, ())):
                return f"permissions.{kind}"
        if access == "full":
            is_set = self.effective.get("permissions", {}).get("disableBypassPermissionsMode")
            return "permissions.disableBypassPermissionsMode" if is_set else None
        for switch in ("enabled", "autoAllowBashIfSandboxed"):
            if managed.get("sandbox", {}).get(switch) is False:
                return f"sandbox.{switch}"
        return None


async def control(context: ExecContext, argv: Sequence[str], request: str) -> object:
    """Its answer to a request that calls no model, or None if it gives none."""
    line = {"type": "control_request", "request_id": "1", "request": {"subtype": request}}
    output = await ask(context, [*argv, *_INERT], msgspec.json.encode(line) + b"\n")
    for event in output.stdout.splitlines():
        match decoded(event, object):
            case {"response": {"response": answer}}:
                return answer
    return None


async def loaded(context: ExecContext, argv: Sequence[str]) -> Loaded:
    """The settings that it loads with `argv`.

    Only it can tell, since an organisation's may come from a server or a device profile.
    """
    try:
        return msgspec.convert(await control(context, argv, "get_settings"), Loaded)
    except (OSError, msgspec.ValidationError):
        return Loaded({}, ())  # The job's own launch says what is wrong with the program.


def has_managed_servers() -> bool:
    folder = _MANAGED_ON_MACOS if sys.platform == "darwin" else _MANAGED
    return os.path.lexists(f"{folder}/managed-mcp.json")
