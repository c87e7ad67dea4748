"""What a start comes to once the project's defaults are added. It needs no supervisor."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from creche._runtime import declarations
from creche._runtime.declarations import Declaration
from creche._runtime.defaults import read_defaults
from creche._runtime.library import LIBRARY
from creche.actors.project_settings import sandbox_settings
from creche.actors.worker import references
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal import events as ev
from creche.protocol.journal.defaults import Defaults, table_name
from creche.protocol.process.context import Process
from creche.protocol.process.inputs import convert_inputs, with_defaults

# The commands and paths among the usual inputs. Their meaning depends on the run's folder.
_RELATIVE = {"check", "setup", "lock", "fix", "finish", "tickets", "files", "junit", "protect"}


@dataclass(frozen=True)
class EffectiveInputs:
    """The inputs with which a run would start, and the folder in which it would work."""

    values: Any  # A dict, unless something else or nothing was given.
    workspace: str
    defaults: Defaults | None = None


def effective_inputs(
    process: str, given: Any, workspace: str, *, may_lack: bool = False
) -> EffectiveInputs:
    """Those of `creche run PROCESS`. Raises CrecheError as that would, for inputs or settings.

    A built-in's come whole, with its own defaults, unless `may_lack` lets required ones be missing.
    A user's code is not run here, so the types of its inputs are checked only when it starts.
    """
    sandbox_settings(workspace)
    path, function = references.locate(process, workspace, LIBRARY)
    source = declarations.source_at(path, function, workspace)
    declared = declarations.of_source(source)
    found = _resolved(source.name, declared, given, workspace)
    values = {} if found.values is None else found.values
    if not may_lack:
        converted = convert_inputs(declared.kind, values, source.name, found.defaults)
        values = msgspec.to_builtins(converted)
    elif found.defaults and isinstance(values, dict):
        values = with_defaults(declared.kind, values, source.name, found.defaults)
    return EffectiveInputs(values, found.workspace, found.defaults)


def with_project_defaults(start: ev.RunStarted, function: Process | None) -> ev.RunStarted:
    """A new root run's first event, with the defaults that it is to keep."""
    source = start.source
    declared = declarations.of_function(function) if function else declarations.of_source(source)
    found = _resolved(source.name, declared, start.inputs, start.workspace)
    if found.workspace != start.workspace and source.files:  # It still imports from where it began.
        source = msgspec.structs.replace(source, projects=(start.workspace, *source.projects))
    return msgspec.structs.replace(
        start,
        source=source,
        inputs=found.values,
        workspace=found.workspace,
        defaults=found.defaults,
    )


def defaults_now(start: ev.RunStarted) -> Defaults | None:
    """Those that a new run of the same process would keep."""
    starting = {table_name(start.source.name): declarations.of_source(start.source)}
    return read_defaults(start.workspace, starting)


def _resolved(process: str, declared: Declaration, given: Any, workspace: str) -> EffectiveInputs:
    defaults = read_defaults(workspace, {table_name(process): declared})
    if not (defaults and isinstance(given, dict | None)):
        return EffectiveInputs(given, workspace, defaults)
    own = given or {}
    offered = defaults.of(process, declared.names or ())
    taken = {name: value for name, value in offered.items() if name not in own}
    if not taken:
        return EffectiveInputs(given, workspace, defaults)
    return EffectiveInputs(own | taken, _folder(own, taken, workspace, defaults), defaults)


def _folder(
    given: dict[str, Any], taken: dict[str, Any], workspace: str, defaults: Defaults
) -> str:
    """Where a run works: where its commands and paths were written for.

    Those of the file are for the folder that holds `.creche`, and given ones for the workspace.
    """
    project = Path(defaults.file).parents[1]
    if project in (Path(workspace), Path.home()):  # A home's settings are for any folder in it.
        return workspace
    for_here = [name for name in given if name in _RELATIVE and _is_relative(given[name])]
    for_project = [name for name in taken if name in _RELATIVE]
    if for_here and for_project:
        raise CrecheError(
            f"{defaults.file} gives `{for_project[0]}` for {project}, but `{for_here[0]}` is given "
            f"in {workspace}, and a run works in one folder. Start it in {project}, or give this "
            "folder a .creche/config.toml of its own."
        )
    return workspace if for_here else str(project)


def _is_relative(value: Any) -> bool:
    return bool(value) and not (isinstance(value, str) and os.path.isabs(value))
