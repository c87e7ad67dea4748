"""The variables that would have all checkouts share one build, environment or repository."""

import contextlib
import os
import shutil
import tomllib
from collections.abc import Mapping
from pathlib import Path

from creche.actors.system.git.command import REPOSITORY_VARIABLES
from creche.actors.workspace.files import own_folder
from creche.actors.workspace.guard.redirection import Retargeting

# Git sets these for a hook, which may start a run.
_REPOSITORY = (
    *REPOSITORY_VARIABLES,
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_CONFIG",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
    "GIT_QUARANTINE_PATH",
)
# Where a tool writes. If that is outside the checkout, it gets this name in the own folder.
_OUTPUTS = {
    "UV_PROJECT_ENVIRONMENT": "uv",
    "HATCH_ENV_TYPE_VIRTUAL_PATH": "hatch-env",
    "TOX_WORK_DIR": "tox",
    "COVERAGE_FILE": "coverage",
    "MIX_BUILD_ROOT": "mix",
    "MIX_BUILD_PATH": "mix",
}
# Where a tool keeps a virtualenv for each path, which would outlast the checkout.
_STORES = {
    "POETRY_VIRTUALENVS_PATH": "poetry",
    "HATCH_DATA_DIR": "hatch",
    "PDM_VENV_LOCATION": "pdm",
}
# Where a tool looks for source.
_INPUTS = ("NODE_PATH", "GOWORK", "RUBYLIB", "BUNDLE_GEMFILE", "UV_PROJECT", "PDM_PROJECT")
# Cargo's settings, each with the variables that override it. The first overrides the others.
_CARGO = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}
_NPM_PREFIXES = ("npm_config_prefix", "NPM_CONFIG_PREFIX")


def for_checkout(given: Mapping[str, str], original: Path, top: Path) -> dict[str, str]:
    """The environment `given`, as it is to be in the checkout `top`. Call it in a thread."""
    env = {name: value for name, value in given.items() if name not in _REPOSITORY}
    # Should its `.git` be deleted, git is not to find a repository above it.
    ceilings = [str(top.parent), env.get("GIT_CEILING_DIRECTORIES")]
    env["GIT_CEILING_DIRECTORIES"] = os.pathsep.join(filter(None, ceilings))
    for name, own_name in _OUTPUTS.items():
        if _is_shared(env.get(name), top):
            env[name] = str(own_folder(top) / own_name)
    retargeting = Retargeting(given, str(original), str(top), if_present=True)
    env |= {name: retargeting.of_text(env[name]) for name in _INPUTS if name in env}
    return env | stores(top) | _cargo(env, top) | _npm(env, top)


def stores(top: Path) -> dict[str, str]:
    """The variables by which the virtualenvs that are made for a checkout go with it."""
    names = dict(_STORES)
    if (top / "Pipfile").exists():  # In any other project, it is for virtualenvwrapper.
        names["WORKON_HOME"] = "pipenv"
    return {name: str(own_folder(top) / own_name) for name, own_name in names.items()}


def _is_shared(path: str | None, top: Path) -> bool:
    """Whether a path leads out of the checkout and its own folder."""
    if not path:
        return False
    real = Path(os.path.realpath(top / path))
    return not (real.is_relative_to(top) or real.is_relative_to(own_folder(top)))


def _cargo(env: Mapping[str, str], top: Path) -> dict[str, str]:
    added: dict[str, str] = {}
    for setting, names in _CARGO.items():
        folder = next(filter(None, map(env.get, names)), None) or _cargo_setting(setting, env, top)
        if _is_shared(folder, top):
            added |= dict.fromkeys(names, str(_own_target(top)))
    return added


def _cargo_setting(setting: str, env: Mapping[str, str], top: Path) -> str | None:
    """The folder that the nearest of Cargo's files names, in its table `build`."""
    home = env.get("CARGO_HOME") or f"{env.get('HOME', '')}/.cargo"
    for folder in (*(above / ".cargo" for above in (top, *top.parents)), Path(home)):
        for file in (folder / "config", folder / "config.toml"):
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                path = tomllib.loads(file.read_text("utf-8-sig"))["build"][setting]
                return str(folder.parent / path.replace("{cargo-cache-home}", home))
    return None


def _own_target(top: Path) -> Path:
    """Cargo's usual folder, in which an agent's sandbox lets it write, once git ignores that."""
    target = top / "target"
    if not (top / ".git").is_dir():
        return own_folder(top) / "target"
    # The project need not ignore a folder that it has never had.
    if not target.exists():
        exclude = top / ".git/info/exclude"
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("a+b") as file:
            file.seek(0)
            if b"/target/" not in file.read().splitlines():
                file.write(b"\n/target/\n")
    return target


def _npm(env: Mapping[str, str], top: Path) -> dict[str, str]:
    """A prefix for `npm link` and `npm install -g`, with a link to each of the person's packages.

    It is only for one who has set the variable, since nvm refuses to work with it.
    """
    names = [name for name in _NPM_PREFIXES if _is_shared(env.get(name), top)]
    if not names:
        return {}
    theirs = top / env[names[0]]
    own = own_folder(top) / "npm"
    if not own.exists():
        (own / "lib").mkdir(parents=True)
        for pattern in ("lib/node_modules/[!@.]*", "lib/node_modules/@*/*"):
            for package in theirs.glob(pattern):
                link = own / package.relative_to(theirs)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(package)
        with contextlib.suppress(FileNotFoundError):
            shutil.copytree(theirs / "etc", own / "etc")
    return dict.fromkeys(names, str(own)) | {"PATH": f"{own}/bin{os.pathsep}{env.get('PATH', '')}"}
