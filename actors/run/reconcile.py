"""Keeps a run's jobs in step with its committed state."""

from collections import OrderedDict
from collections.abc import Iterable
from functools import partial
from itertools import islice

from creche.actors.adapter.gate import Updates
from creche.actors.kernel.supervision import Restart
from creche.actors.run import services
from creche.actors.run.effects import Effects
from creche.actors.run.jobs import REPEATABLE, Jobs
from creche.actors.run.messages import AT_ONCE, Job, Result, RunMailbox, Wake
from creche.actors.run.staging import Staging
from creche.actors.run.workflow import Workflow
from creche.actors.worker.execution import (
    Execution,
    Invoked,
    ProcessLost,
    returned_from,
    step_outcome,
)
from creche.actors.worker.threads import Returned
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.run import messages as msg
from creche.protocol.run.decisions import CLEANUP, is_current, wanted, wanted_services
from creche.protocol.run.pending import EffectState
from creche.protocol.run.pending_table import PendingTable, is_routine
from creche.protocol.run.state import RunState

_SERVICE = "service "  # Begins the key of a service's job, which outlives the effect that asked.


class Reconciler:
    """Starts the jobs that one run wants, and stops those that it does not."""

    def __init__(
        self,
        mailbox: RunMailbox,
        staging: Staging,
        workflow: Workflow,
        jobs: Jobs,
        effects: Effects,
    ) -> None:
        self.has_more = False  # It has more jobs to start, and has woken the actor for them.
        self._mailbox = mailbox
        self._staging = staging
        self._workflow = workflow
        self._jobs = jobs
        self._effects = effects
        self._is_concluding = False
        self._services = set[str]()  # The keys of the services' jobs.
        # The routine effects that have no job. A sleep can begin when other work cannot.
        self._sleeps = OrderedDict[str, None]()
        self._work = OrderedDict[str, None]()
        # What it saw when it last looked: the effects, and whether paused and in which execution.
        self._seen = PendingTable()
        self._circumstances: object = None

    @property
    def can_finish(self) -> bool:
        """Whether the job that records the end of the run's files has begun, or is not needed."""
        return self._is_concluding or not self._effects.workspaces.has_records(self._staging.run.id)

    def reconcile(self, is_ready: bool) -> None:
        """Start and stop jobs. Call it with nothing staged.

        `is_ready` says that the run has its environment, and is not in a turn.
        """
        run = self._staging.run
        running = self._jobs.running
        execution = self._workflow.execution
        for key in self._changed(run, execution):
            self._review(key, run, execution)
        if is_ready and run.cleaning and CLEANUP not in running:
            self._jobs.start(Job(CLEANUP), "cleanup", partial(self._effects.clean, run, execution))
        if run.ending and not (run.pending or run.cleanups or run.finished or self.can_finish):
            self._is_concluding = True
            work = partial(self._effects.workspaces.conclude, run)
            self._jobs.start(Job("conclusion"), "conclusion", work)
        can_sleep = not (run.paused or run.ending)
        can_work = can_sleep and is_ready and execution is not None
        due = run.pending.non_routine()
        if due or run.services or self._services:
            can_work = self._keep_services(run, can_work)
        lines = [self._sleeps] if can_sleep else []
        if can_work:
            lines.append(self._work)
        for line in filter(None, lines):
            routine = [run.pending[key] for key in islice(line, AT_ONCE)]
            for effect in routine:
                del line[effect.id]
            due = sorted(due + routine, key=lambda effect: effect.number) if due else routine
        for effect in wanted(run, can_work, due):
            if effect.id not in running:
                self._start(effect, run, execution)
        self.has_more = any(lines)
        if self.has_more:
            self._mailbox.tell(Wake())

    def _keep_services(self, run: RunState, can_work: bool) -> bool:
        """Start and stop services. Other work may start, unless this gives False.

        It may not while a service is coming up again.
        """
        running = self._jobs.running
        needed = {_SERVICE + key: request for key, request in wanted_services(run).items()}
        for key in self._services - needed.keys():
            if job := running.get(key):
                self._jobs.cancel(job)
            else:
                self._services.remove(key)
        if not can_work:
            return False
        for key in needed.keys() - running.keys():
            self._start_service(Job(key), needed[key], run)
        relied_on = (_SERVICE + key for key in run.services if _SERVICE + key in needed)
        return all(running[key].is_ready for key in relied_on)

    def _changed(self, run: RunState, execution: Execution | None) -> Iterable[str]:
        """The keys that need a look. Looking at all of them at each commit would be quadratic."""
        keys = [*run.pending.changed_since(self._seen), *self._jobs.ended]
        self._jobs.ended = []
        circumstances = (bool(run.paused), execution)
        if circumstances != self._circumstances:
            keys += self._jobs.running
        self._seen = run.pending
        self._circumstances = circumstances
        return dict.fromkeys(keys)

    def _review(self, key: str, run: RunState, execution: Execution | None) -> None:
        """Stop a job that is out of date, and put a routine effect that has none in line."""
        if (job := self._jobs.running.get(key)) and job.effect:
            if not is_current(job.effect, run):
                self._jobs.drop(key)
            elif job.execution and job.execution is not execution:
                self._jobs.cancel(job)  # A step whose process has gone. It runs again in the next.
            elif job.updates:
                job.updates.notify()
        effect = run.pending.get(key)
        if effect and is_routine(effect) and key not in self._jobs.running:
            line = self._sleeps if effect.is_timed else self._work
            line[key] = None
        else:
            self._sleeps.pop(key, None)
            self._work.pop(key, None)

    def stop(self, verdict: msg.Verdict) -> None:
        """Stop an effect's job. The verdict is decided on once the job has ended."""
        job = self._jobs.running.get(verdict.effect_id)
        effect = self._staging.run.pending.get(verdict.effect_id)
        if job and isinstance(job.verdict, ev.EffectCancelled):
            return
        if effect and effect.child_run_id:
            self._jobs.drop(effect.id)
            work = partial(self._effects.children.end, effect, self._staging.run.root_id, verdict)
            self._jobs.start(Job(effect.id, effect, verdict=verdict), "child run", work)
        elif job:
            job.verdict = verdict
            self._jobs.cancel(job)

    def _start(self, effect: EffectState, run: RunState, execution: Execution | None) -> None:
        job = Job(effect.id, effect)
        request = effect.request
        if effect.is_timed:
            self._jobs.start(job, "timer", partial(self._effects.time, effect))
            return
        if isinstance(request, fx.StopRequest) and _SERVICE + request.service in self._jobs.running:
            return  # It is done once the service has gone.
        assert execution
        if isinstance(request, fx.StepRequest):
            self._start_step(effect, run, execution)
            return
        if isinstance(request, fx.AgentRequest):
            job.updates = Updates()
        restart = Restart() if isinstance(request, fx.Task) else REPEATABLE
        work = partial(
            self._effects.perform,
            effect=effect,
            run=run,
            execution=execution,
            mailbox=self._mailbox,
            updates=job.updates,
        )
        self._jobs.start(job, request.kind, work, restart)

    def _start_step(self, effect: EffectState, run: RunState, execution: Execution) -> None:
        """Run a step. A task costs much beside a quick one, so one that just returns gets none."""
        job = Job(effect.id, effect, execution)
        end = self._jobs.expect(job)

        def on_end(invoked: Invoked) -> None:
            if isinstance(invoked, Returned) and not invoked.error:
                end(msg.Performed(effect, [step_outcome(effect, invoked)]))
            else:
                work = partial(self._finish_step, effect, run, execution, invoked)
                self._jobs.start(job, "step", work)

        job.abandon = execution.invoke(effect.place, on_end)

    async def _finish_step(
        self, effect: EffectState, run: RunState, execution: Execution, invoked: Invoked
    ) -> Result:
        try:
            event = step_outcome(effect, await returned_from(invoked))
        except ProcessLost as lost:
            return self._workflow.lose(execution, lost)
        if isinstance(event, ev.EffectFailed):
            self._effects.perseverance(run).excuse_failure(event.error.message)
            return self._effects.failed(effect, run, event.error.message)
        return msg.Performed(effect, [event])

    def _start_service(self, job: Job, request: fx.ServiceRequest, run: RunState) -> None:
        effect_id = job.key.removeprefix(_SERVICE)
        self._services.add(job.key)

        def note(is_ready: bool) -> None:
            job.is_ready = is_ready
            if is_ready:
                self._mailbox.tell(msg.ServiceChanged(effect_id))

        work = partial(self._effects.serve, effect_id, request, run, note)
        self._jobs.start(job, "service", work, services.RESTART)
