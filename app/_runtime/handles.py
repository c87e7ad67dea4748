"""What a program holds of a supervisor and its runs, embedded or not."""

import os
from collections.abc import AsyncIterator, Mapping
from typing import Any, Protocol, TypeVar

import msgspec

from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, RunFailed
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Budget
from creche.protocol.journal.tasks import Answer
from creche.protocol.present.views import RunView
from creche.protocol.process.context import Process
from creche.protocol.process.requests import validated
from creche.protocol.process.signatures import read_as, returned_by

T = TypeVar("T")
_FOR_EVER_S = 2**30  # JSON has no infinity.


class Channel(Protocol):
    """The way to a supervisor, in this program or over a connection."""

    async def ask(self, request: wire.OneShot, function: Process | None = None) -> Any: ...

    async def page(self, run_id: str, after: int) -> list[ev.Event]:
        """The next events, as soon as there are any. It is empty once the run has ended."""


class Supervisor:
    """What `open_supervisor` and `connect` give. Its methods raise CrecheError when refused."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def start(
        self,
        process: Process | str | os.PathLike[str],
        inputs: Any = None,
        *,
        adapter: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
    ) -> "RunHandle":
        """Start a run with no host. Its folder and environment are this program's by default."""
        function = process if callable(process) else None
        request = wire.Start(
            "" if callable(process) else os.fspath(process),
            inputs,
            hostless=True,
            adapter=None if adapter is None else str(adapter),
            budget=_validated(Budget, usd=budget_usd, tokens=budget_tokens),
            caller=_caller(env, workspace),
        )
        view = await self._channel.ask(request, function)
        return RunHandle(self._channel, view.run_id, function, env)

    async def run(
        self, process: Process | str | os.PathLike[str], inputs: Any = None, **options: Any
    ) -> Any:
        """`start`, and then the run's `result`."""
        handle = await self.start(process, inputs, **options)
        return await handle.result()

    async def resume(
        self, run_id: str, process: Process | None = None, *, env: Mapping[str, str] | None = None
    ) -> "RunHandle":
        """Go on after a pause or a restart. A run of a function needs that function again."""
        view = await self._channel.ask(wire.Resume(run_id, caller=_caller(env)), process)
        return RunHandle(self._channel, view.run_id, process, env)

    async def get(self, run_id: str) -> "RunHandle":
        """The handle of a run that exists. It leaves the run as it is."""
        view = await self._channel.ask(wire.Show(run_id))
        return RunHandle(self._channel, view.run_id, function=None, env=None)


class RunHandle:
    """One run of a supervisor. Its methods raise CrecheError when refused."""

    def __init__(
        self, channel: Channel, run_id: str, function: Process | None, env: Mapping[str, str] | None
    ) -> None:
        self.run_id = run_id
        self._channel = channel
        self._function = function
        self._env = env

    async def result(self) -> Any:
        """The output. Raises RunFailed if the run fails, is cancelled or pauses."""
        view = await self._view(wire.Wait(self.run_id))
        if view.status == "waiting":  # For its environment, after a restart.
            view = await self._view(wire.Wait(self.run_id, caller=_caller(self._env)))
        if view.status == "completed":
            return read_as(view.output, returned_by(self._function))
        problem = view.error or " ".join(view.waiting_for)
        raise RunFailed(f"Run {self.run_id} is {view.status}: {problem}", self.run_id, view.status)

    async def view(self) -> RunView:
        return await self._view(wire.Show(self.run_id))

    async def next(self) -> RunView:
        """The view, once the run needs an answer, or can do no more for now."""
        return await self._view(wire.Next(self.run_id, wait_s=_FOR_EVER_S))

    async def approve(
        self, effect_id: str, option: str | None = None, feedback: str | None = None
    ) -> RunView:
        return await self.post(effect_id, Answer(approved=True, option=option, feedback=feedback))

    async def reject(self, effect_id: str, feedback: str | None = None) -> RunView:
        return await self.post(effect_id, Answer(approved=False, feedback=feedback))

    async def answer(self, effect_id: str, value: Any) -> RunView:
        """Answer a question from `ctx.ask`, or from an agent."""
        return await self._view(wire.AnswerQuestion(effect_id, value, caller=_caller(self._env)))

    async def tell(self, effect_id: str, text: str) -> RunView:
        """Send a message to the agent that has a task."""
        return await self._view(wire.Tell(effect_id, text, caller=_caller(self._env)))

    async def post(self, effect_id: str, value: Any) -> RunView:
        return await self._view(wire.Post(effect_id, value))

    async def pause(self) -> RunView:
        return await self._view(wire.Pause(self.run_id))

    async def cancel(self, reason: str = "") -> RunView:
        """Cancel the run. It returns once the run's cleanups have run."""
        return await self._view(wire.Cancel(self.run_id, str(reason), caller=_caller(self._env)))

    async def events(self, after: int = 0) -> AsyncIterator[dict[str, Any]]:
        """The journal as `creche events --json` gives it, followed to the run's end."""
        while page := await self._channel.page(self.run_id, after):
            after = page[-1].seq
            for event in page:
                yield msgspec.json.decode(msgspec.json.encode(event))

    async def _view(self, request: wire.OneShot) -> RunView:
        view: RunView = await self._channel.ask(request)
        return view


def _validated(kind: type[T], **fields: Any) -> T:
    try:
        return validated(kind, "The call", **fields)
    except ValueError as error:
        raise CrecheError(f"{error}.") from None


def _caller(
    env: Mapping[str, str] | None, workspace: str | os.PathLike[str] | None = None
) -> wire.Caller:
    own = os.environ.copy() if env is None else _validated(wire.Caller, env=dict(env)).env
    return wire.Caller(workspace=os.path.abspath(workspace or "."), env=own)
