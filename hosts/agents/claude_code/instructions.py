"""The instructions that `claude -p` reads. With `--restricted` it reads none of them itself."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import trio

from creche.actors.system.contexts import ExecContext
from creche.actors.system.instructions import matching
from creche.hosts.agents.base.dispatch import instructions
from creche.hosts.agents.base.dispatch.checkouts import main_checkout
from creche.hosts.agents.base.dispatch.files import user_home
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.own_settings import text_of
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.claude_code.layers import config_folder, layers
from creche.hosts.agents.claude_code.settings import merged
from creche.protocol.journal.tasks import Access

_OWN = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_SHARED = ("AGENTS.md", ".claude/AGENTS.md")  # By default, only where there is none of its own.
_RULES = ("rules/**/*.md", "rules/*/*.md")  # The second also goes through a link.
_PROJECT_RULES = tuple(f".claude/{pattern}" for pattern in _RULES)
FILES = (*_OWN, *_SHARED, *_PROJECT_RULES)
_READ_RULE = re.compile(r"Read\((.+)\)", re.DOTALL)


async def flags(access: Access, carried: Json, context: ExecContext, scratch: str) -> list[str]:
    """The flag that passes on those that it does not find at `access`, if there are any.

    `carried` are the settings that it is given.
    """
    below = [] if access == "full" else await instructions.folders_below(context)
    text = await trio.to_thread.run_sync(_missed, access, carried, context, below)
    if text is None:
        return []
    file = Path(scratch, "instructions.md")
    file.write_bytes(text.encode(errors="replace"))
    return [f"--append-system-prompt-file={file}"]


def _missed(access: Access, carried: Json, context: ExecContext, below: list[Path]) -> str | None:
    settings: Json = {}
    for layer in layers(context):
        settings = merged(settings, _json(layer.file))
    personal = matching([config_folder(context)], ("CLAUDE.md", *_RULES))
    above = instructions.folders_above(context)
    has_own = bool(set(matching(above, _OWN)).difference(personal))
    reads_both = _reads_both(settings)

    def files_in(folders: Iterable[Path]) -> Iterator[Path]:
        for folder in folders:
            own = set(matching([folder], _OWN)).difference(personal)
            shared = _SHARED if reads_both or not (has_own or own) else ()
            yield from matching([folder], (*_OWN, *shared, *_PROJECT_RULES))

    if access == "full":
        files = [
            f for f in files_in(instructions.out_of_sight(above, context)) if f not in personal
        ]
    else:
        files = [*personal, *files_in(above), *_memory(settings, context)]
    return instructions.as_text(
        files,
        context,
        of_subfolders=list(files_in(below)),
        is_withheld=_withholding(settings, carried, context),
        may_import_anything=_has_approved_imports(context),
    )


def _reads_both(settings: Json) -> bool:
    """Whether the person has it read AGENTS.md beside CLAUDE.md."""
    match settings.get("pluginConfigs"):
        case {"agents-md@builtin": {"options": {"instructionFiles": "claude-md-and-agents-md"}}}:
            return True
    return False


def _memory(settings: Json, context: ExecContext) -> list[Path]:
    """The file of what it has been told to remember about the project, if there is one."""
    if settings.get("autoMemoryEnabled") is False:
        return []
    name = re.sub(r"[^a-zA-Z0-9]", "-", str(_project(context)))
    return matching([config_folder(context) / "projects" / name], ["memory/MEMORY.md"])


def _has_approved_imports(context: ExecContext) -> bool:
    """Whether the person has let the project's instructions import files from outside it."""
    state = _json(Path(context.env.get("CLAUDE_CONFIG_DIR") or user_home(context), ".claude.json"))
    project = state.get("projects", {}).get(str(_project(context)), {})
    return project.get("hasClaudeMdExternalIncludesApproved") is True


def _withholding(settings: Json, carried: Json, context: ExecContext) -> Callable[[Path], bool]:
    """A test of whether a file is one that its settings exclude, or deny it to read."""
    from pathspec import GitIgnoreSpec  # An idle daemon does without it.

    cwd = Path(context.cwd).resolve()
    permissions = carried.get("permissions", {})
    rules = map(_READ_RULE.fullmatch, [*permissions.get("deny", ()), *permissions.get("ask", ())])
    patterns = [str(pattern) for pattern in settings.get("claudeMdExcludes") or ()]
    patterns += [_from_root(rule[1], cwd, user_home(context)) for rule in rules if rule]
    spec = GitIgnoreSpec.from_lines(patterns)
    original = instructions.persons_folder(context)

    def is_withheld(file: Path) -> bool:
        paths = [file, file.resolve()]
        if file.is_relative_to(cwd):  # An exclusion may give its path in the person's checkout.
            paths.append(original / file.relative_to(cwd))
        return any(map(spec.match_file, paths))

    return is_withheld


def _from_root(pattern: str, cwd: Path, home: Path) -> str:
    """The pattern of a rule, as one that begins at the root of the file system."""
    if pattern.startswith("//"):
        return pattern.removeprefix("/")
    if pattern.startswith("~/"):
        return _literal(home) + pattern.removeprefix("~")
    return f"{_literal(cwd)}/**/{pattern.removeprefix('./')}"


def _literal(folder: Path) -> str:
    return re.sub(r"[][*?\\]", r"\\\g<0>", str(folder))


def _project(context: ExecContext) -> Path:
    """The folder under whose name it keeps what it knows of the project."""
    return main_checkout(instructions.persons_folder(context))


def _json(file: Path) -> Json:
    return decoded(text_of(file).encode(), Json) or {}
