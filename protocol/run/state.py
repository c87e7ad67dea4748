"""A run's state: a fold over its journal, the same for live runs, recovery and reports."""

from collections.abc import Iterable, Iterator
from typing import assert_never

from msgspec.structs import replace

from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Record
from creche.protocol.base.text import listed, shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import events as ev
from creche.protocol.journal.check_results import check_result, is_check
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.effects import (
    AgentRequest,
    ServiceRequest,
    SlotRequest,
    StopRequest,
    WorktreeRequest,
    fingerprint,
    identity,
)
from creche.protocol.run import attempts
from creche.protocol.run.pending import Amendment, EffectState, Note
from creche.protocol.run.pending_table import PendingTable

AFRESH = "it began again in a new conversation, on files that may have held part of its work."
_GOAL_NAMES = ("goal", "task", "prompt", "title", "tickets", "focus")
_NEWS_KEPT = 10
_WARNINGS_SHOWN = 100
_REFUSALS_NAMED = 5


class News(Record, frozen=True):
    """What became of an effect that the host did not answer itself."""

    effect_id: str
    text: str


class Holder(Record, frozen=True):
    """A branch of the process that has a `ctx.slot`."""

    name: str
    branch: str  # How its places begin.
    limit: int
    effect_id: str


class RunState(Record, frozen=True):
    """All that a run's journal comes to."""

    start: ev.RunStarted  # Without the source's text or the inputs, which only a replay needs.
    process: str
    seq: int
    updated_at: float
    is_embedded: bool  # Its process is a function of the embedding program, and has no bundle.
    session_id: str | None = None
    pending: PendingTable = PendingTable()
    requested: int = 0  # How many effects it has asked for.
    goal: str = ""
    cost: Cost = Cost()
    is_cost_partial: bool = False  # A task that has ended had an attempt of unknown cost.
    accruing: dict[str, ev.CostRecorded] = {}  # What running agents have spent besides, by effect.
    threads: dict[str, ev.Thread] = {}
    half_done: frozenset[str] = frozenset()  # Agents' tasks that ended so, each by its `_task_key`.
    told: dict[str, tuple[str, ...]] = {}  # What the person had told such tasks, likewise.
    services: dict[str, ServiceRequest] = {}  # Those that should be up.
    uses_slots: bool = False
    holders: tuple[Holder, ...] = ()
    reusable: dict[str, list[ev.EffectResolved]] = {}
    news: tuple[News, ...] = ()
    location: str = ""  # Of the latest request.
    in_preflight: bool = False  # Until that has passed, or the process asks for an agent anyway.
    logged: int = 0  # How many lines, verdicts and marks its present code has written,
    registered: int = 0  # and how many cleanups it has registered.
    cleanups: tuple[ev.CleanupRegistered, ...] = ()  # Those still to run, the next one last.
    cleaning: bool = False  # The next cleanup's start is journaled.
    cleanup_tries: int = 0  # How often it has been started.
    warned: dict[str, str | None] = {}  # Each warning, with the effect that first gave it, if any.
    secrets: tuple[tuple[str, str], ...] = ()  # Those in its journal, each with its name.
    paused: ev.RunPaused | None = None
    ending: ev.RunEnding | None = None
    finished: bool = False

    @property
    def id(self) -> str:
        return self.start.run_id

    @property
    def root_id(self) -> str:
        return self.start.ancestors[0] if self.start.ancestors else self.start.run_id

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(listed(list(self.warned), _WARNINGS_SHOWN, journal_of(self.id)))


def journal_of(run_id: str) -> str:
    """Where a reader finds what a view leaves out."""
    return f"`creche events {run_id} --json`"


def begin(event: ev.RunStarted) -> RunState:
    """A run's first state. Raises CrecheError for a journal that this Creche might misread."""
    if event.driver > ev.DRIVER:
        raise CrecheError(
            f"Run {event.run_id} was written by a later Creche, with driver {event.driver}. "
            "Upgrade Creche. The run was not changed.",
            "unavailable",
        )
    return RunState(
        start=replace(event, source=event.source.bare, inputs=None),
        process=event.source.name,
        seq=event.seq,
        updated_at=event.at,
        is_embedded=not event.source.files,
        goal=_goal_in(event.inputs),
        threads=event.threads,
        half_done=event.half_done,
        told=event.told,
    )


