"""A run's children. Each does one piece of slow work, and answers with a message."""

from collections.abc import Awaitable, Callable
from functools import partial

from creche.actors.kernel.supervision import Child, Crash, Exited, Pool, Restart
from creche.actors.run.messages import Job, JobEnded, Result, RunMailbox
from creche.actors.system.own_failures import raising_own_failures
from creche.protocol.base.errors import OwnFailure, first_cause
from creche.protocol.run import messages as msg

Work = Callable[[], Awaitable[Result]]

REPEATABLE = Restart(times=2, within_s=600)  # For all work but a dispatch, which may cost money.


class Jobs:
    """The jobs of one run. Each counts as running until the actor has taken its `JobEnded`."""

    def __init__(self, pool: Pool, mailbox: RunMailbox) -> None:
        self.running: dict[str, Job] = {}
        self.ended: list[str] = []  # The keys of those that have gone since somebody cleared this.
        self._pool = pool
        self._mailbox = mailbox

    def start(self, job: Job, name: str, work: Work, restart: Restart = REPEATABLE) -> None:
        """Begin a job that has a task of its own."""
        self.running[job.key] = job
        child = Child(
            name,
            serve=partial(_work, job, work),
            restart=restart,
            on_crash=partial(_crashed, job),
            on_end=partial(self._end, job),
        )
        job.life = self._pool.start(child)

    def expect(self, job: Job) -> Callable[[Result], None]:
        """Begin a job that needs no task. Call what this returns with the result."""

        def end(result: Result) -> None:
            job.result = result
            self._end(job)

        self.running[job.key] = job
        return end

    def cancel(self, job: Job) -> None:
        """Stop a job. It still ends with a message, which has a result only if that came first."""
        if job.life:
            job.life.cancel()
        elif job.abandon and job.abandon():
            self._end(job)

    def drop(self, key: str) -> None:
        """Cancel a job, and ignore whatever it finds."""
        if job := self.running.pop(key, None):
            self.ended.append(key)
            self.cancel(job)

    def close(self) -> None:
        """Cancel every job. The pool would stop only those that have a task."""
        for job in self.running.values():
            self.cancel(job)

    def finish(self, job: Job) -> bool:
        """Take a job that has ended off the list. False if it had been dropped."""
        if self.running.get(job.key) is not job:
            return False
        del self.running[job.key]
        self.ended.append(job.key)
        return True

    def _end(self, job: Job) -> None:
        self._mailbox.tell(JobEnded(job))


async def _work(job: Job, work: Work) -> None:
    try:
        with raising_own_failures():
            job.result = await work()
    except* OwnFailure as failures:
        failure = first_cause(failures)
        assert isinstance(failure, OwnFailure)
        job.result = msg.Interrupted(job.key, str(failure), cause=failure.cause)


def _crashed(job: Job, crash: Crash) -> None:
    if not crash.is_final:
        return
    if isinstance(crash.error, Exited):
        job.result = msg.Interrupted(job.key, str(crash.error))
    else:
        problem = f"Creche crashed ({crash.error!r}). See daemon.log"
        job.result = msg.Interrupted(job.key, problem, is_crash=True)
