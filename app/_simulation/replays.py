"""Requires that a replay of a process gets exactly as far as the process did."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

from creche.actors.worker.execution import LocalExecution
from creche.protocol.journal.effects import title_of
from creche.protocol.journal.events import RunEnding
from creche.protocol.process.context import Process
from creche.protocol.process.driver import Command, RequestEffect, Stuck
from creche.protocol.process.history import History


class Replays:
    """Replays one process, with its module's variables as they were at first.

    A real replay imports the module afresh, so it sees nothing that a step has left there.
    """

    def __init__(self, function: Process) -> None:
        self._function = function
        self._module = getattr(function, "__globals__", {})  # A `partial` has none.
        self._first_variables = _copy_of_data(self._module)

    async def compare(self, history: History, last_turn: Sequence[Command]) -> None:
        """Replay a history. Raises AssertionError if that does not end as the last turn did."""
        again = LocalExecution(history.start.source, self._function)
        with self._fresh_module(), contextlib.closing(again):
            replayed = await again.begin(history, adopt=False)
        for command in replayed.commands:
            if isinstance(command, Stuck):
                raise AssertionError(f"A replay differs: {command.reason}")
            if isinstance(command, RequestEffect):
                more = f'{command.location} also asks for "{title_of(command.request)}"'
                raise AssertionError(f"A replay differs: {more}.")
        ends = _endings(replayed.commands)
        ended = _endings(last_turn)
        if ends != ended:
            raise AssertionError(f"A replay differs: it ends with {ends}, and not with {ended}.")

    @contextlib.contextmanager
    def _fresh_module(self) -> Iterator[None]:
        present = {name: self._module[name] for name in self._module.keys() & self._first_variables}
        self._module.update(_copy_of_data(self._first_variables))
        try:
            yield
        finally:
            self._module.update(present)


def _endings(commands: Sequence[Command]) -> list[tuple[str, Any]]:
    return [(c.status, c.output) for c in commands if isinstance(c, RunEnding)]


def _copy_of_data(variables: dict[str, Any]) -> dict[str, Any]:
    """Copies of the variables that hold plain data, and that a copy is equal to."""
    found = {}
    for name, value in variables.items():
        if not name.startswith("__") and isinstance(value, list | dict | set | int | str | None):
            with contextlib.suppress(Exception):
                copied = copy.deepcopy(value)
                if copied == value:
                    found[name] = copied
    return found
