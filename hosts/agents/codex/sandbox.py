"""Sets Codex's own sandbox to Creche's policy, with a profile of permissions."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from creche.actors.system.contexts import ExecContext
from creche.actors.system.placeholders import Placeholders
from creche.actors.system.sandbox.policy import Sandbox, is_within
from creche.actors.system.sandbox.variables import variables
from creche.hosts.agents import guarded

PROXY = "features.network_proxy"
_GUARDED_BY_CODEX = (".agents", ".aws", ".codex", ".git")  # In each writable folder.
# Codex kills a command that asks its proxy for anything, as npm does to look for an update, and
# drops its output. Without these variables a command finds no network, as the check does.
_FORGET_PROXY = r"""
unset BASH_ENV ZDOTDIR
unset $(/usr/bin/env | sed -n 's/^\([A-Za-z_]*[Pp][Rr][Oo][Xx][Yy]\)=.*/\1/p')
"""


def placeholders(context: ExecContext) -> Placeholders:
    ours = guarded.placeholders(context)
    own = [os.path.join(os.path.realpath(context.cwd), name) for name in _GUARDED_BY_CODEX]
    return ours._replace(paths=[*ours.paths, *own], folders=[*ours.folders, *own])


def overrides(
    sandbox: Sandbox, context: ExecContext, scratch: str, proxy_domains: Collection[str] | None
) -> list[str]:
    """The settings for `edit`. Only a profile can guard a folder, and `--sandbox` displaces it.

    Commands get a loopback of their own only behind its proxy. `proxy_domains` are those that the
    person's settings name for that, or None if this Codex has no proxy.
    """
    # A profile's network is the machine's, unless the proxy is on and refuses every domain.
    is_proxied = not sandbox.network and proxy_domains is not None and "*" not in proxy_domains
    profile = {
        "extends": ":workspace",
        "filesystem": _filesystem(sandbox, os.path.realpath(context.cwd)),
        "network": {"enabled": sandbox.network or is_proxied, "allow_local_binding": True},
    }
    settings: dict[str, Any] = {
        "sandbox_mode": "workspace-write",  # For a Codex that has no profiles.
        "permissions.creche": profile,
        "default_permissions": "creche",
    }
    added = variables(sandbox, context.env)
    if is_proxied:
        refused = dict.fromkeys(proxy_domains or (), "deny")
        settings[PROXY] = {"enabled": True, "domains": refused} if refused else True
        script = Path(scratch, ".zshenv")
        script.write_text(_FORGET_PROXY)
        added |= {"BASH_ENV": str(script), "ZDOTDIR": scratch}
    settings["shell_environment_policy.set"] = added
    return [f"{name}={toml(value)}" for name, value in settings.items()]


def toml(value: object) -> str:
    """A value as `--config` takes it."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{toml(key)}={toml(item)}" for key, item in value.items()) + "}"
    return msgspec.json.encode(value).decode()


def _filesystem(sandbox: Sandbox, cwd: str) -> dict[str, Any]:
    sandbox = guarded.expressible(sandbox, cwd)
    rules: dict[str, str] = {}
    for path in set(sandbox.writable) - {cwd}:  # The profile that it extends has that one.
        # Or it would make these in each cache, and fail on a path that is a file.
        inner = (f"{path}/{name}" for name in _GUARDED_BY_CODEX)
        missing = (each for each in inner if not os.path.lexists(each))
        rules |= dict.fromkeys([path, *missing], "write")
    rules |= dict.fromkeys(sandbox.read_only, "read")
    near = {path: rules.pop(path) for path in sorted(rules) if is_within(path, cwd)}
    relative = {os.path.relpath(path, cwd): access for path, access in near.items()}
    return {":slash_tmp": "read", ":workspace_roots": relative, **dict(sorted(rules.items()))}
