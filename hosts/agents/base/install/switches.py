"""Settings of a host's that switch Creche off."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from creche.protocol.base.record import Record

NO_HOOKS = "its hooks do not run"
NO_SERVER = "it does not start Creche's MCP server"
NO_TOOLS = "its model cannot call Creche's tools"


class SetupFault(Record, frozen=True):
    """Something that keeps a host from running Creche, and how to fix it."""

    problem: str
    fix: str


class Switch(NamedTuple):
    """A setting that is harmful when it is true, when it is false, or by what its list holds."""

    key: str  # With dots.
    when: Literal["true", "false", "lists", "omits"]
    problem: str
    names: Sequence[str] = ("creche",)  # What a list may call us, or one of our parts.

    def remedy(self, value: Any) -> str | None:
        """None if `value` does no harm."""
        if self.when in ("true", "false"):
            return f"Remove `{self.key}` from" if value is (self.when == "true") else None
        if not isinstance(value, list):
            return None
        found = [name for name in self.names if any(_matches(name, entry) for entry in value)]
        if self.when == "lists":
            return f'Take "{found[0]}" out of `{self.key}` in' if found else None
        missing = [name for name in self.names if name not in found]
        return f'Add "{missing[0]}" to `{self.key}` in' if missing else None


def switched_off(switches: Sequence[Switch], layers: Mapping[str, Any]) -> Iterator[SetupFault]:
    """`layers` are settings by where they are, from the highest rank. Lists count in every one."""
    for switch in switches:
        for place, value in layers.items():
            for key in switch.key.split("."):
                value = value.get(key) if isinstance(value, dict) else None
            if remedy := switch.remedy(value):
                yield SetupFault(
                    f"{switch.problem}, because of `{switch.key}`", f"{remedy} {place}."
                )
            if isinstance(value, bool):
                break


def trusts(rules: Mapping[str, str], project: Path) -> bool:
    """By a host's `trustedFolders.json`, in which the longest folder that covers it decides."""
    for folder, rule in sorted(rules.items(), key=lambda item: -len(item[0])):
        covered = Path(folder).parent if rule == "TRUST_PARENT" else Path(folder)
        if project.is_relative_to(covered):
            return rule != "DO_NOT_TRUST"
    return False


def _matches(name: str, entry: object) -> bool:
    """An entry is a name or a pattern, or an object that has one, or a command with one."""
    if isinstance(entry, dict | list):
        parts = entry.values() if isinstance(entry, dict) else entry
        return any(_matches(name, part) for part in parts)
    return isinstance(entry, str) and fnmatchcase(name, entry)
