"""Run a process in a plain test: scripted answers, a virtual clock, and no daemon or agent."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import trio

from creche._simulation.run import play
from creche._simulation.script import After, Effect, InTurn, Script, Stall, UsageLimit
from creche._simulation.world import World
from creche.protocol.journal.events import Ending
from creche.protocol.journal.parties import Host
from creche.protocol.journal.verdicts import Verdict
from creche.protocol.process.context import Process
from creche.protocol.process.signatures import read_as, returned_by

__all__ = ["After", "Effect", "InTurn", "Simulation", "Stall", "UsageLimit", "simulate"]

_HOST = Host(name="generic", label="a coding agent")


@dataclass(frozen=True)
class Simulation:
    """How a run went. `effects`, `logs` and `verdicts` include those of its child runs."""

    status: Ending
    error: str | None
    effects: list[Effect]  # In the order of asking, with one for each retry and each cleanup.
    logs: list[str]
    seconds: float  # On the virtual clock.
    _output: Any
    warnings: list[str] = field(default_factory=list)  # As in the run's view.
    verdicts: list[Verdict] = field(default_factory=list)  # In the order of recording.

    @property
    def output(self) -> Any:
        """What the process returned. It fails the test if the run did not complete."""
        if self.status != "completed":
            raise AssertionError(f"The run has no output. It ended {self.status}: {self.error}")
        return self._output

    @property
    def titles(self) -> list[str]:
        return [effect.title for effect in self.effects]


def simulate(
    process: Process | str | os.PathLike[str],
    inputs: Any = None,
    answers: Mapping[str, Any] | None = None,
    *,
    agents: Sequence[str] = (),
    host: Host | None = _HOST,
    cancel_after: float | None = None,
    max_effects: int = 500,
) -> Simulation:
    """Run a function, a file or a named process to its end, replaying it at every step.

    `answers` maps the beginning of an effect's title to its answer, and `agents` names those that
    are usable. Raises AssertionError if an answer is missing or does not fit, or a replay differs.
    """
    with contextlib.ExitStack() as stack:
        world = World(Script(answers or {}, max_effects), agents, host, stack)
        function = process if callable(process) else world.load(os.fspath(process))
        state = trio.run(play, world, function, inputs, cancel_after)
    ending = state.ending
    assert ending
    output = None
    if ending.status == "completed":
        output = read_as(ending.output, returned_by(function))
    return Simulation(
        status=ending.status,
        error=ending.error,
        effects=world.script.effects,
        logs=world.logs,
        seconds=world.seconds,
        _output=output,
        warnings=list(state.warnings),
        verdicts=world.verdicts,
    )
