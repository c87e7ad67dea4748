"""What was asked in a run, what was answered, and what its agents were told."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import Question
from creche.protocol.present.descriptions import describe
from creche.protocol.present.report.incidents import TEXT_CHARS
from creche.protocol.process.history import PastEffect
from creche.protocol.run.state import journal_of

_NOT_A_PERSON = {
    "mcp": "an agent",
    "agent-shell": "an agent",
    "worker": "a worker",
    "api": "a program",
}


class Exchange(Record, frozen=True, omit_defaults=True):
    """A question. With no `question`, the `answer` is a message that an agent had not asked for."""

    effect_id: str
    question: str
    task: str = ""  # The title of the task whose agent asked, or was told.
    answer: str | None = None
    answered_by: str = ""  # Known only by the way in which the answer came.


def exchanges_of(
    run_id: str, events: Sequence[ev.Event], entries: Mapping[str, PastEffect]
) -> list[Exchange]:
    exchanges: list[Exchange] = []
    latest_question: dict[str, int] = {}  # Where each effect's is in `exchanges`.

    def short(text: str) -> str:
        return shorten(text, TEXT_CHARS, journal_of(run_id))

    def ask(effect_id: str, question: str, task: str = "") -> None:
        latest_question[effect_id] = len(exchanges)
        exchanges.append(Exchange(effect_id, short(question), task))

    def answer(event: ev.MessageSent | ev.EffectResolved) -> None:
        position = latest_question[event.effect_id]
        words = describe(event, entries[event.effect_id].asked).quote
        who = _NOT_A_PERSON.get(event.channel, "a person") if event.channel else ""
        exchanges[position] = replace(exchanges[position], answer=short(words), answered_by=who)

    def tell(effect_id: str, text: str) -> None:
        exchanges.append(Exchange(effect_id, "", entries[effect_id].asked.title, short(text)))

    for event in events:
        match event:
            case ev.EffectRequested(request=request) if isinstance(request, Question):
                ask(event.effect_id, request.question)
            case ev.DispatchYielded(effect_id=key, question=str(question)):
                ask(key, question, entries[key].asked.title)
            case ev.MessageSent(is_answer=True):
                answer(event)
            case ev.MessageSent():
                tell(event.effect_id, event.text)
            case ev.EffectResolved(effect_id=key):
                if isinstance(entries[key].asked.request, Question):
                    answer(event)
                elif event.told and event.kept_from and event.kept_from not in entries:
                    # The events that had these messages are another run's.
                    tell(key, "\n\n".join(event.told))
    return exchanges
