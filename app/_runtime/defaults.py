"""Reads the defaults in a project's settings, and refuses what no process would take."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from creche._runtime.declarations import Declaration, declarations
from creche._runtime.library import Listing, listings
from creche.actors.project_settings import settings_file
from creche.actors.toml_files import read_toml
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import did_you_mean
from creche.protocol.base.values import plain
from creche.protocol.journal.defaults import Defaults, table_name
from creche.protocol.journal.sandbox_settings import SandboxSettings
from creche.protocol.process.inputs import misfit

_LISTED = "`creche processes` lists the processes and their inputs."


def read_defaults(
    workspace: str, starting: Mapping[str, Declaration] | None = None
) -> Defaults | None:
    """Those of the nearest file, or None if there are none. Raises CrecheError for a fault in it.

    `starting` has the process that is about to start, which need not be one that goes by a name.
    """
    file = settings_file(workspace)
    settings = read_toml(file) if file else {}
    settings.pop("sandbox", None)
    if not (file and settings):
        return None
    try:
        return _sorted_out(plain(settings), file, {**declarations(workspace), **(starting or {})})
    except ValueError as error:
        raise CrecheError(f"{file}: {error}") from None


def listings_with_settings(workspace: str) -> tuple[list[Listing], str | None]:
    """The processes, and the fault in the settings, if any: the list is what helps to mend it."""
    found = listings(workspace)
    try:
        defaults = read_defaults(workspace)
    except CrecheError as error:
        return found, str(error)
    if not defaults:
        return found, None
    declared = declarations(workspace)
    return [
        replace(each, settings=tuple(defaults.of(each.name, declared[each.name].names or ())))
        for each in found
    ], None


def _sorted_out(
    settings: dict[str, Any], file: Path, processes: dict[str, Declaration]
) -> Defaults:
    """Tells the tables of processes from the other keys. Raises ValueError for a fault."""
    shared = {}
    tables = {}
    for key, value in settings.items():
        process = table_name(key)
        if process in tables and isinstance(value, dict):
            raise ValueError(f"there are two tables for `{process}`. Make them one.")
        if process in processes and isinstance(value, dict):
            _check_table(key, value, processes[process])
            tables[process] = value
        else:
            _check_shared(key, value, processes)
            shared[key] = value
    return Defaults(str(file), shared, tables)


def _check_table(process: str, table: dict[str, Any], declared: Declaration) -> None:
    for key, value in table.items():
        if declared.names is not None and key not in declared.names:
            hint = did_you_mean(key.lower(), declared.names) or f" Remove it. {_LISTED}"
            if key == "sandbox":
                hint = " Put it at the top, above every table."
            raise ValueError(f"there is no key `{key}` under [{process}].{hint}")
        if problem := misfit(declared.kind, key, value):
            raise ValueError(f"under [{process}], {problem}. Fix the value.")


def _check_shared(key: str, value: Any, processes: dict[str, Declaration]) -> None:
    """A key at the top must suit some process. Any other refuses it only if it is started."""
    takers = [declared for declared in processes.values() if key in (declared.names or ())]
    if not takers:
        raise ValueError(_unknown(key, value, processes))
    problems = [misfit(declared.kind, key, value) for declared in takers]
    if all(problems):
        raise ValueError(f"{problems[0]}. Fix the value.")


def _unknown(key: str, value: Any, processes: dict[str, Declaration]) -> str:
    """What to say of a key or a table that no process takes."""
    if key in SandboxSettings.__struct_fields__:
        return f"`{key}` does nothing there. Put it under [sandbox]."
    if table_name(key) in processes:
        return f"`{key}` is a process. Put its inputs in a table, under [{key}]."
    inputs = [name for declared in processes.values() for name in declared.names or ()]
    if isinstance(value, dict):
        problem = f"there is no process `{key}`, for the table [{key}]."
        hint = did_you_mean(key.lower(), [*processes, "sandbox", *inputs])
        remedy = "Remove the table, or put that process in .creche/processes/."
    else:
        problem = f"there is no key `{key}`."
        hint = did_you_mean(key.lower(), [*inputs, "sandbox"])
        remedy = "Remove it, or put it under the table of the process that takes it."
    return problem + (hint or f" {remedy} {_LISTED}")
