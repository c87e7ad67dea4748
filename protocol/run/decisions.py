"""A run's decisions: which events follow from a message, and which jobs follow from a state.

The run's actor and `creche.testing` both go by these functions, so the two cannot drift apart.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, assert_never

from msgspec.structs import replace

from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import shorten
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Budget
from creche.protocol.journal.failure import Failure
from creche.protocol.process.driver import (
    Command,
    MarkPreflight,
    RequestEffect,
    Stuck,
    WithdrawEffect,
    WriteLog,
    WriteVerdict,
)
from creche.protocol.process.history import reusable_results
from creche.protocol.run import messages as msg
from creche.protocol.run import posts, queue, rules, slots, state, steering
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import RunState

# Keys of jobs: the one that runs a cleanup, and the process's own. An effect's has the effect's id.
CLEANUP = "cleanup"
TURN = "turn"
_CLEANUP_TRIES = 3  # For one whose worker or keeper dies, which may be its own doing.
_ENDS_A_LAUNCH = ev.Outcome | ev.AttemptFailed


class Situation(NamedTuple):
    """What a decision needs to know that the run's journal does not say."""

    now: float
    jobs: Collection[str] = ()  # The keys of those that are at work.
    find: Callable[[str], RunState | None] = lambda _: None  # The other runs of the family.


class Decision:
    """What follows from one message. Nothing has happened until its events are committed."""

    def __init__(self, run: RunState, situation: Situation) -> None:
        self.run = run  # With the events applied.
        self.situation = situation
        self.events: list[ev.Encoded] = []
        self.outcomes: list[tuple[str, ev.Outcome]] = []  # For the process, each with its place.
        self.stops: list[msg.Verdict] = []  # Stop each one's job, and then send `Stopped`.
        self.reply: Any = None

    def stage(self, *events: ev.Event) -> None:
        """Number and date the events, and apply them to the run."""
        for event in events:
            if isinstance(event, ev.RunPaused) and (self.run.paused or self.run.ending):
                continue
            if isinstance(event, _ENDS_A_LAUNCH) and event.effect_id in self.run.accruing:
                self.stage(self.run.accruing[event.effect_id])  # It was cut off, and never told.
            staged = ev.encoded(replace(event, seq=self.run.seq + 1, at=self.situation.now))
            outcome = staged.event
            if isinstance(outcome, ev.Outcome):
                self.outcomes.append((self.run.pending[outcome.effect_id].place, outcome))
            self.run = state.apply(self.run, staged.event)
            self.events.append(staged)

    def attempted(self, events: Iterable[ev.Event], key: str | None = None) -> None:
        """Stage the events of an attempt, whose outcome is subject to `check` and `retries`."""
        for event in events:
            if isinstance(event, ev.EffectResolved):
                event = steering.unless_wanted(self.run.pending[event.effect_id], event)
            if isinstance(event, ev.DispatchYielded):
                if not self.run.pending[event.effect_id].launched:
                    continue  # It was only waiting, and does so again afterwards.
            elif isinstance(event, ev.Outcome):
                event = rules.judged(self.run.pending[event.effect_id], event, key)
            elif isinstance(event, ev.DispatchSuspended) and (failure := _over_budget(self)):
                event = ev.EffectFailed(event.effect_id, failure)  # Now, and not after the wait.
            self.stage(event)

    def cancel(self, effect: EffectState, reason: str, withdrawn: bool = True) -> None:
        """Cancel an effect. If a job works on it, that must end before this is journaled."""
        verdict = ev.EffectCancelled(effect.id, reason, withdrawn)
        if effect.child_run_id or (effect.id in self.situation.jobs and not effect.is_timed):
            self.stops.append(verdict)
        else:
            self.stage(verdict)

    @property
    def root(self) -> RunState:
        return self.relative(self.run.root_id) or self.run

    def relative(self, run_id: str) -> RunState | None:
        """A run of the family. This one is as the decision has left it so far."""
        return self.run if run_id == self.run.id else self.situation.find(run_id)


def begin(events: Sequence[ev.Event], now: float) -> Decision:
    """A new run, from its `run_started` and whatever it inherits."""
    started = ev.encoded(replace(events[0], seq=1, at=now))
    decision = Decision(state.fold([started.event]), Situation(now))
    decision.events.append(started)
    decision.stage(*events[1:])
    return decision


