"""The defaults that a project gives to the inputs of its processes."""

from collections.abc import Collection
from typing import Any

from creche.protocol.base.record import Record

SETTINGS_FILE = ".creche/config.toml"


class Defaults(Record, frozen=True):
    """What `.creche/config.toml` says of inputs. A run keeps it, for its child runs too."""

    file: str
    shared: dict[str, Any] = {}  # The keys at the top.
    tables: dict[str, dict[str, Any]] = {}  # By the `table_name` of a process.

    def of(self, process: str, declared: Collection[str]) -> dict[str, Any]:
        """Those of a process: its table, over the keys at the top that it declares."""
        shared = {name: value for name, value in self.shared.items() if name in declared}
        return shared | self.tables.get(table_name(process), {})


def table_name(process: str) -> str:
    """The one spelling of a process's name, which may have `_` for `-`."""
    return process.replace("_", "-")
