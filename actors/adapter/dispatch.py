"""One attempt at an external task: choosing the agent, timing it, and checking its answer."""

import functools
import math
import os
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from dataclasses import replace as varied
from pathlib import Path
from typing import Protocol

import trio
from msgspec import UNSET
from msgspec.structs import replace

from creche.actors.adapter.actor import Lane
from creche.actors.adapter.attempt import Conversation
from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, AgentReport, Roster
from creche.actors.adapter.prices import priced
from creche.actors.settings import Settings
from creche.actors.system.command import Command
from creche.actors.system.output import Log
from creche.actors.system.secrets import Secrets
from creche.actors.system.spawner import Site, Spawner
from creche.protocol import events as ev
from creche.protocol import prompts, rules
from creche.protocol.cost import Cost
from creche.protocol.effects import AgentRequest, ShellRequest, Task
from creche.protocol.errors import Failure
from creche.protocol.state import Effect
from creche.protocol.values import did_you_mean, plain, shorten

_UNAVAILABLE = ("not_installed", "not_authenticated", "rate_limited")
_NOT_FOR_TASKS = ("CRECHE_TOKEN", "CRECHE_STORE")  # Either would let a task run code elsewhere.
_PARTIAL_CHARS = 100_000


class Refused(Exception):
    """The task must not start."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Gate(Protocol):
    """What stands between a task and the spending of money."""

    async def wait(self) -> None:
        """Until its run is not paused."""

    async def launch(self, adapter: str | None) -> bool:
        """Whether the start is journaled, so may go ahead. Raises Refused if it never may."""

    def misfit(self, value: object, /) -> Awaitable[str | None]:
        """Why the process could not take `value`, though it fits the schema."""


@dataclass
class Dispatch:
    effect: Effect
    workspace: str
    env: Mapping[str, str]
    log_path: Path
    gate: Gate
    default_adapter: str | None = None
    host: str | None = None
    has_host: bool = False
    thread: ev.Thread | None = None
    costs: list[ev.Event] = field(default_factory=list)  # Grows even if it is cancelled.


class Dispatcher:
    def __init__(self, roster: Roster, spawner: Spawner, settings: Settings) -> None:
        self.roster = roster
        self._spawner = spawner
        self._settings = settings
        self._lane = functools.cache(lambda name: Lane(settings.concurrency(name)))

    def site(self, workspace: str, env: Mapping[str, str], agent: str | None = None) -> Site:
        added = self._settings.added_env(workspace, agent)
        own = {name: value for name, value in env.items() if name not in _NOT_FOR_TASKS}
        return Site(workspace, {**own, **added, "CRECHE_DISPATCHED": "1"}, self._spawner)

    def adapter(self, name: str) -> Adapter:
        if name not in (adapters := self.roster.adapters):
            known = f"{did_you_mean(name, adapters)} Creche knows: {', '.join(adapters)}."
            raise AgentError("not_installed", f"There is no agent `{name}`.{known}")
        return adapters[name]

    async def run(self, dispatch: Dispatch) -> ev.Outcome | ev.EffectRerouted:
        request = dispatch.effect.request
        try:
            if isinstance(request, ShellRequest):
                return await self._shell(dispatch, request)
            assert isinstance(request, AgentRequest)
            return await self._first_available(dispatch, request)
        except Refused as refused:
            return ev.EffectFailed(dispatch.effect.id, refused.failure)

    async def _shell(self, dispatch: Dispatch, request: ShellRequest) -> ev.Outcome:
        site = self.site(dispatch.workspace, dispatch.env)
        secrets, limit = Secrets(site.env), _limit(request, self._settings.timeouts.shell)
        while not await dispatch.gate.launch(None):
            await dispatch.gate.wait()
        began = trio.current_time()
        with Log(dispatch.log_path, secrets) as output, trio.move_on_after(limit):
            command = Command(request, varied(site, log=output.write))
            value = secrets.hide(plain(await command.run()))
            seconds, left = trio.current_time() - began, command.left_running
            return ev.EffectResolved(dispatch.effect.id, value, seconds=seconds, left_running=left)
        return rules.timed_out(dispatch.effect, limit, _partial(command.stdout.text, secrets))

    async def _first_available(
        self, dispatch: Dispatch, request: AgentRequest
    ) -> ev.Outcome | ev.EffectRerouted:
        first = request.adapter or (dispatch.thread.adapter if dispatch.thread else None)
        names, failures = [first, *request.fallback], list[Failure]()
        for position, name in enumerate(names, 1):
            if name == "host" and dispatch.has_host:
                return ev.EffectRerouted(dispatch.effect.id, _joined(failures))
            try:
                if name == "host":
                    raise AgentError("not_installed", "This run has no host to fall back on.")
                adapter, model = await self._choose(dispatch, request, name)
            except AgentError as error:
                failures.append(Failure("unavailable", str(error), error.cause))
                continue
            outcome = await self._in_turn(dispatch, adapter, model, position == len(names))
            if not (isinstance(outcome, ev.EffectFailed) and outcome.error.kind == "unavailable"):
                return outcome
            failures.append(outcome.error)
        return ev.EffectFailed(dispatch.effect.id, replace(failures[0], message=_joined(failures)))

    async def _in_turn(
        self, dispatch: Dispatch, adapter: Adapter, model: str | None, patient: bool
    ) -> ev.Outcome:
        while True:
            async with self._lane(adapter.name).turn(ev.run_of(dispatch.effect.id)):
                if await dispatch.gate.launch(adapter.name):
                    return await self._agent(dispatch, adapter, model, patient)
            await dispatch.gate.wait()  # Outside the lane, or a paused run would starve the rest.

    async def _choose(
        self, dispatch: Dispatch, request: AgentRequest, name: str | None
    ) -> tuple[Adapter, str | None]:
        """The agent, and its model. A model that the task names is for its first choice only."""
        site = self.site(dispatch.workspace, dispatch.env)
        model = None if name in request.fallback else request.model
        provider = site.env.get("ADAPTER_PROVIDER")
        provider = provider if provider in self.roster.adapters else None
        chosen = name or dispatch.default_adapter or provider
        adapter = self.adapter(chosen or await self._discover(site, request, dispatch.host))
        if (thread := dispatch.thread) and request.adapter not in (None, thread.adapter):
            problem = f"The thread `{request.thread}` is {thread.adapter}'s."
            raise AgentError("unsupported", f"{problem} Name that agent, or another thread.")
        if lacking := sorted(set(request.needs) - set(adapter.capabilities)):
            problem = f"{adapter.name} lacks {', '.join(lacking)}. Name another agent."
            raise AgentError("unsupported", problem)
        if adapter.name == provider or not (chosen or provider):
            model = model or site.env.get("ADAPTER_MODEL") or None
        return adapter, model

    async def _discover(self, site: Site, request: AgentRequest, host: str | None) -> str:
        agents = (await self.roster.discover(site)).agents
        able = [a for a in agents if a.usable and set(request.needs) <= set(a.capabilities)]
        if not able:
            needs = f" that has {', '.join(request.needs)}" if request.needs else ""
            raise AgentError(
                "not_authenticated" if any(a.installed for a in agents) else "not_installed",
                f"No agent{needs} is installed and logged in. `creche agents` says what to do.",
            )
        return min(able, key=lambda agent: agent.name == host).name

    async def _agent(
        self, dispatch: Dispatch, adapter: Adapter, model: str | None, patient: bool
    ) -> ev.Outcome:
        effect, request = dispatch.effect, dispatch.effect.request
        assert isinstance(request, AgentRequest)
        site = self.site(dispatch.workspace, dispatch.env, adapter.name)
        cwd = os.path.normpath(os.path.join(site.cwd, request.cwd or ""))
        if not os.path.isdir(cwd):
            return ev.EffectFailed(effect.id, Failure("failed", f"There is no folder {cwd}."))
        secrets, limit = Secrets(site.env), _limit(request, self._settings.timeouts.agent)
        thread = (
            dispatch.thread if dispatch.thread and dispatch.thread.adapter == adapter.name else None
        )
        prompt = prompts.with_shape(request.prompt, request.schema)
        job = AgentJob(
            prompt,
            request.access,
            request.schema,
            model,
            request.provider,
            request.max_turns,
            thread,
            request.thread is not None,
        )
        began = trio.current_time()
        with Log(dispatch.log_path, secrets) as output:
            talk = Conversation(
                adapter,
                varied(site, cwd=cwd, log=output.write),
                patient,
                began + limit,
                dispatch.gate.misfit,
            )
            try:
                with trio.move_on_after(limit):
                    value = secrets.hide(await talk.answer(job))
                    return talk.resolved(effect.id, value, trio.current_time() - began, secrets)
                return rules.timed_out(effect, limit, _partial(talk.text, secrets))
            except AgentError as error:
                return ev.EffectFailed(effect.id, _failure(error, talk.text, secrets))
            finally:
                with trio.CancelScope(shield=True):
                    await self._charge(dispatch, adapter.name, model, talk.reports)

    async def _charge(
        self, dispatch: Dispatch, agent: str, model: str | None, reports: list[AgentReport]
    ) -> None:
        cost = sum((report.cost for report in reports), Cost())
        model = next((report.model for report in reports if report.model), model)
        thread = next((report.thread for report in reversed(reports) if report.thread), None)
        if cost != Cost() or thread:
            cost = await priced(cost, agent, model, self._settings)
            dispatch.costs.append(ev.CostRecorded(dispatch.effect.id, cost, agent, model, thread))


def _limit(request: Task, default: float) -> float:
    return default if request.timeout is UNSET else request.timeout or math.inf


def _failure(error: AgentError, said: str, secrets: Secrets) -> Failure:
    failure = Failure("failed", secrets.hide(str(error)), error.cause, _partial(said, secrets))
    if error.cause in _UNAVAILABLE:
        return replace(failure, kind="unavailable")
    return replace(failure, kind="timeout") if error.cause == "timed_out" else failure


def _partial(text: str, secrets: Secrets) -> str:
    return shorten(secrets.hide(text), _PARTIAL_CHARS)


def _joined(failures: list[Failure]) -> str:
    return " ".join(failure.message for failure in failures)
