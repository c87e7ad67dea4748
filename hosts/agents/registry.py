"""The built-in agents. To add one, write its folder beside this file, and name it in `_FOLDERS`.

host.py       a Dialect: its hooks and its environment. Every command loads it, so keep it light.
adapter.py    a ProgramAdapter: how to probe it, and how to start it on a task.
stream.py     an AgentEvent: the facts in each line that it prints, for reports and transcripts.
reader.py     a Reader: what those facts mean for a launch's report.
install.py    a Setup: what `creche install` adds to its settings. Only for one that `is_host`.
"""

import importlib
from importlib.util import find_spec
from typing import Any

from creche.hosts.agents.base.host.dialect import Dialect
from creche.hosts.agents.base.host.generic import GenericDialect
from creche.protocol.base.errors import CrecheError

_FOLDERS = (
    "claude_code",
    "codex",
    "gemini_cli",
    "copilot",
    "qwen_code",
    "pi",
    "opencode",
)


def load_classes(module: str, base: type) -> list[Any]:
    """The subclass of `base` that each agent defines in its `module`, if it has that module."""
    classes = []
    for folder in _FOLDERS:
        name = f"{__package__}.{folder}.{module}"
        if not find_spec(name):
            continue
        for member in vars(importlib.import_module(name)).values():
            if isinstance(member, type) and issubclass(member, base) and member.__module__ == name:
                classes.append(member)
    return classes


BUILT_IN: tuple[Dialect, ...] = tuple(kind() for kind in load_classes("host", Dialect))
GENERIC = GenericDialect(dialect for dialect in BUILT_IN if not dialect.is_host)
DIALECTS = (*(dialect for dialect in BUILT_IN if dialect.is_host), GENERIC)
HOST_NAMES = ", ".join(dialect.host.name for dialect in DIALECTS)

# Variables that tell our hooks to stay out of a session, because Creche itself started it.
DISPATCHED = {dialect.dispatched_mark: "1" for dialect in DIALECTS}
# Whoever writes under these names chooses what Creche or the next launch of an agent runs.
CONFIGURATION_NAMES = (
    ".git",
    ".creche",
    ".env",
    ".mcp.json",
    *(name for dialect in BUILT_IN for name in dialect.configuration),
)


def find_dialect(name: str) -> Dialect | None:
    return next((each for each in DIALECTS if name in (each.host.name, each.alias)), None)


def dialect_named(name: str) -> Dialect:
    if dialect := find_dialect(name):
        return dialect
    raise CrecheError(f"There is no host named {name!r}. Choose one of: {HOST_NAMES}.")
