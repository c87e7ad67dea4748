"""Writes the text of `.creche/config.toml`."""

import textwrap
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
    """The file. A step that has not passed is only in a comment."""
    paragraphs = [_HEADING]
    for setting, (purpose, example) in _COMMANDS.items():
        own = [step for step in steps if step.setting == setting]
        passed = [step.command for step in own if step.status == "passed"]
        others = [step.command for step in own if step.status != "passed"]
        text = f"# {purpose}\n"
        if passed:
            text += _assignment(setting, passed)
            text += "".join(f"# Left out, as it did not pass: {command}\n" for command in others)
        elif others:
            text += "# Left out, as it has not passed yet:\n"
            text += textwrap.indent(_assignment(setting, others), "# ")
        elif steps and setting != "check":
            continue
        else:
            text += f"# {_assignment(setting, [example])}"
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
