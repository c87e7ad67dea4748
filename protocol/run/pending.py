"""An effect that has no outcome yet, and how each event about it changes it."""

from collections.abc import Hashable
from typing import Literal, assert_never

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.effects import (
    AgentRequest,
    BreakpointRequest,
    QuestionRequest,
    Request,
    Route,
    SleepRequest,
    Task,
    WatchRequest,
    title_of,
)
from creche.protocol.run import attempts

# The events that move an effect on, and leave it pending.
Transition = (
    ev.DispatchStarted
    | ev.DispatchSuspended
    | ev.DispatchYielded
    | ev.MessageSent
    | ev.MessagesDelivered
    | ev.TaskAttached
    | ev.TaskDetached
    | ev.AttemptFailed
    | ev.EffectRerouted
    | ev.EffectClaimed
    | ev.ClaimReleased
)
Amendment = Transition | ev.CostRecorded  # All that change a pending effect.


class Conversation(Record, frozen=True):
    """One in which an agent has been given a task."""

    thread: ev.Thread
    has_task: bool  # Otherwise the task may not have reached the model.
    is_behind: bool = False  # Another agent has had the task since.


class Note(Record, frozen=True):
    """A message for a task's agent. A "handback" says that the person has left its terminal."""

    kind: Literal["message", "answer", "handback"]
    text: str = ""
    question: str = ""  # The one that was open.
    key: str | None = None

    @property
    def with_question(self) -> str:
        if self.question:
            return f"The question: {self.question}\nThe answer: {self.text}"
        return self.text


