"""What happened in a dispatch, in one form for every agent."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import events as ev
from creche.protocol.run import agent_prompts, suspension

# "said", "tool", "result" and "problem" are the agent's, and "plain" is any other output of its
# program. "told" is a person's message. "note" is Creche's own account.
Kind = Literal["said", "tool", "result", "problem", "plain", "told", "note"]
_RESULT_LINES, _RESULT_CHARS = 8, 800
_TOOL_CHARS = 2000
RAW = "`creche logs --raw`"


class Entry(Record, frozen=True, omit_defaults=True):
    """One line or paragraph of a transcript."""

    kind: Kind
    text: str
    is_failure: bool = False  # Of a tool call, or an attempt.
    is_subagent: bool = False
    is_partial: bool = False  # If the next entry is of the same kind, it goes on from this one.


def tool_call(name: str, arguments: object = None) -> Entry:
    """With the argument that says most, or else with all of them."""
    given = arguments if isinstance(arguments, dict) else {}
    names = ("command", "pattern", "file_path", "filePath", "path", "url", "query", "description")
    target = next((given[n] for n in names if given.get(n)), arguments or "")
    return Entry("tool", shorten(f"{name} {as_text(target)}".strip(), _TOOL_CHARS, RAW))


def tool_result(content: object, is_failure: bool = False) -> Entry:
    """`content` is text, or blocks of it. A failure keeps its end, which tends to say why."""
    blocks = content if isinstance(content, list) else [{"text": content or ""}]
    texts = (block.get("text", "") for block in blocks if isinstance(block, dict))
    lines = "\n".join(map(as_text, texts)).strip().splitlines()
    if (more := len(lines) - _RESULT_LINES) > 1:
        gap = f"[{more:,} more lines: see {RAW}]"
        lines = [gap, *lines[more:]] if is_failure else [*lines[:_RESULT_LINES], gap]
    text = shorten("\n".join(lines), _RESULT_CHARS, RAW)
    return Entry("result", text or "It failed." * is_failure, is_failure)


def account_of(event: ev.Event, is_continued: bool = False) -> list[Entry]:
    """What an event about a task adds to its transcript."""
    match event:
        case ev.DispatchStarted(adapter=adapter):
            verb = "begins afresh" if event.afresh else "goes on" if is_continued else "begins"
            text = f"{adapter or 'The command'} {verb}, {suspension.moment(event.at)}."
            return [Entry("note", f"{text} {event.reason}".rstrip())]
        case ev.DispatchSuspended():
            until = f"{suspension.awaited(event)}, until {suspension.moment(event.resumes_at)}"
            return [Entry("note", f"It waits for {until}.")]
        case ev.DispatchYielded(question=str()):
            return [Entry("note", "It waits for the person's answer.")]
        case ev.DispatchYielded(was_stopped=True):
            return [Entry("note", "It was stopped, for the person to have a word.")]
        case ev.MessageSent():
            return [Entry("told", event.text)]
        case ev.TaskAttached():
            return [Entry("note", "A person attached. What is said there is not shown here.")]
        case ev.TaskDetached():
            return [Entry("note", "They handed it back.")]
        case ev.AttemptFailed():
            return [Entry("note", f"The attempt ended: {event.error.message}", is_failure=True)]
        case ev.EffectRerouted():
            return [Entry("note", f"It went to the host. {event.reason}")]
        case ev.EffectClaimed():
            return [Entry("note", f"{event.session_id} took it, and has its output.")]
        case ev.EffectResolved(kept_from=str(origin)):
            return [Entry("note", f"Its result was kept. See `creche logs {origin}`.")]
        case ev.EffectResolved(value={"exitCode": int(code)}, adapter=None):
            return [Entry("note", f"It exited with {code}.", is_failure=code != 0)]
        case ev.EffectResolved():
            return [Entry("note", "It is done.")]
        case ev.EffectFailed():
            return [Entry("note", f"It failed: {event.error.message}", is_failure=True)]
        case ev.EffectCancelled():
            return [Entry("note", f"It was cancelled: {event.reason}")]
    return []


def joined(entries: Iterable[Entry]) -> list[Entry]:
    """With the parts of each message put together."""
    whole: list[Entry] = []
    for entry in entries:
        if whole and whole[-1].is_partial and whole[-1].kind == entry.kind:
            entry = replace(entry, text=whole.pop().text + entry.text)
        whole.append(entry)
    return whole


def latest_action(entries: Iterable[Entry]) -> str:
    """The last thing that an agent did or said, or that keeps it from either, on one line."""
    spoken = [entry for entry in joined(entries) if entry.text.strip()]
    actions = [entry for entry in spoken if entry.kind in ("tool", "said", "problem")]
    for entry in (actions or [entry for entry in spoken if entry.kind == "plain"])[-1:]:
        if entry.kind == "said" and agent_prompts.question_in(entry.text):
            break  # It is at work again, so that has been answered.
        return shorten("subagent: " * entry.is_subagent + " ".join(entry.text.split()), 120)
    return ""
