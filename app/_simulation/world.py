"""Runs on a virtual clock, which follow the supervisor's rules and are replayed at every step."""

import contextlib
import heapq
import importlib.util
import itertools
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from creche._library import LIBRARY
from creche._simulation.script import Effect, Script, outcome_of
from creche.actors.settings import Timeouts
from creche.actors.worker import snapshot
from creche.actors.worker.execution import LocalExecution, source_of
from creche.protocol import effects as fx
from creche.protocol import events as ev
from creche.protocol import rules, state
from creche.protocol.context import Process
from creche.protocol.driver import Ask, Command, Log, Stuck, Withdraw
from creche.protocol.errors import CrecheError, TaskCancelled, TaskFailed
from creche.protocol.history import history_of
from creche.protocol.parties import AgentInfo, Discovery, Host
from creche.protocol.values import plain

Action = Callable[[], Awaitable[None]]
_EPOCH = 946_684_800  # The first second of 2000.


@dataclass
class World:
    script: Script
    agents: Sequence[str]
    host: Host | None
    stack: contextlib.ExitStack
    seconds: float = 0
    logs: list[str] = field(default_factory=list)
    _agenda: list[tuple[float, int, Action]] = field(default_factory=list)
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    @property
    def now(self) -> float:
        return _EPOCH + self.seconds

    async def play(self, function: Process, inputs: Any, cancel_s: float | None) -> ev.RunEnding:
        run = _Run(self, function, inputs, ())
        await run.begin()
        if cancel_s is not None:
            self.later(cancel_s, partial(run.cancel, "the test cancelled it"))
        while not run.state.ending:
            self.seconds, _, action = heapq.heappop(self._agenda)
            if self.seconds == math.inf:
                waits = ", ".join(f'"{e.title}"' for e in run.state.pending.values())
                raise AssertionError(f"The run waits for ever, for {waits}.")
            await action()
        return run.state.ending

    def later(self, seconds: float, action: Action) -> None:
        heapq.heappush(self._agenda, (self.seconds + seconds, next(self.numbers), action))

    def load(self, reference: str, beside: str = ".") -> Process:
        """Import a process by its name. The import lasts as long as the simulation."""
        near = os.path.join(beside, reference)
        found = near if os.path.isfile(snapshot.split(near)[0]) else reference
        path, name = snapshot.locate(found, os.getcwd(), LIBRARY)
        for folder in (f for f in (os.path.dirname(path), os.getcwd()) if f not in sys.path):
            sys.path.append(folder)
            self.stack.callback(sys.path.remove, folder)
        spec = importlib.util.spec_from_file_location(f"creche_{next(self.numbers)}", path)
        assert spec
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        self.stack.callback(sys.modules.pop, spec.name)
        exec(compile(snapshot.read(path), path, "exec", dont_inherit=True), vars(module))
        if not hasattr(module, name):
            raise CrecheError(f"{path} has no `{name}`. Define `async def {name}(inputs, ctx)`.")
        process: Process = getattr(module, name)
        return process


