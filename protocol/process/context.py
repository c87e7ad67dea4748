"""What a process can do: the `ctx` that it is given."""

import inspect
import random
import sys
import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from os import PathLike
from typing import Any, Literal, TypeVar, overload

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from creche.protocol.base.errors import (
    Rejected,
    SubprocessDisabled,
    TaskCancelled,
    TaskFailed,
    message_of,
    raised_by,
)
from creche.protocol.base.limits import MAX_CHILD_DEPTH, MAX_LIVE_CHILDREN, TOO_MANY_CHILDREN
from creche.protocol.base.text import shorten
from creche.protocol.base.values import typed
from creche.protocol.journal import effects as fx
from creche.protocol.journal.changes import Changes, Snapshot
from creche.protocol.journal.events import (
    CleanupRegistered,
    EffectCancelled,
    EffectFailed,
    EffectResolved,
    RunStarted,
)
from creche.protocol.journal.failure import exception_for
from creche.protocol.journal.parties import Discovery, Host
from creche.protocol.journal.tasks import Agent, Answer, CheckResult, Shell, ShellResult, TaskResult
from creche.protocol.process.driver import (
    AwaitBranches,
    AwaitEffect,
    Cancelled,
    Driver,
    WriteLog,
    branches_around,
    discard,
)
from creche.protocol.process.handles import Checkpoint, Worktree, snapshot_of
from creche.protocol.process.requests import (
    checked,
    name_of,
    output_schema,
    refusal_of_inputs,
    shell_request,
    step_request,
    task_request,
)
from creche.protocol.process.steps import Step

