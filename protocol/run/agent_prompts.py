"""What a dispatched agent is told: its task, why it was interrupted, and the person's messages."""

import re

from creche.protocol.base.errors import Cause
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.run.pending import EffectState, Note

_ASKS = "QUESTION FOR THE PERSON"
_ASKING = re.compile(rf"^[ \t#>*_`]*{_ASKS}[*_`]*:(?:[*_`]+(?=\s))?\s*", re.MULTILINE)
INVITATION = (
    "If you cannot go on without a decision or a fact that only the person has, you may ask them. "
    f"In place of your final answer, end your turn with a line that begins `{_ASKS}:` and then "
    "your question. They have not seen your work, so say what they need to know. You will get "
    "their answer here, perhaps after hours, so do not ask what you can find out yourself."
)
FINISH = "Then finish your task, and end with your whole final answer."
_DISK_WAS_FULL = (
    "the disk was full, and now has room. What you wrote meanwhile may be missing or cut short, "
    "so read each file that you have changed"
)
_INTERRUPTIONS: dict[Cause | None, str] = {
    "rate_limited": "a usage limit was reached, and has now passed",
    "overloaded": "the model's service could not be reached",
    "stalled": "nothing was heard from you for a long time",
    "disk_full": _DISK_WAS_FULL,
}


def task_of(effect: EffectState, heard: int = 0) -> str:
    """An agent's task, for one that has not seen what was done on it before."""
    request = effect.request
    assert isinstance(request, AgentRequest)
    parts = [request.prompt]
    if effect.has_worked and request.access != "read":
        parts.append(
            "An earlier try at this task did not finish, so the files may hold "
            "part of its work. Look at them first, and do only what is left."
        )
        if _cause_of_interruption(effect) == "disk_full":
            parts.append(f"That try was interrupted: {_DISK_WAS_FULL}.")
    return "\n\n".join([*parts, *in_words(effect, heard)])


def continuation(effect: EffectState, is_behind: bool, heard: int) -> str:
    """What to tell an agent that has the task, and the first `heard` of its messages."""
    news = in_words(effect, heard)
    yielded = effect.yielded
    was_taken_over = any(note.kind == "handback" for note in effect.messages[heard:])
    if was_taken_over or (news and yielded and not yielded.was_stopped):
        return "\n\n".join([*news, FINISH])
    meanwhile = " Another agent may have changed the files meanwhile." if is_behind else ""
    interruption = (
        f"Your work was interrupted: {_why_interrupted(effect)}.{meanwhile} "
        "Go on from where you stopped, and repeat nothing that is done. Your last tool call may "
        "have run in part or in whole, even if it is shown as rejected or aborted, so look before "
        "you make it again. End with your whole final answer."
    )
    return "\n\n".join([interruption, *news])


def _why_interrupted(effect: EffectState) -> str:
    if effect.yielded:
        return "the person has a message for you"
    return _INTERRUPTIONS.get(_cause_of_interruption(effect), "your program was stopped")


def _cause_of_interruption(effect: EffectState) -> Cause | None:
    if effect.suspension:
        return effect.suspension.cause.cause
    return effect.last_attempt.error.cause if effect.last_attempt else None


def question_in(text: str) -> str | None:
    """An agent's last words, if they ask the person something. What led up to it comes after."""
    if not (found := _ASKING.search(text)):
        return None
    question = text[found.end() :].strip()
    before = text[: found.start()].strip()
    if question and before:
        return f"{question}\n\nJust before, it said:\n{before}"
    return question or before or None


def mark(effect: EffectState, number: int) -> str:
    """The words that begin a message, by which it is found in an agent's own record."""
    return f"[creche] Message {number} for task {effect.id}."


def in_words(effect: EffectState, heard: int = 0) -> list[str]:
    """The task's messages after the first `heard`, for its agent."""
    numbered = enumerate(effect.messages[heard:], heard + 1)
    return [f"{mark(effect, number)} {_words(note)}" for number, note in numbered]


def _words(note: Note) -> str:
    match note.kind:
        case "message":
            return f"The person says this, which outranks what you were told before:\n{note.text}"
        case "answer":
            return f"The person was asked:\n{note.question}\nThey answer:\n{note.text}"
        case "handback":
            words = (
                "The person took this task over for a while, and has now left. What they did, and "
                "anything that they told you, stands. Repeat nothing that is done."
            )
            if note.question:
                words += " If they did not answer your question, ask it again."
            return words
