"""Runs on a virtual clock, which follow the supervisor's rules and are replayed at every step."""

import hashlib
import math
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import UNSET

from creche._simulation.replays import Replays
from creche._simulation.script import (
    After,
    Effect,
    Stall,
    UsageLimit,
    after_obstacle,
    outcome_of,
)
from creche._simulation.world import World
from creche.actors.settings import Timeouts
from creche.actors.worker.execution import LocalExecution, call, source_of, step_outcome
from creche.protocol.base.errors import CrecheError, TaskFailed
from creche.protocol.base.values import plain
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import GitTree, Snapshot
from creche.protocol.journal.parties import AgentInfo, Discovery
from creche.protocol.process.context import Process
from creche.protocol.process.history import history_of
from creche.protocol.run import decisions, pending, rules
from creche.protocol.run import messages as msg
from creche.protocol.run.decisions import Decision, Situation
from creche.protocol.run.state import RunState

_STATUSES: dict[type, Any] = {
    ev.EffectResolved: "done",
    ev.EffectFailed: "failed",
    ev.EffectCancelled: "cancelled",
}


async def play(world: World, function: Process, inputs: Any, cancel_s: float | None) -> RunState:
    """Run a process to its end, moving the clock on to each thing that is due."""
    run = _Run(world, function, inputs, ancestors=())
    await run.begin()
    if cancel_s is not None:
        world.later(cancel_s, partial(run.send, msg.CancelRun("the test cancelled it")))
    while not run.state.ending:
        action = world.advance()
        if world.seconds == math.inf:
            waits = ", ".join(f'"{effect.title}"' for effect in run.state.pending.values())
            raise AssertionError(f"The run waits for ever, for {waits}.")
        await action()
    return run.state


