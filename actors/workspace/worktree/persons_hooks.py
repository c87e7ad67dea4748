"""Finds the person's commit hooks, and the files that they go by.

Those files are read from the person's checkout, so an author gains nothing by editing its own.
"""

import contextlib
import fnmatch
import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from creche.actors.workspace.files import remove_now
from creche.actors.workspace.git import private
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.worktree.lending import File, Files, read

EVENTS = ("pre-commit", "prepare-commit-msg", "commit-msg")
_CONFIGURATION = [
    *(".pre-commit-config.y*ml", "prek.toml", "lefthook*.*", ".lefthook*.*", ".overcommit.yml"),
    *(".huskyrc*", "husky.config.*", ".lintstagedrc*", "lint-staged.config.*", ".nano-staged.*"),
    *(".commitlintrc*", "commitlint.config.*", ".gitlint", ".cz.*", "cz.json", "cz.toml"),
    *("cz.yaml", ".gitleaks.toml", ".gitleaksignore"),
]
_FOLDERS = (".husky", ".lefthook", ".lefthook-local", ".githooks")
_MANIFEST = "package.json"
_MANIFEST_KEYS = ("lint-staged", "nano-staged", "commitlint", "husky", "simple-git-hooks")
# A hook also names the source that it looks at, which must stay the author's.
_SCRIPT = re.compile(r"(.*/)?\.?(scripts?|tools|(git-?)?hooks|ci)/.*|.*\.(ba)?sh")
_RUN = re.compile(
    r"(?:\b(?:python[\d.]*|node|tsx|ruby|perl|(?:ba|z)?sh|run|exec|entry):? +['\"]?(?:\./)?|\./)"
    r"(?=([\w./-]+))"
)
_PROGRAM_FOLDERS = (".venv/bin", "node_modules/.bin")


