"""Runs on a virtual clock, which follow the supervisor's rules and are replayed at every step."""

import contextlib
import hashlib
import heapq
import importlib.util
import itertools
import math
import os
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import UNSET

from creche._runtime.library import LIBRARY
from creche._simulation.replays import Replays
from creche._simulation.script import (
    After,
    Effect,
    Script,
    Stall,
    UsageLimit,
    after_obstacle,
    outcome_of,
)
from creche.actors.settings import Timeouts
from creche.actors.worker import bundle, references
from creche.actors.worker.execution import LocalExecution, call, source_of, step_outcome
from creche.protocol.base.errors import CrecheError, TaskFailed
from creche.protocol.base.values import plain
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import GitTree, Snapshot
from creche.protocol.journal.parties import AgentInfo, Discovery, Host
from creche.protocol.process.context import Process
from creche.protocol.process.history import history_of
from creche.protocol.run import decisions, pending, rules
from creche.protocol.run import messages as msg
from creche.protocol.run.decisions import Decision, Situation
from creche.protocol.run.state import RunState

Action = Callable[[], Awaitable[None]]
_EPOCH = 946_684_800  # The first second of 2000.
_STATUSES: dict[type, Any] = {
    ev.EffectResolved: "done",
    ev.EffectFailed: "failed",
    ev.EffectCancelled: "cancelled",
}


