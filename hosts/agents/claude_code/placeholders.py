"""What Claude Code makes in a checkout so that its sandbox has something to guard."""

import contextlib
import os
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.actors.system.placeholders import Placeholders, make_blank
from creche.hosts.agents import guarded
from creche.hosts.agents.base.dispatch.checkouts import checkouts_around, main_checkout
from creche.hosts.agents.base.dispatch.files import user_home
from creche.hosts.agents.claude_code.settings import unwritable, variable
from creche.protocol.journal.tasks import Access

_STAGING = ".claude/.cc-writes"  # Made wherever its shell goes.
# It guards these in the task's folder.
_FILES = (
    *(".bash_profile", ".bashrc", ".profile", ".zprofile", ".zshrc"),
    *(".gitconfig", ".gitmodules", ".ripgreprc"),
)
_FOLDERS = (".idea", ".vscode")
_IN_GIT_FOLDER = (
    "NOTES_MERGE_WORKTREE",
    "branches",
    "config.worktree",
    "glab-cli",
    "hooks",
    "info/.claude-sandbox-noreplace",
    "lfs/.claude-sandbox-noreplace",
    "lfs/tmp/.claude-sandbox-noreplace",
    "objects/info/.claude-sandbox-noreplace",
    "objects/info/alternates",
    "objects/info/commit-graphs/.claude-sandbox-noreplace",
    "remotes",
    "worktrees",
)
# With this variable it makes these too, at any access, and they are not read-only.
_SCRUB = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"
_WHEN_SCRUBBING = (
    *(f".env{stage}" for stage in ("", ".development", ".production", ".test")),
    *(f".env{stage}.local" for stage in ("", ".development", ".production", ".test")),
    ".claude/agents",
    ".claude/commands",
    ".git/modules",
    ".gitmodules",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "bunfig.toml",
    "node_modules/.bin",
    "package-lock.json",
    "package.json",
    "pnpm-lock.yaml",
    "yarn.lock",
)


def placeholders(access: Access, context: ExecContext) -> Placeholders:
    """What a launch may make. At `full`, the person's own settings may turn the sandbox on."""
    is_scrubbing = str(variable(_SCRUB, context)).lower() in ("1", "true", "yes", "on")
    paths = list(_WHEN_SCRUBBING) if is_scrubbing else []
    if access == "read":
        return Placeholders(paths)
    cwd = Path(os.path.realpath(context.cwd))
    read_only = [*_FILES, *_FOLDERS, ".*", ".claude/*"]  # Its own list grows with its versions.
    ours = guarded.placeholders(context) if access == "edit" else Placeholders()
    paths += [*ours.paths, *_FOLDERS]
    read_only += ours.read_only
    for path in unwritable(context):
        if path.is_relative_to(cwd):
            read_only.append(str(path))
            paths.append(str(path.parent))
    if checkout := next(checkouts_around(cwd), None):
        paths += [f"{top}/{_STAGING}" for top in (checkout.top, main_checkout(cwd))]
        for folder in (checkout.own_folder, checkout.repository):
            read_only.append(f"{folder}/config.lock")
            paths += [f"{folder}/{name}" for name in _IN_GIT_FOLDER]
    return ours._replace(paths=paths, read_only=read_only, nested=(".claude", _STAGING))


def make_readable(context: ExecContext) -> None:
    """Make its placeholders for it. Its own cannot be opened, which fails `prettier .`."""
    if Path(context.cwd).resolve() == user_home(context).resolve():
        return  # There, an empty `.bash_profile` would hide the person's `.profile`.
    for name in _FILES:
        with contextlib.suppress(OSError):
            make_blank(Path(context.cwd, name))
    for name in _FOLDERS:
        with contextlib.suppress(OSError):
            Path(context.cwd, name).mkdir()
