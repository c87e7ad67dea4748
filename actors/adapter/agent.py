"""Takes an agent's task from where the journal left it, to an outcome or to its next suspension."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import NamedTuple

import trio
from msgspec.structs import replace

from creche.actors.adapter.actor import Limit, RestoreLimit
from creche.actors.adapter.attempt import AgentAttempt, Asked, partial_of
from creche.actors.adapter.choice import AgentChoice, Candidate
from creche.actors.adapter.gate import Dispatch
from creche.actors.adapter.interface import (
    Adapter,
    AgentCheck,
    AgentError,
    AgentJob,
    AgentReport,
    Agents,
)
from creche.actors.adapter.messenger import Messenger
from creche.actors.adapter.meter import Meter
from creche.actors.adapter.permits import Permits
from creche.actors.adapter.price_check import Hire, PriceCheck
from creche.actors.kernel.clock import Clock, sleep_until
from creche.actors.locks import if_free
from creche.actors.system.contexts import ExecContext, ExecContexts, require_workspace
from creche.actors.system.output import Log
from creche.actors.system.placeholders import claimed
from creche.actors.system.sandbox import building
from creche.actors.system.secrets import Secrets
from creche.protocol.base.errors import Cause
from creche.protocol.host import prompts
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.journal.failure import Failure, FailureKind
from creche.protocol.run import agent_prompts, rules, suspension
from creche.protocol.run.pending import Conversation, EffectState
from creche.protocol.run.suspension import Obstacle

LaunchEnd = ev.Outcome | ev.DispatchYielded
Result = LaunchEnd | ev.EffectRerouted | ev.DispatchSuspended
_LOCK_POLL_S = 0.2
# The causes that waiting or another agent may get round. Any other fails the task.
_OBSTACLES: dict[Cause, FailureKind] = {
    "not_installed": "unavailable",
    "not_authenticated": "unavailable",
    "no_credit": "unavailable",
    "rate_limited": "unavailable",
    "overloaded": "unavailable",
    "stalled": "timeout",
}
_ANSWERED_EARLY = (
    "the agent answered with a command still running in the background, which its `timeout` ended."
)
_SECRETS_ARE_HIDDEN = "Above, [hidden] stands for a secret that Creche has left out."


class _Accounts(NamedTuple):
    """The two things that a usage limit may hold for. They are digests, as they are journaled."""

    whole: str
    for_model: str


class _Agent(NamedTuple):
    """An agent, as one task calls it."""

    adapter: Adapter
    model: str | None
    provider: str | None
    context: ExecContext
    secrets: Secrets

    def accounts(self) -> _Accounts:
        facts = self.adapter.account(self.context)
        digest = hashlib.sha256(ascii((self.provider, facts)).encode()).hexdigest()[:8]
        return _Accounts(digest, f"{digest}/{self.model}")


class _Running(NamedTuple):
    """The launch that is under way."""

    agent: _Agent
    attempt: AgentAttempt
    messenger: Messenger
    began: float  # As if all its time on the task had been in one piece.
    denied_before: tuple[str, ...]  # What earlier launches were refused.

    @property
    def seconds(self) -> float:
        """How much of the task's `timeout` this agent has used."""
        return trio.current_time() - self.began


