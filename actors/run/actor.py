"""A run's actor: the only task that changes the run.

It goes round one loop.

1. **Decide.** Each message in its mailbox goes to `decisions.decide`, which is pure. The events
   that follow are *staged*: applied to the actor's own copy of the state, and known to nobody else.
2. **Commit.** All that is staged goes to the journal in one write.
3. **Publish and reply.** Only now do readers see the new state, and callers get their replies. If
   the commit failed, callers get the cause, the events stay staged, and it is tried again.
4. **Reconcile.** A job is started for each effect that the committed state wants, and those that it
   no longer wants are dropped. So nothing starts that a crash could forget.

The actor waits for nothing but its mailbox and the journal. Whatever else takes time is a *job*: a
dispatch, a timer, a step, a child run, a service, a cleanup, and each *turn* of the process itself.
A job answers with a message, and its crash is one more message. So a cancel is heard while users'
code hangs, and one job's fault leaves its siblings alone.

An outcome is nearly always followed by a turn, which asks for the next effect within a millisecond.
One commit for both halves the cost of a step, so the actor puts its commit off while a turn is
young. That is only for speed: a state that is published in mid-turn says so, and readers wait.

The actor holds nothing that the journal lacks. After a crash, the registry builds another from it.
"""

import contextlib
import math
from functools import partial
from typing import Any, NamedTuple

import trio

from creche.actors.kernel.mailbox import Promise
from creche.actors.kernel.supervision import Pool
from creche.actors.run.effects import Effects
from creche.actors.run.jobs import Jobs
from creche.actors.run.messages import (
    AT_ONCE,
    Job,
    JobEnded,
    LoadProcess,
    RunMailbox,
    RunMessage,
    Wake,
)
from creche.actors.run.published import Published
from creche.actors.run.reconcile import Reconciler
from creche.actors.run.registry import LiveRun
from creche.actors.run.staging import Staging
from creche.actors.run.workflow import Workflow
from creche.actors.store.actor import RETRY_S
from creche.actors.worker.registry import Workers
from creche.protocol.base.errors import CrecheError
from creche.protocol.run import messages as msg
from creche.protocol.run.decisions import TURN

_LINGER_S = 0.1  # How long a commit waits for a turn.
_LAST_TURN_S = 0.5  # How long a cancelled run does, since the turn may register a cleanup.


class _Edit(NamedTuple):
    """A reload that is under way."""

    stage: msg.Reload | msg.Adopted  # The second, once the edited code has been replayed.
    reply: Promise[str]


async def serve_run(
    run: LiveRun, staging: Staging, published: Published, workers: Workers, effects: Effects
) -> None:
    """One life of a run's actor. When it ends, so have its jobs."""
    workflow = Workflow(
        staging=staging,
        environments=effects.environments,
        workers=workers,
        function=lambda: run.function,
        prepare=effects.prepare,
    )
    with contextlib.closing(workflow):
        async with Pool().open() as pool:
            with contextlib.closing(Jobs(pool, run.mailbox)) as jobs:
                actor = RunActor(
                    mailbox=run.mailbox,
                    staging=staging,
                    published=published,
                    workflow=workflow,
                    jobs=jobs,
                    reconciler=Reconciler(run.mailbox, staging, workflow, jobs, effects),
                )
                await actor.serve()


