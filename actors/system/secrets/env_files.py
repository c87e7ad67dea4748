"""Reads the secrets in a project's own `.env` files.

They are asked for at every dispatch. So a folder or a file is read again only once it has changed.
"""

import contextlib
import functools
import io
import itertools
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from creche.actors.system.secrets.variables import (
    Secret,
    is_made_of_words,
    is_placeholder,
    secrets_in,
)
from creche.protocol.base.text import text_of_file

_ENV_FILE = re.compile(r"\.env([-_.].*)?|.+\.env|\.dev\.vars")
_SCRIPT = re.compile(r"\.envrc(\..*)?|.*\.(sh|py|[cm]?[jt]s)")
_EXAMPLE = re.compile(r"\b(example|sample|template|tmpl|tpl|dist|defaults?|schema)\b")
_NOT_THE_PROJECTS = {"node_modules", "vendor", "venv", "target", "dist", "build", "__pycache__"}
_COMMENTED_OUT = re.compile(r"^[ \t]*#[ \t]*(?=[A-Z\d_]+=)", re.MULTILINE)
_DEEPEST = 4
_MOST_FOLDERS = 1000
_MOST_BYTES = 2**20
_CLOCK_TICK_NS = 50_000_000

_Version = tuple[int, ...]


def is_private(path: str) -> bool:
    """Whether a path names a `.env` file that is neither an example nor a program."""
    name = os.path.basename(path)
    return bool(_ENV_FILE.fullmatch(name)) and not (_is_example(name) or _SCRIPT.fullmatch(name))


def secrets_of(workspace: str, worktree: str | None = None) -> list[Secret]:
    """The secrets in the `.env` files of the project that `workspace` is in, and of a worktree."""
    secrets = []
    in_examples = set()
    paths = _env_files(workspace)
    if worktree:
        paths += _walk(worktree, _DEEPEST)
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            # A password manager's `.env` may be a pipe, which would ask the person and wait.
            if stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES:
                found = _secrets_in_file(path, _version(status))
                if _is_example(os.path.basename(path)):
                    in_examples |= {secret.value for secret in found}
                else:
                    secrets += found
    # A random value stays a secret, or an agent could declassify a key by copying it there.
    public = set(filter(is_made_of_words, in_examples))
    public.update(Path(workspace).parts)  # Many a password is the project's own name.
    return [secret for secret in secrets if secret.value not in public]


def _is_example(name: str) -> bool:
    return _EXAMPLE.search(name.replace("_", ".")) is not None


def _env_files(workspace: str) -> list[str]:
    """Those in the workspace's repository, or in the workspace alone if it has none."""
    here = Path(workspace)
    top = next((path for path in (here, *here.parents) if os.path.exists(path / ".git")), None)
    if top is None or str(top) == os.path.expanduser("~"):
        return list(_walk(workspace, depth=0))
    walks = (_walk(folder, _DEEPEST) for folder in dict.fromkeys([workspace, str(top)]))
    return list(dict.fromkeys(itertools.chain.from_iterable(walks)))


def _walk(top: str, depth: int) -> Iterator[str]:
    """The `.env` files under `top`. In a vast tree, only the folders nearest to it are read."""
    queue = [(top, depth)]
    for folder, levels_left in itertools.islice(queue, _MOST_FOLDERS):
        try:
            files, folders = _listing(folder, _version(os.stat(folder)))
        except OSError:
            continue
        yield from files
        if levels_left and len(queue) < _MOST_FOLDERS:
            queue += [(inner, 0 if _is_hidden(inner) else levels_left - 1) for inner in folders]


def _is_hidden(folder: str) -> bool:
    """One such as `.devcontainer` may have a `.env` file. Its subfolders are a tool's."""
    return os.path.basename(folder).startswith(".")


def _version(status: os.stat_result) -> _Version:
    """What changes when a file does. One that is very new may change again within a tick."""
    now = time.time_ns()
    is_new = abs(now - status.st_ctime_ns) < _CLOCK_TICK_NS
    return status.st_ino, status.st_size, now if is_new else status.st_ctime_ns


@functools.lru_cache(maxsize=8 * _MOST_FOLDERS)
def _listing(folder: str, _: _Version) -> tuple[list[str], list[str]]:
    """A folder's `.env` files, and the folders in it that may have more."""
    files = []
    folders = []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if entry.is_dir(follow_symlinks=False):
                if name not in _NOT_THE_PROJECTS:
                    folders.append(entry.path)
            elif _ENV_FILE.fullmatch(name) or name.startswith(".envrc"):
                files.append(entry.path)
    return sorted(files), sorted(folders)


@functools.lru_cache(maxsize=256)
def _secrets_in_file(path: str, _: _Version) -> list[Secret]:
    from dotenv.parser import parse_stream  # Not `dotenv_values`, which keeps one value a name.

    text = text_of_file(Path(path).read_bytes()).removeprefix("\ufeff")
    lines = io.StringIO(_COMMENTED_OUT.sub("", text), newline=None)
    secrets: list[Secret] = []
    for name, value, *_rest in parse_stream(lines):
        if name and value:
            secrets += secrets_in(name, value)
    return [secret for secret in secrets if not is_placeholder(secret.value)]
