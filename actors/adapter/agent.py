"""Takes an agent's task from where the journal left it, to an outcome or to its next suspension."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from dataclasses import replace as varied
from typing import NamedTuple

import trio
from msgspec.structs import replace

from creche.actors.adapter.actor import Limit, Noted
from creche.actors.adapter.attempt import Asked, Attempt, partial_of
from creche.actors.adapter.choice import Candidate, Choice
from creche.actors.adapter.gate import Dispatch
from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, AgentReport, Agents
from creche.actors.adapter.messenger import Messenger
from creche.actors.adapter.meter import Meter
from creche.actors.adapter.slots import Slots
from creche.actors.kernel.clock import Clock, sleep_until
from creche.actors.locks import if_free
from creche.actors.system.contexts import ExecContext, ExecContexts, require_workspace
from creche.actors.system.output import Log
from creche.actors.system.secrets import Secrets
from creche.protocol.base.errors import Cause
from creche.protocol.host import prompts
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.journal.failure import Failure, FailureKind
from creche.protocol.run import agent_prompts, rules, suspension
from creche.protocol.run.pending import Effect
from creche.protocol.run.suspension import Obstacle

Ending = ev.Outcome | ev.DispatchYielded
Result = Ending | ev.EffectRerouted | ev.DispatchSuspended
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


class _Accounts(NamedTuple):
    """What a usage limit may hold for. They are digests, since they are journaled."""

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

    attempt: Attempt
    messenger: Messenger
    began: float  # As if all its time on the task had been in one piece.


@dataclass
class AgentDispatch:
    """One job's work on a task. `effect` keeps step with what the job has told the journal."""

    agents: Agents
    contexts: ExecContexts
    slots: Slots
    clock: Clock
    dispatch: Dispatch
    request: AgentRequest
    effect: Effect
    _life: trio.CancelScope = field(default_factory=trio.CancelScope)
    _running: _Running | None = None
    _question: str | None = None

    async def run(self) -> Result:
        with self._life, self.dispatch.updates.heard_by(self._heed_person):
            self._heed_person()
            return await self._work()
        return self._yielded(self._question)

    def _heed_person(self) -> None:
        """An agent that cannot take a message as it works is stopped, and then given it."""
        updates, running = self.dispatch.updates, self._running
        if len(updates.messages) > len(self.effect.messages):
            self.effect = replace(self.effect, messages=updates.messages)
            if running and not running.attempt.pass_on(running.messenger.news(self.effect)):
                self._life.cancel()
        if updates.is_attached:
            self._life.cancel()

    def _yielded(self, question: str | None = None) -> ev.DispatchYielded:
        effect, name = self.effect, self.effect.adapter or ""
        seconds, has_worked = effect.left_off(name)[0], effect.has_worked
        if running := self._running:
            seconds = trio.current_time() - running.began
            has_worked |= not all(report.is_untouched for report in running.attempt.reports)
        return ev.DispatchYielded(effect.id, name, seconds, has_worked, not question, question)

    async def _work(self) -> Result:
        await self._sit_out_suspension()
        dispatch, obstacles, first = self.dispatch, list[Obstacle](), None
        require_workspace(dispatch.workspace)
        choice = Choice(self.agents, dispatch.context, dispatch, self.request)
        usual_wait_s = self.contexts.settings.timeouts.limit
        try:
            first = await choice.first()
        except AgentError as error:
            obstacles.append(_unavailable("", error))
        for candidate in choice.in_order(first):
            reason = suspension.joined(obstacles)
            if candidate.name == "host" and dispatch.has_host:
                return ev.EffectRerouted(self.effect.id, reason, self.effect.has_worked)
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
            if suspension.is_worth_staying(self.effect, result, usual_wait_s):
                break
        return suspension.verdict(self.effect, obstacles, self.clock(), usual_wait_s)

    async def _sit_out_suspension(self) -> None:
        if suspended := self.effect.suspended:
            if suspended.account:  # After a restart, only the journal knows of the limit.
                limit = Limit(suspended.account, suspended.cause, suspended.resumes_at)
                self.slots.actor(suspended.adapter).mailbox.tell(Noted(limit))
            await sleep_until(suspended.resumes_at, self.clock)
            await self.dispatch.gate.wait()

    async def _try(self, adapter: Adapter, candidate: Candidate, reason: str) -> Ending | Obstacle:
        dispatch = self.dispatch
        context = self.contexts.for_agent(dispatch.context, adapter.name)
        cwd = os.path.normpath(os.path.join(context.cwd, self.request.cwd or ""))
        if not os.path.isdir(cwd):
            return ev.EffectFailed(self.effect.id, Failure("failed", f"There is no folder {cwd}."))
        env = {**context.env, **(dispatch.redirect(context.env) if dispatch.redirect else {})}
        with Log(dispatch.log_path, secrets := Secrets(context.env)) as output:
            context = varied(context, cwd=cwd, env=env, log=output.write)
            agent = _Agent(adapter, candidate.model, self.request.provider, context, secrets)
            result = None
            while result is None:
                async with self._as_only_writer(self._thread(adapter.name), output):
                    result = await self._launch(agent, candidate.is_fallback, reason)
                    self._running = None
            if isinstance(result, Obstacle):
                output.note(result.failure.message)
            return result

    def _thread(self, name: str) -> ev.Thread | None:
        """The conversation that this agent is to go on with: the task's own, or its `thread`'s."""
        if conversation := self.effect.conversations.get(name):
            return conversation.thread
        thread = self.dispatch.thread
        return thread if thread and thread.adapter == name else None

    @contextlib.asynccontextmanager
    async def _as_only_writer(self, thread: ev.Thread | None, output: Log) -> AsyncIterator[None]:
        """A person may have it open through an earlier task, or another `ask` may be in it."""
        for tries in itertools.count():
            lock = if_free(self.dispatch.home.lock_of(thread)) if thread else None
            with lock or contextlib.nullcontext(True) as is_ours:
                if is_ours:
                    yield
                    return
            if not tries:
                output.note("It waits for its conversation, which is open elsewhere.")
            await trio.sleep(_LOCK_POLL_S)

    async def _launch(
        self, agent: _Agent, is_fallback: bool, reason: str
    ) -> Ending | Obstacle | None:
        """None means that it is to be launched again, in a new conversation."""
        name, accounts = agent.adapter.name, agent.accounts()
        seconds, repair = self.effect.left_off(name)
        afresh = self.effect.has_worked and not (repair or name in self.effect.conversations)
        start = ev.DispatchStarted(self.effect.id, name, afresh, reason)
        async with self.slots.launch(self.dispatch, start, accounts) as limit:
            if limit:
                return Obstacle(name, limit.failure, limit.until, limit.account, seconds, repair)
            self.effect = self.effect.after(start)
            messenger = Messenger(name, self._confirm)
            await messenger.catch_up(self.effect, self._thread(name), agent.adapter, agent.context)
            attempt, began = self._attempt(agent, messenger), trio.current_time() - seconds
            self._running = _Running(attempt, messenger, began)
            is_continued = name in self.effect.conversations
            try:
                outcome = await self._outcome(agent, attempt, began)
            except AgentError as error:
                has_worked = attempt.has_worked(error)
                if is_continued and not has_worked and error.cause in ("crashed", "unsupported"):
                    self.effect = self.effect.without_conversation(name)  # It cannot be loaded.
                    return None
                failure = _failure(error, attempt.text, agent.secrets)
                is_unfit = is_fallback and error.cause == "unsupported" and not has_worked
                if error.cause not in _OBSTACLES and not is_unfit:
                    return ev.EffectFailed(self.effect.id, failure)
                self.effect, until, account = self.effect.after_launch(has_worked), None, None
                if error.cause == "rate_limited":
                    # The adapter hears of it before the slot goes to another. The launch may have
                    # rewritten the login's files, so the account is looked up once more.
                    for keys in dict.fromkeys((accounts, agent.accounts())):
                        account = keys.whole if error.is_for_all_models else keys.for_model
                        until = (await self.slots.actor(name).note_refusal(account, failure)).until
                repair = agent.secrets.hide(attempt.repair)
                return Obstacle(name, failure, until, account, trio.current_time() - began, repair)
            self.slots.actor(name).note_success(accounts)
            return outcome

    async def _outcome(self, agent: _Agent, attempt: Attempt, began: float) -> Ending:
        limit_s = rules.time_limit(self.request, self.contexts.settings.timeouts.agent)
        with trio.move_on_at(began + limit_s):
            try:
                return self._resolved(agent, attempt, await attempt.answer(), began)
            except Asked as asked:
                return self._yielded(agent.secrets.hide(str(asked)))
        if early := attempt.reports[-1].early_answer:
            with contextlib.suppress(ValueError):
                done = self._resolved(agent, attempt, await attempt.value_of(early), began)
                return replace(done, warnings=(*done.warnings, _ANSWERED_EARLY))
        return rules.timed_out(self.effect, limit_s, partial_of(attempt.text, agent.secrets))

    def _resolved(
        self, agent: _Agent, attempt: Attempt, answer: object, began: float
    ) -> ev.EffectResolved:
        return replace(
            rules.resolved(self.effect, answer, agent.secrets.hide(answer)),
            adapter=agent.adapter.name,
            model=attempt.reports[-1].model,
            seconds=trio.current_time() - began,
            denied=self.effect.denied,
            left_running=sum(report.left_running for report in attempt.reports),
        )

    def _attempt(self, agent: _Agent, messenger: Messenger) -> Attempt:
        request, effect, name = self.request, self.effect, agent.adapter.name
        conversation, repair = effect.conversations.get(name), effect.left_off(name)[1]
        has_task = bool(conversation and conversation.has_task)
        heard = messenger.hand_over(effect)
        if conversation and has_task:
            prompt = suspension.continuation(effect, conversation.is_behind, heard)
        else:
            prompt = suspension.task_of(effect, heard)
        prompt = prompts.with_shape(prompt, request.schema)
        job = AgentJob(
            repair or (f"{prompt}\n\n{agent_prompts.INVITATION}" if request.may_ask else prompt),
            request.access,
            None if request.may_ask and not repair else request.schema,
            agent.model,
            request.provider,
            request.max_turns,
            self._thread(name),
            keeps_thread=request.thread is not None,
            effort=request.effort,
        )

        def observe(report: AgentReport) -> None:
            messenger.observe(report)
            # It has ended its turn, and might wait all night for a command in the background.
            if request.may_ask and (question := agent_prompts.question_in(report.early_answer)):
                self._question = agent.secrets.hide(question)
                self._life.cancel()

        tools = (agent.secrets, self.contexts.settings, self._charge, observe)
        meter = Meter(effect.id, name, agent.model, has_task, *tools)
        check = self.dispatch.gate.type_error
        return Attempt(
            agent.adapter, agent.context, job, check, meter, repair, request.schema, request.may_ask
        )

    def _confirm(self, count: int, adapter: str) -> None:
        self.effect = self.effect.after(ev.MessagesDelivered(self.effect.id, count, adapter))
        self.dispatch.gate.confirm(count, adapter)

    def _charge(self, event: ev.CostRecorded | ev.DispatchProgressed) -> None:
        if isinstance(event, ev.CostRecorded):
            self.effect = self.effect.after(event)
        self.dispatch.gate.charge(event)


def _unavailable(name: str, error: AgentError) -> Obstacle:
    return Obstacle(name, Failure("unavailable", str(error), error.cause))


def _failure(error: AgentError, said: str, secrets: Secrets) -> Failure:
    kind = "timeout" if error.cause == "timed_out" else _OBSTACLES.get(error.cause, "failed")
    message, partial = secrets.hide(str(error)), partial_of(said, secrets)
    return Failure(kind, message, error.cause, partial, error.resets_at)
