"""The variables with which common tools work inside a sandbox as they do outside."""

import contextlib
import os
from collections.abc import Mapping

from creche.actors.system.sandbox import caches
from creche.actors.system.sandbox.policy import Sandbox

# Without these, a tool asks its registry though its cache would do, or tries for over a minute.
_OFFLINE = {
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "CARGO_NET_OFFLINE": "true",
    "npm_config_prefer_offline": "true",
    "npm_config_fetch_retries": "0",
    "pnpm_config_prefer_offline": "true",
    "pnpm_config_fetch_retries": "0",
}
_UV_TOOLS = caches.Cache("uv", "UV_TOOL_DIR", ".local/share/uv/tools")


def variables(sandbox: Sandbox, env: Mapping[str, str]) -> dict[str, str]:
    """What to add to `env` for a command in `sandbox`."""
    # No hard link leads from a cache's mount to another. So uv would warn each time,
    defaults = {"UV_LINK_MODE": "copy"}
    store = os.path.join(caches.PNPM.top(env), "store")
    if sandbox.may_write(store):  # and pnpm would download all again, into `node_modules`.
        defaults["pnpm_config_store_dir"] = store
    if not sandbox.network:
        defaults |= _OFFLINE
    given = {name.lower() for name in env}  # npm and pnpm take either case.
    added = {name: value for name, value in defaults.items() if name.lower() not in given}
    return added | _stand_ins(sandbox, env)


def _stand_ins(sandbox: Sandbox, env: Mapping[str, str]) -> dict[str, str]:
    """A folder in the cache for each that tools keep locks in, but that must stay read-only.

    Those also hold the person's programs, or the sockets of their session.
    """
    originals = {
        "XDG_RUNTIME_DIR": env.get("XDG_RUNTIME_DIR"),
        "UV_TOOL_DIR": _UV_TOOLS.top(env),
        "pnpm_config_global_dir": os.path.join(caches.PNPM.top(env), "global"),
    }
    found = {}
    for name, original in originals.items():
        folder = os.path.join(caches.COMMON.top(env), "creche-sandbox", name.lower())
        is_needed = not (original and sandbox.may_write(original))
        if is_needed and os.path.isabs(folder) and sandbox.may_write(folder):
            with contextlib.suppress(OSError):
                os.makedirs(folder, mode=0o700, exist_ok=True)
                found[name] = folder
    return found
