"""What the runs of one simulation share: a virtual clock, the script and their imports."""

import contextlib
import heapq
import importlib.util
import itertools
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from creche._runtime.library import LIBRARY
from creche._simulation.script import (
    Script,
)
from creche.actors.worker import bundle, references
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.parties import Host
from creche.protocol.journal.verdicts import Verdict
from creche.protocol.process.context import Process

Action = Callable[[], Awaitable[None]]
_EPOCH = 946_684_800  # The first second of 2000.


@dataclass
class World:
    """One simulation: its clock, and what is due on it."""

    script: Script
    agents: Sequence[str]
    host: Host | None
    stack: contextlib.ExitStack  # Closed when the simulation ends.
    seconds: float = 0
    logs: list[str] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    _agenda: list[tuple[float, int, Action]] = field(default_factory=list)
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    @property
    def now(self) -> float:
        return _EPOCH + self.seconds

    def later(self, seconds: float, action: Action) -> None:
        heapq.heappush(self._agenda, (self.seconds + seconds, next(self.numbers), action))

    def advance(self) -> Action:
        """Move the clock on to the next action that is due, and give that."""
        self.seconds, _, action = heapq.heappop(self._agenda)
        return action

    def load(self, reference: str, beside: str = ".") -> Process:
        """Import a process by its name. The import lasts as long as the simulation."""
        near = os.path.join(beside, reference)
        near_file, _ = references.split(near)
        if os.path.isfile(near_file):
            reference = near
        path, name = references.locate(reference, os.getcwd(), LIBRARY)
        roots = os.path.dirname(path), os.getcwd(), *references.projects(os.getcwd())
        for folder in roots:
            if folder not in sys.path:
                sys.path.append(folder)
                self.stack.callback(sys.path.remove, folder)
        spec = importlib.util.spec_from_file_location(f"creche_{next(self.numbers)}", path)
        assert spec
        module = importlib.util.module_from_spec(spec)
        sys.modules[spec.name] = module
        self.stack.callback(sys.modules.pop, spec.name)
        try:
            exec(compile(bundle.read_code(path), path, "exec", dont_inherit=True), vars(module))
        except ModuleNotFoundError as error:
            error.add_note("`simulate` installs nothing: add it to the tests' own environment.")
            raise
        if not hasattr(module, name):
            raise CrecheError(f"{path} has no `{name}`. Define `async def {name}(inputs, ctx)`.")
        process: Process = getattr(module, name)
        return process