@dataclass
class World:
    """One simulation: its clock, and what is due on it."""

    script: Script
    agents: Sequence[str]
    host: Host | None
    stack: contextlib.ExitStack
    seconds: float = 0
    logs: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # Those of the root run, at its end.
    _agenda: list[tuple[float, int, Action]] = field(default_factory=list)
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    @property
    def now(self) -> float:
        return _EPOCH + self.seconds

    async def play(self, function: Process, inputs: Any, cancel_s: float | None) -> ev.RunEnding:
        run = _Run(self, function, inputs, ())
        await run.begin()
        if cancel_s is not None:
            self.later(cancel_s, partial(run.send, msg.CancelRun("the test cancelled it")))
        while not run.state.ending:
            self.seconds, _, action = heapq.heappop(self._agenda)
            if self.seconds == math.inf:
                waits = ", ".join(f'"{e.title}"' for e in run.state.pending.values())
                raise AssertionError(f"The run waits for ever, for {waits}.")
            await action()
        self.warnings = list(run.state.warnings)
        return run.state.ending

    def later(self, seconds: float, action: Action) -> None:
        heapq.heappush(self._agenda, (self.seconds + seconds, next(self.numbers), action))

    def load(self, reference: str, beside: str = ".") -> Process:
        """Import a process by its name. The import lasts as long as the simulation."""
        near = os.path.join(beside, reference)
        found = near if os.path.isfile(references.split(near)[0]) else reference
        path, name = references.locate(found, os.getcwd(), LIBRARY)
        roots = os.path.dirname(path), os.getcwd(), *references.projects(os.getcwd())
        for folder in (root for root in roots if root not in sys.path):
            sys.path.append(folder)
            self.stack.callback(sys.path.remove, folder)
        spec = importlib.util.spec_from_file_location(f"creche_{next(self.numbers)}", path)
        assert spec
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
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
            f"run{number}",
            source_of(function),
            plain(inputs),
            os.getcwd(),
            "plugin-local" if world.host else "agent-platform",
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
        turn = await self._process.begin(history_of(self._events), False)
        await self.send(msg.Turned(turn.commands))

    async def send(self, *messages: msg.Decidable) -> None:
        """Decide on these, and on all that follows from them at once."""
        mailbox, outcomes = deque(messages), list[tuple[str, ev.Outcome]]()
        while mailbox and not self.state.finished:
            decision = self._decide(message := mailbox.popleft())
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
                case ev.EffectRequested():
                    self._script(event.effect_id, event.title, event.request)
                case ev.DispatchSuspended():
                    record = self._records[event.effect_id]
                    self._unstarted[event.effect_id] = self._world.script.answer_again(record)
                case ev.AttemptFailed():
                    (record := self._records[event.effect_id]).status = "failed"
                    self._script(event.effect_id, record.title, record.request)
                case ev.EffectResolved() | ev.EffectFailed() | ev.EffectCancelled():
                    self._records[event.effect_id].status = _STATUSES[type(event)]
                    self._unstarted.pop(event.effect_id, None)
        if self.state.finished:
            self._on_end(self.state)
        return decision

    def _script(self, effect_id: str, title: str, request: fx.Request) -> None:
        record = Effect(request.kind, title, self._world.seconds, request)
        record.cwd = getattr(request, "cwd", None)
        if isinstance(request, fx.WorktreeRequest):
            record.cwd = self._records[request.worktree].cwd if request.worktree else self._folder()
        self._records[effect_id] = record
        self._unstarted[effect_id] = self._world.script.answer(record)

    def _start_effects(self) -> None:
        """The script plays the supervisor's jobs, and the host and the person too."""
        jobs = {effect.id for effect in decisions.wanted(self.state, can_work=True)}
        for effect in [self.state.pending[effect_id] for effect_id in self._unstarted]:
            request = effect.request
            may_wait = effect.route == "external" and isinstance(request, fx.Task | fx.SlotRequest)
            if may_wait and effect.id not in jobs:
                continue
            scripted = self._unstarted.pop(effect.id)
            seconds = request.seconds if isinstance(request, fx.SleepRequest) else scripted.seconds
            seconds += Timeouts().silence * isinstance(scripted.answer, Stall)
            wait_s, used_s = 0.0, self._used_s.get(effect.id, 0) if effect.suspended else 0
            if effect.suspended:
                wait_s = max(effect.suspended.resumes_at - self._world.now, 0)
            self._used_s[effect.id] = used_s + seconds
            if used_s + seconds > (limit := _timeout(effect)):
                timed_out = msg.Performed(effect, [rules.timed_out(effect, limit)])
                self._world.later(wait_s + limit - used_s, partial(self.send, timed_out))
            else:
                self._world.later(wait_s + seconds, partial(self._answer, effect, scripted.answer))

    def _folder(self) -> str:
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
            await self.send(
                msg.Performed(effect, [after_obstacle(effect, answer, self._world.now)])
            )
        else:
            answer = self._unscripted(effect) if answer is UNSET else answer
            await self.send(msg.Performed(effect, [outcome_of(effect, answer)]))

    def _unscripted(self, effect: pending.EffectState) -> Any:
        match effect.request:
            case fx.QueryRequest(about="now"):
                return self._world.now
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
            case fx.WorktreeRequest(action="update"):
                return []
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
            world.later(0, partial(self.send, msg.Performed(effect, [outcome])))

        world, start = self._world, self.state.start
        try:
            function = self._process.child(effect.place)
            function = function or world.load(request.process, os.path.dirname(start.source.path))
            child = _Run(world, function, request.inputs, (*start.ancestors, start.run_id), report)
            self._children[effect.id] = child
            await child.begin()
        except CrecheError as error:
            await self._answer(effect, TaskFailed(str(error)))

    async def _clean(self, cleanup: ev.CleanupRegistered) -> msg.Cleaned:
        record, error = Effect("cleanup", cleanup.title, self._world.seconds, cleanup.shell), None
        self._world.script.effects.append(record)
        if cleanup.worktree:
            record.cwd = self._records[cleanup.worktree].cwd
            shutil.rmtree(str(record.cwd))
        elif not cleanup.shell:
            error = (await call(self._process, cleanup.slot or 0)).error
        record.status = "failed" if error else "done"
        return msg.Cleaned(error)


def _timeout(effect: pending.EffectState) -> float:
    if not isinstance(request := effect.request, fx.Task):
        return math.inf
    if request.timeout is UNSET and effect.route == "external":
        return float(getattr(Timeouts(), request.kind))
    return request.timeout or math.inf
