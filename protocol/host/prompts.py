"""What Creche says to a host's model, and to the person behind it."""

import shlex
import sys
from collections.abc import Sequence

from creche.protocol.base.text import fitting, listed, shorten
from creche.protocol.base.values import Schema, as_text
from creche.protocol.journal.effects import (
    AgentRequest,
    BreakpointRequest,
    Question,
    QuestionRequest,
    ShellRequest,
)
from creche.protocol.journal.events import run_of
from creche.protocol.journal.parties import HostBehaviour
from creche.protocol.present.status_line import at_work
from creche.protocol.present.views import (
    PendingEffect,
    asker,
    carried,
    pending_effect,
    waiting_for,
)
from creche.protocol.run import suspension
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState, how_to_answer
from creche.protocol.run.state import News

# Begins all that we tell a model, so that it is not taken for a person's prompt if it comes back.
MARK = "[creche]"
_LISTED = 20
_SUMMARY_CHARS = 4000  # It has this much even in a brief account.
_WARNINGS_CHARS = 4000
_LEAST_CHARS = 400  # With less room, a text is hardly worth beginning.
_FRAME_CHARS = 1200  # For the words around a question, which say how to answer it.


def work(
    family: Family, effects: Sequence[EffectState], news: Sequence[News], behaviour: HostBehaviour
) -> str:
    """The reason for blocking a stop, within what the host will show its model."""
    head = f"{MARK} {_name(family)} has work for you."
    tail = (
        f'If you cannot do a task, post "error" in place of "value". The reply to each post says '
        f"what is next. If the person wants to stop, call {behaviour.tool_prefix}run_pause."
    )
    whole = _join(head, _news(news), *(_task(effect, behaviour) for effect in effects), tail)
    if len(whole) <= behaviour.max_reason_chars:
        return whole
    titles = _bullets([f"{effect.id}: {effect.title}" for effect in effects], "run_next")
    pointer = (
        f"It is too long for this message. Call {behaviour.tool_prefix}run_next to read it, do it, "
        f"and report each effectId with {behaviour.tool_prefix}task_post."
    )
    return _join(head, titles, pointer)


def shared_work(effect: EffectState, behaviour: HostBehaviour) -> str:
    tool = behaviour.tool_prefix
    head = f"{MARK} You have claimed this from the shared queue. It belongs to another session."
    tail = f"To hand it back, call {tool}task_cancel with its effectId."
    if len(whole := _join(head, _task(effect, behaviour), tail)) <= behaviour.max_reason_chars:
        return whole
    return _join(head, f"{effect.id}: {effect.title}", f"Call {tool}run_next to read it.")


def keep_waiting(family: Family, behaviour: HostBehaviour) -> str:
    return _join(
        f"{MARK} {_name(family)} is still working in the background{_on(family)}: "
        f"call {behaviour.tool_prefix}run_next to keep waiting.",
        _suspension(family),
    )


def last_block(behaviour: HostBehaviour) -> str:
    return (
        "This is the last time that you can be called back. Do not end your turn while the run "
        f"has work or is working: call {behaviour.tool_prefix}run_next to wait."
    )


def ask_or_tell(family: Family, news: Sequence[News], behaviour: HostBehaviour) -> str:
    """For a run that waits on a person, a long sleep, a usage limit or the shared queue."""
    head = f"{MARK} {_name(family)} is waiting."
    room = behaviour.max_reason_chars - _FRAME_CHARS
    if not (questions := family.questions):
        tell = "Tell the person that it waits for this, then end your turn:\n"
        text = _join(head, _news(news), tell + "\n".join(waiting_for(family)))
        return shorten(text, room, _show(family))
    # The questions come before the news, and one whole question before several cut ones.
    texts = [_question(effect, behaviour) for effect in questions]
    if not (shown := fitting(texts, room)):
        options = len(", ".join(pending_effect(questions[0]).options))
        shown, texts[0] = 1, _question(questions[0], behaviour, room - options)
    asked = _join(*listed(texts, shown, f"`creche next {family.head.id}`"))
    told = shorten(_news(news), max(room - len(asked), _LEAST_CHARS), _show(family))
    return _join(head, told, asked)