class EffectState(Record, frozen=True):
    """An effect that has no outcome yet. A store keeps a queued one, so its fields' names stay."""

    id: str
    request: Request
    title: str
    place: str
    route: Route
    since: float  # When it was requested, its last attempt failed, or its wait was cut short.
    child_run_id: str | None = None
    launched: bool = False
    adapter: str | None = None
    failures: int = 0
    last_attempt: ev.AttemptFailed | None = None
    cost: Cost = Cost()
    claim: ev.EffectClaimed | None = None
    has_worked: bool = False  # An agent has, so the files may hold part of the work.
    tries: attempts.Attempts = ()  # An agent's.
    messages: tuple[Note, ...] = ()
    question: str | None = None  # Its agent's, while that has no answer.
    questions: int = 0  # How many there have been.
    is_attached: bool = False
    # These are of the present attempt.
    conversations: dict[str, Conversation] = {}  # By adapter.
    denied: tuple[str, ...] = ()
    is_afresh: bool = False  # The latest launch knows nothing of the work before it.
    is_suspended: bool = False
    suspension: ev.DispatchSuspended | None = None  # The latest, even once it is over.
    suspensions: dict[str, int] = {}  # How many there have been, by cause.
    waited_s: float = 0
    yielded: ev.DispatchYielded | None = None  # The latest, unless a suspension has followed.
    heard: dict[str, int] = {}  # How many of the messages each adapter has got. A host is "".
    turned_back: str | None = None  # The key of the post that the latest were a reply to.

    @property
    def number(self) -> int:
        """Its position among the effects that its run has asked for."""
        return int(self.id.rpartition("-")[2])

    @property
    def thread(self) -> str | None:
        """The name of the thread that an agent's task belongs to."""
        return self.request.thread if isinstance(self.request, AgentRequest) else None

    @property
    def may_retry(self) -> bool:
        return isinstance(self.request, Task) and self.failures < self.request.retries

    @property
    def attempt(self) -> Hashable:
        """A key that changes when the effect is tried anew, or by somebody else."""
        return self.failures, self.route, self.claim, self.since

    @property
    def is_watching(self) -> bool:
        """Whether it waits for somebody to change a file."""
        return isinstance(self.request, WatchRequest) and self.request.since is not None

    @property
    def is_timed(self) -> bool:
        """Whether all that the supervisor does for it is to watch the clock."""
        return self.claim is not None or self.due is not None

    @property
    def due(self) -> float | None:
        """When a sleep ends, or a task that we do not run ourselves times out."""
        if isinstance(self.request, SleepRequest):
            return self.since + self.request.seconds
        if isinstance(self.request, Task) and self.route != "external" and self.request.timeout:
            if self.route == "queue":  # Its time runs from the claim, as a dispatch's does.
                return self.claim.at + self.request.timeout if self.claim else None
            return self.since + self.request.timeout
        return None

    @property
    def suspended(self) -> ev.DispatchSuspended | None:
        return self.suspension if self.is_suspended else None

    @property
    def is_held(self) -> bool:
        """Whether a dispatch cannot go on without a person."""
        return self.is_attached or self.question is not None

    @property
    def open_question(self) -> "EffectState | None":
        """Its agent's question, in the form of one that the process has asked."""
        if self.question is None or self.is_attached:
            return None
        request = QuestionRequest(self.question, asked_by=self.adapter, task=self.title)
        question_id = f"{self.id}q{self.questions}"
        return EffectState(
            question_id, request, title_of(request), self.place, route="person", since=self.since
        )

    @property
    def told(self) -> tuple[str, ...]:
        """The person's words, in a form that makes sense outside their conversation."""
        return tuple(note.with_question for note in self.messages if note.text)

    def unheard(self, adapter: str | None = None) -> tuple[Note, ...]:
        """The messages that an adapter's agent, or else the host, has yet to get."""
        return self.messages[self.heard.get(adapter or "", 0) :]

    def after(self, event: Amendment) -> "EffectState":
        effect = self._after(event)
        if isinstance(self.request, AgentRequest):
            return replace(effect, tries=attempts.after(self.tries, event))
        return effect

    def _after(self, event: Amendment) -> "EffectState":
        match event:
            case ev.DispatchStarted(adapter=adapter):
                effect = self.without_conversation(adapter) if event.afresh else self
                return replace(
                    effect,
                    launched=True,
                    adapter=adapter,
                    is_afresh=event.afresh,
                    is_suspended=False,
                )
            case ev.DispatchSuspended():
                return self._suspend(event)
            case ev.DispatchYielded():
                return self._yield(event)
            case ev.MessageSent(text=text, key=key) if event.is_answer:
                answer = Note("answer", text, self.question or "", key)
                return replace(self, messages=(*self.messages, answer), question=None)
            case ev.MessageSent(text=text, key=key):
                return replace(self, messages=(*self.messages, Note("message", text, key=key)))
            case ev.MessagesDelivered():
                heard = self.heard | {event.adapter or "": event.count}
                return replace(self, heard=heard, turned_back=event.key)
            case ev.TaskAttached():
                return replace(self, is_attached=True)
            case ev.TaskDetached(was_opened=False):
                return replace(self, is_attached=False)
            case ev.TaskDetached():
                messages = (*self.messages, Note("handback", question=self.question or ""))
                return replace(
                    self, is_attached=False, question=None, has_worked=True, messages=messages
                )
            case ev.AttemptFailed():
                return self._fail(event)
            case ev.EffectRerouted():
                return replace(
                    self.after_launch(event.has_worked),
                    route="host",
                    since=event.at,
                    launched=False,
                    is_suspended=False,
                    is_afresh=event.has_worked,
                )
            case ev.EffectClaimed():
                return replace(self, claim=event)
            case ev.ClaimReleased():
                return replace(self, claim=None, heard={})
            case ev.CostRecorded():
                return self._charge(event)
            case _:
                assert_never(event)

    def after_launch(self, has_worked: bool) -> "EffectState":
        """After a launch that was seen to its end. A conversation that never began is dropped."""
        begun = {name: c for name, c in self.conversations.items() if c.has_task}
        return replace(self, conversations=begun, has_worked=self.has_worked or has_worked)

    def without_conversation(self, adapter: str | None) -> "EffectState":
        """Without an agent's conversation, nor the repair and the messages that it had there."""
        others = {name: c for name, c in self.conversations.items() if name != adapter}
        last = self.suspension and replace(self.suspension, repair=None)
        heard = {name: count for name, count in self.heard.items() if name != adapter}
        return replace(self, conversations=others, suspension=last, heard=heard)

    def woken(self, now: float) -> "EffectState":
        """With its suspension cut short."""
        assert self.suspension
        skipped_s = max(self.suspension.resumes_at - now, 0)
        suspension = replace(self.suspension, resumes_at=now)
        return replace(self, suspension=suspension, waited_s=self.waited_s - skipped_s, since=now)

    def left_off(self, adapter: str) -> tuple[float, str | None]:
        """The seconds that an agent had used when it was suspended, and the repair that it owed."""
        last = self.yielded or self.suspension
        if not last or last.adapter != adapter:
            return 0, None
        if isinstance(last, ev.DispatchYielded) or self.unheard(adapter):
            return last.seconds, None  # A message may change the answer, so it is asked for whole.
        return last.seconds, last.repair

    def _yield(self, event: ev.DispatchYielded) -> "EffectState":
        return replace(
            self if self.is_attached else self.after_launch(event.has_worked),
            launched=False,
            yielded=event,
            question=event.question,
            questions=self.questions if event.question is None else self.questions + 1,
        )

    def _suspend(self, event: ev.DispatchSuspended) -> "EffectState":
        cause = event.cause.cause or ""
        return replace(
            self.after_launch(event.has_worked),
            launched=False,
            adapter=event.adapter,
            is_suspended=True,
            suspension=event,
            yielded=None,
            suspensions=self.suspensions | {cause: self.suspensions.get(cause, 0) + 1},
            waited_s=self.waited_s + max(event.resumes_at - event.at, 0),
        )

    def _fail(self, event: ev.AttemptFailed) -> "EffectState":
        """Ready for its next attempt, which goes on from the last only if that was cut off."""
        is_cut_off = event.error.kind == "interrupted" and self.route == "external"
        return EffectState(
            id=self.id,
            request=self.request,
            title=self.title,
            place=self.place,
            route=self.route,
            since=event.at,
            adapter=self.adapter if is_cut_off else None,
            failures=self.failures + 1,
            last_attempt=event,
            cost=self.cost,
            conversations=self.conversations if is_cut_off else {},
            denied=self.denied if is_cut_off else (),
            has_worked=self.has_worked or is_cut_off,
            messages=self.messages,
            questions=self.questions,
            is_attached=self.is_attached,
            heard=self.heard if is_cut_off else {},
        )

    def _charge(self, event: ev.CostRecorded) -> "EffectState":
        effect = replace(self, cost=self.cost + event.cost, denied=self.denied + event.denied)
        if not (event.thread and event.adapter):
            return effect
        latest = {event.adapter: Conversation(event.thread, event.has_task)}
        known = {
            name: replace(conversation, is_behind=conversation.is_behind or event.has_task)
            for name, conversation in self.conversations.items()
        }
        has_worked = self.has_worked or event.has_task
        return replace(effect, conversations=known | latest, has_worked=has_worked)


def how_to_answer(question: EffectState) -> str:
    """The commands with which a person answers a question or a breakpoint."""
    if isinstance(question.request, QuestionRequest):
        return f"`creche answer {question.id} TEXT`"
    has_options = isinstance(question.request, BreakpointRequest) and question.request.options
    option = " --option OPTION" if has_options else ""
    return f"`creche approve {question.id}{option}` or `creche reject {question.id}`"