T = TypeVar("T")
Process = Callable[..., Awaitable[Any]]
Command = str | Sequence[str | PathLike[str]]
Folder = str | PathLike[str] | None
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
        self._children = 0  # The child runs that it awaits.
        self._logged = 0
        self._slots: set[tuple[str, str]] = set()  # Those asked for, each with its branch.

    @property
    def host(self) -> Host | None:
        """The host that the run started in."""
        return self._start.host

    @property
    def run_id(self) -> str:
        """A fork has another, so it does again whatever was asked for with this."""
        return self._start.run_id

    @overload
    async def task(self, task: Shell, *, detailed: Literal[False] = False) -> ShellResult: ...
    @overload
    async def task(self, task: Agent[T], *, detailed: Literal[False] = False) -> T: ...
    @overload
    async def task(self, task: Shell, *, detailed: Literal[True]) -> TaskResult[ShellResult]: ...
    @overload
    async def task(self, task: Agent[T], *, detailed: Literal[True]) -> TaskResult[T]: ...
    async def task(self, task: Agent[Any] | Shell, *, detailed: bool = False) -> Any:
        """Have an agent or a shell do something, and return its answer."""
        request = task_request(task)
        if isinstance(request, fx.AgentRequest):
            self._refuse_what_a_host_ignores(request)
        kind = ShellResult if isinstance(task, Shell) else task.output
        done = await self._effect(request, partial(read_as, kind=kind))
        value = _result_of(done, kind)
        if not detailed:
            return value
        story = (done.adapter, done.model, done.cost, done.seconds, done.denied, done.left_running)
        return TaskResult(value, *story, done.told)

    async def breakpoint(
        self,
        question: str,
        options: Sequence[str] | None = None,
        by: Literal["host", "person"] = "host",
        required: bool | Literal["feedback"] = True,
        queue: str | None = None,
        changes: Changes | None = None,
    ) -> Answer:
        """Ask a person, showing them any `changes`. With `by="person"`, no model can answer.

        A rejection raises Rejected if it is `required`: with "feedback", only one that has none.
        """
        fields: dict[str, object] = {
            "question": question,
            "options": options or [],
            "by": by,
            "queue": queue,
        }
        fields["required"] = required if required == "feedback" else bool(required)
        carried = replace(changes, diff="", omitted=()) if isinstance(changes, Changes) else changes
        request = checked(fx.BreakpointRequest, "ctx.breakpoint", **fields, changes=carried)
        done = await self._effect(request)
        answer: Answer = typed(done.value, Answer)
        if required and not (answer.approved or (required == "feedback" and answer.feedback)):
            raise raised_by(done.effect_id, Rejected(answer.feedback or ""))
        return answer

    @overload
    async def ask(
        self, question: str, output: None = None, by: Literal["host", "person"] = "person"
    ) -> str: ...
    @overload
    async def ask(
        self, question: str, output: type[T], by: Literal["host", "person"] = "person"
    ) -> T: ...
    @overload
    async def ask(
        self, question: str, output: Any, by: Literal["host", "person"] = "person"
    ) -> Any: ...
    async def ask(
        self, question: str, output: Any = None, by: Literal["host", "person"] = "person"
    ) -> Any:
        """Ask for text, or for a value of `output`. A script can answer with `creche answer`."""
        fields = {"question": question, "schema": output_schema(output, "ctx.ask"), "by": by}
        request = checked(fx.QuestionRequest, "ctx.ask", **fields)
        return _result_of(await self._effect(request, partial(read_as, kind=output)), output)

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
        results: list[T] = await self._fork(AwaitBranches(awaitables, limit))
        return results

    async def race(self, *awaitables: Awaitable[T]) -> T:
        """The first result or failure, once the rest have been cancelled."""
        if not awaitables:
            raise ValueError("ctx.race needs something to wait for")
        result: T = await self._fork(AwaitBranches(awaitables, race=True))
        return result

    def slot(self, name: str, limit: int = 1) -> "Slot":
        """For `async with`: at most `limit` branches work in blocks of this name at once.

        One that waits for a person or a usage limit does not count meanwhile.
        """
        if not (isinstance(limit, int) and limit > 0):
            raise ValueError(f"ctx.slot's limit must be a positive integer, not {limit!r}")
        return Slot(self, checked(fx.SlotRequest, "ctx.slot", name=name, limit=limit))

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
        # The supervisor counts the whole family too, but only once these would have begun.
        crowded = TaskFailed(TOO_MANY_CHILDREN) if self._children >= MAX_LIVE_CHILDREN else None
        self._children += 1
        try:
            done = await self._effect(request, function, refusal_of_inputs(inputs) or crowded)
        finally:
            self._children -= 1
        return _result_of(done, returned_by(function))

    async def checkpoint(self, cwd: Folder = None, at: str | None = None) -> Checkpoint | None:
        """Record the files as they are, or as in the commit `at`. It gives None outside git.

        As in git, "A...B" names the merge base of two commits.
        """
        done = await self._effect(checked(fx.CheckpointRequest, "ctx.checkpoint", cwd=cwd, at=at))
        return None if done.value is None else Checkpoint(self._effect, typed(done.value, Snapshot))

    async def check(
        self,
        command: Command,
        since: Checkpoint | None = None,
        protect: Sequence[str] | None = None,
        cwd: Folder = None,
        env: Mapping[str, str] | None = None,
        timeout: float | UnsetType | None = UNSET,
        *,
        title: str | None = None,
    ) -> CheckResult:
        """Run a command, which must also pass with the protected paths as they were at `since`."""
        shell = Shell(command, title=title, external=True, timeout=timeout, cwd=cwd, env=env or {})
        guard = checked(fx.Guard, "ctx.check", since=snapshot_of(since, "since"), protect=protect)
        done = await self._effect(replace(shell_request(shell), guard=guard))
        result: CheckResult = typed(done.value, CheckResult)
        return result

    async def worktree(
        self,
        base: str | None = None,
        branch: str | None = None,
        setup: Command | None = None,
        copy: Sequence[str] = (),
        backup: str | None = None,
    ) -> Worktree:
        """A git worktree, which goes at cleanup. It starts from `base`, or the workspace as it is.

        `branch` is a new branch for it, `copy` has patterns of ignored files that it needs, and
        `setup` is a command that must pass in it first. `backup` is a new branch that keeps
        whatever work has not landed.
        """
        command = None if setup is None else shell_request(Shell(setup))
        fields = {"base": base, "branch": branch, "setup": command, "copy": copy, "backup": backup}
        request = checked(fx.WorktreeRequest, "ctx.worktree", action="create", **fields)
        return Worktree(self._effect, await self._effect(request))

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

    def log(self, text: object, *, retry: bool = False) -> None:
        """Put a line in the journal. `retry` is as for `warn`."""
        self._log(text, is_warning=False, retry=retry)

    def warn(self, text: object, *, retry: bool = False) -> None:
        """Say that something is less than a clean success. Every view of the run shows it.

        With `retry`, a fork of the run does the present branch of `parallel` again, or outside
        any, the whole process.
        """
        self._log(text, is_warning=True, retry=retry)

    def _log(self, text: object, is_warning: bool, retry: bool) -> None:
        self._require_driver()
        branch = self._driver.branch if retry else None
        self._driver.emit(WriteLog(self._logged, shorten(str(text), 10_000), is_warning, branch))
        self._logged += 1

    async def _effect(
        self,
        request: fx.Request,
        call: Callable[..., Any] | None = None,
        refusal: Exception | None = None,
    ) -> EffectResolved:
        self._require_driver()
        outcome = await AwaitEffect(request, call, refusal)
        if isinstance(outcome, EffectFailed):
            raise raised_by(outcome.effect_id, exception_for(outcome.error))
        if isinstance(outcome, EffectCancelled):
            raise raised_by(outcome.effect_id, TaskCancelled(outcome.reason))
        return outcome

    async def _fork(self, fork: AwaitBranches) -> Any:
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
        if request.queue and request.may_ask:
            raise ValueError("a queued task cannot ask the person, so drop `may_ask`")
        hosted = fx.route_of(request, self._start.subprocess_support) == "host"
        if (hosted or "host" in request.fallback) and (options := fx.beyond_a_host(request)):
            other = "send the task out with external=True" if hosted else 'the fallback to "host"'
            raise ValueError(
                f"a host cannot be made to honour `{'`, `'.join(options)}`. Drop that, or {other}"
            )


class Slot:
    """A turn among the branches of a run."""

    def __init__(self, ctx: Context, request: fx.SlotRequest) -> None:
        self._ctx = ctx
        self._request = request

    async def __aenter__(self) -> None:
        name, branch = self._request.name, self._ctx._driver.branch
        if any((name, around) in self._ctx._slots for around in branches_around(branch)):
            raise RuntimeError(f"the slot `{name}` is asked for inside its own block")
        self._ctx._slots.add((name, branch))
        try:
            await self._ctx._effect(self._request)
        except (Exception, Cancelled):  # It may have been granted in the same moment.
            await self.__aexit__(None)
            raise

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or issubclass(kind, Exception | Cancelled):
            self._ctx._slots.discard((self._request.name, self._ctx._driver.branch))
            await self._ctx._effect(replace(self._request, limit=0))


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
