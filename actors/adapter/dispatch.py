"""One attempt at an external task: choosing the agent, getting a slot, and timing it."""

import contextlib
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass
from dataclasses import replace as varied
from pathlib import Path
from typing import Protocol

import msgspec
import trio
from msgspec import UNSET
from msgspec.structs import replace

from creche.actors.adapter.actor import AdapterActor, Tried
from creche.actors.adapter.attempt import Attempt
from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, AgentReport, Agents
from creche.actors.adapter.prices import priced
from creche.actors.kernel.supervision import ALWAYS, Child, Pool
from creche.actors.system.command import Command
from creche.actors.system.output import Log
from creche.actors.system.secrets import Secrets
from creche.actors.system.sites import Sites, require_workspace
from creche.actors.system.spawner import Site
from creche.protocol import events as ev
from creche.protocol import prompts, rules
from creche.protocol.cost import Cost
from creche.protocol.effects import AgentRequest, ShellRequest, Task
from creche.protocol.errors import Failure, TaskTimeout
from creche.protocol.state import Effect
from creche.protocol.tasks import ShellResult
from creche.protocol.values import did_you_mean, encode, shorten

_UNAVAILABLE = ("not_installed", "not_authenticated", "rate_limited")
_PARTIAL_CHARS = 100_000
Run = Callable[[ShellRequest, Site], Awaitable[ShellResult]]
# Runs a command as often as it must, and gives its result and its warnings.
Guard = Callable[[ShellRequest, Site, Run], Awaitable[tuple[ShellResult, tuple[str, ...]]]]


class Gate(Protocol):
    """What a dispatch needs from whoever asked for it."""

    async def wait(self) -> None:
        """Until its run is not paused."""

    async def launch(self, adapter: str | None) -> bool:
        """Whether the start is journaled, so may go ahead."""

    def charge(self, cost: ev.CostRecorded) -> None:
        """Called even if the dispatch is cancelled."""

    async def type_error(self, value: object) -> str | None:
        """Why the process could not take `value`, though it fits the schema."""


@dataclass(frozen=True)
class Dispatch:
    """A task, with what its run adds to it."""

    effect: Effect
    root_id: str
    workspace: str
    env: Mapping[str, str]
    log_path: Path
    gate: Gate
    default_adapter: str | None = None
    host: str | None = None
    has_host: bool = False
    thread: ev.Thread | None = None
    # Gives what to add to the environment, for a task that may be in a worktree.
    redirect: Callable[[Mapping[str, str]], dict[str, str]] | None = None
    guard: Guard | None = None  # For a check.


