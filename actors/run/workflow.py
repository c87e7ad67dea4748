"""Keeps a run's process alive and in step with its journal."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

import trio
from msgspec.structs import replace

from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.run.environments import Environments
from creche.actors.run.foresight import may_check
from creche.actors.run.messages import LoadProcess, Result, RunMailbox
from creche.actors.run.staging import Staging
from creche.actors.worker.execution import Execution, LocalExecution, ProcessLost
from creche.actors.worker.registry import Workers
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest, QuestionRequest
from creche.protocol.process.context import Process
from creche.protocol.process.driver import Command, Stuck
from creche.protocol.process.history import History, history_of, worktree_of
from creche.protocol.process.replay import Turn
from creche.protocol.run import messages as msg
from creche.protocol.run import posts, rules
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import RunState

# How many workers may die under a process that makes no progress, before its run pauses.
_DEATHS = 2  # Once perhaps for a neighbour's fault, and once more in a worker of its own.
_KILLS = 5  # From outside, where no code is to blame.


class _Progress(NamedTuple):
    """How far a process has got."""

    seq: int  # How many events it has seen.
    registered: int  # How many cleanups it has registered.


class Workflow:
    """One run's process. `deliver`, `replay` and `try_edit` are its turns, one at a time."""

    def __init__(
        self,
        staging: Staging,
        environments: Environments,
        workers: Workers,
        function: Callable[[], Process | None],
        prepare: Callable[[RunState, Iterable[str], trio.Event], Awaitable[None]],
    ) -> None:
        self.execution: Execution | None = None
        self.undelivered: list[tuple[str, ev.Outcome]] = []
        self._staging = staging
        self._environments = environments
        self._workers = workers
        self._function = function  # Gives the process, if it is an embedding program's own.
        self._prepare = prepare  # Readies a new run's files, given the worktrees that it inherits.
        self._edited: Execution | None = None
        self._lacked_environment = False  # It was loaded without one, so it may ask but not act.
        self._gave_up = False  # Until it has an environment, or for good if the run is ending.
        self._deaths = 0
        self._last_good: _Progress | None = None  # At the end of its last turn.

    @property
    def has_environment(self) -> bool:
        return self._environments.has(self._staging.run.root_id)

    def has_turn(self, is_asked_for: bool) -> bool:
        """Whether there is anything for the process to do, or a reason to load it."""
        run = self._staging.run
        if self._lacked_environment and self.has_environment:
            self.drop()
        if self.execution and self.execution.is_lost and (run.ending or is_asked_for):
            self._close()  # Its worker died while idle, and no turn has noticed.
        if self.execution:
            return bool(self.undelivered) and not (run.paused or run.ending)
        if self._gave_up:
            return False
        if run.ending:
            has_callbacks = any(not (each.shell or each.worktree) for each in run.cleanups)
            return has_callbacks and self.has_environment
        if run.start.ancestors and run.is_embedded and not self._function():
            return False  # Its parent has the function, and hands it over once replayed.
        return is_asked_for or not run.paused

    def deliver(self, on_end: Callable[[Result], None]) -> None:
        """Hand the process its outcomes, and let it run until it must wait."""
        run = self._staging.run
        execution = self.execution
        assert execution

        def on_turn_end(turn: Turn | ProcessLost) -> None:
            if isinstance(turn, ProcessLost):
                on_end(self.lose(execution, turn))
            elif execution is self.execution:
                self._deaths = 0
                on_end(self._turned(run, turn.commands))
            else:
                on_end(msg.Turned([]))

        outcomes = self.undelivered
        self.undelivered = []
        execution.deliver(outcomes, on_turn_end)

    async def replay(self) -> Result:
        """Load the process, and bring it up to date. A new run that cannot load is refused."""
        self._close()
        self.undelivered = []  # The journal has them.
        run = self._staging.run
        events, left_out = await self._staging.outline()
        await trio.lowlevel.checkpoint_if_cancelled()
        if run.ending and self._last_good and self._last_good.registered == run.registered:
            # Its cleanups need not wait for it to hang again.
            events = events[: self._last_good.seq]
        history = replace(history_of(events), left_out=left_out)
        self._lacked_environment = not self.has_environment
        try:
            self.execution = execution = self._open(history, alone=self._deaths > 0)
            turn = await self._begin(execution, history)
            while turn.needs:
                turn = await execution.supply(await self._staging.outcomes_from(turn.needs))
            return self._turned(run, turn.commands)
        except ProcessLost as lost:
            return self.lose(execution, lost)
        except CrecheError as error:
            self._close()
            return error if self._staging.is_new else self._stuck([Stuck(str(error))])

    async def _begin(self, execution: Execution, history: History) -> Turn:
        """Take the first turn. A new run's files are read meanwhile, unless it is refused."""
        run = self._staging.run
        is_new_root = self._staging.is_new and not run.start.ancestors
        if not is_new_root or (run.is_embedded and not may_check(self._function())):
            return await execution.begin(history, adopt=False)
        is_loaded = trio.Event()
        is_prepared = trio.Event()

        async def prepare() -> None:
            await self._prepare(run, (), is_loaded)
            is_prepared.set()

        async with nursery_until_exit() as nursery:
            nursery.start_soon(prepare)
            turn = await execution.begin(history, adopt=False)
            is_loaded.set()
            await is_prepared.wait()
        return turn

    async def try_edit(self, reload: msg.Reload) -> Result:
        """Replay edited code beside the present process, which goes on if the edit is refused."""
        history = history_of(await self._staging.events())
        edited = replace(history, start=replace(history.start, source=reload.source))
        problem = None
        for alone in (False, True):  # The first worker may have died of another's fault.
            self.drop_edit()
            await trio.lowlevel.checkpoint_if_cancelled()
            self._edited = self._open(edited, alone)
            try:
                turn = await self._edited.begin(edited, adopt=True)
                if problem := rules.against_reload(history, turn):
                    break
                if self._staging.is_new:
                    await self._prepare_fork(history, turn)
                return msg.Adopted(reload, history, turn)
            except ProcessLost as lost:
                problem = f"{lost}."
            except CrecheError as error:
                self.drop_edit()
                return error
        self.drop_edit()
        return CrecheError(f"The edited process cannot be used, so nothing changed: {problem}")

    async def _prepare_fork(self, history: History, turn: Turn) -> None:
        """Take up the worktrees of the results that a fork keeps."""
        kept = (entry for entry in history.entries if entry.asked.effect_id in turn.kept)
        worktrees = set(filter(None, map(worktree_of, kept)))
        is_loaded = trio.Event()
        is_loaded.set()
        await self._prepare(self._staging.run, worktrees, is_loaded)

    def adopt_edit(self, adopted: msg.Adopted) -> None:
        """Go on with the edited process.

        It is still to be given the outcomes that it keeps and that came while it was tried.
        """
        seen = {entry.asked.effect_id for entry in adopted.history.entries if entry.outcome}
        unseen = adopted.turn.kept - seen
        self.drop()
        self.execution = self._edited
        self._edited = None
        self.undelivered = [
            (place, outcome) for place, outcome in self.undelivered if outcome.effect_id in unseen
        ]
        self._last_good = None
        self._lacked_environment = not self.has_environment

    def lose(self, execution: Execution | None, lost: ProcessLost) -> msg.Turned:
        """Note a worker's death. The process is replayed in another, unless that keeps on."""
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
        """Give up a turn that never ended. Its worker may be hung, so the next is not shared."""
        self.close()
        self._deaths = max(self._deaths, 1)
        self._gave_up = not may_retry

    def drop(self) -> None:
        """Close the process, so that its next turn is a replay."""
        self._close()
        self._lacked_environment = False
        self._gave_up = False

    def close(self) -> None:
        self._close()
        self.drop_edit()

    def _turned(self, before: RunState, commands: Sequence[Command]) -> msg.Turned:
        if commands and isinstance(commands[-1], Stuck):
            return self._stuck(commands)
        registered = before.registered
        for command in commands:
            if isinstance(command, ev.CleanupRegistered):
                registered = (command.position or 0) + 1
        self._last_good = _Progress(before.seq, registered)
        return msg.Turned(commands)

    def _stuck(self, commands: Sequence[Command]) -> msg.Turned:
        if self._staging.run.ending:
            self._gave_up = True  # What it has registered so far can still be called.
            return msg.Turned([])
        self._close()
        self._gave_up = self._lacked_environment  # The missing environment may be the cause.
        return msg.Turned([] if self._lacked_environment else commands)

    def _open(self, history: History, alone: bool) -> Execution:
        start = history.start
        if start.source.files:
            context = self._environments.context(self._staging.run)
            return self._workers.open(start.source, context, alone)
        if function := self._function():
            return LocalExecution(start.source, function)
        raise CrecheError(
            "Its process is a function of the program that embedded Creche. "
            "That program can go on with `supervisor.resume(run_id, process)`."
        )

    def _close(self) -> None:
        if self.execution:
            self.execution.close()
        self.execution = None

    def drop_edit(self) -> None:
        if self._edited:
            self._edited.close()
        self._edited = None


async def type_error(mailbox: RunMailbox, effect: EffectState, value: object) -> str | None:
    """What a task's `output` type finds wrong with a value that its schema lets through.

    Only the process knows that type. It is asked from the caller's task, and not the actor's.
    """
    if not (isinstance(effect.request, AgentRequest | QuestionRequest) and effect.request.schema):
        return None
    with contextlib.suppress(ValueError, ProcessLost):
        value = posts.answer_to(effect.request, value)
        if execution := await mailbox.ask(LoadProcess()):
            return await execution.validate(effect.place, value)
    return None