def decide(run: RunState, message: msg.Decidable, situation: Situation) -> Decision:
    """What follows from a message. Raises CrecheError to refuse it, and then nothing does."""
    decision = Decision(run, situation)
    match message:
        case msg.Turned():
            _obey(decision, message.commands)
        case msg.Performed():
            if is_current(message.effect, run):
                decision.attempted(message.events)
        case msg.SettleByPost() | msg.SettleByReport() | msg.SettleByCancel():
            decision.reply = _settle(decision, message)
        case (
            msg.TellAgent()
            | msg.AnswerAgent()
            | msg.AttachTask()
            | msg.DetachTask()
            | msg.Delivered()
        ):
            decision.reply = _steer(decision, message)
        case msg.LaunchDispatch():
            decision.reply = _launch(decision, message)
        case msg.Charged(cost=event) | msg.Stopped(verdict=event):
            if event.effect_id in run.pending:
                decision.stage(event)
        case msg.GrantClaim() | msg.RenewClaim() | msg.ReleaseClaim():
            decision.reply = _claim(decision, message)
        case msg.PauseRun() | msg.ResumeRun() | msg.CancelRun() | msg.BindSession():
            if not run.ending:
                _control(decision, message)
        case msg.Adopted():
            decision.reply = _adopt(decision, message)
        case msg.Interrupted():
            _interrupt(decision, message)
        case msg.ServiceChanged():
            _note_service(decision, message)
        case msg.Cleaned():
            _note_cleanup(decision, message)
        case msg.Recovered():
            _recover(decision)
        case msg.WindDown():
            _wind_down(decision, message)
        case _:
            assert_never(message)
    if decision.run.uses_slots:
        _grant_slots(decision)
    return decision


def wanted(
    run: RunState, can_work: bool, among: Iterable[EffectState] | None = None
) -> Iterator[EffectState]:
    """The effects that should have a job. Without `can_work`, only those that need a timer.

    `among` may leave routine effects out, but no others.
    """
    if run.paused or run.ending:
        return
    threads = set[str]()
    if among is None:
        among = run.pending.values()
    for effect in among:
        request = effect.request
        if isinstance(request, fx.AgentRequest) and request.thread:
            if request.thread in threads and effect.route == "external":
                continue  # The tasks of one thread go one at a time.
            threads.add(request.thread)
        if effect.route == "external" and can_work and not effect.is_held:
            # A service's own job answers that, and `decide` a request for a slot.
            if not isinstance(request, fx.ServiceRequest | fx.SlotRequest):
                yield effect
        elif effect.is_timed:
            yield effect


def wanted_services(run: RunState) -> dict[str, fx.ServiceRequest]:
    """Those that should be up, by the effect that asked. They outlast the run's cleanups."""
    if run.ending and not (run.pending or run.cleanups):
        return {}
    services = dict(run.services)
    for effect in run.pending.non_routine():
        if isinstance(effect.request, fx.ServiceRequest):
            services[effect.id] = effect.request
        elif isinstance(effect.request, fx.StopRequest):
            services.pop(effect.request.service, None)
    return services


def is_current(began: EffectState, run: RunState) -> bool:
    """Whether a job that began on this effect is still working on the present attempt."""
    if began.route == "host" and run.paused:
        return False  # The host is not shown its task, so the task's time does not run.
    effect = run.pending.get(began.id)
    return effect is began or (effect is not None and effect.attempt == began.attempt)


def _obey(decision: Decision, commands: Iterable[Command]) -> None:
    """Stage what the process commands, less what the journal has: a replay repeats that."""
    places: dict[str, EffectState] = {}
    for command in commands:
        run = decision.run
        match command:
            case ev.CleanupRegistered(position=int(position)) if position >= run.registered:
                if not run.cleaning:
                    decision.stage(command)
            case _ if run.ending:
                pass  # It was cancelled during this turn, so only its cleanups still count.
            case RequestEffect():
                decision.attempted(rules.requested(run, command))
            case WithdrawEffect(place=place):
                if place not in places:
                    places = {effect.place: effect for effect in run.pending.values()}
                if place in places:
                    decision.cancel(places[place], "the process no longer needs it")
            case WriteLog() if command.number >= run.logged:
                decision.stage(ev.Logged(command.text, command.is_warning, command.retry))
            case WriteVerdict() if command.number >= run.logged:
                decision.stage(ev.Judged(command.verdict))
            case MarkPreflight(has_passed=has_passed) if command.number >= run.logged:
                decision.stage(ev.PreflightPassed() if has_passed else ev.PreflightStarted())
            case ev.RunEnding():
                decision.stage(command)
            case Stuck():
                decision.stage(ev.RunPaused(command.reason))


