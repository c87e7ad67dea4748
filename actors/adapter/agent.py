"""Takes an agent's task from where the journal left it, to an outcome or to its next suspension."""

import contextlib
import hashlib
import os
from dataclasses import dataclass
from dataclasses import replace as varied
from typing import NamedTuple

import trio
from msgspec.structs import replace

from creche.actors.adapter.actor import Limit, Noted
from creche.actors.adapter.attempt import Attempt, partial_of
from creche.actors.adapter.choice import Candidate, Choice
from creche.actors.adapter.gate import Dispatch
from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, Agents
from creche.actors.adapter.meter import Meter
from creche.actors.adapter.slots import Slots
from creche.actors.kernel.clock import Clock, sleep_until
from creche.actors.system.output import Log
from creche.actors.system.secrets import Secrets
from creche.actors.system.sites import Sites, require_workspace
from creche.actors.system.spawner import Site
from creche.protocol import events as ev
from creche.protocol import prompts, rules, suspension
from creche.protocol.effects import AgentRequest
from creche.protocol.errors import Cause, Failure, FailureKind
from creche.protocol.pending import Effect
from creche.protocol.suspension import Setback

Result = ev.Outcome | ev.EffectRerouted | ev.DispatchSuspended
# The causes that waiting or another agent may get round. Any other fails the task.
_SETBACKS: dict[Cause, FailureKind] = {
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
    site: Site
    secrets: Secrets

    def accounts(self) -> _Accounts:
        """Unless its adapter knows better, only calls that are wholly alike share an account."""
        knows = getattr(self.adapter, "account", None)
        facts = knows(self.site) if knows else sorted(self.site.env.items())
        digest = hashlib.sha256(ascii((self.provider, facts)).encode()).hexdigest()[:8]
        return _Accounts(digest, f"{digest}/{self.model}")


@dataclass
class AgentDispatch:
    """One job's work on a task. `effect` keeps step with what the job has told the journal."""

    agents: Agents
    sites: Sites
    slots: Slots
    clock: Clock
    dispatch: Dispatch
    request: AgentRequest
    effect: Effect

    async def run(self) -> Result:
        await self._sit_out_suspension()
        dispatch, setbacks, first = self.dispatch, list[Setback](), None
        require_workspace(dispatch.workspace)
        site = self.sites.at(dispatch.workspace, dispatch.env)
        choice = Choice(self.agents, site, dispatch, self.request)
        usual_wait_s = self.sites.settings.timeouts.limit
        try:
            first = await choice.first()
        except AgentError as error:
            setbacks.append(_unavailable("", error))
        for candidate in choice.in_order(first):
            reason = suspension.joined(setbacks)
            if candidate.name == "host" and dispatch.has_host:
                return ev.EffectRerouted(self.effect.id, reason, self.effect.has_worked)
            try:
                adapter = choice.adapter(candidate.name)
            except AgentError as error:
                setbacks.append(_unavailable(candidate.name, error))
                continue
            if not isinstance(result := await self._try(adapter, candidate, reason), Setback):
                return replace(result, warnings=result.warnings + choice.warnings())
            setbacks.append(result)
            if suspension.is_worth_staying(self.effect, result, usual_wait_s):
                break
        return suspension.verdict(self.effect, setbacks, self.clock(), usual_wait_s)

    async def _sit_out_suspension(self) -> None:
        if suspended := self.effect.suspended:
            if suspended.account:  # After a restart, only the journal knows of the limit.
                limit = Limit(suspended.account, suspended.cause, suspended.resumes_at)
                self.slots.actor(suspended.adapter).mailbox.tell(Noted(limit))
            await sleep_until(suspended.resumes_at, self.clock)
            await self.dispatch.gate.wait()

    async def _try(
        self, adapter: Adapter, candidate: Candidate, reason: str
    ) -> ev.Outcome | Setback:
        dispatch = self.dispatch
        site = self.sites.at(dispatch.workspace, dispatch.env, adapter.name)
        cwd = os.path.normpath(os.path.join(site.cwd, self.request.cwd or ""))
        if not os.path.isdir(cwd):
            return ev.EffectFailed(self.effect.id, Failure("failed", f"There is no folder {cwd}."))
        env = {**site.env, **(dispatch.redirect(site.env) if dispatch.redirect else {})}
        with Log(dispatch.log_path, secrets := Secrets(site.env)) as output:
            site = varied(site, cwd=cwd, env=env, log=output.write)
            agent = _Agent(adapter, candidate.model, self.request.provider, site, secrets)
            result = None
            while result is None:
                result = await self._launch(agent, candidate.is_fallback, reason)
            if isinstance(result, Setback):
                output.write(f"\n[creche] {result.failure.message}\n".encode(errors="replace"))
            return result

    async def _launch(
        self, agent: _Agent, is_fallback: bool, reason: str
    ) -> ev.Outcome | Setback | None:
        """None means that it is to be launched again, in a new conversation."""
        name, accounts = agent.adapter.name, agent.accounts()
        seconds, repair = self.effect.left_off(name)
        afresh = self.effect.has_worked and not (repair or name in self.effect.conversations)
        start = ev.DispatchStarted(self.effect.id, name, afresh, reason)
        async with self.slots.launch(self.dispatch, start, accounts) as limit:
            if limit:
                return Setback(name, limit.failure, limit.until, limit.account, seconds, repair)
            self.effect, attempt = self.effect.after(start), self._attempt(agent, repair)
            is_continued, began = name in self.effect.conversations, trio.current_time() - seconds
            try:
                outcome = await self._outcome(agent, attempt, began)
            except AgentError as error:
                has_worked = attempt.has_worked(error)
                if is_continued and not has_worked and error.cause in ("crashed", "unsupported"):
                    self.effect = self.effect.without_conversation(name)  # It cannot be loaded.
                    return None
                failure = _failure(error, attempt.text, agent.secrets)
                is_unfit = is_fallback and error.cause == "unsupported" and not has_worked
                if error.cause not in _SETBACKS and not is_unfit:
                    return ev.EffectFailed(self.effect.id, failure)
                self.effect, until, account = self.effect.set_back(has_worked), None, None
                if error.cause == "rate_limited":
                    # The adapter hears of it before the slot goes to another. The launch may have
                    # rewritten the login's files, so the account is looked up once more.
                    for keys in dict.fromkeys((accounts, agent.accounts())):
                        account = keys.whole if error.is_for_all_models else keys.for_model
                        until = (await self.slots.actor(name).note_refusal(account, failure)).until
                repair = agent.secrets.hide(attempt.repair)
                return Setback(name, failure, until, account, trio.current_time() - began, repair)
            self.slots.actor(name).note_success(accounts)
            return outcome

    async def _outcome(self, agent: _Agent, attempt: Attempt, began: float) -> ev.Outcome:
        limit_s = rules.time_limit(self.request, self.sites.settings.timeouts.agent)
        with trio.move_on_at(began + limit_s):
            return self._resolved(agent, attempt, await attempt.answer(), began)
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

    def _attempt(self, agent: _Agent, repair: str | None) -> Attempt:
        request, effect, name = self.request, self.effect, agent.adapter.name
        thread, has_task = self.dispatch.thread, False
        if conversation := effect.conversations.get(name):
            thread, has_task = conversation.thread, conversation.has_task
        prompt = suspension.prompt_for(effect, conversation)
        job = AgentJob(
            repair or prompts.with_shape(prompt, request.schema),
            request.access,
            request.schema,
            agent.model,
            request.provider,
            request.max_turns,
            thread if conversation or (thread and thread.adapter == name) else None,
            keeps_thread=request.thread is not None,
            effort=request.effort,
        )
        settings = self.sites.settings
        meter = Meter(effect.id, name, agent.model, has_task, agent.secrets, settings, self._charge)
        return Attempt(agent.adapter, agent.site, job, self.dispatch.gate.type_error, meter, repair)

    def _charge(self, event: ev.CostRecorded | ev.DispatchProgressed) -> None:
        if isinstance(event, ev.CostRecorded):
            self.effect = self.effect.after(event)
        self.dispatch.gate.charge(event)


def _unavailable(name: str, error: AgentError) -> Setback:
    return Setback(name, Failure("unavailable", str(error), error.cause))


def _failure(error: AgentError, said: str, secrets: Secrets) -> Failure:
    kind = "timeout" if error.cause == "timed_out" else _SETBACKS.get(error.cause, "failed")
    message, partial = secrets.hide(str(error)), partial_of(said, secrets)
    return Failure(kind, message, error.cause, partial, error.resets_at)