@dataclass
class AgentDispatch:
    """One job's work on an agent's task. It reads the task's state from the run, by its gate."""

    agents: Agents
    contexts: ExecContexts
    permits: Permits
    price_check: PriceCheck
    clock: Clock
    dispatch: Dispatch
    request: AgentRequest
    _life: trio.CancelScope = field(default_factory=trio.CancelScope)
    _running: _Running | None = None
    _question: str | None = None
    # What failed launches have shown. No event says these until the job ends.
    _has_met_obstacle: bool = False
    _has_worked: bool = False
    _unloadable: set[str] = field(default_factory=set)  # Conversations, by agent.

    async def run(self) -> Result:
        with self._life, self.dispatch.updates.heard_by(self._heed_person):
            self._heed_person()
            return await self._work()
        return self._yielded(self._question)

    @property
    def _effect(self) -> EffectState:
        """The task as its run has it, less the conversations that are no use to go on with."""
        effect = self.dispatch.effect
        for name in self._unloadable:
            effect = effect.without_conversation(name)
        return effect.after_launch(self._has_worked) if self._has_met_obstacle else effect

    def _heed_person(self) -> None:
        """Pass on a person's new messages, or stop if they have taken the task over.

        An agent that cannot take a message as it works is stopped, and then given it.
        """
        effect = self.dispatch.effect
        if running := self._running:
            news = running.messenger.news(effect)
            if news and not running.attempt.pass_on(news):
                self._life.cancel()
        if effect.is_attached:
            self._life.cancel()

    def _yielded(self, question: str | None) -> ev.DispatchYielded:
        effect = self._effect
        name = effect.adapter or ""
        seconds, _ = effect.left_off(name)
        has_worked = effect.has_worked
        if running := self._running:
            seconds = running.seconds
            has_worked |= not all(report.is_untouched for report in running.attempt.reports)
        return ev.DispatchYielded(
            effect_id=effect.id,
            adapter=name,
            seconds=seconds,
            has_worked=has_worked,
            was_stopped=not question,
            question=question,
        )

    async def _work(self) -> Result:
        """Try each agent in turn. If none can do the task now, it waits or fails."""
        await self._wait_out_suspension()
        require_workspace(self.dispatch.workspace)
        self.dispatch = await _with_sandbox(self.dispatch, self.request)
        choice = AgentChoice(self.agents, self.price_check, self.dispatch, self.request)
        usual_wait_s = self.contexts.settings.timeouts.limit
        obstacles: list[Obstacle] = []
        try:
            first = await choice.first()
        except AgentError as error:
            first = None
            obstacles.append(_unavailable("", error))
        for candidate in choice.in_order(first):
            reason = suspension.joined(obstacles)
            if candidate.name == "host" and self.dispatch.has_host:
                effect = self._effect
                return ev.EffectRerouted(effect.id, reason, effect.has_worked)
            try:
                adapter = choice.adapter(candidate.name)
            except AgentError as error:
                obstacles.append(_unavailable(candidate.name, error))
                continue
            result = await self._try(adapter, candidate, reason)
            if isinstance(result, ev.DispatchYielded):
                return result
            if not isinstance(result, Obstacle):
                return replace(result, warnings=result.warnings + choice.warnings())
            obstacles.append(result)
            if suspension.is_worth_staying(self._effect, result, usual_wait_s):
                break
        return suspension.verdict(self._effect, obstacles, self.clock(), usual_wait_s)

    async def _wait_out_suspension(self) -> None:
        if suspended := self._effect.suspended:
            if suspended.account:  # After a restart, only the journal knows of the limit.
                limit = Limit(suspended.account, suspended.cause, suspended.resumes_at)
                self.permits.actor(suspended.adapter).mailbox.tell(RestoreLimit(limit))
            await sleep_until(suspended.resumes_at, self.clock)
            await self.dispatch.gate.wait()

    async def _try(
        self, adapter: Adapter, candidate: Candidate, reason: str
    ) -> LaunchEnd | Obstacle:
        """Give the task to one agent. `reason` says why it is not the first choice."""
        dispatch = self.dispatch
        context = self.contexts.for_agent(dispatch.context, adapter.name)
        cwd = os.path.normpath(os.path.join(context.cwd, self.request.cwd or ""))
        if not os.path.isdir(cwd):
            failure = Failure("failed", f"There is no folder {cwd}.")
            return ev.EffectFailed(dispatch.effect.id, failure)
        if dispatch.redirect:
            context = await dispatch.redirect(context)
        secrets = context.secrets
        with Log(dispatch.log_path, secrets) as output:
            context = dataclasses.replace(context, cwd=cwd, log=output.write)
            agent = _Agent(adapter, candidate.model, self.request.provider, context, secrets)
            while True:
                async with self._as_only_writer(self._thread(adapter.name), output):
                    result = await self._launch(agent, candidate.is_fallback, reason)
                    self._running = None
                if isinstance(result, LaunchEnd):
                    return result
                await dispatch.gate.flush()  # What comes next depends on how far the launch got.
                if isinstance(result, Obstacle):
                    output.note(result.failure.message)
                    return result

    def _thread(self, name: str) -> ev.Thread | None:
        """The conversation that this agent is to go on with: the task's own, or its `thread`'s."""
        if conversation := self._effect.conversations.get(name):
            return conversation.thread
        thread = self.dispatch.thread
        return thread if thread and thread.adapter == name else None

    @contextlib.asynccontextmanager
    async def _as_only_writer(self, thread: ev.Thread | None, output: Log) -> AsyncIterator[None]:
        """Hold a conversation's lock for the block.

        A person may have it open through an earlier task, or another run may be going on with it.
        """
        if not thread:
            yield
            return
        for tries in itertools.count():
            with if_free(self.dispatch.home.lock_of(thread)) as is_ours:
                if is_ours:
                    yield
                    return
            if not tries:
                output.note("It waits for its conversation, which is open elsewhere.")
            await trio.sleep(_LOCK_POLL_S)

    async def _launch(
        self, agent: _Agent, is_fallback: bool, reason: str
    ) -> LaunchEnd | Obstacle | None:
        """Start the agent once. None means that it must start again, in a new conversation."""
        name = agent.adapter.name
        accounts = agent.accounts()
        effect = self._effect
        seconds, repair = effect.left_off(name)
        afresh = effect.has_worked and not (repair or name in effect.conversations)
        start = ev.DispatchStarted(effect.id, name, afresh, reason)
        async with self.permits.launch(self.dispatch, start, accounts) as limit:
            if limit:
                return _limited(
                    Obstacle(name, limit.failure, seconds=seconds, repair=repair), limit
                )
            messenger = Messenger(name, self.dispatch.gate.confirm)
            thread = self._thread(name)
            if await messenger.catch_up(self._effect, thread, agent.adapter, agent.context):
                await self.dispatch.gate.flush()
            effect = self._effect
            running = self._running = _Running(
                agent=agent,
                attempt=self._attempt(agent, effect, messenger),
                messenger=messenger,
                began=trio.current_time() - seconds,
                denied_before=effect.denied,
            )
            try:
                # With the permit held, since the task that had it may have shown a lack of price.
                hire = self._hire(agent)
                if hire and (refusal := await self.price_check.refusal(hire, agent.context)):
                    raise AgentError("unsupported", refusal)
                leftovers = agent.adapter.sandbox_placeholders(self.request.access, agent.context)
                async with claimed(self.dispatch.home, agent.context.cwd, leftovers):
                    outcome = await self._outcome(running)
            except AgentError as error:
                has_worked = running.attempt.has_worked(error)
                could_not_load = error.cause in ("crashed", "unsupported") and not has_worked
                if name in effect.conversations and could_not_load:
                    self._unloadable.add(name)
                    return None
                is_unfit = is_fallback and error.cause == "unsupported" and not has_worked
                if error.cause in _OBSTACLES or is_unfit:
                    return await self._obstacle(running, error, accounts)
                failed = ev.EffectFailed(effect.id, _failure(error, running))
                return self._after_learning_price(running, failed)
            self.permits.actor(name).note_success(accounts)
            return self._after_learning_price(running, outcome)

    def _hire(self, agent: _Agent) -> Hire | None:
        """What must have a price, if the run has a budget in dollars."""
        if not self.dispatch.needs_prices:
            return None
        return Hire(self.dispatch.root_id, agent.adapter.name, agent.model)

    def _after_learning_price(self, running: _Running, end: LaunchEnd) -> LaunchEnd:
        """The end of a launch, with a warning if the run's budget could not count it."""
        hire = self._hire(running.agent)
        cost = running.attempt.meter.cost
        match end:
            case ev.EffectResolved():
                is_cost_final = True
            case ev.EffectFailed(error=error):  # An agent may name its dollars only as it exits.
                is_cost_final = bool(cost.tokens) and error.cause not in ("crashed", "timed_out")
            case _:
                return end
        if not (hire and is_cost_final):
            return end
        model = running.attempt.reports[-1].model or hire.model
        warning = self.price_check.learn(hire, model, cost)
        return replace(end, warnings=(*end.warnings, warning)) if warning else end

    async def _obstacle(
        self, running: _Running, error: AgentError, accounts: _Accounts
    ) -> Obstacle:
        """Take note of a launch that has failed, for a cause that may pass.

        Call it with the permit held, so that the adapter hears of a limit before another call.
        """
        agent = running.agent
        name = agent.adapter.name
        self._has_met_obstacle = True
        self._has_worked |= running.attempt.has_worked(error)
        if running.attempt.meter.thread:
            self._unloadable.discard(name)  # A new conversation has taken its place.
        failure = _failure(error, running)
        repair = agent.secrets.hide(running.attempt.repair)
        obstacle = Obstacle(name, failure, seconds=running.seconds, repair=repair)
        if error.cause == "rate_limited":
            # The launch may have rewritten the login's files, so the account is looked up again.
            for keys in dict.fromkeys((accounts, agent.accounts())):
                account = keys.whole if error.is_for_all_models else keys.for_model
                limit = await self.permits.actor(name).note_refusal(account, failure)
                obstacle = _limited(obstacle, limit)
        return obstacle

    async def _outcome(self, running: _Running) -> LaunchEnd:
        """See a launch to its answer, its question or its timeout. Raises AgentError."""
        attempt = running.attempt
        secrets = running.agent.secrets
        limit_s = rules.time_limit(self.request, self.contexts.settings.timeouts.agent)
        with trio.move_on_at(running.began + limit_s):
            try:
                return self._resolved(running, await attempt.answer())
            except Asked as asked:
                return self._yielded(secrets.hide(str(asked)))
        if early := attempt.reports[-1].early_answer:
            with contextlib.suppress(ValueError):
                done = self._resolved(running, await attempt.value_of(early))
                return replace(done, warnings=(*done.warnings, _ANSWERED_EARLY))
        return rules.timed_out(self._effect, limit_s, partial_of(attempt.text, secrets))

    def _resolved(self, running: _Running, answer: object) -> ev.EffectResolved:
        attempt = running.attempt
        return replace(
            rules.resolved(self._effect, answer, running.agent.secrets.hide(answer)),
            adapter=running.agent.adapter.name,
            model=attempt.reports[-1].model,
            seconds=running.seconds,
            denied=running.denied_before + attempt.meter.denied,
            left_running=sum(report.left_running for report in attempt.reports),
        )

    def _attempt(self, agent: _Agent, effect: EffectState, messenger: Messenger) -> AgentAttempt:
        request = self.request
        name = agent.adapter.name
        conversation = effect.conversations.get(name)
        _, repair = effect.left_off(name)
        heard = messenger.hand_over(effect)
        job = AgentJob(
            prompt=repair or self._prompt(effect, conversation, heard, agent.secrets),
            access=request.access,
            # An agent that is held to a schema could not ask a question.
            schema=None if request.may_ask and not repair else request.schema,
            model=agent.model,
            provider=request.provider,
            max_turns=request.max_turns,
            thread=self._thread(name),
            keeps_thread=request.thread is not None,
            effort=request.effort,
            check=AgentCheck(request.check, self.dispatch.ports) if request.check else None,
        )

        def observe(report: AgentReport) -> None:
            messenger.observe(report)
            # It has ended its turn, and might wait all night for a command in the background.
            if request.may_ask and (question := agent_prompts.question_in(report.early_answer)):
                self._question = agent.secrets.hide(question)
                self._life.cancel()

        meter = Meter(
            effect_id=effect.id,
            agent=name,
            model=agent.model,
            has_task=bool(conversation and conversation.has_task),
            secrets=agent.secrets,
            settings=self.contexts.settings,
            charge=self.dispatch.gate.charge,
            observe=observe,
        )
        return AgentAttempt(
            adapter=agent.adapter,
            context=agent.context,
            job=job,
            type_error=self.dispatch.gate.type_error,
            meter=meter,
            repair=repair,
            schema=request.schema,
            may_ask=request.may_ask,
        )

    def _prompt(
        self, effect: EffectState, conversation: Conversation | None, heard: int, secrets: Secrets
    ) -> str:
        """The task, or a word to go on with it, and the messages after the first `heard`."""
        if conversation and conversation.has_task:
            prompt = agent_prompts.continuation(effect, conversation.is_behind, heard)
        else:
            prompt = agent_prompts.task_of(effect, heard)
        # One that only reads, as a reviewer does, has no use for a secret.
        if self.request.access == "read" and (redacted := secrets.redact(prompt)) != prompt:
            prompt = f"{redacted}\n\n{_SECRETS_ARE_HIDDEN}"
        prompt = prompts.with_shape(prompt, self.request.schema)
        return f"{prompt}\n\n{agent_prompts.INVITATION}" if self.request.may_ask else prompt