class Dispatcher:
    """Runs dispatches. `pool` has an actor for each adapter that is in use, and one for shells."""

    def __init__(self, agents: Agents, sites: Sites) -> None:
        self.agents = agents
        self.sites = sites
        self.pool = Pool()
        self._settings = sites.settings
        self._actors: dict[str | None, AdapterActor] = {}

    def adapter(self, name: str) -> Adapter:
        if name not in (adapters := self.agents.adapters):
            known = f"{did_you_mean(name, adapters)} Creche knows: {', '.join(adapters)}."
            raise AgentError("not_installed", f"There is no agent `{name}`.{known}")
        return adapters[name]

    async def run(self, dispatch: Dispatch) -> ev.Outcome | ev.EffectRerouted:
        """Raises OwnFailure if Creche fails, so that the task is not blamed."""
        if isinstance(request := dispatch.effect.request, ShellRequest):
            return await self._shell(dispatch, request)
        assert isinstance(request, AgentRequest)
        first = request.adapter or (dispatch.thread.adapter if dispatch.thread else None)
        names, failures = [first, *request.fallback], list[Failure]()
        for position, name in enumerate(names, 1):
            if name == "host" and dispatch.has_host:
                return ev.EffectRerouted(dispatch.effect.id, _joined(failures))
            try:
                adapter, model = await self._choose(dispatch, request, name)
            except AgentError as error:
                failures.append(Failure("unavailable", str(error), error.cause))
                continue
            outcome = await self._agent(dispatch, request, adapter, model, position == len(names))
            if not (isinstance(outcome, ev.EffectFailed) and outcome.error.kind == "unavailable"):
                return outcome
            failures.append(outcome.error)
        return ev.EffectFailed(dispatch.effect.id, replace(failures[0], message=_joined(failures)))

    def _actor(self, name: str | None) -> AdapterActor:
        if name not in self._actors:
            slots = self._settings.concurrency(name) if name else self.sites.spawner.capacity
            self._actors[name] = AdapterActor(slots)
            self.pool.start(Child(f"adapter {name or 'shell'}", self._actors[name].serve, ALWAYS))
        return self._actors[name]

    @contextlib.asynccontextmanager
    async def _launched(
        self, dispatch: Dispatch, name: str | None, account: Hashable = None, patient: bool = True
    ) -> AsyncIterator[None]:
        """The block holds a slot, and its start is journaled."""
        while True:
            patient_until = math.inf if patient else -math.inf
            async with self._actor(name).slot(dispatch.root_id, account, patient_until) as limit:
                if limit:
                    raise AgentError("rate_limited", limit.message)
                require_workspace(dispatch.workspace)
                if await dispatch.gate.launch(name):
                    yield
                    return
            await dispatch.gate.wait()  # Without the slot, or a paused run would starve the rest.

    async def _shell(self, dispatch: Dispatch, request: ShellRequest) -> ev.Outcome:
        effect, site = dispatch.effect, self.sites.at(dispatch.workspace, dispatch.env)
        secrets, limit = Secrets(site.env), _time_limit(request, self._settings.timeouts.shell)
        if dispatch.redirect:
            request = replace(
                request, env=request.env | dispatch.redirect({**site.env, **request.env})
            )
        left_running = 0

        async def run(request: ShellRequest, site: Site) -> ShellResult:
            nonlocal left_running
            with trio.move_on_after(limit):
                result = await (command := Command(request, site)).run()
                left_running += command.left_running
                return result
            raise TaskTimeout(f"It took more than {limit:g} s.", partial=command.stdout.text)

        async with self._launched(dispatch, None):
            began, warnings = trio.current_time(), tuple[str, ...]()
            with Log(dispatch.log_path, secrets) as output:
                site = varied(site, log=output.write)
                try:
                    if dispatch.guard:
                        result, warnings = await dispatch.guard(request, site, run)
                    else:
                        result = await run(request, site)
                except TaskTimeout as error:
                    return rules.timed_out(effect, limit, _partial(error.partial, secrets))
        value = msgspec.json.decode(encode(result))
        done = rules.resolved(effect, value, secrets.hide(value))
        return replace(
            done,
            seconds=trio.current_time() - began,
            left_running=left_running,
            warnings=done.warnings + warnings,
        )

    async def _choose(
        self, dispatch: Dispatch, request: AgentRequest, name: str | None
    ) -> tuple[Adapter, str | None]:
        """The agent, and its model. A model that the task names is for its first choice only."""
        if name == "host":
            raise AgentError("not_installed", "This run has no host to fall back on.")
        require_workspace(dispatch.workspace)
        site = self.sites.at(dispatch.workspace, dispatch.env)
        model = None if name in request.fallback else request.model
        provider = site.env.get("ADAPTER_PROVIDER")
        provider = provider if provider in self.agents.adapters else None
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
        agents = (await self.agents.discover(site)).agents
        able = [a for a in agents if a.usable and set(request.needs) <= set(a.capabilities)]
        if not able:
            needs = f" that has {', '.join(request.needs)}" if request.needs else ""
            raise AgentError(
                "not_authenticated" if any(a.installed for a in agents) else "not_installed",
                f"No agent{needs} is installed and logged in. `creche agents` says what to do.",
            )
        return min(able, key=lambda agent: agent.name == host).name

    async def _agent(
        self,
        dispatch: Dispatch,
        request: AgentRequest,
        adapter: Adapter,
        model: str | None,
        patient: bool,
    ) -> ev.Outcome:
        """`patient`: wait out a rate limit, there being no other agent to try."""
        effect, name = dispatch.effect, adapter.name
        site = self.sites.at(dispatch.workspace, dispatch.env, name)
        cwd = os.path.normpath(os.path.join(site.cwd, request.cwd or ""))
        if not os.path.isdir(cwd):
            return ev.EffectFailed(effect.id, Failure("failed", f"There is no folder {cwd}."))
        thread = dispatch.thread if dispatch.thread and dispatch.thread.adapter == name else None
        secrets, limit = Secrets(site.env), _time_limit(request, self._settings.timeouts.agent)
        # Nothing says whose account a call is on, so only calls that are alike share a limit.
        account = hash((model, request.provider, frozenset(site.env.items())))
        with Log(dispatch.log_path, secrets) as output:
            env = {**site.env, **(dispatch.redirect(site.env) if dispatch.redirect else {})}
            site = varied(site, cwd=cwd, env=env, log=output.write)
            job = _job(request, model, thread)
            attempt = Attempt(adapter, site, job, dispatch.gate.type_error)
            try:
                with trio.CancelScope() as timeout:
                    async with self._launched(dispatch, name, account, patient):
                        timeout.deadline = (began := trio.current_time()) + limit
                        answer = await self._try(dispatch, attempt, account, patient)
                    while answer is UNSET:
                        site.log(b"\n[creche] Rate limited. Waiting to try again.\n")
                        slot = self._actor(name).slot(dispatch.root_id, account, timeout.deadline)
                        async with slot as rate_limit:
                            if rate_limit:
                                raise AgentError("rate_limited", rate_limit.message)
                            answer = await self._try(dispatch, attempt, account, patient)
                    return replace(
                        rules.resolved(effect, answer, secrets.hide(answer)),
                        adapter=name,
                        model=attempt.reports[-1].model,
                        seconds=trio.current_time() - began,
                        denied=tuple(secrets.hide(d) for r in attempt.reports for d in r.denied),
                        left_running=sum(report.left_running for report in attempt.reports),
                    )
                return rules.timed_out(effect, limit, _partial(attempt.text, secrets))
            except AgentError as error:
                return ev.EffectFailed(effect.id, _failure(error, attempt.text, secrets))

    async def _try(
        self, dispatch: Dispatch, attempt: Attempt, account: Hashable, patient: bool
    ) -> object:
        """UNSET if it is to be tried again. The cost is told before the slot goes to another."""
        actor, charged = self._actor(attempt.adapter.name), len(attempt.reports)
        try:
            answer = await attempt.answer()
            actor.mailbox.tell(Tried(account, None))
            return answer
        except AgentError as error:
            if error.cause == "rate_limited":
                actor.mailbox.tell(Tried(account, str(error)))
            if error.cause == "rate_limited" and patient:
                return UNSET
            raise
        finally:
            with trio.CancelScope(shield=True):
                await self._charge(dispatch, attempt, attempt.reports[charged:])

    async def _charge(
        self, dispatch: Dispatch, attempt: Attempt, reports: list[AgentReport]
    ) -> None:
        cost, agent = sum((report.cost for report in reports), Cost()), attempt.adapter.name
        model = next((report.model for report in reports if report.model), attempt.job.model)
        thread = next((report.thread for report in reversed(reports) if report.thread), None)
        if cost != Cost() or thread:
            cost = await priced(cost, agent, model, self._settings)
            dispatch.gate.charge(ev.CostRecorded(dispatch.effect.id, cost, agent, model, thread))


def _job(request: AgentRequest, model: str | None, thread: ev.Thread | None) -> AgentJob:
    return AgentJob(
        prompts.with_shape(request.prompt, request.schema),
        request.access,
        request.schema,
        model,
        request.provider,
        request.max_turns,
        thread,
        keeps_thread=request.thread is not None,
    )


def _time_limit(request: Task, default: float) -> float:
    return default if request.timeout is UNSET else request.timeout or math.inf


def _failure(error: AgentError, said: str, secrets: Secrets) -> Failure:
    failure = Failure("failed", secrets.hide(str(error)), error.cause, _partial(said, secrets))
    if error.cause in _UNAVAILABLE:
        return replace(failure, kind="unavailable")
    return replace(failure, kind="timeout") if error.cause == "timed_out" else failure


def _partial(text: str, secrets: Secrets) -> str:
    return shorten(secrets.hide(text), _PARTIAL_CHARS, "`creche logs`")


def _joined(failures: list[Failure]) -> str:
    return " ".join(failure.message for failure in failures)
