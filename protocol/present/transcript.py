"""What happened in a dispatch, in one form for every agent."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.base.text import moment, shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import events as ev
from creche.protocol.present.descriptions import DescribedEvent, describe
from creche.protocol.present.phrases import sentences
from creche.protocol.run import agent_prompts

# "said", "tool", "result" and "problem" are the agent's, and "plain" is any other output of its
# program. "told" is a person's message. "note" is Creche's own account.
Kind = Literal["said", "tool", "result", "problem", "plain", "told", "note"]
RAW = "`creche logs --raw`"
# The arguments that say most about a tool call, the best first.
_TARGETS = ("command", "pattern", "file_path", "filePath", "path", "url", "query", "description")
_RESULT_LINES = 8
_RESULT_CHARS = 800
_TOOL_CHARS = 2000
_ACTION_CHARS = 120


class Entry(Record, frozen=True, omit_defaults=True):
    """One line or paragraph of a transcript."""

    kind: Kind
    text: str
    is_failure: bool = False  # Of a tool call, or an attempt.
    is_subagent: bool = False
    is_partial: bool = False  # If the next entry is of the same kind, it goes on from this one.
    is_beginning: bool = False  # Of a conversation, or of a command.


def tool_call(name: str, arguments: object = None) -> Entry:
    """A call of a tool, with the argument that says most, or else with all of them."""
    given = arguments if isinstance(arguments, dict) else {}
    target = next((given[key] for key in _TARGETS if given.get(key)), arguments or "")
    return Entry("tool", shorten(f"{name} {as_text(target)}".strip(), _TOOL_CHARS, RAW))


def tool_result(content: object, is_failure: bool = False) -> Entry:
    """What a tool gave, as text or blocks of it. A failure keeps its end, which says why."""
    blocks = content if isinstance(content, list) else [{"text": content or ""}]
    texts = (block.get("text", "") for block in blocks if isinstance(block, dict))
    lines = "\n".join(map(as_text, texts)).strip().splitlines()
    if (more := len(lines) - _RESULT_LINES) > 1:
        gap = f"[{more:,} more lines: see {RAW}]"
        lines = [gap, *lines[more:]] if is_failure else [*lines[:_RESULT_LINES], gap]
    text = shorten("\n".join(lines), _RESULT_CHARS, RAW)
    if is_failure and not text:
        text = "It failed."
    return Entry("result", text, is_failure)


def launch_entry(event: ev.DispatchStarted, is_continued: bool) -> Entry:
    """The heading of a launch's output. `is_continued` says that its agent has had the task."""
    goes_on = is_continued and not event.afresh
    verb = "goes on" if goes_on else "begins"
    if event.afresh:
        verb += " afresh"
    heading = f"{event.adapter or 'The command'} {verb}, {moment(event.at)}."
    return Entry("note", sentences(heading, event.reason), is_beginning=not goes_on)


def event_entry(event: ev.Event, asked: ev.EffectRequested) -> Entry | None:
    """What any other event about a task adds to its transcript, if anything."""
    if isinstance(event, ev.EffectResolved) and event.kept_from:
        return Entry("note", f"Its result was kept. See `creche logs {event.kept_from}`.")
    if not isinstance(event, DescribedEvent):
        return None
    description = describe(event, asked)
    match description.kind:
        case "delivery" | "release" | "end-of-turn":
            return None
        case "message" | "answer":
            return Entry("told", description.quote)
        case "take-over":
            return Entry("note", f"{description.text} What is said there is not shown here.")
        case _:
            return Entry("note", description.text, description.is_failure)


def joined(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, with the parts of each message put together."""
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
    actions = actions or [entry for entry in spoken if entry.kind == "plain"]
    if not actions:
        return ""
    last = actions[-1]
    if last.kind == "said" and agent_prompts.question_in(last.text):
        return ""  # It is at work again, so that has been answered.
    line = " ".join(last.text.split())
    return shorten(f"subagent: {line}" if last.is_subagent else line, _ACTION_CHARS)
