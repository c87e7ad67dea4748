"""The requests that start, steer and answer runs."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from creche.actors.adapter.choice import adapter_named, model_in
from creche.actors.adapter.dispatch import Dispatcher
from creche.actors.adapter.interface import AgentError
from creche.actors.adapter.price_check import Hire
from creche.actors.api.library import Archive, Library
from creche.actors.api.sources import Sources
from creche.actors.project_settings import sandbox_settings
from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.run.registry import RunRegistry, new_run_id
from creche.actors.session.hooks import Hooks
from creche.actors.session.registry import Sessions, require_hooks
from creche.actors.store.actor import Journal
from creche.actors.worker.execution import source_of
from creche.actors.workspace.workspaces import Workspaces
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, no_effect
from creche.protocol.base.text import shorten
from creche.protocol.base.values import plain
from creche.protocol.host.sessions import Bind
from creche.protocol.journal import events as ev
from creche.protocol.journal.defaults import SETTINGS_FILE
from creche.protocol.journal.effects import SubprocessSupport
from creche.protocol.process.context import Process
from creche.protocol.process.forks import beside_retries, inheritance
from creche.protocol.process.history import history_of
from creche.protocol.run import messages as msg
from creche.protocol.run import posts
from creche.protocol.run.family import Family
from creche.protocol.run.state import secrets_passed_on
from creche.protocol.wire import Caller

_REASON_CHARS = 2000
_STALE_FORK = (
    f"{SETTINGS_FILE} has changed, but a fork keeps its run's inputs. A new run takes the new ones."
)


@dataclass(frozen=True)
class Commands:
    """The handlers that change runs."""

    runs: RunRegistry
    published: Published
    environments: Environments
    journal: Journal
    sessions: Sessions
    hooks: Hooks
    dispatcher: Dispatcher
    workspaces: Workspaces
    sources: Sources
    library: Library
    archive: Archive

    async def start(
        self, request: wire.Start, function: Process | None = None
    ) -> tuple[str, str | None]:
        """Start a run. Gives its id, and a notice of the settings that it has taken.

        `function` is an embedding program's own process.
        """
        caller = replace(request.caller, session_id=None) if request.hostless else request.caller
        require_hooks(request.caller)
        workspace = _workspace(caller)
        try:
            inputs = plain(request.inputs)
            if request.adapter:
                adapter_named(self.dispatcher.agents, request.adapter)
        except AgentError as error:
            raise CrecheError(str(error), "not_found") from None
        except ValueError as error:
            raise CrecheError(f"The inputs cannot be stored: {error}.") from None
        if function:
            source = source_of(function)
        else:
            source = await self.sources.take(request.process, workspace)
        start = ev.RunStarted(
            run_id=new_run_id(),
            source=source,
            inputs=inputs,
            workspace=workspace,
            subprocess_support=_subprocess_support(request),
            seed=secrets.randbits(52),
            host=None if request.hostless else caller.host,
            adapter=request.adapter,
            overlap=request.overlap,
            budget=request.budget,
            sandbox=sandbox_settings(workspace),
        )
        prepared = await self.library.prepare(start, function, self.archive)
        await self._begin(prepared, caller, function=function)
        return start.run_id, _settings_taken(start, prepared)

    async def fork(self, request: wire.Fork) -> tuple[str, str | None]:
        """Start a run from a finished one. Gives its id, and a notice of what it has kept."""
        old = await self.runs.state(request.run_id)
        if old.start.ancestors:
            raise CrecheError(
                f"{old.id} is a child run. Fork or resume its root, {old.root_id}.", "conflict"
            )
        if not (old.finished and old.ending):
            raise CrecheError(
                f"Only a finished run can be forked. `creche resume {old.id} --reload` goes on "
                f"with edited code, or `creche cancel {old.id}` ends it.",
                "conflict",
            )
        history = history_of(await self.journal.events(old.id))
        source = await self._edited(history.start)
        start = replace(
            history.start,
            run_id=new_run_id(),
            source=source,
            budget=request.budget or history.start.budget,
            forked_from=old.id,
            half_done=old.half_done,
            told=old.told,
            sandbox=sandbox_settings(old.start.workspace),
        )
        inherited = inheritance(
            history, old.ending, start.run_id, self.workspaces.revivable(old.id)
        )
        inherited += secrets_passed_on(old)
        caller = request.caller
        if start.subprocess_support == "agent-platform":
            caller = replace(caller, session_id=None)
        reload = msg.Reload(source, request.keep_unchanged, old.reusable, beside_retries(history))
        is_stale = await self.library.defaults_now(start) != start.defaults
        notice = await self._begin(start, caller, inherited, reload)
        return start.run_id, f"{notice or ''} {_STALE_FORK}".strip() if is_stale else notice

    async def wait(self, request: wire.Wait) -> Family:
        head = await self.runs.state(request.run_id)
        if not head.session_id:  # A session's run waits for that session's environment.
            self.environments.restore(head, request.caller)
        return await self.published.until_halted(head)

    async def resume(
        self, request: wire.Resume, family: Family, function: Process | None
    ) -> str | None:
        """Let a run go on. With a reload, this gives a notice of what it has kept."""
        if function:
            self.runs.wake(family.head.id, function)
        async with self._one_run_at_a_time(request.caller):
            return await self._resume(request, family)

    async def _resume(self, request: wire.Resume, family: Family) -> str | None:
        caller = request.caller
        head = family.head
        require_hooks(caller)
        _require_unfinished(family, f" `creche fork {head.root_id}` goes on from its results.")
        root = (await self.runs.family(head.root_id)).head
        takes_host = root.start.subprocess_support != "agent-platform"
        new_session = (
            caller.session_id if takes_host and caller.session_id != root.session_id else None
        )
        if new_session:
            await self._require_free(new_session)
        self.environments.note_resume(root, caller)
        if request.ends_waits:
            self.dispatcher.permits.forget_limits()
        notice: str | None = None
        if request.reload or request.keep_unchanged:
            start = history_of(await self.journal.events(head.id)).start
            reload = msg.Reload(await self._edited(start), request.keep_unchanged)
            notice = await self.runs.ask(head.id, reload)
        if new_session:
            session = self.sessions.get(new_session)
            await self.runs.ask(root.id, msg.BindSession(session.id, session.host))
            await self.sessions.change(session.id, Bind(root.id))
            if root.session_id:
                await self.hooks.run_of(root.session_id)  # Releases it.
        family = await self.runs.family(root.id)
        await self.runs.ask_family(family, msg.ResumeRun(request.ends_waits))
        return notice

    async def pause(self, request: wire.Pause, family: Family) -> None:
        _require_unfinished(family)
        if request.cancels_preflight and family.head.in_preflight:
            await self.cancel(wire.Cancel(reason=request.reason, caller=request.caller), family)
            return
        reason = shorten(request.reason.strip(), _REASON_CHARS).rstrip(".") or "it was asked to"
        await self.runs.ask_family(family, msg.PauseRun(f"{reason}.", request.interrupt))
        if request.interrupt:  # So that the caller can trust the files to stay as they are.
            await self.published.until(family.head, _has_stopped_or_resumed)

    async def cancel(self, request: wire.Cancel, family: Family) -> None:
        if family.status != "cancelled":
            _require_unfinished(family)
        head = family.head
        if self.environments.can_restore(head.root_id, request.caller):
            # Paused first, so that the environment, which is for its cleanups, starts nothing.
            await self.runs.ask_family(family, msg.PauseRun("it is being cancelled."))
            self.environments.restore(await self.runs.state(head.root_id), request.caller)
        reason = shorten(request.reason, _REASON_CHARS) or "no reason was given"
        await self.runs.ask(head.id, msg.CancelRun(reason))
        await self.published.until(head, _is_held_up)

    async def settle(self, request: wire.Post | wire.ReportResult | wire.CancelEffect) -> None:
        """Give an effect its outcome. A repeat of the request that gave it one is no error."""
        run = await self.runs.state(ev.run_of(request.effect_id))
        message = await self._settlement(request)
        if not await self.runs.ask(run.id, message):
            return await self._require_repeat(message)
        if not isinstance(request, wire.CancelEffect):
            return None
        family = await self.published.until(
            run, lambda f: request.effect_id not in f.head.pending or _is_held_up(f)
        )
        if request.effect_id in family.head.pending:
            return None  # A child's cleanups are held up, and the view says so.
        return await self._require_repeat(message)  # It may have finished before it was stopped.

    async def _settlement(
        self, request: wire.Post | wire.ReportResult | wire.CancelEffect
    ) -> msg.Settle:
        """The request as a message for its run, with what the task's type makes of its value."""
        effect_id = request.effect_id
        sender = request.caller.sender
        if isinstance(request, wire.CancelEffect):
            return msg.SettleByCancel(effect_id, sender, request.reason)
        type_error = None if request.error else await self.runs.type_error(effect_id, request.value)
        if isinstance(request, wire.Post):
            return msg.SettleByPost(
                effect_id,
                sender,
                value=request.value,
                error=request.error,
                key=request.key,
                type_error=type_error,
            )
        return msg.SettleByReport(
            effect_id,
            sender,
            value=request.value,
            error=request.error,
            type_error=type_error,
            adapter=request.adapter,
            model=request.model,
            cost=request.cost,
            seconds=request.seconds,
            warnings=request.warnings,
            denied=request.denied,
        )

    async def _require_repeat(self, message: msg.Settle) -> None:
        """Raise CrecheError, unless `message` only repeats what has settled its effect."""
        journal = self.journal
        effect_id = message.effect_id
        match await journal.call(journal.store.events_about, effect_id):
            case [ev.EffectRequested() as asked, *_, last] if isinstance(last, ev.Outcome):
                if posts.repeats(message, asked, last):
                    return
                how = {ev.EffectResolved: "been answered", ev.EffectFailed: "failed"}
                problem = f"{effect_id} has already {how.get(type(last), 'been cancelled')}"
                raise CrecheError(f"{problem}, and that stands. Ask for what is next.", "conflict")
            case []:
                raise no_effect(effect_id)
        raise CrecheError(f"The run of {effect_id} is ending.", "conflict")

    async def _begin(
        self,
        start: ev.RunStarted,
        caller: Caller,
        events: Sequence[ev.Event] = (),
        reload: msg.Reload | None = None,
        function: Process | None = None,
    ) -> str | None:
        if start.budget.usd is not None:
            await self._require_prices(start, caller)
        start = replace(start, needs_prices=start.budget.usd is not None)
        session_id = caller.session_id
        async with self._one_run_at_a_time(caller):
            if session_id:
                await self._require_free(session_id)
                events = [ev.SessionBound(session_id, self.sessions.get(session_id).host), *events]
            # A caller that goes away must not leave a run that its session does not know of.
            with trio.CancelScope(shield=bool(session_id)):
                notice = await self.runs.start([start, *events], reload, function, caller)
                if session_id:
                    await self.sessions.change(session_id, Bind(start.run_id))
        return notice

    async def _require_prices(self, start: ev.RunStarted, caller: Caller) -> None:
        """Refuse a budget in dollars that could not limit an agent which the start names."""
        context = self.dispatcher.contexts.at(start.workspace, caller.env)
        for name, model, _ in self.library.agents_named(start):
            hire = Hire(start.run_id, name, model or model_in(context.env, name))
            if refusal := await self.dispatcher.price_check.refusal(hire, context):
                raise CrecheError(refusal)

    def _one_run_at_a_time(self, caller: Caller) -> trio.Lock:
        if not caller.session_id:
            return trio.Lock()
        return self.sessions.presence(caller.session_id).start_lock

    async def _require_free(self, session_id: str) -> None:
        if (family := await self.hooks.run_of(session_id)) and not family.head.finished:
            raise CrecheError(
                f"This session already has the unfinished run {family.head.id} "
                f"({family.head.process}). Go on with it, or cancel it first.",
                "conflict",
            )

    async def _edited(self, start: ev.RunStarted) -> ev.Source:
        """A run's process, as its files are now."""
        if not start.source.files:
            raise CrecheError("Only a process that was started from a file can be read again.")
        reference = f"{start.source.path}:{start.source.function}"
        return await self.sources.take(reference, start.workspace)


