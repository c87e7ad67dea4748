"""Sets Claude Code's own sandbox to Creche's policy."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.actors.system.sandbox import probe
from creche.actors.system.sandbox.policy import Sandbox, is_within
from creche.actors.system.sandbox.variables import variables
from creche.hosts.agents import guarded
from creche.hosts.agents.base.dispatch.checkouts import checkouts_around
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.registry import CONFIGURATION_NAMES

_SWITCHES = {
    "enabled": True,
    "failIfUnavailable": True,
    "autoAllowBashIfSandboxed": True,
    "allowUnsandboxedCommands": False,
}
_INSTALL_SOCAT = "Install socat, as with `sudo apt-get install socat`."


async def remedy(context: ExecContext) -> str | None:
    """What the person must do before its sandbox works, if anything."""
    steps = []
    if lack := await probe.lack(context):
        steps.append(f"{lack.cause}. {lack.remedy}")
    if not _has_socat(context):
        steps.append(_INSTALL_SOCAT)
    return " ".join(steps) or None


def is_known_to_work(context: ExecContext) -> bool:
    """Whether the machine has been seen to have all that its sandbox needs."""
    return probe.has_passed(context) and _has_socat(context)


def edit_rules(context: ExecContext) -> Json:
    """The settings that keep its editing tools out of `.creche` and agents' settings."""
    top = re.sub(r"[][*\\]", "?", str(guarded.top_of(context)).rstrip("/"))
    return {"permissions": {"deny": [f"Edit(/{top}/**/{name})" for name in CONFIGURATION_NAMES]}}


def settings(sandbox: Sandbox, context: ExecContext) -> Json:
    """The settings under which its commands are held to `sandbox`."""
    cwd = Path(os.path.realpath(context.cwd))
    sandbox = guarded.expressible(sandbox, str(cwd))
    read_only = list(sandbox.read_only)
    checkout = next(checkouts_around(cwd), None)
    if checkout and not sandbox.may_write(checkout.repository):
        read_only.append(str(checkout.repository))  # It opens that to a linked worktree.
    denied = [path for rule in read_only for path in _denials(rule, sandbox)]
    # It skips an absolute path that looks like a pattern, and obeys a relative rule.
    near = [Path(path).relative_to(cwd) for path in denied if cwd in Path(path).parents]

    network: Json = {
        "strictAllowlist": True,  # Or a request hangs, while it waits for our leave.
        "allowLocalBinding": True,  # For macOS. On Linux it has a loopback of its own.
    }
    if sandbox.network:
        network |= {"allowedDomains": ["*"], "allowAllUnixSockets": True}
    files = {"allowWrite": list(sandbox.writable), "denyWrite": denied}
    return {
        "sandbox": _SWITCHES | {"filesystem": files, "network": network},
        "permissions": {"deny": [f"Edit(./{path})" for path in near]},
        "env": variables(sandbox, context.env),
    }


def _denials(path: str, sandbox: Sandbox) -> Iterator[str]:
    """What to deny so that `path` is read-only. Its denials outrank even a deeper allowance."""
    if not any(is_within(writable, path) for writable in sandbox.writable):
        yield path
    elif path not in sandbox.writable and any(is_within(path, top) for top in sandbox.writable):
        with contextlib.suppress(OSError):
            for entry in sorted(Path(path).iterdir()):
                if not entry.is_symlink():
                    yield from _denials(str(entry), sandbox)


def _has_socat(context: ExecContext) -> bool:
    return sys.platform == "darwin" or bool(shutil.which("socat", path=context.env.get("PATH", "")))
