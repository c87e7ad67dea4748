"""What a process can do: the `ctx` that it is given."""

import contextlib
import inspect
import random
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from os import PathLike
from typing import Any, Literal, TypeVar, overload

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from creche.protocol.base.errors import (
    Rejected,
    SubprocessDisabled,
    TaskCancelled,
    TaskFailed,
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
from creche.protocol.journal.verdicts import Verdict
from creche.protocol.process.driver import (
    AwaitBranches,
    AwaitEffect,
    Cancelled,
    Driver,
    MarkPreflight,
    WriteLog,
    WriteVerdict,
    branches_around,
    discard,
)
from creche.protocol.process.handles import Checkpoint, Worktree, snapshot_of
from creche.protocol.process.requests import (
    name_of,
    output_schema,
    refusal_of_inputs,
    shell_request,
    step_request,
    task_request,
    validated,
)
from creche.protocol.process.signatures import read_as, returned_by
from creche.protocol.process.steps import Step

T = TypeVar("T")
Process = Callable[..., Awaitable[Any]]
CommandLine = str | Sequence[str | PathLike[str]]
Folder = str | PathLike[str] | None
# Gives a child process's name, and a digest of its code.
Namer = Callable[[Process | str], tuple[str, str]]


class Context:
    """A process's `ctx`. Each `await` on it is journaled, and gives the same on every replay."""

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
        """The run's id. A fork has another, so it does again whatever was asked for with this."""
        return self._start.run_id

    @property
    def last_effect_id(self) -> str | None:
        """The id of the effect that this branch awaited last. A fork has other ids."""
        return self._driver.last_effect_id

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
        return TaskResult(
            value,
            adapter=done.adapter,
            model=done.model,
            cost=done.cost,
            seconds=done.seconds,
            denied=done.denied,
            left_running=done.left_running,
            told=done.told,
        )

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
        if isinstance(changes, Changes):
            changes = replace(changes, diff="", omitted=())  # Its patch has the diff whole.
        request = validated(
            fx.BreakpointRequest,
            "ctx.breakpoint",
            question=question,
            options=options or [],
            by=by,
            queue=queue,
            changes=changes,
            required=required if required == "feedback" else bool(required),
        )
        done = await self._effect(request)
        answer: Answer = typed(done.value, Answer)
        may_go_on = answer.approved or (required == "feedback" and answer.feedback)
        if required and not may_go_on:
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
        schema = output_schema(output, "ctx.ask")
        request = validated(fx.QuestionRequest, "ctx.ask", question=question, schema=schema, by=by)
        done = await self._effect(request, partial(read_as, kind=output))
        return _result_of(done, output)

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
        results: list[T] = await self._branches(AwaitBranches(awaitables, limit))
        return results

    async def race(self, *awaitables: Awaitable[T]) -> T:
        """The first result or failure, once the rest have been cancelled."""
        if not awaitables:
            raise ValueError("ctx.race needs something to wait for")
        result: T = await self._branches(AwaitBranches(awaitables, race=True))
        return result

    def slot(self, name: str, limit: int = 1) -> "Slot":
        """For `async with`: at most `limit` branches work in blocks of this name at once.

        One that waits for a person or a usage limit does not count meanwhile.
        """
        if not (isinstance(limit, int) and limit > 0):
            raise ValueError(f"ctx.slot's limit must be a positive integer, not {limit!r}")
        return Slot(self, validated(fx.SlotRequest, "ctx.slot", name=name, limit=limit))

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
        function = None if isinstance(process, str) else process
        request = validated(
            fx.SubprocessRequest, "ctx.subprocess", process=name, inputs=inputs, code=code
        )
        # The supervisor counts the whole family too, but only once these would have begun.
        crowded = TaskFailed(TOO_MANY_CHILDREN) if self._children >= MAX_LIVE_CHILDREN else None
        self._children += 1
        try:
            done = await self._effect(request, function, refusal_of_inputs(inputs) or crowded)
        finally:
            self._children -= 1
        return _result_of(done, returned_by(function))

    async def checkpoint(
        self, cwd: Folder = None, at: str | None = None, *, title: str | None = None
    ) -> Checkpoint | None:
        """Record the files as they are, or as in the commit `at`. It gives None outside git.

        As in git, "A...B" names the merge base of two commits. A `title` tells it from other
        branches' checkpoints of the same folder, which a fork could otherwise give it.
        """
        request = validated(fx.CheckpointRequest, "ctx.checkpoint", cwd=cwd, at=at, title=title)
        done = await self._effect(request)
        if done.value is None:
            return None
        return Checkpoint(self._effect, typed(done.value, Snapshot))

    async def check(
        self,
        command: CommandLine,
        since: Checkpoint | None = None,
        protect: Sequence[str] | None = None,
        cwd: Folder = None,
        env: Mapping[str, str] | None = None,
        timeout: float | UnsetType | None = UNSET,
        *,
        title: str | None = None,
        junit: str | Sequence[str] | None = None,
        retry: bool = True,
        reuse: bool = False,
        prove: bool = False,
        allow_failing: bool = False,
        dry_run: bool = False,
    ) -> CheckResult:
        """Run a command, which must also pass with the protected paths as they were at `since`.

        - `junit` has patterns of the XML reports that it writes, for a runner that Creche lacks.
        - `retry` has a failure tried once more, to find flaky tests.
        - `reuse` takes a pass that the same files have already had in this run.
        - `prove` runs the new tests on the old code too, for `tests.proof`.
        - `allow_failing` lets the tests fail that did so at `since`.
        - `dry_run` runs it once, unguarded, in a copy. `mended` then has the files that it changed.
        """
        shell = Shell(command, title=title, external=True, timeout=timeout, cwd=cwd, env=env or {})
        guard = validated(
            fx.Guard,
            "ctx.check",
            since=snapshot_of(since, "since"),
            protect=protect,
            junit=[junit] if isinstance(junit, str) else junit or [],
            retry=retry,
            reuse=reuse,
            prove=prove,
            allow_failing=allow_failing,
            dry_run=dry_run,
        )
        done = await self._effect(replace(shell_request(shell, "ctx.check"), guard=guard))
        result: CheckResult = typed(done.value, CheckResult)
        return result

    async def worktree(
        self,
        base: str | None = None,
        *,
        branch: str | None = None,
        backup: str | None = None,
        copy: Sequence[str] = (),
        setup: CommandLine | None = None,
        lock: CommandLine | None = None,
    ) -> Worktree:
        """A git worktree, which goes at cleanup. It starts from `base`, or the workspace as it is.

        `branch` is a new branch for it, and `backup` one that keeps whatever work has not landed.
        `copy` has patterns of ignored files that it needs, and `setup` is a command that must pass
        in it first. `lock` makes its lock files again, at an `update` after a manifest has changed.
        """
        request = validated(
            fx.WorktreeRequest,
            "ctx.worktree",
            action="create",
            base=base,
            branch=branch,
            backup=backup,
            copy=copy,
            setup=shell_request(Shell(setup)) if setup else None,
            lock=shell_request(Shell(lock)) if lock else None,
        )
        return Worktree(self._effect, request, await self._effect(request))

    async def service(self, program: Shell, ready: Shell | None = None) -> "Service":
        """Start a program that lives as long as the run, and return once `ready` passes."""
        probe = None if ready is None else shell_request(ready)
        done = await self._effect(fx.ServiceRequest(shell_request(program), probe))
        return Service(self, done.effect_id)

    def on_cleanup(self, cleanup: Callable[[], Any] | Shell) -> None:
        """Run this when the run completes, fails or is cancelled: last in, first out."""
        self._require_driver()
        position = len(self._cleanups)
        if isinstance(cleanup, Shell):
            shell = shell_request(cleanup)
            self._driver.emit(CleanupRegistered(fx.title_of(shell), position, shell))
        elif callable(cleanup):
            self._driver.emit(CleanupRegistered(name_of(cleanup), position))
        else:
            discard([cleanup])
            raise TypeError("ctx.on_cleanup takes Shell(...), or a function with no arguments")
        self._cleanups.append(cleanup)

    async def sleep(self, seconds: float) -> None:
        """Wait. The timer outlives a restart."""
        await self._effect(validated(fx.SleepRequest, "ctx.sleep", seconds=seconds))

    async def watch(self, path: str | PathLike[str], since: str | None = None) -> str:
        """A stamp of a file, or of the files in a folder. With `since`, wait until it is another.

        Beside other waits it is no work, so a run that also waits for a person still says so.
        """
        request = validated(fx.WatchRequest, "ctx.watch", path=path, since=since)
        done = await self._effect(request)
        return str(done.value)

    async def now(self) -> datetime:
        """The time, in UTC."""
        done = await self._effect(fx.QueryRequest("now"))
        return datetime.fromtimestamp(done.value, UTC)

    async def agents(self) -> Discovery:
        """The agents that tasks can be sent to."""
        done = await self._effect(fx.QueryRequest("agents"))
        found: Discovery = typed(done.value, Discovery)
        return found

    async def require_agents(self, *tasks: Agent[Any]) -> None:
        """Raises TaskFailed if no agent is installed and logged in for one of these tasks.

        It calls no model. A task for the host or for a queue needs no agent here.
        """
        support = self._start.subprocess_support
        sent_out = [
            request
            for request in map(task_request, tasks)
            if isinstance(request, fx.AgentRequest) and fx.route_of(request, support) == "external"
        ]
        if sent_out:
            await self._effect(fx.QueryRequest("availability", tasks=sent_out))

    async def obstacles(self, branch: str | None = None) -> dict[str, str]:
        """What is amiss for a commit on `branch`, by topic: "branch", "identity" or "signing"."""
        request = validated(fx.QueryRequest, "ctx.obstacles", about="obstacles", branch=branch)
        done = await self._effect(request)
        return dict(done.value)

    async def earlier_runs(self) -> dict[str, Any]:
        """The inputs of this process's older, unfinished runs in the same workspace, by id."""
        done = await self._effect(fx.QueryRequest("earlier runs"))
        return dict(done.value)

    @contextlib.contextmanager
    def preflight(self) -> Iterator[None]:
        """For `with`, before the first `await`: the steps that come before any agent is paid.

        `creche run --detach` waits for them. An exception there refuses the run, and Ctrl-C
        cancels it.
        """
        self._require_driver()
        if self._driver.has_awaited:
            raise RuntimeError("`with ctx.preflight():` must come before the first `await`")
        self._mark_preflight(has_passed=False)
        yield
        self._mark_preflight(has_passed=True)

    def log(self, text: object, *, retry: bool = False) -> None:
        """Put a line in the journal. `retry` is as for `warn`."""
        self._log(text, is_warning=False, retry=retry)

    def warn(self, text: object, *, retry: bool = False) -> None:
        """Say that something is less than a clean success. Every view of the run shows it.

        With `retry`, a fork of the run does the present branch of `parallel` again, or outside
        any, the whole process.
        """
        self._log(text, is_warning=True, retry=retry)

    def record(self, verdict: Verdict) -> None:
        """Put a decision about some work in the journal, for the report to read."""
        self._require_driver()
        fields = asdict(verdict)
        self._driver.emit(WriteVerdict(self._logged, validated(Verdict, "ctx.record", **fields)))
        self._logged += 1

    def _mark_preflight(self, has_passed: bool) -> None:
        self._driver.emit(MarkPreflight(self._logged, has_passed))
        self._logged += 1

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

    async def _branches(self, awaited: AwaitBranches) -> Any:
        self._require_driver()
        for branch in awaited.branches:
            if not inspect.isawaitable(branch):
                discard(awaited.branches)
                raise TypeError(
                    f"ctx.parallel and ctx.race take awaitables such as ctx.task(...), "
                    f"not {type(branch).__name__}; unpack a list with *"
                )
        return await awaited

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
        if isinstance(request.model, dict):  # A host that it does not name keeps its own model.
            host = self.host.name if self.host else "host"
            request = replace(request, model=request.model.get("host") or request.model.get(host))
        is_hosted = fx.route_of(request, self._start.subprocess_support) == "host"
        if (is_hosted or "host" in request.fallback) and (options := fx.beyond_a_host(request)):
            other = (
                "send the task out with external=True" if is_hosted else 'the fallback to "host"'
            )
            raise ValueError(
                f"a host cannot be made to honour `{'`, `'.join(options)}`. Drop that, or {other}"
            )


class Slot:
    """Leave to work in an `async with` block, which only so many branches have at once."""

    def __init__(self, ctx: Context, request: fx.SlotRequest) -> None:
        self._ctx = ctx
        self._request = request

    async def __aenter__(self) -> None:
        name = self._request.name
        branch = self._ctx._driver.branch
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
