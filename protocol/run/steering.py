"""A person's part in an agent's task: messages, take-overs, and answers to its questions.

A task keeps every message, and counts how many each agent's model has got. So one that goes on in
its conversation is given only the new ones, and one that begins afresh is given them all.
"""

from msgspec.structs import replace

from creche.protocol.base.errors import CrecheError
from creche.protocol.base.limits import MAX_TOLD_CHARS
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.run import agent_prompts
from creche.protocol.run import messages as msg
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import RunState


def told(effect: EffectState, words: msg.TellAgent | msg.AnswerAgent) -> list[ev.Event]:
    """The events that keep a person's words. Raises CrecheError if the task cannot take them."""
    if words.key and any(note.key == words.key for note in effect.messages):
        return []
    if isinstance(words, msg.AnswerAgent):
        _require_question(effect, words.question_id)
        if not isinstance(words.value, str):
            raise CrecheError(f"An agent takes text: `creche answer {words.question_id} TEXT`.")
        text = words.value
    else:
        _require_listener(effect)
        text = words.text
    if not text.strip():
        raise CrecheError("An agent takes text, and not an empty one. Nothing was sent.")
    if len(text) > MAX_TOLD_CHARS:
        problem = f"That is {len(text):,} characters, and the limit is {MAX_TOLD_CHARS:,}."
        raise CrecheError(f"{problem} Put it in a file, and name the file.")
    sent = ev.MessageSent(
        effect.id,
        text,
        is_answer=isinstance(words, msg.AnswerAgent),
        channel=words.sender.channel,
        key=words.key,
        log_offset=words.log_offset,
    )
    return [sent]


def conversation_of(run: RunState, effect: EffectState) -> ev.Thread | None:
    """The conversation in which a pending task is being done, once its agent has stored one."""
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


def unless_wanted(effect: EffectState, done: ev.EffectResolved) -> ev.Event:
    """An agent's result, or else a yield if a person has had a word for it meanwhile."""
    if effect.launched and done.adapter and (effect.is_attached or effect.unheard(done.adapter)):
        return ev.DispatchYielded(effect.id, done.adapter, done.seconds, has_worked=True)
    return replace(done, told=effect.told) if effect.messages else done


def delivered_to_host(effect: EffectState, key: str | None = None) -> list[ev.Event]:
    """The event that counts a task's messages as seen by its host, if any are new to it."""
    if not effect.unheard():
        return []
    return [ev.MessagesDelivered(effect.id, len(effect.messages), adapter=None, key=key)]


def is_too_early(post: msg.SettleByPost, effect: EffectState) -> bool:
    """Whether a host reports a task, and has not seen a message for it."""
    is_hosts = bool(post.sender.session_id or not post.sender.is_person)
    was_turned_back = bool(post.key) and post.key == effect.turned_back  # Its reply was lost.
    return is_hosts and (bool(effect.unheard()) or was_turned_back)


def turned_back(effect: EffectState) -> CrecheError:
    """The reply to a post that is too early."""
    head = f"That was not taken, because the person has sent a message for {effect.id}."
    heard = effect.heard.get("", 0) if effect.unheard() else 0  # A repeat gets them all again.
    news = agent_prompts.in_words(effect, heard)
    return CrecheError("\n\n".join([head, *news, "Act on it, and post again."]), "conflict")


def _require_listener(effect: EffectState) -> None:
    if not isinstance(effect.request, AgentRequest):
        kind = effect.request.kind
        raise CrecheError(f"{effect.id} is a {kind}, and only an agent's task takes a message.")
    if effect.claim and effect.claim.by_worker:
        raise CrecheError(
            f"The worker {effect.claim.session_id} has {effect.id}, and takes no message. "
            f"`creche cancel {effect.id}` stops it.",
            "conflict",
        )


def _require_question(effect: EffectState, named: str) -> None:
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
