"""What a supervisor and its worker say to each other, over the worker's private pipes."""

from collections.abc import Sequence
from typing import Any

import msgspec

from creche.actors.worker.threads import Returned
from creche.protocol.base import values
from creche.protocol.base.record import Record
from creche.protocol.journal.events import Outcome, Source
from creche.protocol.process.history import History
from creche.protocol.process.replay import Turn


class _Instruction(Record, frozen=True, tag_field="instruction", tag=True):
    """Something that the supervisor tells a worker to do."""


class LoadBundle(_Instruction, frozen=True):
    """Gives the worker its code and its time limits. It comes first, and once."""

    source: Source
    workspace: str
    load_s: float
    turn_s: float


class Begin(_Instruction, frozen=True):
    """Start an execution by replaying a history, or by adopting it under edited code."""

    history: History
    adopt: bool


class Supply(_Instruction, frozen=True):
    """Go on with a replay, given outcomes that its history left out."""

    outcomes: Sequence[Outcome]


class Deliver(_Instruction, frozen=True):
    """Hand a process the outcomes that it waits for, by place."""

    outcomes: Sequence[tuple[str, Outcome]]


class Invoke(_Instruction, frozen=True):
    """Call the step at a place, or the cleanup with a number."""

    key: str | int


class ValidateOutput(_Instruction, frozen=True):
    """Try a value against the `output` type of the task at a place."""

    place: str
    value: Any


class AbandonCall(_Instruction, frozen=True):
    """Give up the call that the `Invoke` with this number began. It gets no reply."""

    number: int


class CloseExecution(_Instruction, frozen=True):
    """Close an execution. It gets no reply."""


Instruction = (
    LoadBundle | Begin | Supply | Deliver | Invoke | ValidateOutput | AbandonCall | CloseExecution
)


class ToWorker(Record, frozen=True, array_like=True):
    """The frame that carries an instruction for one execution."""

    number: int  # 0 if it gets no reply.
    execution: int
    instruction: Instruction


class FromWorker(Record, frozen=True, omit_defaults=True):
    """The frame that replies to the instruction with the same number."""

    number: int
    turn: Turn | None = None
    returned: Returned | None = None
    refusal: str | None = None


def encode(frame: ToWorker | FromWorker) -> bytes:
    """A frame is one line of JSON."""
    return values.encode(frame) + b"\n"


decode_to_worker = msgspec.json.Decoder(ToWorker).decode
decode_from_worker = msgspec.json.Decoder(FromWorker).decode
