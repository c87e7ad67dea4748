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
from creche.protocol.present.phrases import counted
from creche.protocol.present.status_line import at_work
from creche.protocol.present.views import (
    PendingEffect,
    asker,
    pending_effect,
    split_summary,
    terms_of_answer,
)
from creche.protocol.present.waits import change_in_words, next_suspension, waiting_for
from creche.protocol.run import agent_prompts
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState, how_to_answer
from creche.protocol.run.state import News

# Begins all that we tell a model, so that it is not taken for a person's prompt if it comes back.
MARK = "[creche]"
_MOST_BULLETS = 20
_SUMMARY_CHARS = 4000  # It has this much even in a brief account.
_WARNINGS_CHARS = 4000
_LEAST_CHARS = 400  # With less room, a text is hardly worth beginning.
_FRAME_CHARS = 1200  # For the words around a question, which say how to answer it.
_CHANGE_FRAME_CHARS = 200  # For the words around the names of a change's files.
_WARNING_CHARS = 1000
_STATUS_CHARS = 600  # Of a result or a wait, in a message to the person.
_WAITS_IN_STATUS = 3
_QUOTED_ANSWER_CHARS = 100_000
_REFUSED = (
    "No agent was started, and nothing goes on in the background. Tell the person the cause and "
    "the remedy. Do not do the work yourself, and ask before you change their files or settings."
)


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
    """The reason for blocking the stop of a session that has claimed `effect`."""
    tool = behaviour.tool_prefix
    head = f"{MARK} You have claimed this from the shared queue. It belongs to another session."
    tail = f"To hand it back, call {tool}task_cancel with its effectId."
    if len(whole := _join(head, _task(effect, behaviour), tail)) <= behaviour.max_reason_chars:
        return whole
    return _join(head, f"{effect.id}: {effect.title}", f"Call {tool}run_next to read it.")


def keep_waiting(family: Family, behaviour: HostBehaviour) -> str:
    """The reason for blocking a stop that can be held no longer."""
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
    """Has the model put a run's questions to the person, or else say what the run waits for."""
    head = f"{MARK} {_name(family)} is waiting."
    room = behaviour.max_reason_chars - _FRAME_CHARS
    if not (questions := family.questions):
        tell = "Tell the person that it waits for this, then end your turn:\n"
        text = _join(head, _news(news), tell + "\n".join(waiting_for(family)))
        return shorten(text, room, _show(family))
    # The questions come before the news, and one whole question before several cut ones.
    texts = [_question(effect, behaviour) for effect in questions]
    shown = fitting(texts, room)
    if not shown:
        options_chars = len(", ".join(pending_effect(questions[0]).options))
        texts[0] = _question(questions[0], behaviour, room - options_chars)
        shown = 1
    asked = _join(*listed(texts, shown, f"`creche next {family.head.id}`"))
    told = shorten(_news(news), max(room - len(asked), _LEAST_CHARS), _show(family))
    return _join(head, told, asked)


