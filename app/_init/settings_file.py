"""Writes the text of `.creche/config.toml`."""

from collections.abc import Sequence

import tomlkit

from creche._init.project import Setting
from creche._init.trial import Tried

_HEADING = """\
# How Creche works on this project. Commit this file.
# After an edit, `creche init` tries it again.
"""
# What each command is for, and an example for a project that has none.
_COMMANDS: dict[Setting, tuple[str, str]] = {
    "setup": ("Readies a fresh worktree. It has the network.", "make deps"),
    "lock": ("Runs when a ticket changes the dependencies. Its edits are kept.", "make lock"),
    "fix": ("Runs before each check. Its edits are kept.", "make format"),
    "check": ("What every commit must pass. It has no network.", "make test"),
}
_REST = """\
# What every author and reviewer is told.
# instructions = "Add a line to CHANGELOG.md."

[backlog]
"""
_WIDTH = 100


def settings_text(steps: Sequence[Tried], tickets: str) -> str:
    """The file. A step that has failed is in it, so that no night starts without that gate."""
    paragraphs = [_HEADING]
    for setting, (purpose, example) in _COMMANDS.items():
        own = [step for step in steps if step.setting == setting]
        kept = [step.command for step in own if step.status != "skipped"]
        skipped = [step.command for step in own if step.status == "skipped"]
        text = f"# {purpose}\n"
        if kept:
            text += _assignment(setting, kept)
        elif not steps or setting == "check":
            text += f"# {_assignment(setting, [example])}"
        elif not skipped:
            continue
        text += "".join(f"# Left out, as it did not pass: {command}\n" for command in skipped)
        paragraphs.append(text)
    return "\n".join([*paragraphs, _REST + _assignment("tickets", [tickets])])


def _assignment(key: str, commands: list[str]) -> str:
    """Commands joined by `&&`, with a line for each if they are long."""
    line = tomlkit.dumps({key: " && ".join(commands)})
    if len(line) <= _WIDTH or len(commands) == 1:
        return line
    escaped = [tomlkit.string(command).as_string()[1:-1] for command in commands]
    lines = " && \\\n    ".join(escaped)
    return f'{key} = """\\\n    {lines}"""\n'
