"""The parent of the workers. Runs with the same bundle, workspace and environment share one."""

import itertools
from collections import Counter
from collections.abc import Hashable
from functools import partial
from pathlib import Path

from creche.actors.kernel.supervision import Pool
from creche.actors.settings import Settings
from creche.actors.system.contexts import ExecContext
from creche.actors.worker.actor import Worker
from creche.actors.worker.remote import RemoteExecution
from creche.protocol.journal.events import Source


class Workers:
    """Starts a worker for its first execution, and stops it when its last one closes.

    None is restarted: its runs ask for another, and replay.
    """

    def __init__(self, settings: Settings, environments: Path) -> None:
        self.pool = Pool()
        self._settings = settings
        self._environments = environments
        self._shared: dict[Hashable, Worker] = {}
        # A key holds a whole environment, so it is kept once for a worker, and not for each run.
        self._keys: dict[Worker, Hashable] = {}
        self._open_executions = Counter[Worker]()
        self._numbers = itertools.count(1)

    def open(self, source: Source, context: ExecContext, alone: bool) -> RemoteExecution:
        """A new execution. With `alone`, it has a worker that no other will share."""
        key = context.cwd, source.digest, frozenset(context.env.items())
        worker = None if alone else self._shared.get(key)
        if worker is None or worker.lost:
            worker = Worker(source, context)
            if not alone:
                self._shared[key] = worker
                self._keys[worker] = key
            on_end = partial(self._stop_sharing, worker)
            self.pool.start(worker.as_child(self._settings, self._environments, on_end))
        self._open_executions[worker] += 1
        number = next(self._numbers)
        return RemoteExecution(worker, number, source, partial(self._close, worker, number))

    def _close(self, worker: Worker, execution: int) -> None:
        self._open_executions[worker] -= 1
        if self._open_executions[worker]:
            worker.close(execution)
        else:
            del self._open_executions[worker]
            self._stop_sharing(worker)
            worker.stop()

    def _stop_sharing(self, worker: Worker) -> None:
        key = self._keys.pop(worker, None)
        if self._shared.get(key) is worker:
            del self._shared[key]
