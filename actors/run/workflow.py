"""Keeps a run's process alive and in step with its journal."""

import contextlib
from collections.abc import Mapping

from creche.actors.run.facilities import Facilities
from creche.actors.run.staging import Ledger
from creche.actors.system.spawner import bare_environment
from creche.actors.worker.execution import Execution, LocalExecution, ProcessLost
from creche.protocol import events as ev
from creche.protocol.driver import Command, Stuck
from creche.protocol.errors import CrecheError
from creche.protocol.history import History
from creche.protocol.replay import Turn
from creche.protocol.state import Effect

_DEATHS = 2  # Once perhaps for a neighbour's fault, and once more in a worker of its own.
_KILLS = 5


class Stepper:
    def __init__(self, facilities: Facilities, ledger: Ledger) -> None:
        self.process: Execution | None = None
        self.undelivered: list[tuple[str, ev.Outcome]] = []
        self.given_up = False  # Until it has an environment, or for good if the run is ending.
        self._facilities = facilities
        self._ledger = ledger
        self._bare = False  # It was loaded without the run's environment, so it may only think.
        self._deaths = 0

    @property
    def env(self) -> Mapping[str, str] | None:
        return self._facilities.board.environments.get(self._ledger.run.root_id)

    @property
    def outdated(self) -> bool:
        """Whether the environment has come that the process was loaded without."""
        return self._bare and self.env is not None

    async def step(self) -> list[Command] | None:
        """What the process asks for next, or None if it has nothing to react to."""
        try:
            if self.process:
                commands = await self._deliver(self.process)
            else:
                commands = None if self.given_up else await self._replay()
        except ProcessLost as lost:
            commands = self.mourn(lost)
        if commands and self._bare and isinstance(commands[-1], Stuck):
            self.drop()  # The missing environment may be the cause, so wait for it.
            self._bare = self.given_up = True
            return None
        return commands

    async def begin(self, history: History, adopt: bool = False) -> tuple[Execution, Turn]:
        """A fresh execution. Raises CrecheError or ProcessLost, and then leaves none open."""
        start, env = history.start, self.env
        process: Execution
        if start.source.files:
            env = bare_environment() if env is None else env
            env = self._facilities.dispatcher.site(start.workspace, env).env
            process = self._facilities.workers.open(
                start.source, start.workspace, env, self._deaths > 0
            )
        elif function := self._facilities.functions.get(start.run_id):
            process = LocalExecution(start.source, function)
        else:
            raise CrecheError(
                "Its process is a function of the program that embedded Creche. "
                "That program can go on with `supervisor.resume(run_id, process)`."
            )
        try:
            return process, await process.begin(history, adopt)
        except BaseException:
            process.close()
            raise

    async def misfit(self, effect: Effect, value: object) -> str | None:
        """What a task's `output` type finds wrong with a value that its schema let through."""
        with contextlib.suppress(ProcessLost):
            if self.process and getattr(effect.request, "schema", None):
                return await self.process.misfit(effect.place, value)
        return None

    def take(self, process: Execution) -> None:
        self.process, self.undelivered = process, []

    def drop(self) -> None:
        if self.process:
            self.process.close()
        self.process, self.undelivered = None, []
        self._bare = self.given_up = False

    def mourn(self, lost: ProcessLost) -> list[Command]:
        bare = self._bare
        self.drop()
        self._bare = bare
        self._deaths += 1
        if self._deaths < (_KILLS if lost.killed else _DEATHS):
            return []
        self._deaths = 1
        where = self._ledger.run.location
        return [
            Stuck(f"The process {f'got past {where}, but ' if where else 'began, but '}{lost}.")
        ]

    async def _deliver(self, process: Execution) -> list[Command] | None:
        outcomes, self.undelivered = self.undelivered, []
        if not outcomes:
            return None
        turn = await process.deliver(outcomes)
        self._deaths = 0
        return turn.commands

    async def _replay(self) -> list[Command] | None:
        await self._ledger.commit()
        history, self._bare = await self._ledger.history(), self.env is None
        start = history.start
        loadable = start.source.files or start.run_id in self._facilities.functions
        if start.ancestors and not (loadable or self._ledger.run.ending):
            return None  # Its parent has the function, and hands it over once replayed.
        try:
            process, turn = await self.begin(history)
        except CrecheError as error:
            return [Stuck(str(error))]
        self.take(process)
        return turn.commands