def _settings_taken(asked: ev.RunStarted, prepared: ev.RunStarted) -> str | None:
    """A notice of the inputs that the project has added to a start, if it has added any."""
    if not prepared.defaults or prepared.inputs == asked.inputs:
        return None
    names = [name for name in prepared.inputs if name not in (asked.inputs or {})]
    notice = f"From {os.path.relpath(prepared.defaults.file, asked.workspace)}: {', '.join(names)}."
    if prepared.workspace != asked.workspace:
        notice += f" So it works in {prepared.workspace}."
    return notice


def _subprocess_support(request: wire.Start) -> SubprocessSupport:
    if request.hostless:
        return "agent-platform"
    return "plugin-local" if request.caller.session_id else "disabled"


def _workspace(caller: Caller) -> str:
    """The real path of the caller's folder. Raises CrecheError if no run can work there."""
    if not (caller.workspace and os.path.isabs(caller.workspace)):
        raise CrecheError("Give the project's folder, as an absolute path, in `caller.workspace`.")
    if not os.path.isdir(caller.workspace):
        raise CrecheError(
            f"The supervisor's machine has no folder {caller.workspace}, and a run's process is "
            "executed there. Check the project out at that path."
        )
    workspace = os.path.realpath(caller.workspace)
    if os.fsencode(workspace).decode(errors="replace") != workspace:
        raise CrecheError(f"The path {workspace!a} is not UTF-8. Rename the folder.")
    return workspace


def _has_stopped_or_resumed(family: Family) -> bool:
    return not (family.paused and any(effect.launched for effect in family.effects))


def _is_held_up(family: Family) -> bool:
    """Whether its cleanups wait for a person: to bring its environment, or leave a worktree."""
    return family.lacks_environment or bool(family.occupied)


def _require_unfinished(family: Family, remedy: str = "") -> None:
    if family.head.finished:
        raise CrecheError(f"Run {family.head.id} has ended ({family.status}).{remedy}", "conflict")
