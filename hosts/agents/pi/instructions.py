"""The instructions that pi would get by hand, and does not find in a dispatch."""

from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.actors.system.instructions import matching
from creche.hosts.agents.base.dispatch import instructions, own_settings

# Of these it reads the first that a folder has.
_CONTEXT = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_SYSTEM = "SYSTEM.md"
_APPENDED = "APPEND_SYSTEM.md"
FILES = (*_CONTEXT, f".pi/{_SYSTEM}", f".pi/{_APPENDED}")


def flags(own_folder: Path, context: ExecContext) -> list[str]:
    """The flags that name those above the person's checkout, and those that need their trust."""
    folders = [Path(context.cwd, ".pi")] if _is_trusted(own_folder, context) else []
    folders.append(own_folder)  # With any of these flags, it no longer looks there itself.
    appended = matching(folders, [_APPENDED])[:1]
    for folder in instructions.out_of_sight(instructions.folders_above(context), context):
        appended += matching([folder], _CONTEXT)[:1]
    options = [("--system-prompt", file) for file in matching(folders, [_SYSTEM])[:1]]
    options += [("--append-system-prompt", file) for file in appended]
    return [word for flag, file in options for word in (flag, str(file))]


def _is_trusted(own_folder: Path, context: ExecContext) -> bool:
    """Whether the person lets it load the project's `.pi` folder. The nearest decision holds."""
    folder = instructions.persons_folder(context)
    decisions = own_settings.read(own_folder / "trust.json")
    for each in (folder, *folder.parents):
        if isinstance(decision := decisions.get(str(each)), bool):
            return decision
    return own_settings.read(own_folder / "settings.json").get("defaultProjectTrust") == "always"
