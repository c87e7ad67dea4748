"""What a process can do: the `ctx` that it is given."""

import inspect
import random
import sys
import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from creche.protocol import effects as fx
from creche.protocol.driver import Driver, Fork, Log, Wait, discard
from creche.protocol.errors import (
    Rejected,
    SubprocessDisabled,
    TaskCancelled,
    TaskFailed,
    exception_for,
    message_of,
    raised_by,
)
from creche.protocol.events import (
    CleanupRegistered,
    EffectCancelled,
    EffectFailed,
    EffectResolved,
    RunStarted,
)
from creche.protocol.limits import MAX_CHILD_DEPTH
from creche.protocol.parties import Discovery, Host
from creche.protocol.requests import (
    checked,
    name_of,
    refusal_of_inputs,
    shell_request,
    step_request,
    task_request,
)
from creche.protocol.steps import Step
from creche.protocol.tasks import Agent, Answer, Shell, ShellResult, TaskResult
from creche.protocol.values import shorten, typed

T = TypeVar("T")
Process = Callable[..., Awaitable[Any]]
# Gives a child process's name, and a digest of its code.
Namer = Callable[[Process | str], tuple[str, str]]


class Context:
    """Each `await` on it is journaled, and gives the same result on every replay."""

    def __init__(self, driver: Driver, start: RunStarted, name_child: Namer) -> None:
        self.random = random.Random(start.seed)
        self._driver = driver
        self._start = start
        self._name_child = name_child
        self._cleanups: list[Callable[[], Any] | Shell] = []
        self._logged = 0

    @property
    def host(self) -> Host | None:
        """The host that the run started in."""
        return self._start.host

    @overload
    async def task(self, task: Shell, *, detailed: Literal[False] = False) -> ShellResult: ...
    @overload
    async def task(self, task: Agent, *, detailed: Literal[False] = False) -> Any: ...
    @overload
    async def task(self, task: Agent | Shell, *, detailed: Literal[True]) -> TaskResult[Any]: ...
    async def task(self, task: Agent | Shell, *, detailed: bool = False) -> Any:
        """Have an agent or a shell do something, and return its answer."""
        request = task_request(task)
        if isinstance(request, fx.AgentRequest):
            self._refuse_what_a_host_ignores(request)
        kind = ShellResult if isinstance(task, Shell) else task.output
        done = await self._effect(request, partial(read_as, kind=kind))
        value = _result_of(done, kind)
        if not detailed:
            return value
        return TaskResult(
            value, done.adapter, done.model, done.cost, done.seconds, done.denied, done.left_running
        )

    async def breakpoint(
        self,
        question: str,
        options: Sequence[str] | None = None,
        by: Literal["host", "person"] = "host",
        required: bool = True,
        queue: str | None = None,
    ) -> Answer:
        """Ask a person. With `by="person"`, no model can answer for them."""
        fields = {"question": question, "options": options or [], "by": by, "queue": queue}
        done = await self._effect(checked(fx.BreakpointRequest, "ctx.breakpoint", **fields))
        answer: Answer = typed(done.value, Answer)
        if required and not answer.approved:
            raise raised_by(done.effect_id, Rejected(answer.feedback or ""))
        return answer

    async def step(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Call a function that may do I/O, at least once, and journal its result.

        It gets copies of its arguments, so it must return whatever the process is to see.
        """
        request = step_request(function, arguments, keywords)
        done = await self._effect(request, Step(function, arguments, keywords))
        return _result_of(done, returned_by(function))

    async def parallel(self, *awaitables: Awaitable[T], limit: int | None = None) -> list[T]:
        """The results, in order. If one fails the rest are cancelled, and then it is raised."""
        if limit is not None and not (isinstance(limit, int) and limit > 0):
            discard(awaitables)
            raise ValueError(f"ctx.parallel's limit must be a positive integer, not {limit!r}")
        results: list[T] = await self._fork(Fork(awaitables, limit))
        return results

    async def race(self, *awaitables: Awaitable[T]) -> T:
        """The first result or failure, once the rest have been cancelled."""
        if not awaitables:
            raise ValueError("ctx.race needs something to wait for")
        result: T = await self._fork(Fork(awaitables, race=True))
        return result

    async def subprocess(self, process: Process | str, inputs: Any = None) -> Any:
        """Run a function, or `"file.py:name"`, as a child run, and return its output."""
        if self._start.subprocess_support == "disabled":
            raise SubprocessDisabled(
                "this run was started outside any session, so child runs are disabled. "
                "Use `creche run`, or start it from a host or with `--session`"
            )
        if len(self._start.ancestors) >= MAX_CHILD_DEPTH:
            raise TaskFailed(f"child runs nest at most {MAX_CHILD_DEPTH} deep; use a loop")
        name, code = self._name_child(process)
        fields = {"process": name, "inputs": inputs, "code": code}
        function = None if isinstance(process, str) else process
        request = checked(fx.SubprocessRequest, "ctx.subprocess", **fields)
        done = await self._effect(request, function, refusal_of_inputs(inputs))
        return _result_of(done, returned_by(function))

    async def worktree(self) -> "Worktree":
        """A git worktree that starts from the workspace as it is, and goes at cleanup."""
        done = await self._effect(fx.WorktreeRequest("create"))
        return Worktree(self, done.effect_id, Path(done.value))

    async def service(self, program: Shell, ready: Shell | None = None) -> "Service":
        """Start a program that lives as long as the run, and return once `ready` passes."""
        check = None if ready is None else shell_request(ready)
        request = fx.ServiceRequest(shell_request(program), check)
        return Service(self, (await self._effect(request)).effect_id)

    def on_cleanup(self, cleanup: Callable[[], Any] | Shell) -> None:
        """Run this when the run completes, fails or is cancelled: last in, first out."""
        self._require_driver()
        slot = len(self._cleanups)
        if isinstance(cleanup, Shell):
            shell = shell_request(cleanup)
            self._driver.emit(CleanupRegistered(fx.title_of(shell), slot, shell))
        elif callable(cleanup):
            self._driver.emit(CleanupRegistered(name_of(cleanup), slot))
        else:
            discard([cleanup])
            raise TypeError("ctx.on_cleanup takes Shell(...), or a function with no arguments")
        self._cleanups.append(cleanup)

    async def sleep(self, seconds: float) -> None:
        """Wait. The timer outlives a restart."""
        await self._effect(checked(fx.SleepRequest, "ctx.sleep", seconds=seconds))

    async def now(self) -> datetime:
        return datetime.fromtimestamp((await self._effect(fx.QueryRequest("now"))).value, UTC)

    async def agents(self) -> Discovery:
        """The agents that tasks can be sent to."""
        found: Discovery = typed((await self._effect(fx.QueryRequest("agents"))).value, Discovery)
        return found

    def log(self, text: object) -> None:
        """Put a line in the journal."""
        self._require_driver()
        self._driver.emit(Log(self._logged, shorten(str(text), 10_000)))
        self._logged += 1

    async def _effect(
        self,
        request: fx.Request,
        call: Callable[..., Any] | None = None,
        refusal: Exception | None = None,
    ) -> EffectResolved:
        self._require_driver()
        outcome = await Wait(request, call, refusal)
        if isinstance(outcome, EffectFailed):
            raise raised_by(outcome.effect_id, exception_for(outcome.error))
        if isinstance(outcome, EffectCancelled):
            raise raised_by(outcome.effect_id, TaskCancelled(outcome.reason))
        return outcome

    async def _fork(self, fork: Fork) -> Any:
        self._require_driver()
        for branch in fork.branches:
            if not inspect.isawaitable(branch):
                discard(fork.branches)
                raise TypeError(
                    f"ctx.parallel and ctx.race take awaitables such as ctx.task(...), "
                    f"not {type(branch).__name__}; unpack a list with *"
                )
        return await fork

    def _require_driver(self) -> None:
        if not self._driver.stepping:
            raise RuntimeError(
                "`ctx` works only in the process itself, not in a step or a cleanup. "
                "To run a command at the end, use ctx.on_cleanup(Shell(...))"
            )

    def _refuse_what_a_host_ignores(self, request: fx.AgentRequest) -> None:
        if request.queue and (request.thread or request.fallback):
            raise ValueError("any member may take a queued task, so drop `thread` and `fallback`")
        hosted = fx.route_of(request, self._start.subprocess_support) == "host"
        if (hosted or "host" in request.fallback) and (options := fx.beyond_a_host(request)):
            raise ValueError(
                f"a host cannot be made to honour `{'`, `'.join(options)}`. Drop that, "
                'or send the task out with external=True and no fallback to "host"'
            )


class Worktree:
    """A private copy of the project. Give `path` to a task as its `cwd`."""

    def __init__(self, ctx: Context, effect_id: str, path: Path) -> None:
        self.path = path
        self._ctx = ctx
        self._id = effect_id

    async def patch(self) -> str:
        """What has changed here since it was made, as a git patch."""
        return str((await self._ctx._effect(fx.WorktreeRequest("patch", self._id))).value)

    async def apply(self) -> None:
        """Make those changes in the workspace: all of them, or none and raise TaskFailed."""
        await self._ctx._effect(fx.WorktreeRequest("apply", self._id))


class Service:
    """A long-lived program of the run."""

    def __init__(self, ctx: Context, effect_id: str) -> None:
        self._ctx = ctx
        self._id = effect_id

    async def stop(self) -> None:
        await self._ctx._effect(fx.StopRequest(self._id))


def _result_of(done: EffectResolved, kind: Any) -> Any:
    try:
        return read_as(done.value, kind)
    except TaskFailed as error:
        raised_by(done.effect_id, error)
        raise


def read_as(value: Any, kind: Any) -> Any:
    try:
        return typed(value, Any if kind is None or isinstance(kind, Mapping) else kind)
    except (ValueError, TypeError) as error:
        message = f"the result does not fit its type: {message_of(error)}"
        raise TaskFailed(message, "bad_answer") from None


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """From Python 3.14, reading an annotation raises NameError if its type was never imported."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def returned_by(function: Callable[..., Any] | None) -> Any:
    try:
        annotations = getattr(function, "__annotations__", {})
    except NameError:
        annotations = {"return": function and signature_of(function).return_annotation}
    if annotations.get("return", inspect.Signature.empty) is inspect.Signature.empty:
        return None
    if isinstance(annotations["return"], type):  # Nothing to evaluate, which would be slow.
        return annotations["return"]
    try:
        return typing.get_type_hints(function).get("return")
    except Exception:  # An annotation that cannot be evaluated says nothing.
        return None