def _settle(decision: Decision, message: msg.Settle) -> bool | CrecheError:
    run = decision.run
    effect = run.pending.get(message.effect_id)
    if run.ending or not effect:
        return False
    key = message.key if isinstance(message, msg.SettleByPost) else None
    if key and effect.last_attempt and effect.last_attempt.key == key:
        return True
    posts.require_right(message, effect, decision.root)
    match message:
        case msg.SettleByPost() if steering.is_too_early(message, effect):
            decision.stage(*steering.delivered_to_host(effect, key))
            return steering.turned_back(effect)
        case msg.SettleByPost():
            decision.attempted([posts.posted(effect, message)], key)
        case msg.SettleByReport():
            decision.attempted(posts.reported(effect, message))
        case msg.SettleByCancel():
            reason = shorten(message.reason, 2000) or "no reason was given"
            decision.cancel(effect, reason, withdrawn=False)
    return True


def _steer(decision: Decision, message: msg.Steering) -> bool:
    effect = decision.run.pending.get(message.effect_id)
    if not effect or (decision.run.ending and not isinstance(message, msg.Delivered)):
        return False
    stops_agent = isinstance(message, msg.TellAgent | msg.AnswerAgent | msg.AttachTask)
    if stops_agent and effect.launched and (failure := _over_budget(decision)):
        problem = "Its agent is left at work, since it could not be continued."
        raise CrecheError(f"{problem} {failure.message}", "conflict")
    match message:
        case msg.TellAgent() | msg.AnswerAgent():
            decision.stage(*steering.told(effect, message))
        case msg.AttachTask() if not effect.is_attached:
            decision.stage(ev.TaskAttached(effect.id))
        case msg.DetachTask() if effect.is_attached:
            decision.stage(ev.TaskDetached(effect.id, message.was_opened))
        case msg.Delivered(_, count, adapter) if count > effect.heard.get(adapter or "", 0):
            decision.stage(ev.MessagesDelivered(effect.id, count, adapter))
    return True


def _launch(decision: Decision, message: msg.LaunchDispatch) -> bool:
    run = decision.run
    start = message.start
    effect = run.pending.get(start.effect_id)
    if run.paused or run.ending or not effect:
        return False
    if effect.is_held or not slots.has_room(run, effect):
        return False
    if _fail_if_over_budget(decision, effect):
        return False
    is_under_way = effect.launched and effect.adapter == start.adapter
    if start.afresh or not is_under_way:
        decision.stage(start)
    return True


def _claim(decision: Decision, message: msg.AboutClaim) -> EffectState | CrecheError | None:
    run = decision.run
    if run.ending or not (effect := run.pending.get(message.effect_id)):
        return None
    if isinstance(message, msg.GrantClaim):
        is_free = effect.route == "queue" and not effect.claim
        is_task = isinstance(effect.request, fx.Task)
        if is_free and is_task and (failure := _fail_if_over_budget(decision, effect)):
            return CrecheError(f"{effect.id} is withdrawn. {failure.message}", "conflict")
        decision.stage(*queue.claimed(run, effect, message.member, message.able))
        if is_free:  # The member gets the task's messages with the task.
            decision.stage(*steering.delivered_to_host(effect))
    elif effect.route == "queue":
        posts.require_claim(effect, message.sender)
        if isinstance(message, msg.ReleaseClaim) and effect.claim:
            decision.stage(ev.ClaimReleased(effect.id, effect.claim.session_id, message.reason))
    return decision.run.pending[effect.id]


def _fail_if_over_budget(decision: Decision, effect: EffectState) -> Failure | None:
    if failure := _over_budget(decision):
        decision.stage(ev.EffectFailed(effect.id, failure))
    return failure


def _over_budget(decision: Decision) -> Failure | None:
    root = decision.root
    if root.start.budget == Budget():
        return None
    return rules.over_budget(root.start.budget, Family.gather(root, decision.relative).cost)


def _control(
    decision: Decision, message: msg.PauseRun | msg.ResumeRun | msg.CancelRun | msg.BindSession
) -> None:
    match message:
        case msg.PauseRun():
            decision.stage(ev.RunPaused(message.reason))
            if message.interrupt:
                stopped = Failure("interrupted", "it was stopped")
                launched = (e for e in decision.run.pending.values() if e.launched)
                decision.stops += [ev.AttemptFailed(effect.id, stopped) for effect in launched]
        case msg.ResumeRun() if decision.run.paused or message.ends_waits:
            decision.stage(ev.RunResumed(message.ends_waits))
        case msg.CancelRun():
            decision.stage(ev.RunEnding("cancelled", error=message.reason))
        case msg.BindSession():
            decision.stage(ev.SessionBound(message.session_id, message.host))


