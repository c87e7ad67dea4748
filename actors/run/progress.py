"""Moves one run on: what the process asks for becomes events, and events become jobs."""

from collections.abc import Hashable, Iterable
from functools import partial

from creche.actors.run.effects import Performer
from creche.actors.run.jobs import Job, Jobs
from creche.actors.run.staging import Ledger
from creche.actors.run.workflow import Stepper
from creche.protocol import effects as fx
from creche.protocol import events as ev
from creche.protocol import rules
from creche.protocol.driver import Ask, Command, Log, Stuck, Withdraw
from creche.protocol.errors import Failure
from creche.protocol.state import Effect, RunState, final_event

_CLEANUP = "cleanup"


class Progress:
    def __init__(self, ledger: Ledger, stepper: Stepper, jobs: Jobs, performer: Performer) -> None:
        self.ledger = ledger
        self.stepper = stepper
        self.jobs = jobs
        self._performer = performer
        self._cleaning = False  # The next cleanup's start is journaled.
        self._reconciled: dict[str, Effect] = {}  # As they were when jobs were last started.

    @property
    def run(self) -> RunState:
        return self.ledger.run

    def stage(self, *events: ev.Event, key: str | None = None) -> None:
        for event in events:
            if isinstance(event, ev.Outcome):
                effect = self.run.pending[event.effect_id]
                event = self.ledger.stage(rules.judged(effect, event, key))
                if isinstance(event, ev.Outcome):
                    self.stepper.undelivered.append((effect.place, event))
            elif not (isinstance(event, ev.RunPaused) and (self.run.paused or self.run.ending)):
                self.ledger.stage(event)

    def obey(self, commands: Iterable[Command]) -> None:
        """A replay repeats commands that the journal has, so each is checked against it."""
        places: dict[str, Effect] = {}
        for command in commands:
            match command:
                case Ask():
                    self.stage(*rules.requested(self.run, command))
                case Withdraw(place=place):
                    if place not in places:
                        places = {effect.place: effect for effect in self.run.pending.values()}
                    if place in places:
                        self.cancel(places[place], "the process no longer needs it", True)
                case Log() if command.number >= self.run.logged:
                    self.stage(ev.Logged(command.text))
                case ev.CleanupRegistered(slot=int(slot)) if slot >= self.run.registered:
                    self.stage(command)
                case ev.RunEnding():
                    self.stage(command)
                case Stuck():
                    self.forget_process()
                    self.stage(ev.RunPaused(command.reason))

    def cancel(self, effect: Effect, reason: str, withdrawn: bool = False) -> Job | None:
        """Returns the job that must end before the cancellation is journaled."""
        verdict = ev.EffectCancelled(effect.id, reason, withdrawn)
        job = self.jobs.running.get(effect.id)
        if effect.child_run_id and not job:
            job = self._start(effect)
        if not job or _is_timer(effect):
            self.jobs.drop(effect.id)
            self.stage(verdict)
            return None
        if not isinstance(job.verdict, ev.EffectCancelled):
            job.verdict = verdict
        job.scope.cancel()
        return job

    def interrupt(self) -> None:
        for effect in self.run.pending.values():
            if effect.launched and (job := self.jobs.running.get(effect.id)) and not job.verdict:
                job.verdict = ev.AttemptFailed(effect.id, Failure("interrupted", "it was stopped"))
                job.scope.cancel()

    def forget_process(self) -> None:
        self._drop_steps()
        self.stepper.drop()

    def harvest(self) -> bool:
        """Stage what jobs have found. True if some of it was paid for."""
        paid = False
        for job in self.jobs.harvest():
            effect = self.run.pending.get(job.key)
            if job.key == _CLEANUP:
                self._cleaning = False
            elif not effect or job.stamp != _stamp(effect):
                continue
            paid |= bool(effect and effect.launched)
            self.stage(*job.events)
            if job.verdict and job.key in self.run.pending:
                self.stage(job.verdict)
            if job.lost and self.stepper.process:
                self._drop_steps()
                self._react(self.stepper.mourn(job.lost))
        if failure := self._performer.services.take_failure(self.run.services):
            self.stage(ev.RunPaused(failure))
        return paid

    async def think(self) -> None:
        """Let the process react, until it waits on something outside."""
        while True:
            if self.stepper.outdated:
                self.forget_process()
            if self.run.paused or (self.run.ending and not self._cleanup_needs_process()):
                return
            had_process = self.stepper.process
            commands = await self.stepper.step()
            if had_process and not self.stepper.process:
                self._drop_steps()
            if commands is None:
                return
            self._react(commands)

    def wind_down(self) -> None:
        """Stage the next part of an ending run's end."""
        if not self.run.ending or self.run.finished:
            return
        for effect in list(self.run.pending.values()):
            self.cancel(effect, "the run ended", withdrawn=True)
        if self.run.pending or self._cleaning:
            return
        if self.run.cleanups:
            if self.stepper.env is not None:
                self._cleaning = True
                self.stage(ev.CleanupStarted(self.run.cleanups[-1].title))
        elif self._performer.services.keep_only(()):
            self.stage(final_event(self.run.ending))

    def start_jobs(self) -> None:
        """Call it with nothing staged: no job starts for what is not committed."""
        run, running, services = self.run, self.jobs.running, self._performer.services
        unchanged, self._reconciled = self._reconciled, run.pending
        for key in [k for k in running if run.pending.get(k) is not unchanged.get(k, k)]:
            if key != _CLEANUP and (
                key not in run.pending or running[key].stamp != _stamp(run.pending[key])
            ):
                self.jobs.drop(key)
        if self._cleaning and _CLEANUP not in running:
            self.jobs.start(
                _CLEANUP, None, partial(self._performer.clean, run, self.stepper.process)
            )
        if run.ending or run.paused:
            for effect in run.pending.values():
                if effect.route == "host":
                    self.jobs.drop(effect.id)  # Its timeout.
            return
        able = self.stepper.process is not None and self.stepper.env is not None
        services.keep_only(run.services.keys() | run.pending.keys())
        for effect_id, request in run.services.items() if able else ():
            if not any(e.request == fx.StopRequest(effect_id) for e in run.pending.values()):
                services.start(effect_id, request, self._performer.site(run))
        for effect in [effect for key, effect in run.pending.items() if key not in running]:
            if _is_timer(effect) or (
                able and effect.route == "external" and _has_turn(effect, run)
            ):
                self._start(effect)

    def _start(self, effect: Effect) -> Job:
        performer, process = self._performer, self.stepper.process
        if _is_timer(effect):
            work = partial(performer.wait_out, effect)
        elif isinstance(effect.request, fx.Task):
            work = partial(performer.dispatch, self.run, effect)
        elif effect.child_run_id:
            work = partial(performer.child, self.run, effect, process)
        else:
            assert process
            work = partial(performer.chore, self.run, effect, process)
        return self.jobs.start(effect.id, _stamp(effect), work)

    def _react(self, commands: list[Command]) -> None:
        if not self.run.ending:
            self.obey(commands)
        elif commands and isinstance(commands[-1], Stuck):
            self.stepper.given_up = True

    def _cleanup_needs_process(self) -> bool:
        callbacks = any(not (c.shell or c.worktree) for c in self.run.cleanups)
        return callbacks and not self.stepper.process and self.stepper.env is not None

    def _drop_steps(self) -> None:
        """They ran in a process that has gone, and run again in the next."""
        for effect in list(self.run.pending.values()):
            job = self.jobs.running.get(effect.id)
            if job and isinstance(effect.request, fx.StepRequest):
                self.jobs.drop(effect.id)
                if job.verdict:
                    self.stage(job.verdict)


def _is_timer(effect: Effect) -> bool:
    return effect.due is not None or effect.claim is not None


def _has_turn(effect: Effect, run: RunState) -> bool:
    """The tasks of one thread go one at a time."""
    if not (thread := getattr(effect.request, "thread", None)):
        return True
    same = (e for e in run.pending.values() if getattr(e.request, "thread", None) == thread)
    return next(same) is effect


def _stamp(effect: Effect) -> Hashable:
    return effect.failures, effect.route, effect.claim, effect.since
