"""The live runs: starting their actors, rebuilding them after a crash, and reaching them."""

import contextlib
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

import trio

from creche.actors.kernel.mailbox import Closed, Mailbox
from creche.actors.kernel.supervision import Child, Crash, Pool, Restart
from creche.actors.run import workflow
from creche.actors.run.environments import Environments
from creche.actors.run.messages import RunMailbox, Wake
from creche.actors.run.published import Published
from creche.actors.run.staging import Staging
from creche.actors.store.actor import Fenced, Journal
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Message
from creche.protocol.journal import events as ev
from creche.protocol.process.context import Process
from creche.protocol.process.history import history_of
from creche.protocol.run import messages as msg
from creche.protocol.run import rules
from creche.protocol.run.family import Family
from creche.protocol.run.state import RunState
from creche.protocol.wire import Caller

T = TypeVar("T")

_RESTART = Restart(times=6, within_s=600)
_CRASHES_TO_PAUSE = 3


def new_run_id() -> str:
    return secrets.token_hex(rules.RUN_ID_LENGTH // 2)


@dataclass
class LiveRun:
    """What outlasts a crash of a run's actor."""

    id: str
    root_id: str
    first_life: Staging | None  # Later ones are read from the journal.
    function: Process | None = None  # Its process, if that is an embedding program's own.
    mailbox: RunMailbox = field(default_factory=Mailbox)
    pause: msg.PauseRun | None = None  # For the next life to begin with.
    life: trio.CancelScope = field(init=False)


class RunRegistry:
    """The parent of every run's actor. `serve` is one life of an actor."""

    def __init__(
        self,
        journal: Journal,
        published: Published,
        environments: Environments,
        clock: Callable[[], float],
        serve: Callable[[LiveRun, Staging], Awaitable[None]],
    ) -> None:
        self.pool = Pool()
        self._journal = journal
        self._published = published
        self._environments = environments
        self._staging = partial(Staging, journal, published, environments, clock)
        self._serve = serve
        self._live: dict[str, LiveRun] = {}
        self._sizes = Counter[str]()  # Of the live families, by root.
        environments.listeners.append(self._wake_family)

    async def start(
        self,
        events: list[ev.Event],
        reload: msg.Reload | None = None,
        function: Process | None = None,
        caller: Caller | None = None,
    ) -> str | None:
        """Start a run, and return once it is committed. For a fork, this gives what it has kept.

        A root run has a `caller`, and a child has none. A run that is refused is never stored.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        staging = self._staging(events)
        run = self._spawn(staging, function)
        if caller:
            self._environments.begin(staging.run, caller)
        try:
            return await (run.mailbox.ask(reload) if reload else run.mailbox.ask(Wake()))
        except CrecheError:
            if self._published.find(run.id):
                return None  # Its actor crashed, but after the commit, so it has started.
            run.life.cancel()
            self._live.pop(run.id, None)
            self._published.forget(run.id)
            raise

    async def recover(self, run_ids: Sequence[str]) -> None:
        """Bring back one family, given parents first. Raises CrecheError if it is unreadable."""
        stored = [await self._journal.state(run_id) for run_id in run_ids]
        stagings = [self._staging(run) for run in stored]
        for position, staging in enumerate(stagings):
            staging.decide(msg.Recovered())
            with contextlib.suppress(CrecheError):  # Its actor tries again, and reports it.
                await staging.commit()
                stored[position] = staging.run
        for run, staging in zip(stored, stagings, strict=True):
            self._published.publish(run)
            self._spawn(staging)
        head = stored[0]
        if not (head.start.ancestors or head.finished):
            self._environments.recover(head)

    def abandon(self, root_id: str) -> None:
        """Stop serving a family, and leave its journals as they are."""
        for run in [run for run in self._live.values() if run.root_id == root_id]:
            self._live.pop(run.id).life.cancel()
            self._published.forget(run.id)

    def forget(self, run_id: str) -> None:
        """Forget a run that has been deleted from the store."""
        self._published.forget(run_id)

    def wake(self, run_id: str, function: Process | None = None) -> None:
        """Have a run look for work. `function` is its process, from an embedding program."""
        if run := self._live.get(run_id):
            run.function = function or run.function
            run.mailbox.tell(Wake())

    def live_children(self, root_id: str) -> int:
        return self._sizes[root_id] - 1

    def has(self, run_id: str) -> bool:
        return run_id in self._live

    async def ask(self, run_id: str, message: Message[T]) -> T | None:
        """Send a message to a run's actor, and give its reply. None if the run has ended."""
        with contextlib.suppress(Closed):
            if run := self._live.get(run_id):
                return await run.mailbox.ask(message)
        if not (await self.family(run_id)).head.finished:
            raise CrecheError(f"No supervisor is serving run {run_id}. Ask again.", "moved")
        return None

    async def ask_family(self, family: Family, message: Message[None]) -> None:
        for run in family.runs:
            await self.ask(run.id, message)

    async def type_error(self, effect_id: str, value: object) -> str | None:
        """What the `output` type of a pending task finds wrong with an answer."""
        run_id = ev.run_of(effect_id)
        live = self._live.get(run_id)
        run = self._published.find(run_id)
        with contextlib.suppress(Closed):
            if live and run and (effect := run.pending.get(effect_id)):
                return await workflow.type_error(live.mailbox, effect, value)
        return None

    async def state(self, run_id: str) -> RunState:
        """A run's latest state, from the store if need be. Raises CrecheError if it has none."""
        if run := self._published.find(run_id):
            return run
        run = await self._journal.state(run_id)
        if run.finished:
            self._published.remember(run)
        return self._published.find(run_id) or run

    async def find(self, run_id: str) -> RunState | None:
        """As `state`, but None if there is no such run."""
        try:
            return await self.state(run_id)
        except CrecheError as error:
            if error.code != "not_found":
                raise
        return None

    async def family(self, run_id: str) -> Family:
        """A run and the unfinished runs below it."""
        head = await self.state(run_id)
        if self._published.find(run_id) or head.root_id in self._published.troubles:
            return self._published.family(head)
        runs = [head]  # Another supervisor has it, so it is read from the store.
        for run in runs:
            for child_id in run.pending.child_run_ids():
                if child := await self.find(child_id):
                    runs.append(child)
        return Family(tuple(runs))

    async def inputs_of_earlier(self, run: RunState) -> dict[str, Any]:
        """By id, those of the same process's runs in a workspace that came first, and go on."""
        # The order is that of publishing, so of two that start together the second sees the first.
        earlier = list(takewhile(lambda other: other.id != run.id, self._published.live.values()))
        inputs = {}
        for other in earlier:
            is_alike = other.process == run.process and other.start.workspace == run.start.workspace
            if is_alike and not other.ending:
                page = await self._journal.call(self._journal.store.page, other.id, 0)
                inputs[other.id] = history_of(page.events[:1]).start.inputs
        return inputs

    def _wake_family(self, root: RunState) -> None:
        self._published.announce(root.id)
        for run in Family.gather(root, self._published.find).runs:
            self.wake(run.id)

    def _spawn(self, staging: Staging, function: Process | None = None) -> LiveRun:
        run = LiveRun(staging.run.id, staging.run.root_id, staging, function)
        self._sizes[run.root_id] += 1
        child = Child(
            f"run {run.id}",
            serve=partial(self._life, run),
            restart=_RESTART,
            on_crash=partial(self._crashed, run),
            on_end=partial(self._end, run),
        )
        run.life = self.pool.start(child)
        self._live[run.id] = run
        return run

    async def _life(self, run: LiveRun) -> None:
        staging = run.first_life
        run.first_life = None
        try:
            with run.mailbox.serving():
                staging = staging or await self._rebuilt(run)
                await self._serve(run, staging)
        except Fenced:
            self.abandon(run.root_id)
        except CrecheError as error:
            if run.id in self._published.live:  # Otherwise it is a refusal to start.
                self._published.report(run.root_id, run.id, str(error))

    async def _rebuilt(self, run: LiveRun) -> Staging:
        read = partial(self._journal.state, run.id)
        staging = self._staging(await self._published.through_outages(run.root_id, read))
        staging.decide(msg.Recovered())
        if run.pause:
            staging.decide(run.pause)
        run.pause = None
        run.mailbox.tell(Wake())
        return staging

    def _crashed(self, run: LiveRun, crash: Crash) -> None:
        problem = f"Creche crashed {crash.number} times on this run ({crash.error!r})."
        if crash.is_final:
            remedy = "See daemon.log. `creche shutdown` gives it a fresh start."
            self._published.report(run.root_id, run.id, f"{problem} {remedy}")
        elif crash.number >= _CRASHES_TO_PAUSE:
            run.pause = msg.PauseRun(f"{problem} See daemon.log.")

    def _end(self, run: LiveRun) -> None:
        run.mailbox.close()
        self._sizes[run.root_id] -= 1
        if not self._sizes[run.root_id]:
            del self._sizes[run.root_id]
        if self._live.get(run.id) is run:
            del self._live[run.id]
            if not self._published.find(run.id):  # It was refused, and its caller may have gone.
                self._published.forget(run.id)