def question_text(question: PendingEffect, room: int = sys.maxsize) -> str:
    """A question and the change that it carries, for the person, in about `room` characters."""
    room = max(room, 2 * _LEAST_CHARS)
    effect_id, prompt = question.effect_id, question.prompt
    change = carried(effect_id, question.changes, max(room - len(prompt), room // 2) - 200)
    rest = f"`creche next {run_of(effect_id)}`"
    return _join(asker(question), shorten(prompt, room - len(change), rest), change)


def show_first(question: PendingEffect, behaviour: HostBehaviour) -> str:
    """For a question that is too long for the host's dialog."""
    return _join(
        f"{MARK} Only the person can answer this question, and their dialog has no room for it. "
        "Show them all of it, word for word, in your next message. Then, without ending your "
        f"turn, call {behaviour.tool_prefix}run_next, which opens the dialog.",
        question_text(question, behaviour.max_reason_chars - _FRAME_CHARS),
    )


def outcome(family: Family, limit: int, rest: str) -> str:
    """A result's `summary` comes first. `rest` says where to find what does not fit."""
    ending = family.head.ending
    assert ending
    if ending.status != "completed":
        verb = "failed" if ending.status == "failed" else "was cancelled"
        return shorten(f"{_name(family)} {verb}: {ending.error}", limit, rest)
    head, output = f"{_name(family)} completed.", ending.output
    if isinstance(output, dict) and isinstance(summary := output.get("summary"), str):
        head += f" {shorten(summary, max(limit, _SUMMARY_CHARS), rest)}"
        output = {key: value for key, value in output.items() if key != "summary"} or None
    if output is None:
        return head
    return f"{head} Result: {shorten(as_text(output), max(limit - len(head), _LEAST_CHARS), rest)}"


def report(family: Family, behaviour: HostBehaviour) -> str:
    """The result comes whole if the host has room, and otherwise with the way to the rest."""
    room = behaviour.max_reason_chars - _FRAME_CHARS - _WARNINGS_CHARS * bool(family.warnings)
    status = f'{behaviour.tool_prefix}run_status with the runId "{family.head.id}" and part 1'
    result = outcome(family, max(room, _LEAST_CHARS), status)
    if not family.warnings:
        return f"{MARK} {result}\nTell the person how it went. Nothing more is needed."
    rest = _show(family)
    lines = [f"Warning: {shorten(text, 1000, rest)}" for text in family.warnings]
    warnings = "\n".join(listed(lines, fitting(lines, _WARNINGS_CHARS), rest))
    tell = f"Tell the person how it went, and of its {_count_of_warnings(family)}."
    return f"{MARK} {result}\n{warnings}\n{tell} Nothing more is needed."


def instructions(
    family: Family, news: Sequence[News], behaviour: HostBehaviour, now: float, waits: int = 0
) -> str:
    """What to do next, beside a view whose `pendingEffects` hold the tasks themselves.

    `waits` counts the calls of `run_next` in a row that have brought no work.
    """
    tool = behaviour.tool_prefix
    if family.head.finished:
        warned = f", and of its {_count_of_warnings(family)}" if family.warnings else ""
        return f"{MARK} The run has ended. Tell the person how it went{warned}."
    if family.paused:
        return f"{MARK} The run is paused. Tell the person why, and end your turn."
    if family.host_work:
        steps = _bullets([_post_call(e, behaviour) for e in family.host_work], "pendingEffects")
        do = f'Do each task in pendingEffects, and report it (or post "error"):\n{steps}'
        told = [effect.id for effect in family.host_work if effect.unheard()]
        new = f"The person has sent a message, at the end of the prompt of {', '.join(told)}."
        return _join(f"{MARK} {do}", new * bool(told), _news(news))
    if family.questions or not family.busy(now):
        return ask_or_tell(family, news, behaviour)
    wait = f"Do not end your turn: call {tool}run_next to wait for it.{vary(behaviour, now)}"
    has_blocks_to_spare = behaviour.supports_block and behaviour.cap_resets_on_work
    if has_blocks_to_spare and waits >= behaviour.max_waits:
        wait = "This is taking long. Tell the person so and end your turn: you will be called back."
    head = f"{MARK} The run is working in the background{_on(family)}. {wait}"
    return _join(head, _suspension(family), _news(news))


def vary(behaviour: HostBehaviour, now: float) -> str:
    """Makes the next call that waits differ from the last, where the host would see a loop."""
    if behaviour.allows_repeats:
        return ""
    return f' Give the next call "round": {int(now * 10) % 100_000}, or it counts as a loop.'


def reminder(family: Family, behaviour: HostBehaviour) -> str:
    """For a model that has lost its context, or is about to read a person's answer."""
    return _join(
        f"{MARK} {_name(family)} belongs to this session. "
        f"When the person wants it to go on, call {behaviour.tool_prefix}run_next.",
        *(_post_call(e, behaviour) for e in family.questions if e.route == "host"),
        _bullets([f"Open task {e.id}: {e.title}" for e in family.host_work], "run_next"),
    )


def status(family: Family) -> str:
    """For the person: where the run stands, and how to go on."""
    rest = _show(family)
    if family.head.finished:
        text = outcome(family, 600, rest)
    elif family.paused:
        text = f"{_name(family)}. {waiting_for(family)[0]}"
    else:
        awaited = waiting_for(family)
        more = [f"There is more: see {rest}."] if awaited[3:] else []
        text = f"{_name(family)} is waiting for: {' '.join(awaited[:3] + more)}"
    warned = f" It has {_count_of_warnings(family)}: {rest}." if family.warnings else ""
    return f"Creche: {text}{warned}"


def limited(family: Family) -> str:
    return f"Creche: {_name(family)} is held up. {_suspension(family)}"


def set_aside(family: Family, why: str = "") -> str:
    return f'Creche: {_name(family)} is unfinished{why}. Say "continue the Creche run" to go on.'


def left_behind(run_id: str, process: str) -> str:
    return (
        f"Creche: run {run_id} ({process}) is unfinished in this folder. "
        f'Say "resume Creche run {run_id}" to go on with it here.'
    )


def with_shape(prompt: str, schema: Schema | None) -> str:
    """An external agent's prompt."""
    if schema is None:
        return prompt
    shape = "Your final answer must be one JSON value and nothing else, valid against this schema:"
    return f"{prompt}\n\n{shape}\n{as_text(schema)}"


def repair(problem: str, schema: Schema, answer: str | None) -> str:
    """Asks again for an answer, quoting it if the agent cannot remember the conversation."""
    quoted = ""
    if answer is not None:
        quoted = f"\n\nThe answer was:\n{shorten(answer, 100_000, '`creche logs`')}"
    ask = f"The final answer did not fit its schema: {problem}. Do no more work, only restate it."
    return with_shape(ask + quoted, schema)


def _name(family: Family) -> str:
    return f"Run {family.head.id} ({family.head.process})"


def _on(family: Family) -> str:
    return f", on {task}" if (task := at_work(family)) else ""


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _show(family: Family) -> str:
    return f"`creche show {family.head.id}`"


def _count_of_warnings(family: Family) -> str:
    return f"{family.warning_count:,} warning{'s' * (family.warning_count != 1)}"


def _bullets(lines: Sequence[str], rest: str) -> str:
    return "\n".join(f"- {line}" for line in listed(lines, _LISTED, rest))


def _suspension(family: Family) -> str:
    """The next to end."""
    for effect in family.suspended:
        assert effect.suspended
        return shorten(
            f"It waits for {suspension.in_words(effect, effect.suspended)}", 600, _show(family)
        )
    return ""


def _news(news: Sequence[News]) -> str:
    return "Finished meanwhile:\n" + "\n".join(f"- {item.text}" for item in news) if news else ""


def _task(effect: EffectState, behaviour: HostBehaviour) -> str:
    request = effect.request
    if isinstance(request, Question):
        return _question(effect, behaviour)
    assert isinstance(request, AgentRequest | ShellRequest)
    lines = [f"## Task {effect.id}" + (f": {request.title}" if request.title else "")]
    if request.cwd:
        lines.append(f"Work in the folder {request.cwd}")
    if isinstance(request, AgentRequest):
        lines.append(suspension.task_of(effect) + "\n" * bool(effect.messages))
        if request.schema is not None:
            lines.append(f"The value must fit this JSON Schema: {as_text(request.schema)}")
    else:
        exports = [f"export {shlex.quote(f'{k}={v}')}" for k, v in request.env.items()]
        lines += ["Run this command:", *exports, request.line]
    if effect.last_attempt:
        lines.append(f"The last attempt failed: {effect.last_attempt.error.message}")
    return "\n".join([*lines, _post_call(effect, behaviour)])


def _question(effect: EffectState, behaviour: HostBehaviour, room: int = sys.maxsize) -> str:
    question = pending_effect(effect)
    lines = [f"## Question {effect.id}", question_text(question, room)]
    if question.options:
        lines.append(f"Options: {', '.join(question.options)}")
    if question.schema:
        lines.append(f"The answer must fit this JSON Schema: {as_text(question.schema)}")
    if question.by == "person":
        how = (
            "Only the person can answer this, and not through you. Show them all of it, tell them "
            f"to run {how_to_answer(effect)} in a terminal of their own, or to open `creche ui`, "
            "and end your turn."
        )
        return "\n".join([*lines, how])
    how = "Ask the person, unless you just have, and wait for their answer. Do not answer for them."
    return "\n".join([*lines, how, _post_call(effect, behaviour)])


def _post_call(effect: EffectState, behaviour: HostBehaviour) -> str:
    when = "When it is done"
    if isinstance(effect.request, Question):
        when = f'When the person has answered "{effect.title}"'
    match effect.request:
        case ShellRequest():
            value = '{"exitCode": 0, "stdout": "...", "stderr": "..."}'
        case BreakpointRequest(options=options):
            option = ' "option": "...",' if options else ""
            value = f'{{"approved": true or false,{option} "feedback": "..."}}'
        case QuestionRequest(schema=schema):
            value = "their answer, as JSON that fits the schema" if schema else '"their answer"'
        case AgentRequest(schema=None):
            value = '"your answer, as text"'
        case _:
            value = "your answer, as JSON that fits the schema"
    arguments = f'{{"effectId": "{effect.id}", "value": {value}}}'
    return f"{when}, call {behaviour.tool_prefix}task_post with {arguments}"
