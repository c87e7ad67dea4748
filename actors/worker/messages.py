"""What a supervisor and its worker say to each other, over the worker's private pipes."""

from collections.abc import Sequence
from typing import Any

import msgspec

from creche.actors.worker.threads import Returned
from creche.protocol.events import Outcome, Source
from creche.protocol.history import History
from creche.protocol.record import Record
from creche.protocol.replay import Turn


class _Order(Record, frozen=True, tag_field="order", tag=True):
    pass


class Load(_Order, frozen=True):
    """Comes first, and once."""

    source: Source
    workspace: str
    load_s: float
    turn_s: float


class Begin(_Order, frozen=True):
    history: History
    adopt: bool


class Deliver(_Order, frozen=True):
    outcomes: Sequence[tuple[str, Outcome]]


class Invoke(_Order, frozen=True):
    key: str | int


class Examine(_Order, frozen=True):
    place: str
    value: Any


class Abandon(_Order, frozen=True):
    call: int


class Forget(_Order, frozen=True):
    pass


Order = Load | Begin | Deliver | Invoke | Examine | Abandon | Forget


class Question(Record, frozen=True, array_like=True):
    call: int
    execution: int
    order: Order


class Answer(Record, frozen=True, omit_defaults=True):
    call: int
    turn: Turn | None = None
    returned: Returned | None = None
    refusal: str | None = None


def frame(message: Question | Answer) -> bytes:
    return msgspec.json.encode(message) + b"\n"


decode_question = msgspec.json.Decoder(Question).decode
decode_answer = msgspec.json.Decoder(Answer).decode
