"""A person's part in an agent's task: messages, take-overs, and answers to its questions.

A task keeps every message, and counts how many each agent's model has got. So one that goes on in
its conversation is given only the new ones, and one that begins afresh is given them all.
"""

import re

from creche.protocol import events as ev
from creche.protocol import wire
from creche.protocol.effects import AgentRequest
from creche.protocol.errors import CrecheError
from creche.protocol.limits import MAX_TOLD_CHARS
from creche.protocol.pending import Effect, Note
from creche.protocol.state import RunState

_ASKS = "QUESTION FOR THE PERSON"
_ASKING = re.compile(rf"^[ \t#>*_`]*{_ASKS}[*_`]*:(?:[*_`]+(?=\s))?\s*", re.MULTILINE)
INVITATION = (
    "If you cannot go on without a decision or a fact that only the person has, you may ask them. "
    f"In place of your final answer, end your turn with a line that begins `{_ASKS}:` and then "
    "your question. They have not seen your work, so say what they need to know. You will get "
    "their answer here, perhaps after hours, so do not ask what you can find out yourself."
)
FINISH = "Then finish your task, and end with your whole final answer."


def question_in(text: str) -> str | None:
    """An agent's last words, if they ask the person something. What led up to it comes after."""
    if not (found := _ASKING.search(text)):
        return None
    parts = text[found.end() :].strip(), text[: found.start()].strip()
    return "\n\n".join(filter(None, parts)) or None


def mark(effect: Effect, number: int) -> str:
    """Begins a message, so that it can be found in an agent's record of its conversation."""
    return f"[creche] Message {number} for task {effect.id}."


def in_words(effect: Effect, heard: int = 0) -> list[str]:
    """The task's messages after the first `heard`, for its agent."""
    numbered = enumerate(effect.messages[heard:], heard + 1)
    return [f"{mark(effect, number)} {_words(note)}" for number, note in numbered]


def require_person(caller: wire.Caller, command: str) -> None:
    if not caller.is_person:
        remedy = f"Ask them to run `creche {command}` in a terminal of their own."
        raise CrecheError(f"Only a person can do that. {remedy}", "forbidden")


def told(effect: Effect, request: wire.Tell | wire.Answer, log_offset: int) -> list[ev.Event]:
    """Raises CrecheError if the task cannot take these words."""
    if request.key and any(note.key == request.key for note in effect.messages):
        return []
    if isinstance(request, wire.Answer):
        _require_question(effect, request.effect_id)
    elif not isinstance(effect.request, AgentRequest):
        kind = effect.request.kind
        raise CrecheError(f"{effect.id} is a {kind}, and only an agent's task takes a message.")
    elif effect.claim and effect.claim.by_worker:
        raise CrecheError(
            f"The worker {effect.claim.session_id} has {effect.id}, and takes no message. "
            f"`creche cancel {effect.id}` stops it.",
            "conflict",
        )
    text = request.text if isinstance(request, wire.Tell) else request.value
    if not (isinstance(text, str) and text.strip()):
        raise CrecheError("An agent takes text, and not an empty one. Nothing was sent.")
    if len(text) > MAX_TOLD_CHARS:
        problem = f"That is {len(text):,} characters, and the limit is {MAX_TOLD_CHARS:,}."
        raise CrecheError(f"{problem} Put it in a file, and name the file.")
    is_answer, channel = isinstance(request, wire.Answer), request.caller.channel
    return [ev.MessageSent(effect.id, text, is_answer, channel, request.key, log_offset)]


def conversation_of(run: RunState, effect: Effect) -> ev.Thread | None:
    """The one in which a pending task is being done, if its agent has named it."""
    if (so_far := run.accruing.get(effect.id)) and so_far.thread:
        return so_far.thread
    conversation = effect.conversations.get(effect.adapter or "")
    return conversation.thread if conversation and effect.route == "external" else None


def unless_wanted(effect: Effect, done: ev.EffectResolved) -> ev.Event:
    """An agent's answer does not end its task, if a person has had a word for it meanwhile."""
    if effect.launched and done.adapter and (effect.is_attached or effect.unheard(done.adapter)):
        return ev.DispatchYielded(effect.id, done.adapter, done.seconds, has_worked=True)
    return done


def delivered_to_host(effect: Effect) -> list[ev.Event]:
    return [ev.MessagesDelivered(effect.id, len(effect.messages))] if effect.unheard() else []


def turned_back(effect: Effect) -> CrecheError:
    """The reply to a host that reports a task, and has not yet seen a message for it."""
    head = f"That was not taken, because the person has sent a message for {effect.id}."
    news = in_words(effect, effect.heard.get("", 0))
    return CrecheError("\n\n".join([head, *news, "Act on it, and post again."]), "conflict")


def _words(note: Note) -> str:
    match note.kind:
        case "message":
            return f"The person says this, which outranks what you were told before:\n{note.text}"
        case "answer":
            return f"The person was asked:\n{note.question}\nThey answer:\n{note.text}"
        case "handback":
            return (
                "The person took this task over for a while, and has now left. What they said and "
                "did meanwhile stands, so repeat nothing that is done."
            )


def _require_question(effect: Effect, named: str) -> None:
    question = effect.open_question
    if question and named in (effect.id, question.id):
        return
    if question:
        problem = f"{named} is not the question that its agent asks now, which is {question.id}."
    elif effect.is_attached:
        problem = f"A person has attached to {effect.id}, and can answer its agent there."
    else:
        problem = f"The agent of {effect.id} has no open question. `creche tell` sends a message."
    raise CrecheError(problem, "conflict")