def question_text(question: PendingEffect, room: int = sys.maxsize) -> str:
    """A question and the change that it carries, for the person, in about `room` characters."""
    room = max(room, 2 * _LEAST_CHARS)
    names_chars = max(room - len(question.prompt), room // 2) - _CHANGE_FRAME_CHARS
    change = change_in_words(question.effect_id, question.changes, names_chars)
    rest = f"`creche next {run_of(question.effect_id)}`"
    return _join(asker(question), shorten(question.prompt, room - len(change), rest), change)


def show_first(question: PendingEffect, behaviour: HostBehaviour) -> str:
    """Has the model show a question that is too long for the host's dialog."""
    return _join(
        f"{MARK} Only the person can answer this question, and their dialog has no room for it. "
        "Show them all of it, word for word, in your next message. Then, without ending your "
        f"turn, call {behaviour.tool_prefix}run_next, which opens the dialog.",
        question_text(question, behaviour.max_reason_chars - _FRAME_CHARS),
    )


def outcome(family: Family, limit: int, rest: str) -> str:
    """How a run has ended, with its `summary` first. `rest` says where to find what is cut."""
    ending = family.head.ending
    assert ending
    if ending.status != "completed":
        verb = "failed" if ending.status == "failed" else "was cancelled"
        return shorten(f"{_name(family)} {verb}: {ending.error}", limit, rest)
    head = f"{_name(family)} completed."
    summary, output = split_summary(ending.output)
    if summary is not None:
        head += f" {shorten(summary, max(limit, _SUMMARY_CHARS), rest)}"
    if output is None:
        return head
    return f"{head} Result: {shorten(as_text(output), max(limit - len(head), _LEAST_CHARS), rest)}"


def report(family: Family, behaviour: HostBehaviour) -> str:
    """Has the model tell of a run's end. What does not fit comes with the way to the rest."""
    room = behaviour.max_reason_chars - _FRAME_CHARS
    if family.warnings:
        room -= _WARNINGS_CHARS
    status = f'{behaviour.tool_prefix}run_status with the runId "{family.head.id}" and part 1'
    result = outcome(family, max(room, _LEAST_CHARS), status)
    if family.is_refused:
        return f"{MARK} {result}\n{_REFUSED}"
    if not family.warnings:
        return f"{MARK} {result}\nTell the person how it went. Nothing more is needed."
    rest = _show(family)
    lines = [f"Warning: {shorten(text, _WARNING_CHARS, rest)}" for text in family.warnings]
    warnings = "\n".join(listed(lines, fitting(lines, _WARNINGS_CHARS), rest))
    tell = f"Tell the person how it went, and of its {_counted_warnings(family)}."
    return f"{MARK} {result}\n{warnings}\n{tell} Nothing more is needed."


def instructions(
    family: Family, news: Sequence[News], behaviour: HostBehaviour, now: float, waits: int = 0
) -> str:
    """What to do next, beside a view whose `pendingEffects` hold the tasks themselves.

    `waits` counts the calls of `run_next` in a row that have brought no work.
    """
    tool = behaviour.tool_prefix
    if family.is_refused:
        return f"{MARK} The run was refused, as its `error` says. {_REFUSED}"
    if family.head.finished:
        warned = f", and of its {_counted_warnings(family)}" if family.warnings else ""
        return f"{MARK} The run has ended. Tell the person how it went{warned}."
    if family.paused:
        return f"{MARK} The run is paused. Tell the person why, and end your turn."
    if family.host_work:
        steps = _bullets([_post_call(e, behaviour) for e in family.host_work], "pendingEffects")
        do = f'Do each task in pendingEffects, and report it (or post "error"):\n{steps}'
        return _join(f"{MARK} {do}", _new_messages(family.host_work), _news(news))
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
    return f' Give the next call "round": {int(now * 1000) % 100_000}, or it counts as a loop.'


def reminder(family: Family, behaviour: HostBehaviour) -> str:
    """Recalls the run to a model that has lost its context, or will read a person's answer."""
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
        text = outcome(family, _STATUS_CHARS, rest)
    elif family.paused:
        text = f"{_name(family)}. {waiting_for(family)[0]}"
    else:
        waits = waiting_for(family)
        text = f"{_name(family)} is waiting for: {' '.join(waits[:_WAITS_IN_STATUS])}"
        if len(waits) > _WAITS_IN_STATUS:
            text += f" There is more: see {rest}."
    warned = f" It has {_counted_warnings(family)}: {rest}." if family.warnings else ""
    return f"Creche: {text}{warned}"


def limited(family: Family) -> str:
    """For the person: the run waits for an agent that cannot work just now."""
    return f"Creche: {_name(family)} is held up. {_suspension(family)}"


def set_aside(family: Family, why: str = "") -> str:
    """For the person: the session is let go, though its run is unfinished."""
    return f'Creche: {_name(family)} is unfinished{why}. Say "continue the Creche run" to go on.'


def left_behind(run_id: str, process: str) -> str:
    """For the person, as a session begins: an earlier one has left a run in its folder."""
    return (
        f"Creche: run {run_id} ({process}) is unfinished in this folder. "
        f'Say "resume Creche run {run_id}" to go on with it here.'
    )


def with_shape(prompt: str, schema: Schema | None) -> str:
    """An external agent's prompt, with the schema that its answer must fit, if any."""
    if schema is None:
        return prompt
    shape = "Your final answer must be one JSON value and nothing else, valid against this schema:"
    return f"{prompt}\n\n{shape}\n{as_text(schema)}"


def repair(problem: str, schema: Schema, answer: str | None) -> str:
    """Asks again for an answer, quoting it if the agent cannot remember the conversation."""
    quoted = ""
    if answer is not None:
        quoted = f"\n\nThe answer was:\n{shorten(answer, _QUOTED_ANSWER_CHARS, '`creche logs`')}"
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


def _counted_warnings(family: Family) -> str:
    return counted(family.warning_count, "warning")


def _bullets(lines: Sequence[str], rest: str) -> str:
    return "\n".join(f"- {line}" for line in listed(lines, _MOST_BULLETS, rest))


def _suspension(family: Family) -> str:
    """What the suspended task that goes on first waits for, if there is one."""
    if not (wait := next_suspension(family)):
        return ""
    return shorten(f"It waits for {wait.explanation}", _STATUS_CHARS, _show(family))


def _new_messages(tasks: Sequence[EffectState]) -> str:
    if not (told := [effect.id for effect in tasks if effect.unheard()]):
        return ""
    return f"The person has sent a message, at the end of the prompt of {', '.join(told)}."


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
        lines.append(agent_prompts.task_of(effect))
        if effect.messages:
            lines.append("")  # Or what follows would read as a part of the last message.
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
    lines += terms_of_answer(question)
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