class _Run:
    def __init__(
        self,
        world: World,
        function: Process,
        inputs: Any,
        ancestors: tuple[str, ...],
        on_end: Callable[[ev.RunEnding], None] = lambda _: None,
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
        self.state = state.begin(start)
        self._world = world
        self._function = function
        self._on_end = on_end
        self._events: list[ev.Event] = [start]
        self._process = LocalExecution(start.source, function)
        self._records: dict[str, Effect] = {}
        self._children: dict[str, _Run] = {}
        world.stack.callback(self._process.close)

    async def begin(self) -> None:
        await self._obey((await self._process.begin(history_of(self._events), False)).commands)

    async def cancel(self, reason: str) -> None:
        if not self.state.ending:
            await self._end(ev.RunEnding("cancelled", error=reason))

    def _stage(self, event: ev.Event) -> None:
        self._events.append(replace(event, seq=len(self._events) + 1, at=self._world.now))
        self.state = state.apply(self.state, self._events[-1])

    async def _obey(self, commands: list[Command]) -> None:
        withdrawn, ending = [], None
        for command in commands:
            match command:
                case Ask():
                    for event in rules.requested(self.state, command):
                        self._stage(event)
                    self._attempt(next(reversed(self.state.pending.values())))
                case Withdraw(place=place):
                    withdrawn += [e for e in self.state.pending.values() if e.place == place]
                case Log():
                    self._world.logs.append(command.text)
                case ev.CleanupRegistered():
                    self._stage(command)
                case ev.RunEnding():
                    ending = command
                case Stuck():
                    raise AssertionError(f"The run would pause: {command.reason}")
        await self._replay(ending)
        if ending:
            await self._end(ending)
        for effect in withdrawn:
            await self._withdraw(effect, "the process no longer needs it")

    async def _replay(self, ending: ev.RunEnding | None) -> None:
        with contextlib.closing(LocalExecution(self.state.start.source, self._function)) as again:
            commands = (await again.begin(history_of(self._events), False)).commands
        ends = [(c.status, c.output) for c in commands if isinstance(c, ev.RunEnding)]
        for command in commands:
            if isinstance(command, Stuck):
                raise AssertionError(f"A replay differs: {command.reason}")
            if isinstance(command, Ask):
                more = f'{command.location} also asks for "{fx.title_of(command.request)}"'
                raise AssertionError(f"A replay differs: {more}.")
        if ends != (ended := [(ending.status, ending.output)] if ending else []):
            raise AssertionError(f"A replay differs: it ends with {ends}, and not with {ended}.")

    def _attempt(self, effect: state.Effect) -> None:
        request, world = effect.request, self._world
        record = Effect(request.kind, effect.title, world.seconds, request)
        record.cwd = getattr(request, "cwd", None)
        if isinstance(request, fx.WorktreeRequest):
            record.cwd = self._records[request.worktree].cwd if request.worktree else self._folder()
        self._records[effect.id] = record
        scripted = world.script.answer(record)
        seconds = request.seconds if isinstance(request, fx.SleepRequest) else scripted.seconds
        if seconds > (limit := _timeout(effect)):
            world.later(limit, partial(self._settle, rules.timed_out(effect, limit)))
        else:
            world.later(seconds, partial(self._answer, effect, scripted.answer))

    def _folder(self) -> str:
        return self._world.stack.enter_context(tempfile.TemporaryDirectory(prefix="creche-"))

    async def _answer(self, effect: state.Effect, answer: Any) -> None:
        if effect.id not in self.state.pending:
            return
        if answer is UNSET and isinstance(effect.request, fx.SubprocessRequest):
            await self._start_child(effect, effect.request)
        else:
            answer = await self._unscripted(effect) if answer is UNSET else answer
            await self._settle(outcome_of(effect, answer))

    async def _unscripted(self, effect: state.Effect) -> Any:
        match effect.request:
            case fx.StepRequest(function=name):
                if (returned := await self._process.call(effect.place)).error:
                    return TaskFailed(f"The step `{name}` failed: {returned.error}")
                return returned.value
            case fx.QueryRequest(about="now"):
                return self._world.now
            case fx.QueryRequest():
                agents = tuple(AgentInfo(name, name, True, True) for name in self._world.agents)
                return Discovery(bool(agents), agents)
            case fx.WorktreeRequest(action="create"):
                return self._records[effect.id].cwd
            case fx.WorktreeRequest(action="patch"):
                return ""
        return None

    async def _start_child(self, effect: state.Effect, request: fx.SubprocessRequest) -> None:
        def report(ending: ev.RunEnding) -> None:
            answer = {
                "completed": ending.output,
                "failed": TaskFailed(f"The child run ({effect.title}) failed: {ending.error}"),
                "cancelled": TaskCancelled(ending.error or ""),
            }[ending.status]
            world.later(0, partial(self._answer, effect, answer))

        world, start = self._world, self.state.start
        try:
            function = self._process.child(effect.place)
            function = function or world.load(request.process, os.path.dirname(start.source.path))
            child = _Run(world, function, request.inputs, (*start.ancestors, start.run_id), report)
            self._children[effect.id] = child
            await child.begin()
        except CrecheError as error:
            await self._answer(effect, TaskFailed(str(error)))

    async def _withdraw(self, effect: state.Effect, reason: str) -> None:
        if child := self._children.get(effect.id):
            await child.cancel(reason)
        await self._settle(ev.EffectCancelled(effect.id, reason, withdrawn=True))

    async def _settle(self, outcome: ev.Outcome) -> None:
        if not (effect := self.state.pending.get(outcome.effect_id)):
            return
        self._stage(event := rules.judged(effect, outcome))
        record = self._records[effect.id]
        if isinstance(event, ev.EffectCancelled):
            record.status = "cancelled"
        else:
            record.status = "done" if isinstance(event, ev.EffectResolved) else "failed"
        if not isinstance(event, ev.Outcome):
            self._attempt(self.state.pending[effect.id])
        elif not self.state.ending:
            await self._obey((await self._process.deliver([(effect.place, event)])).commands)

    async def _end(self, ending: ev.RunEnding) -> None:
        self._stage(ending)
        for effect in list(self.state.pending.values()):
            await self._withdraw(effect, "the run ended")
        for cleanup in reversed(self.state.cleanups):
            record = Effect("cleanup", cleanup.title, self._world.seconds, cleanup.shell)
            self._world.script.effects.append(record)
            record.status = "done"
            if cleanup.worktree:
                record.cwd = self._records[cleanup.worktree].cwd
                shutil.rmtree(str(record.cwd))
            elif not cleanup.shell and (await self._process.call(cleanup.slot or 0)).error:
                record.status = "failed"
        self._on_end(ending)


def _timeout(effect: state.Effect) -> float:
    if not isinstance(request := effect.request, fx.Task):
        return math.inf
    if request.timeout is UNSET and effect.route == "external":
        return float(getattr(Timeouts(), request.kind))
    return request.timeout or math.inf