class _Run:
    """A run's actor, with scripted jobs and no journal. Its decisions are the supervisor's own."""

    def __init__(
        self,
        world: World,
        function: Process,
        inputs: Any,
        ancestors: tuple[str, ...],
        on_end: Callable[[RunState], None] = lambda _: None,
    ) -> None:
        number = next(world.numbers)
        start = ev.RunStarted(
            run_id=f"run{number}",
            source=source_of(function),
            inputs=plain(inputs),
            workspace=os.getcwd(),
            subprocess_support="plugin-local" if world.host else "agent-platform",
            seed=number,
            host=world.host,
            ancestors=ancestors,
        )
        self.state = decisions.begin([start], world.now).run
        self._world = world
        self._replays = Replays(function)
        self._on_end = on_end
        self._events: list[ev.Event] = [start]
        self._process = LocalExecution(start.source, function)
        self._records: dict[str, Effect] = {}
        self._unstarted: dict[str, After] = {}  # The scripted answers, until their effects start.
        self._used_s: dict[str, float] = {}  # Of each task's `timeout`, across its suspensions.
        self._children: dict[str, _Run] = {}
        world.stack.callback(self._process.close)

    async def begin(self) -> None:
        turn = await self._process.begin(history_of(self._events), adopt=False)
        await self.send(msg.Turned(turn.commands))

    async def send(self, *messages: msg.Decidable) -> None:
        """Decide on these, and on all that follows from them at once."""
        mailbox = deque(messages)
        outcomes: list[tuple[str, ev.Outcome]] = []  # Not yet handed to the process.
        while mailbox and not self.state.finished:
            message = mailbox.popleft()
            decision = self._decide(message)
            outcomes += decision.outcomes
            if isinstance(message, msg.Turned):
                undelivered = {outcome.seq for _, outcome in outcomes}
                seen = [event for event in self._events if event.seq not in undelivered]
                await self._replays.compare(history_of(seen), message.commands)
            for verdict in decision.stops:
                if child := self._children.get(verdict.effect_id):
                    await child.send(msg.CancelRun("its parent no longer needs it"))
                mailbox.append(msg.Stopped(verdict))
            if self.state.cleaning:
                mailbox.append(await self._clean(self.state.cleanups[-1]))
            elif self.state.ending and not mailbox:
                mailbox.append(msg.WindDown(can_clean=True))
            elif outcomes and not mailbox:
                self._process.deliver(outcomes, lambda t: mailbox.append(msg.Turned(t.commands)))
                outcomes = []
        self._start_effects()

    def _decide(self, message: msg.Decidable) -> Decision:
        decision = decisions.decide(self.state, message, Situation(self._world.now))
        self.state = decision.run
        for event, _ in decision.events:
            self._events.append(event)
            match event:
                case ev.RunPaused():
                    raise AssertionError(f"The run would pause: {event.reason}")
                case ev.Logged():
                    self._world.logs.append(event.text)
                case ev.Judged():
                    self._world.verdicts.append(event.verdict)
                case ev.EffectRequested():
                    self._script(event.effect_id, event.title, event.request)
                case ev.DispatchSuspended():
                    record = self._records[event.effect_id]
                    self._unstarted[event.effect_id] = self._world.script.answer_again(record)
                case ev.AttemptFailed():
                    record = self._records[event.effect_id]
                    record.status = "failed"
                    self._script(event.effect_id, record.title, record.request)
                case ev.EffectResolved() | ev.EffectFailed() | ev.EffectCancelled():
                    self._records[event.effect_id].status = _STATUSES[type(event)]
                    self._unstarted.pop(event.effect_id, None)
        if self.state.finished:
            self._on_end(self.state)
        return decision

    def _script(self, effect_id: str, title: str, request: fx.Request) -> None:
        """Record an attempt at an effect, and look up its answer."""
        record = Effect(request.kind, title, self._world.seconds, request)
        if isinstance(request, fx.Task | fx.CheckpointRequest):
            record.cwd = request.cwd
        elif isinstance(request, fx.WorktreeRequest):
            record.cwd = (
                self._records[request.worktree].cwd if request.worktree else self._new_folder()
            )
        self._records[effect_id] = record
        self._unstarted[effect_id] = self._world.script.answer(record)

    def _start_effects(self) -> None:
        """Start what may start. The script plays the jobs, and the host and the person too."""
        wanted = {effect.id for effect in decisions.wanted(self.state, can_work=True)}
        for effect_id in list(self._unstarted):
            effect = self.state.pending[effect_id]
            is_external = effect.route == "external"
            may_wait = is_external and isinstance(effect.request, fx.Task | fx.SlotRequest)
            if effect_id in wanted or not may_wait:
                self._start(effect, self._unstarted.pop(effect_id))

    def _start(self, effect: pending.EffectState, scripted: After) -> None:
        """Put an effect's answer on the clock, or its timeout if that comes first."""
        request = effect.request
        seconds = request.seconds if isinstance(request, fx.SleepRequest) else scripted.seconds
        if effect.is_watching and scripted.answer is UNSET:
            return  # Nothing changes unless the test says so.
        if isinstance(scripted.answer, Stall):
            seconds += Timeouts().silence
        wait_s = 0.0
        used_s = 0.0
        if effect.suspended:
            wait_s = max(effect.suspended.resumes_at - self._world.now, 0)
            used_s = self._used_s.get(effect.id, 0)
        self._used_s[effect.id] = used_s + seconds
        limit_s = _timeout(effect)
        if used_s + seconds > limit_s:
            timed_out = msg.Performed(effect, [rules.timed_out(effect, limit_s)])
            self._world.later(wait_s + limit_s - used_s, partial(self.send, timed_out))
        else:
            self._world.later(wait_s + seconds, partial(self._answer, effect, scripted.answer))

    def _new_folder(self) -> str:
        return self._world.stack.enter_context(tempfile.TemporaryDirectory(prefix="creche-"))

    async def _answer(self, effect: pending.EffectState, answer: Any) -> None:
        if effect.id not in self.state.pending:
            return
        if answer is UNSET and isinstance(effect.request, fx.SubprocessRequest):
            await self._start_child(effect, effect.request)
        elif answer is UNSET and isinstance(effect.request, fx.StepRequest):
            outcome = step_outcome(effect, await call(self._process, effect.place))
            await self.send(msg.Performed(effect, [outcome]))
        elif isinstance(answer, UsageLimit | Stall):
            event = after_obstacle(effect, answer, self._world.now)
            await self.send(msg.Performed(effect, [event]))
        else:
            answer = self._unscripted(effect) if answer is UNSET else answer
            await self.send(msg.Performed(effect, [outcome_of(effect, answer)]))

    def _unscripted(self, effect: pending.EffectState) -> Any:
        """The answer to an effect that the test has scripted none for."""
        match effect.request:
            case fx.WatchRequest():
                return "unchanged"
            case fx.QueryRequest(about="now"):
                return self._world.now
            case fx.QueryRequest(about="obstacles" | "earlier runs"):
                return {}
            case fx.QueryRequest(about="availability"):
                return None
            case fx.QueryRequest():
                agents = tuple(
                    AgentInfo(name=name, display_name=name, installed=True, authenticated=True)
                    for name in self._world.agents
                )
                return Discovery(available=bool(agents), agents=agents)
            case fx.WorktreeRequest(action="create"):
                return self._records[effect.id].cwd
            case fx.WorktreeRequest(action="patch"):
                return ""
            case fx.WorktreeRequest(action="update") | fx.StraysRequest():
                return []
            case fx.WorktreeRequest(action="conventions"):
                return [[], "Person <person@example.com>"]
            case fx.WorktreeRequest(action="commit" | "land"):
                return hashlib.sha1(effect.id.encode()).hexdigest()
            case fx.CheckpointRequest(cwd=cwd):
                return Snapshot(cwd or os.getcwd(), "", {"": GitTree(effect.id, "")})
            case fx.ChangesRequest():
                return ["file.txt"]
        return None

    async def _start_child(
        self, effect: pending.EffectState, request: fx.SubprocessRequest
    ) -> None:
        def report(child: RunState) -> None:
            outcome = rules.child_outcome(effect, child)
            self._world.later(0, partial(self.send, msg.Performed(effect, [outcome])))

        start = self.state.start
        ancestors = (*start.ancestors, start.run_id)
        try:
            function = self._process.child(effect.place)
            if function is None:
                function = self._world.load(request.process, os.path.dirname(start.source.path))
            child = _Run(self._world, function, request.inputs, ancestors, on_end=report)
            self._children[effect.id] = child
            await child.begin()
        except CrecheError as error:
            await self._answer(effect, TaskFailed(str(error)))

    async def _clean(self, cleanup: ev.CleanupRegistered) -> msg.Cleaned:
        record = Effect("cleanup", cleanup.title, self._world.seconds, cleanup.shell)
        self._world.script.effects.append(record)
        error = None
        if cleanup.worktree:
            record.cwd = self._records[cleanup.worktree].cwd
            shutil.rmtree(str(record.cwd))
        elif not cleanup.shell:
            error = (await call(self._process, cleanup.position or 0)).error
        record.status = "failed" if error else "done"
        return msg.Cleaned(error)


def _timeout(effect: pending.EffectState) -> float:
    request = effect.request
    if not isinstance(request, fx.Task):
        return math.inf
    if request.timeout is UNSET and effect.route == "external":
        return Timeouts().agent if isinstance(request, fx.AgentRequest) else Timeouts().shell
    return request.timeout or math.inf
