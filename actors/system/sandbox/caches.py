"""Where tools keep what they download and compile. All checkouts share that, as they do by hand.

None of these holds a folder on PATH, a tool's settings or the person's login.
"""

import contextlib
import os
import shutil
import sys
from collections.abc import Mapping
from typing import NamedTuple


class Cache(NamedTuple):
    """The folders of one tool's cache."""

    tool: str
    variable: str  # It moves the cache,
    usual: str  # which is otherwise here, in the home.
    parts: tuple[str, ...] = ("",)  # If the folder also holds more than a cache.

    def top(self, env: Mapping[str, str]) -> str:
        """Where it is for one with this environment."""
        if moved := env.get(self.variable):
            return moved.split(os.pathsep)[0]  # GOPATH is a list.
        for name, usual in _XDG.items():
            if env.get(name) and self.usual.startswith(f"{usual}/"):
                return self.usual.replace(usual, env[name], 1)
        return os.path.join(env.get("HOME", ""), self.usual)


_XDG = {"XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state"}
_DATA = "Library" if sys.platform == "darwin" else ".local/share"
# Of uv, pip, Go's builds, pre-commit and many more.
COMMON = Cache("sh", "XDG_CACHE_HOME", ".cache")
# With the store are the versions of pnpm that projects pin.
PNPM = Cache("pnpm", "PNPM_HOME", f"{_DATA}/pnpm", ("store", ".tools", "package-manager-store"))
_CACHES = (
    COMMON,
    PNPM,
    Cache("npm", "npm_config_cache", ".npm"),
    Cache("yarn", "YARN_GLOBAL_FOLDER", ".yarn/berry"),
    Cache("bun", "BUN_INSTALL", ".bun", ("install/cache",)),
    Cache("go", "GOPATH", "go", ("pkg",)),
    Cache("cargo", "CARGO_HOME", ".cargo", ("registry", "git")),
    Cache("gradle", "GRADLE_USER_HOME", ".gradle", ("caches", "daemon", "native", "wrapper")),
    Cache("dotnet", "NUGET_PACKAGES", ".nuget/packages"),
    Cache("uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    Cache("pdm", "PDM_LOG_DIR", ".local/state/pdm/log"),
    *([Cache("sh", "", "Library/Caches")] if sys.platform == "darwin" else []),
)
# Each of these moves a cache out of the folders above.
_MOVED = (
    *("UV_CACHE_DIR", "PIP_CACHE_DIR", "POETRY_CACHE_DIR", "PRE_COMMIT_HOME", "RUFF_CACHE_DIR"),
    *("NPM_CONFIG_CACHE", "npm_config_store_dir", "YARN_CACHE_FOLDER", "COREPACK_HOME", "DENO_DIR"),
    *("GOCACHE", "GOMODCACHE", "SCCACHE_DIR", "CCACHE_DIR", "PLAYWRIGHT_BROWSERS_PATH"),
    *("pnpm_config_store_dir", "PNPM_CONFIG_STORE_DIR"),
)


def folders(env: Mapping[str, str]) -> list[str]:
    """The caches that exist. That of an installed tool is made, since it could not make it."""
    found = [env[name] for name in _MOVED if os.path.isabs(env.get(name, ""))]
    for cache in _CACHES:
        top = cache.top(env)
        is_wanted = os.path.isdir(top) or shutil.which(cache.tool, path=env.get("PATH", ""))
        if os.path.isabs(top) and is_wanted:
            found += [os.path.join(top, part) for part in cache.parts]
    return made(found)


def made(paths: list[str]) -> list[str]:
    """Those of the paths that exist, once each that is missing has been made as a folder."""
    for path in paths:
        with contextlib.suppress(OSError):
            os.makedirs(path, exist_ok=True)
    return list(filter(os.path.exists, paths))
