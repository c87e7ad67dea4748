"""Keeps a run's process alive and in step with its journal."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from creche.actors.run.messages import Load, Result, RunMailbox
from creche.actors.run.published import Published
from creche.actors.run.staging import Staging
from creche.actors.worker.actor import Workers
from creche.actors.worker.execution import Execution, LocalExecution, ProcessLost
from creche.protocol import events as ev
from creche.protocol import messages as msg
from creche.protocol import posts, rules
from creche.protocol.context import Process
from creche.protocol.driver import Command, Stuck
from creche.protocol.effects import AgentRequest
from creche.protocol.errors import CrecheError
from creche.protocol.history import History, history_of
from creche.protocol.state import Effect

# How many workers may die under a process that makes no progress, before its run pauses.
_DEATHS = 2  # Once perhaps for a neighbour's fault, and once more in a worker of its own.
_KILLS = 5  # From outside, where no code is to blame.


class Workflow:
    """One run's process. Its async methods run users' code: they are jobs, one at a time."""

    def __init__(
        self,
        staging: Staging,
        published: Published,
        workers: Workers,
        function: Callable[[], Process | None],
    ) -> None:
        self.execution: Execution | None = None
        self.undelivered: list[tuple[str, ev.Outcome]] = []
        self._staging = staging
        self._published = published
        self._workers = workers
        self._function = function  # Gives the process, if it is an embedding program's own.
        self._edited: Execution | None = None
        self._lacked_env = False  # It was loaded without one, so it may ask but not act.
        self._gave_up = False  # Until it has an environment, or for good if the run is ending.
        self._deaths = 0
        self._last_good: tuple[int, int] | None = None  # Events seen, and cleanups registered.

    @property
    def env(self) -> Mapping[str, str] | None:
        return self._published.environments.get(self._staging.run.root_id)

    def has_turn(self, is_asked_for: bool) -> bool:
        """Whether there is anything for the process to do, or a reason to load it."""
        run, execution = self._staging.run, self.execution
        if (self._lacked_env and self.env is not None) or (execution and execution.is_stale):
            self.drop()
        if self.execution:
            return bool(self.undelivered) and not (run.paused or run.ending)
        if self._gave_up:
            return False
        if run.ending:
            callbacks = any(not (c.shell or c.worktree) for c in run.cleanups)
            return callbacks and self.env is not None
        if run.start.ancestors and run.is_embedded and not self._function():
            return False  # Its parent has the function, and hands it over once replayed.
        return is_asked_for or not run.paused

    async def take_turn(self) -> Result:
        """Let the process run until it must wait. A new run that cannot load is refused."""
        run = self._staging.run
        outcomes, self.undelivered = self.undelivered, []
        commands: Sequence[Command]
        try:
            if self.execution:
                commands, self._deaths = (await self.execution.deliver(outcomes)).commands, 0
            else:
                commands = await self._replay()
        except ProcessLost as lost:
            return self.lose(self.execution, lost)
        except CrecheError as error:
            self._close()
            return error if self._staging.is_new else self._stuck([Stuck(str(error))])
        except BaseException:
            self._close()  # Nobody knows how far it got.
            raise
        if commands and isinstance(commands[-1], Stuck):
            return self._stuck(commands)
        registered = [c.slot or 0 for c in commands if isinstance(c, ev.CleanupRegistered)]
        self._last_good = run.seq, max(registered, default=run.registered - 1) + 1
        return msg.Turned(commands)

    async def try_edit(self, reload: msg.Reload) -> Result:
        """Replay edited code beside the present process, which goes on if the edit is refused."""
        history = history_of(await self._staging.events())
        edited = replace(history, start=replace(history.start, source=reload.source))
        problem = None
        for alone in (False, True):  # The first worker may have died of another's fault.
            self.drop_edit()
            self._edited = self._open(edited, alone)
            try:
                turn = await self._edited.begin(edited, adopt=True)
                if not (problem := rules.against_reload(history, turn)):
                    return msg.Adopted(reload, history, turn)
                break
            except ProcessLost as lost:
                problem = f"{lost}."
            except CrecheError as error:
                self.drop_edit()
                return error
        self.drop_edit()
        return CrecheError(f"The edited process cannot be used, so nothing changed: {problem}")

    def adopt_edit(self, adopted: msg.Adopted) -> None:
        """Of what has settled since the edit was tried, what it keeps is still to be delivered."""
        seen = {entry.asked.effect_id for entry in adopted.history.entries if entry.outcome}
        late = [item for item in self.undelivered if item[1].effect_id in adopted.turn.kept - seen]
        edited, self._edited = self._edited, None
        self.drop()
        self.execution, self.undelivered, self._last_good = edited, late, None
        self._lacked_env = self.env is None

    def lose(self, execution: Execution | None, lost: ProcessLost) -> msg.Turned:
        """The worker has died. The process is replayed in another, unless that keeps happening."""
        if execution is None or execution is not self.execution:
            return msg.Turned([])
        self._close()
        self._deaths += 1
        if self._deaths < (_KILLS if lost.killed else _DEATHS):
            return msg.Turned([])
        self._deaths = 1
        where = self._staging.run.location
        progress = f"got past {where}" if where else "began"
        return self._stuck([Stuck(f"The process {progress}, but {lost}.")])

    def abandon_turn(self, may_retry: bool) -> None:
        """It never ended, so its worker may be hung, and the next one is not shared."""
        self.close()
        self._deaths = max(self._deaths, 1)
        self._gave_up = not may_retry

    def drop(self) -> None:
        self._close()
        self._lacked_env = self._gave_up = False

    def close(self) -> None:
        self._close()
        self.drop_edit()

    async def _replay(self) -> Sequence[Command]:
        run, events = self._staging.run, await self._staging.events()
        if run.ending and self._last_good and self._last_good[1] == run.registered:
            events = events[
                : self._last_good[0]
            ]  # Its cleanups need not wait for it to hang again.
        history, self._lacked_env = history_of(events), self.env is None
        self.execution = self._open(history, alone=self._deaths > 0)
        return (await self.execution.begin(history, adopt=False)).commands

    def _stuck(self, commands: Sequence[Command]) -> msg.Turned:
        if self._staging.run.ending:
            self._gave_up = True  # What it has registered so far can still be called.
            return msg.Turned([])
        self._close()
        self._gave_up = self._lacked_env  # The missing environment may be the cause.
        return msg.Turned([] if self._lacked_env else commands)

    def _open(self, history: History, alone: bool) -> Execution:
        start = history.start
        if start.source.files:
            return self._workers.open(start.source, start.workspace, self.env, alone)
        if function := self._function():
            return LocalExecution(start.source, function)
        raise CrecheError(
            "Its process is a function of the program that embedded Creche. "
            "That program can go on with `supervisor.resume(run_id, process)`."
        )

    def _close(self) -> None:
        if self.execution:
            self.execution.close()
        self.execution, self.undelivered = None, []

    def drop_edit(self) -> None:
        if self._edited:
            self._edited.close()
        self._edited = None


async def type_error(mailbox: RunMailbox, effect: Effect, value: object) -> str | None:
    """What a task's `output` type finds wrong with a value that its schema lets through.

    Only the process knows that type. It is asked from the caller's task, and not the actor's.
    """
    if not (isinstance(effect.request, AgentRequest) and effect.request.schema):
        return None
    with contextlib.suppress(ValueError, ProcessLost):
        value = posts.answer_to(effect.request, value)
        if execution := await mailbox.ask(Load()):
            return await execution.validate(effect.place, value)
    return None
