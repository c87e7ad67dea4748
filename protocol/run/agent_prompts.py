"""The words in which a person's messages reach an agent, and in which it asks them something."""

import re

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