async def _with_sandbox(dispatch: Dispatch, request: AgentRequest) -> Dispatch:
    """The dispatch, with the policy for its agent's commands. At `full` there is none."""
    if request.access == "full":
        return dispatch
    context = dispatch.context
    if request.access == "read":
        sandbox = await building.for_reading(context, dispatch.sandbox, dispatch.home)
    else:
        folder = os.path.join(context.cwd, request.cwd or "")
        sandbox = await building.for_writing(context, dispatch.sandbox, dispatch.home)
        sandbox = sandbox.allowing(folder).guarding(os.path.join(folder, ".git"))
    return dataclasses.replace(dispatch, context=dataclasses.replace(context, sandbox=sandbox))


def _unavailable(name: str, error: AgentError) -> Obstacle:
    return Obstacle(name, Failure("unavailable", str(error), error.cause))


def _limited(obstacle: Obstacle, limit: Limit) -> Obstacle:
    return obstacle._replace(until=limit.until, account=limit.account)


def _failure(error: AgentError, running: _Running) -> Failure:
    secrets = running.agent.secrets
    kind = "timeout" if error.cause == "timed_out" else _OBSTACLES.get(error.cause, "failed")
    partial = partial_of(running.attempt.text, secrets)
    return Failure(kind, secrets.hide(str(error)), error.cause, partial, error.resets_at)
