"""What a supervisor and its worker say to each other, over the worker's private pipes."""

from collections.abc import AsyncGenerator, Sequence

import msgspec
import trio

from creche.actors.execution import Returned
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


class Abandon(_Order, frozen=True):
    call: int


class Forget(_Order, frozen=True):
    pass


Order = Load | Begin | Deliver | Invoke | Abandon | Forget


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


async def lines(stream: trio.abc.ReceiveStream) -> AsyncGenerator[bytes, None]:
    unended: list[bytes] = []
    while data := await stream.receive_some(2**18):
        *ends, rest = bytes(data).split(b"\n")
        for end in ends:
            yield b"".join([*unended, end])
            unended.clear()
        unended.append(rest)


decode_question = msgspec.json.Decoder(Question).decode
decode_answer = msgspec.json.Decoder(Answer).decode