def _adopt(decision: Decision, message: msg.Adopted) -> str | None:
    reload = message.reload
    history = message.history
    kept = message.turn.kept
    for effect in [e for e in decision.run.pending.values() if e.id not in kept]:
        decision.cancel(effect, "the process was edited")
    if decision.stops:
        return None
    dropped = [entry for entry in history.entries if entry.asked.effect_id not in kept]
    if reload.keep_unchanged:
        reusable = reusable_results(dropped, decision.run.reusable | reload.reusable)
    else:
        within = [entry for entry in dropped if entry.asked.place.startswith(reload.keep_within)]
        reusable = reusable_results(within, {})
    decision.stage(ev.RunReloaded(reload.source, kept, reusable))
    decision.outcomes.clear()  # The edited code never asked for what was cancelled.
    _obey(decision, message.turn.commands)
    return rules.kept_in_words(history, kept, sum(map(len, reusable.values())))


def _interrupt(decision: Decision, message: msg.Interrupted) -> None:
    run = decision.run
    problem = message.problem.rstrip(".")
    effect = run.pending.get(message.key)
    if message.key == CLEANUP and not message.is_crash and run.cleanup_tries < _CLEANUP_TRIES:
        decision.run = replace(run, cleaning=False)  # It is journaled as begun anew.
    elif message.key == CLEANUP:
        decision.stage(ev.CleanupFinished(run.cleanups[-1].title, problem))
    elif message.key == TURN and run.ending:
        missed = "A cleanup that it has registered since its last `await` may not have run."
        decision.stage(ev.Logged(f"The process was cut off: {problem}. {missed}", is_warning=True))
    elif effect and effect.launched and message.is_crash:
        failure = Failure("failed", f'"{effect.title}" could not go on: {problem}.', "crashed")
        decision.attempted([ev.EffectFailed(effect.id, failure)])
    elif effect and effect.launched:
        decision.stage(*rules.cut_off([effect], problem, message.cause))
    else:
        what = f'"{effect.title}"' if effect else "The run"
        decision.stage(ev.RunPaused(f"{what} could not go on: {problem}."))


def _note_service(decision: Decision, message: msg.ServiceChanged) -> None:
    effect_id = message.effect_id
    is_starting = effect_id in decision.run.pending
    if is_starting and message.failure:
        decision.stage(ev.EffectFailed(effect_id, Failure("failed", message.failure)))
    elif is_starting:
        decision.stage(ev.EffectResolved(effect_id, None))
    elif message.failure and effect_id in decision.run.services:
        decision.stage(ev.RunPaused(message.failure))


def _note_cleanup(decision: Decision, message: msg.Cleaned) -> None:
    decision.stage(ev.CleanupFinished(decision.run.cleanups[-1].title, message.error))
    if message.backup:
        where = f"Unfinished work is on the branch {message.backup}."
        decision.stage(ev.Logged(where, is_warning=True))
    for warning in message.warnings:
        decision.stage(ev.Logged(warning, is_warning=True))


def _recover(decision: Decision) -> None:
    if not decision.run.ending:
        launched = [effect for effect in decision.run.pending.values() if effect.launched]
        decision.stage(*rules.cut_off(launched, "Creche stopped"))
    decision.run = replace(decision.run, cleaning=False)  # It is journaled as begun anew.


def _grant_slots(decision: Decision) -> None:
    """Answer requests for slots until none can be, since one that is given back frees another."""
    while not decision.run.ending and (answers := list(slots.granted(decision.run))):
        decision.stage(*answers)


def _wind_down(decision: Decision, message: msg.WindDown) -> None:
    """First the pending effects end, then the cleanups run, and then the services stop."""
    for effect in list(decision.run.pending.values()):
        decision.cancel(effect, "the run ended")
    run = decision.run
    if run.pending or run.cleaning or run.finished or not run.ending:
        return
    if run.cleanups and message.can_clean:
        decision.stage(ev.CleanupStarted(run.cleanups[-1].title))
    elif message.can_finish and not (run.cleanups or decision.situation.jobs):
        decision.stage(state.final_event(run.ending))