@dataclass(frozen=True)
class PersonsHooks:
    """The hooks that the person's own `git commit` runs, or would once they were installed."""

    checkout: Path
    git_hooks: Path  # The repository's own folder of hooks,
    folder: Path  # and the one that git looks in.
    configured: list[str]  # The commands of the hooks in git's config,
    other_events: set[str]  # and the events of those that are not to run.
    installed_only: bool = False

    @classmethod
    async def find(cls, git: Git) -> "PersonsHooks":
        """`git` is in the person's checkout."""
        repository = await git.repository()
        settings = await private.settings_of(git)
        top = Path(repository.top)
        git_hooks = Path(repository.common_dir, "hooks")
        folder = git_hooks
        if paths := [each.value for each in settings if each.key == "core.hookspath"]:
            home = git.context.env.get("HOME", "~")
            folder = top / re.sub(r"^~(?=/)", lambda _: home, paths[-1])
        hooks = [each for each in settings if each.key.startswith("hook.")]
        events = {each.value for each in hooks if each.key.endswith(".event")}
        commands = [each.value for each in hooks if each.key.endswith(".command")]
        configured = commands if events.intersection(EVENTS) else []
        other_events = events.difference(EVENTS, [""])
        return cls(top, git_hooks, Path(os.path.normpath(folder)), configured, other_events)

    def commands(self, top: Path) -> dict[str, str]:
        """By event, the shell command that runs its hook in the worktree `top`."""
        commands = {}
        for event in EVENTS:
            hook = self.folder / event
            if hook.is_file() and os.access(hook, os.X_OK):
                commands[event] = f'{shlex.quote(str(self._counterpart(hook, top)))} "$@"'
            elif not self.installed_only and (command := self._uninstalled(event)):
                commands[event] = command
        # The person may have these active when they commit, and not when they start a run.
        own = ":".join(f"$PWD/{folder}" for folder in _PROGRAM_FOLDERS)
        persons = shlex.quote(":".join(str(self.checkout / each) for each in _PROGRAM_FOLDERS))
        path = f'PATH="{own}:$PATH":{persons}'
        return {event: f"{path} {command}" for event, command in commands.items()}

    def _uninstalled(self, event: str) -> str | None:
        """How the project's manager of hooks would run one that nobody has installed."""
        if (self.checkout / ".husky" / event).is_file():
            return f'sh -e .husky/{event} "$@"'
        if self._mentions(["lefthook.*", ".lefthook.*"], event):
            return f'lefthook run {event} "$@"'
        # Every file of pre-commit's has hooks for that event, whether or not it names it.
        if self._mentions([".pre-commit-config.yaml"], "repos" if event == "pre-commit" else event):
            message = "" if event == "pre-commit" else ' --commit-msg-filename "$1"'
            # Poetry keeps its virtualenvs out of the project.
            runner = "poetry run " if self._mentions(["poetry.lock"], "pre-commit") else ""
            return f"{runner}pre-commit run --hook-stage {event}{message}"
        return None

    def _mentions(self, patterns: list[str], word: str) -> bool:
        files = [file for pattern in patterns for file in self.checkout.glob(pattern)]
        return any(word in _words(file.read_bytes()) for file in files if file.is_file())

    def _counterpart(self, path: Path, top: Path) -> Path:
        """Where the worktree has it. A hook may find the project by its own path."""
        if path.is_relative_to(self.git_hooks):
            return top / ".git/hooks" / path.relative_to(self.git_hooks)
        if self._is_project_file(path):
            return top / path.relative_to(self.checkout)
        return path

    def _is_project_file(self, path: Path) -> bool:
        return path.is_relative_to(self.checkout) and not path.is_relative_to(
            self.checkout / ".git"
        )

    def install(self, top: Path) -> None:
        """Give the worktree's repository the person's `.git/hooks` anew."""
        own = top / ".git/hooks"
        remove_now(str(own))
        own.mkdir()
        for hook in self.git_hooks.glob("*"):
            target = hook.resolve()
            if hook.is_symlink():
                counterpart = self._counterpart(target, top)
                (own / hook.name).symlink_to(counterpart if counterpart.exists() else target)
            elif hook.is_dir():
                shutil.copytree(hook, own / hook.name, ignore_dangling_symlinks=True)
            elif hook.suffix != ".sample":
                shutil.copy(hook, own)

    def files(self, top: Path, unignored: set[str]) -> Files:
        """The person's version of each of the hooks' files that differs in the worktree `top`.

        `unignored` are the paths that git sees in either.
        """
        files = {path: read(self.checkout, path) for path in self._own_paths(unignored)}
        named = _words(self._text(unignored))
        for path in unignored:
            if os.path.basename(path) == _MANIFEST:
                theirs = _hooks_part(_json_of(read(self.checkout, path)), named)
                files[path] = _with_hooks_part(read(top, path), theirs)
                named |= _words(json.dumps(theirs).encode())
        for path in filter(_SCRIPT.fullmatch, named & unignored):
            files[path] = read(self.checkout, path)
        if "/_/husky.sh" in named:  # Older hooks of husky begin by reading it.
            files.setdefault(".husky/_/husky.sh", File(b"", is_executable=False))
        return {path: file for path, file in files.items() if file != read(top, path)}

    def programs(self, unignored: set[str]) -> set[str]:
        """The paths that the hooks seem to run, wherever those lie."""
        return set(_RUN.findall(os.fsdecode(self._text(unignored))))

    def _text(self, unignored: set[str]) -> bytes:
        """All that the hooks and their settings say."""
        files = [self.checkout / path for path in self._own_paths(unignored)]
        files += [self.folder / event for event in EVENTS]
        texts = [file.read_bytes() for file in files if file.is_file()]
        return b"\n".join([*texts, *map(os.fsencode, self.configured)])

    def _own_paths(self, unignored: set[str]) -> set[str]:
        """The paths of the files that hold nothing but hooks and their settings."""
        folders = [self.checkout / name for name in _FOLDERS]
        if self._is_project_file(self.folder) and self.folder != self.checkout:
            folders.append(self.folder)
            if self.folder.name == "_":  # Husky keeps the hooks themselves one folder up.
                folders.append(self.folder.parent)
        found = [file for folder in folders for file in folder.rglob("*")]
        found += [file for pattern in _CONFIGURATION for file in self.checkout.glob(pattern)]
        found += [(self.folder / event).resolve() for event in EVENTS]
        own = (file for file in found if self._is_project_file(file) and file.is_file())
        paths = {str(file.relative_to(self.checkout)) for file in own}

        names = re.compile("|".join(map(fnmatch.translate, _CONFIGURATION)))
        inside = tuple(f"{folder.relative_to(self.checkout)}/" for folder in folders)
        return paths | {
            path
            for path in unignored
            if path.startswith(inside) or names.match(os.path.basename(path))
        }


def _words(text: bytes) -> set[str]:
    """Whatever in it may name a file or a script."""
    return {
        word.removeprefix("./").rstrip(":") for word in re.findall(r"[\w./:-]+", os.fsdecode(text))
    }


def _json_of(file: File | None) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if file and isinstance(value := json.loads(file.content), dict):
            return value
    return {}


def _hooks_part(manifest: Mapping[str, Any], named: set[str]) -> dict[str, Any]:
    """What a `package.json` has for hooks: their settings, and the scripts that those name."""
    part = {key: manifest[key] for key in _MANIFEST_KEYS if key in manifest}
    named = named | _words(json.dumps(part).encode())
    scripts = manifest.get("scripts")
    if isinstance(scripts, dict) and named.intersection(scripts):
        part["scripts"] = {name: line for name, line in scripts.items() if name in named}
    return part


def _with_hooks_part(file: File | None, theirs: dict[str, Any]) -> File | None:
    """A worktree's `package.json`, with the person's part for hooks in place of its own."""
    own = _json_of(file)
    merged = {key: value for key, value in own.items() if key not in _MANIFEST_KEYS} | theirs
    if "scripts" in theirs and isinstance(own.get("scripts"), dict):
        merged["scripts"] = own["scripts"] | theirs["scripts"]
    if not own or merged == own:
        return file
    return File(f"{json.dumps(merged, indent=2)}\n".encode(), is_executable=False)
