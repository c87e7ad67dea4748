"""A person's part in an agent's task: messages, take-overs, and answers to its questions.

A task keeps every message, and counts how many each agent's model has got. So one that goes on in
its conversation is given only the new ones, and one that begins afresh is given them all.
"""

from msgspec.structs import replace

from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.limits import MAX_TOLD_CHARS
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.run import agent_prompts
from creche.protocol.run.pending import Effect
from creche.protocol.run.state import RunState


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
    if not isinstance(text, str):
        raise CrecheError(f"An agent takes text: `creche answer {request.effect_id} TEXT`.")
    if not text.strip():
        raise CrecheError("An agent takes text, and not an empty one. Nothing was sent.")
    if len(text) > MAX_TOLD_CHARS:
        problem = f"That is {len(text):,} characters, and the limit is {MAX_TOLD_CHARS:,}."
        raise CrecheError(f"{problem} Put it in a file, and name the file.")
    is_answer, channel = isinstance(request, wire.Answer), request.caller.channel
    return [ev.MessageSent(effect.id, text, is_answer, channel, request.key, log_offset)]


def conversation_of(run: RunState, effect: Effect) -> ev.Thread | None:
    """The one in which a pending task is being done. Not every agent keeps one with no reply."""
    if (so_far := run.accruing.get(effect.id)) and so_far.thread and so_far.has_task:
        return so_far.thread
    conversation = effect.conversations.get(effect.adapter or "")
    return conversation.thread if conversation and effect.route == "external" else None


def open_elsewhere(effect_id: str) -> CrecheError:
    return CrecheError(
        f"The conversation of {effect_id} is open already, in another terminal or for another "
        "task. Leave it there, or wait for that task.",
        "conflict",
    )


def unless_wanted(effect: Effect, done: ev.EffectResolved) -> ev.Event:
    """An agent's answer does not end its task, if a person has had a word for it meanwhile."""
    if effect.launched and done.adapter and (effect.is_attached or effect.unheard(done.adapter)):
        return ev.DispatchYielded(effect.id, done.adapter, done.seconds, has_worked=True)
    return replace(done, told=effect.told) if effect.messages else done


def delivered_to_host(effect: Effect, key: str | None = None) -> list[ev.Event]:
    return [ev.MessagesDelivered(effect.id, len(effect.messages), None, key)] * bool(
        effect.unheard()
    )


def is_too_early(post: wire.Post, effect: Effect) -> bool:
    """Whether a host reports a task, and has not seen a message for it. A reply may be lost."""
    is_hosts = bool(post.caller.session_id or not post.caller.is_person)
    return is_hosts and bool(effect.unheard() or (post.key and post.key == effect.turned_back))


def turned_back(effect: Effect) -> CrecheError:
    """The reply to a post that is too early."""
    head = f"That was not taken, because the person has sent a message for {effect.id}."
    news = agent_prompts.in_words(effect, effect.heard.get("", 0) if effect.unheard() else 0)
    return CrecheError("\n\n".join([head, *news, "Act on it, and post again."]), "conflict")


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