class RunActor:
    """The loop that this module's docstring describes."""

    def __init__(
        self,
        mailbox: RunMailbox,
        staging: Staging,
        published: Published,
        workflow: Workflow,
        jobs: Jobs,
        reconciler: Reconciler,
    ) -> None:
        self._mailbox = mailbox
        self._staging = staging
        self._published = published
        self._workflow = workflow
        self._jobs = jobs
        self._reconciler = reconciler
        self._replies: list[tuple[Promise[Any], object]] = []  # Due after the next commit.
        self._loads: list[Promise[Any]] = []  # Due after the next turn.
        self._reload: _Edit | None = None
        self._is_paid = False  # Something that cost money is staged.
        self._is_ready = False  # It has its environment, and its process is not in a turn.
        self._commit_at = math.inf
        self._abandon_at = math.inf  # For the turn that was under way when the run began to end.

    async def serve(self) -> None:
        """Serve until the run has ended. Raises CrecheError if a new run cannot start."""
        run = self._staging.run
        if not self._staging.is_new:
            if run.pending and not run.ending:
                await self._commit()  # It is replayed only once it has something to do.
            else:
                self._mailbox.tell(Wake())
        while not (self._staging.run.finished and self._commit_at == math.inf):
            for message, reply in await self._mailbox.take(min(self._commit_at, self._abandon_at)):
                if isinstance(message, JobEnded) and isinstance(message.job.result, msg.Turned):
                    await self._obey_all_but_the_last(message.job, message.job.result)
                self._take(message, reply)
            if self._is_paid:
                await self._commit(publish=False)  # Before users' code has a chance to hang.
            self._advance()
            if not self._puts_off_commit():
                await self._commit()
            if self._reconciler.has_more:
                await trio.lowlevel.checkpoint()  # Its mailbox is not empty, so would not wait.

    async def _obey_all_but_the_last(self, job: Job, turned: msg.Turned) -> None:
        """Stage a very wide `parallel` in parts, between which other runs go on.

        The last part is left as the job's result.
        """
        commands = turned.commands
        if len(commands) > AT_ONCE and self._jobs.running.get(TURN) is job:
            *firsts, last = (commands[n : n + AT_ONCE] for n in range(0, len(commands), AT_ONCE))
            for part in firsts:
                self._decide(msg.Turned(part))
                await trio.lowlevel.checkpoint()
            job.result = msg.Turned(last)

    def _take(self, message: RunMessage, reply: Promise[Any]) -> None:
        match message:
            case JobEnded():
                self._finish(message.job)
            case Wake():
                self._replies.append((reply, None))
            case LoadProcess():
                self._loads.append(reply)
            case msg.Reload() if self._reload:
                reply.fail(CrecheError("The run is being reloaded already.", "conflict"))
            case msg.Reload():
                self._reload = _Edit(message, reply)
            case _:
                try:
                    self._replies.append((reply, self._decide(message)))
                except CrecheError as refusal:
                    self._replies.append((reply, refusal))

    def _decide(self, message: msg.Decidable) -> Any:
        was_ending = self._staging.run.ending
        decision = self._staging.decide(message, self._jobs.running)
        if decision.run.ending and not was_ending and self._in_turn:
            self._abandon_at = trio.current_time() + _LAST_TURN_S
        if isinstance(message, msg.Adopted) and decision.reply:
            self._workflow.adopt_edit(message)
        if isinstance(message, msg.RenewClaim) and decision.reply and decision.reply.claim:
            self._jobs.drop(message.effect_id)  # Its lease, which is started afresh.
        self._workflow.undelivered += decision.outcomes
        for verdict in decision.stops:
            self._reconciler.stop(verdict)
        return decision.reply

    def _finish(self, job: Job) -> None:
        if not self._jobs.finish(job):
            return
        result = job.result
        effect = self._staging.run.pending.get(job.key)
        if effect and effect.launched:
            self._is_paid = True
        if job.key == TURN:
            self._abandon_at = math.inf
            self._answer_loads()  # Now, or a process that is stuck would be loaded for ever.
            if isinstance(result, msg.Interrupted):
                self._workflow.abandon_turn(may_retry=not self._staging.run.ending)
                self._refuse(
                    CrecheError(f"The process cannot be run: {result.problem}.", "internal")
                )
        if isinstance(result, msg.Adopted) and self._reload:
            self._reload = _Edit(result, self._reload.reply)
        elif isinstance(result, CrecheError):
            self._refuse(result)
        elif result:
            self._decide(result)
        if job.verdict:
            self._decide(msg.Stopped(job.verdict))

    def _refuse(self, refusal: CrecheError) -> None:
        """Refuse code that cannot be loaded. An edit is dropped, and a new run is never stored."""
        if self._staging.is_new:
            raise refusal
        if self._reload:
            self._reload.reply.fail(refusal)
        self._reload = None
        self._workflow.drop_edit()

    def _advance(self) -> None:
        """Take the next step that needs no message: an edit, a turn, or the run's end."""
        run = self._staging.run
        workflow = self._workflow
        if run.ending and trio.current_time() >= self._abandon_at:
            self._abandon_at = math.inf
            self._jobs.drop(TURN)
            workflow.abandon_turn(may_retry=True)
            self._decide(msg.Interrupted(TURN, "its code was still running"))
        if self._reload and run.ending and not self._in_turn:
            self._refuse(CrecheError("The run is ending, so the edit was dropped.", "conflict"))
        if self._reload and not self._in_turn:
            self._advance_reload(*self._reload)
        if not (self._reload or self._in_turn) and workflow.has_turn(
            is_asked_for=bool(self._loads)
        ):
            if workflow.execution:
                workflow.deliver(self._jobs.expect(Job(TURN)))
            else:
                self._jobs.start(Job(TURN), "replay", workflow.replay)
        if not self._in_turn:
            self._answer_loads()
        self._is_ready = not self._in_turn and workflow.has_environment
        if self._staging.run.ending:
            self._decide(msg.WindDown(self._is_ready, self._reconciler.can_finish))

    def _answer_loads(self) -> None:
        while self._loads:
            self._loads.pop().keep(self._workflow.execution)

    def _advance_reload(self, reload: msg.Reload | msg.Adopted, reply: Promise[str]) -> None:
        if isinstance(reload, msg.Reload):
            self._jobs.start(Job(TURN), "replay", partial(self._workflow.try_edit, reload))
        elif notice := self._decide(reload):
            self._replies.append((reply, notice))
            self._reload = None

    def _puts_off_commit(self) -> bool:
        """Whether to leave the commit for later. If so, it sets when that is due."""
        in_turn = self._in_turn
        if self._is_adopting or (in_turn and self._staging.is_new):
            self._commit_at = math.inf  # Half an edit, or a run that cannot load, is never stored.
            return True
        if in_turn:
            self._commit_at = min(self._commit_at, trio.current_time() + _LINGER_S)
        return in_turn and trio.current_time() < self._commit_at

    @property
    def _in_turn(self) -> bool:
        return TURN in self._jobs.running

    @property
    def _is_adopting(self) -> bool:
        return bool(self._reload and isinstance(self._reload.stage, msg.Adopted))

    async def _commit(self, publish: bool = True) -> None:
        """Commit what is staged. With `publish`, then also reconcile and reply."""
        run = self._staging.run
        self._is_paid = False
        if self._is_adopting:
            return
        try:
            await self._staging.commit()
        except CrecheError as trouble:
            if self._staging.is_new:
                raise
            self._published.report(run.root_id, run.id, str(trouble))
            self._commit_at = trio.current_time() + RETRY_S
            self._replies = [(reply, trouble) for reply, _ in self._replies]
        else:
            if not publish:
                return
            self._commit_at = math.inf
            self._published.report(run.root_id, run.id, None)
            self._published.publish(run, self._in_turn)
            self._reconciler.reconcile(self._is_ready)
        for reply, value in self._replies:
            if isinstance(value, CrecheError):
                reply.fail(value)
            else:
                reply.keep(value)
        self._replies = []