def secrets_passed_on(run: RunState) -> list[ev.Event]:
    """The events that tell a child or a fork of the secrets that it may get from this run."""
    return [ev.SecretNoted(name, value) for name, value in run.secrets]


def _goal_in(inputs: object) -> str:
    """What a run is for: the input that is named so, or else its first text."""
    if isinstance(inputs, dict):
        values = [*map(inputs.get, _GOAL_NAMES), *inputs.values()]
        inputs = next((value for value in values if value and isinstance(value, str)), "")
    return shorten(" ".join(inputs[:10_000].split()), 200) if isinstance(inputs, str) else ""


def fold(events: Iterable[ev.Event]) -> RunState:
    first, *rest = events
    assert isinstance(first, ev.RunStarted)
    run = begin(first)
    for event in rest:
        run = apply(run, event)
    return run


def apply(run: RunState, event: ev.Event) -> RunState:
    assert not run.finished, "a finished run never changes"
    run = replace(run, seq=event.seq, updated_at=event.at)
    match event:
        case ev.EffectRequested():
            return _request(run, event)
        case ev.EffectResolved() | ev.EffectFailed() | ev.EffectCancelled():
            return _settle(run, event)
        case ev.SessionBound():
            return replace(run, session_id=event.session_id)
        case ev.SecretNoted():
            return replace(run, secrets=(*run.secrets, (event.name, event.value)))
        case (
            ev.DispatchStarted()
            | ev.DispatchSuspended()
            | ev.DispatchYielded()
            | ev.AttemptFailed()
            | ev.EffectRerouted()
            | ev.EffectClaimed()
            | ev.ClaimReleased()
            | ev.MessageSent()
            | ev.MessagesDelivered()
            | ev.TaskAttached()
            | ev.TaskDetached()
        ):
            return _amend(run, event)
        case ev.DispatchProgressed():
            return replace(run, accruing=run.accruing | {event.effect_id: event.so_far})
        case ev.CostRecorded():
            return _charge(run, event)
        case ev.Logged():
            if event.is_warning:
                run = _warn(run, event.text)
            return replace(run, logged=run.logged + 1)
        case ev.Judged():
            return replace(run, logged=run.logged + 1)
        case ev.PreflightStarted() | ev.PreflightPassed():
            has_started = isinstance(event, ev.PreflightStarted)
            return replace(run, in_preflight=has_started, logged=run.logged + 1)
        case ev.CleanupRegistered():
            return _register(run, event)
        case ev.CleanupStarted():
            return replace(run, cleaning=True, cleanup_tries=run.cleanup_tries + 1)
        case ev.CleanupFinished():
            return _cleaned(run, event)
        case ev.RunPaused():
            return replace(run, paused=event)
        case ev.RunResumed():
            return _resume(run, event)
        case ev.RunReloaded():
            return _reload(run, event)
        case ev.RunEnding():
            return replace(run, ending=event, paused=None)
        case ev.RunCompleted() | ev.RunFailedEvent() | ev.RunCancelled():
            return replace(run, finished=True)
        case ev.RunStarted():
            raise AssertionError("a run starts once")
        case _:
            assert_never(event)


def final_event(ending: ev.RunEnding) -> ev.Event:
    match ending.status:
        case "completed":
            return ev.RunCompleted(ending.output)
        case "failed":
            return ev.RunFailedEvent(ending.error or "")
        case "cancelled":
            return ev.RunCancelled(ending.error or "")


def _request(run: RunState, event: ev.EffectRequested) -> RunState:
    effect = EffectState(
        id=event.effect_id,
        request=event.request,
        title=event.title,
        place=event.place,
        route=event.route,
        since=event.at,
        child_run_id=event.child_run_id,
    )
    if run.half_done and _task_key(effect) in run.half_done:
        effect = replace(effect, has_worked=True, is_afresh=effect.route == "host")
    if effect.route == "host" and isinstance(effect.request, AgentRequest):
        effect = replace(effect, tries=attempts.after((), event))
    if run.in_preflight and isinstance(effect.request, AgentRequest):
        run = replace(run, in_preflight=False)
    if isinstance(effect.request, SlotRequest):
        run = replace(run, uses_slots=True)
    if run.told and (told := run.told.get(_task_key(effect))):
        effect = replace(effect, messages=tuple(Note("message", text) for text in told))
    pending = run.pending.plus(effect)
    return replace(run, pending=pending, requested=run.requested + 1, location=event.location)


