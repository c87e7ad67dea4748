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

    def value_in(self, settings: Any) -> Any:
        """The setting's value, or None if it is not set."""
        value = settings
        for key in self.key.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def remedy(self, value: Any) -> str | None:
        """What to do about `value`, up to the name of its file. None if it does no harm."""
        if self.when in ("true", "false"):
            harmful_value = self.when == "true"
            return f"Remove `{self.key}` from" if value is harmful_value else None
        if not isinstance(value, list):
            return None
        found = [name for name in self.names if any(_matches(name, entry) for entry in value)]
        if self.when == "lists":
            return f'Take "{found[0]}" out of `{self.key}` in' if found else None
        missing = [name for name in self.names if name not in found]
        return f'Add "{missing[0]}" to `{self.key}` in' if missing else None


def switched_off(switches: Sequence[Switch], layers: Mapping[str, Any]) -> Iterator[SetupFault]:
    """A fault for each harmful setting. `layers` are settings by their place, highest rank first.

    The first layer that has a flag decides it, but a list counts in every layer.
    """
    for switch in switches:
        for place, settings in layers.items():
            value = switch.value_in(settings)
            if remedy := switch.remedy(value):
                problem = f"{switch.problem}, because of `{switch.key}`"
                yield SetupFault(problem, f"{remedy} {place}.")
            if isinstance(value, bool):
                break


def trusts(rules: Mapping[str, str], project: Path) -> bool:
    """Whether a host's `trustedFolders.json` trusts `project`. The deepest rule decides."""
    for folder, rule in sorted(rules.items(), key=lambda item: -len(item[0])):
        covered = Path(folder).parent if rule == "TRUST_PARENT" else Path(folder)
        if project.is_relative_to(covered):
            return rule != "DO_NOT_TRUST"
    return False


def _matches(name: str, entry: object) -> bool:
    """Whether a list's entry covers `name`. It may be a pattern, or hold one at any depth."""
    if isinstance(entry, dict | list):
        parts = entry.values() if isinstance(entry, dict) else entry
        return any(_matches(name, part) for part in parts)
    return isinstance(entry, str) and fnmatchcase(name, entry)