def _task_key(effect: EffectState) -> str:
    """A key that is the same for a task that a fork, or edited code, asks for again."""
    return f"{effect.place} {fingerprint(effect.request)}"


def _amend(run: RunState, event: Amendment) -> RunState:
    effect = run.pending[event.effect_id].after(event)
    return replace(run, pending=run.pending.plus(effect))


def _warn_of_new_start(run: RunState, effect: EffectState) -> RunState:
    """Warn if an agent began again. Call it only once the launch has done something."""
    may_edit = isinstance(effect.request, AgentRequest) and effect.request.access != "read"
    if effect.is_afresh and may_edit:
        return _warn(run, f'"{effect.title}": {AFRESH}', effect.id)
    return run


def _resume(run: RunState, event: ev.RunResumed) -> RunState:
    pending = run.pending
    for effect in run.pending.non_routine():
        if effect.route == "host" and run.paused:  # It was not shown, so its time begins again.
            pending = pending.plus(replace(effect, since=event.at))
        elif effect.is_suspended and event.ends_waits:
            pending = pending.plus(effect.woken(event.at))
    return replace(run, paused=None, pending=pending)


def _charge(run: RunState, event: ev.CostRecorded) -> RunState:
    effect = run.pending[event.effect_id]
    if event.thread:
        run = _follow_thread(run, effect, event.thread, event.has_task)
        if event.has_task:
            run = _warn_of_new_start(run, effect)
    for warning in event.warnings:
        run = _warn(run, f'"{effect.title}": {warning}', effect.id)
    accruing = {i: so_far for i, so_far in run.accruing.items() if i != event.effect_id}
    run = replace(_amend(run, event), cost=run.cost + event.cost, accruing=accruing)
    return replace(run, is_cost_partial=True) if event.is_partial else run


def _follow_thread(
    run: RunState, effect: EffectState, thread: ev.Thread, has_task: bool
) -> RunState:
    if not (name := effect.thread):
        return run
    known = run.threads.get(name)
    if not (has_task or (known and known.conversation_id == thread.conversation_id)):
        return run
    if known and known.adapter != thread.adapter:
        moved = f"the thread `{name}` went from {known.adapter} to {thread.adapter}"
        run = _warn(run, f'"{effect.title}": {moved}, without its history.', effect.id)
    return replace(run, threads=run.threads | {name: thread})


def _settle(run: RunState, event: ev.Outcome) -> RunState:
    effect = run.pending[event.effect_id]
    run = replace(run, pending=run.pending.minus(effect.id))
    for warning in _warnings(effect, event):
        run = _warn(run, f'"{effect.title}": {warning}', effect.id)
    if isinstance(event, ev.EffectResolved):
        run = _warn_of_new_start(run, effect)
        run = _resolve(run, effect, event)
    if isinstance(effect.request, AgentRequest):
        run = _note_progress(run, effect, event)
    if effect.route != "host" and effect.request.is_news:
        run = _add_news(run, _news(effect, event))
    return run


def _add_news(run: RunState, latest: News) -> RunState:
    news = (*run.news, latest)
    if len(news) > _NEWS_KEPT:  # The pointer counts as heard if the item in its place was.
        replaced, *newer = news[-_NEWS_KEPT:]
        news = (News(replaced.effect_id, f"Earlier ones: `creche show {run.id}`"), *newer)
    return replace(run, news=news)


def _note_progress(run: RunState, effect: EffectState, event: ev.Outcome) -> RunState:
    if any(attempt.is_unpriced for attempt in attempts.after(effect.tries, event)):
        run = replace(run, is_cost_partial=True)
    if effect.told and not isinstance(event, ev.EffectResolved):
        run = replace(run, told=run.told | {_task_key(effect): effect.told})
    if isinstance(event, ev.EffectResolved):
        if not run.half_done:
            return run
        return replace(run, half_done=run.half_done - {_task_key(effect)})
    if effect.has_worked or (effect.launched and isinstance(event, ev.EffectCancelled)):
        return replace(run, half_done=run.half_done | {_task_key(effect)})
    return run


def _warnings(effect: EffectState, event: ev.Outcome) -> Iterator[str]:
    yield from event.warnings
    if effect.messages:
        heard = max(effect.heard.values(), default=0)
        for note in effect.messages[heard:]:
            if note.text:
                words = shorten(note.text, 100)
                yield f'it ended, and its agent may not have got the message "{words}".'
    if not isinstance(event, ev.EffectResolved):
        return
    if actions := [f"`{action}`" for action in dict.fromkeys(event.denied)]:
        log = f"`creche logs {event.kept_from or event.effect_id}`"
        named = ", ".join(listed(actions, _REFUSALS_NAMED, log))
        is_full = isinstance(effect.request, AgentRequest) and effect.request.access == "full"
        remedy = "look at the agent's own settings" if is_full else "raise its `access`"
        yield f"the agent was refused {named}. If the task needs that, {remedy}."


def _warn(run: RunState, text: str, effect_id: str | None = None) -> RunState:
    return run if text in run.warned else replace(run, warned=run.warned | {text: effect_id})


def _cleaned(run: RunState, event: ev.CleanupFinished) -> RunState:
    if event.error:
        log = f" (`creche logs {run.id}-cleanup`)" if run.cleanups[-1].shell else ""
        run = _warn(run, f'The cleanup "{event.title}" failed{log}: {event.error}')
    return replace(run, cleanups=run.cleanups[:-1], cleaning=False, cleanup_tries=0)


def _resolve(run: RunState, effect: EffectState, event: ev.EffectResolved) -> RunState:
    match effect.request:
        case ServiceRequest():
            return replace(run, services=run.services | {effect.id: effect.request})
        case StopRequest(service=stopped):
            return replace(run, services={i: s for i, s in run.services.items() if i != stopped})
        case SlotRequest(name=name, limit=limit):
            branch = effect.place.rstrip("0123456789")
            others = tuple(h for h in run.holders if (h.name, h.branch) != (name, branch))
            own = (Holder(name, branch, limit, effect.id),) if limit else ()
            return replace(run, holders=others + own)
        # A fork lays the worktree out again, and so still needs the cleanup.
        case WorktreeRequest(action="remove", worktree=removed) if not event.kept_from:
            return replace(run, cleanups=tuple(c for c in run.cleanups if c.worktree != removed))
    if event.kept_from and (key := identity(effect.request)) in run.reusable:
        return replace(run, reusable=run.reusable | {key: run.reusable[key][1:]})
    return run


def _news(effect: EffectState, event: ev.Outcome) -> News:
    match event:
        case ev.EffectResolved() if is_check(effect.request):
            result = check_result(event)
            text = "passed" if result.ok else f"did not pass: {result.feedback}"
        case ev.EffectResolved():
            text = f"done: {as_text(event.value)}"
        case ev.EffectFailed():
            text = f"failed: {event.error.message}"
        case ev.EffectCancelled():
            text = f"cancelled: {event.reason}"
    text = shorten(text, 400, journal_of(ev.run_of(effect.id)))
    return News(effect.id, f"{effect.title} ({text})")


def _register(run: RunState, event: ev.CleanupRegistered) -> RunState:
    if event.position is None:
        return replace(run, cleanups=(*run.cleanups, event))
    carried_over = _carried_over(event)
    others = [cleanup for cleanup in run.cleanups if cleanup != carried_over]
    return replace(run, cleanups=(*others, event), registered=event.position + 1)


def _carried_over(cleanup: ev.CleanupRegistered) -> ev.CleanupRegistered:
    """A cleanup as it is kept through a reload: it has no position in the new code."""
    return replace(cleanup, position=None, seq=0, at=0)


def _reload(run: RunState, event: ev.RunReloaded) -> RunState:
    # What the old code set up still needs its cleanup, even if the new code forgets it.
    lasting = (c for c in run.cleanups if c.shell or c.worktree)
    return replace(
        run,
        services={i: service for i, service in run.services.items() if i in event.kept},
        cleanups=tuple(map(_carried_over, lasting)),
        holders=tuple(holder for holder in run.holders if holder.effect_id in event.kept),
        reusable=event.reusable,
        # The new code says its own again.
        warned={text: effect for text, effect in run.warned.items() if effect in event.kept},
        registered=0,
        logged=0,
        in_preflight=False,
    )
