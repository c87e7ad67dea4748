"""The messages that a run's actor takes."""

from creche.protocol.events import Source
from creche.protocol.history import Spares
from creche.protocol.record import Record
from creche.protocol.wire import Caller, CancelEffect, Post, Renew, Report


class _Order(Record, frozen=True, tag_field="type", tag=True):
    pass


class Launching(_Order, frozen=True):
    """From one of its own jobs. Answers whether the start is journaled, or with a Failure."""

    effect_id: str
    adapter: str | None


class Halt(_Order, frozen=True):
    reason: str
    interrupt: bool = False  # End the running dispatches, too.


class Proceed(_Order, frozen=True):
    pass


class End(_Order, frozen=True):
    reason: str


class Bind(_Order, frozen=True):
    session_id: str
    host: str


class Reload(_Order, frozen=True):
    """Answers with what was kept, in words."""

    source: Source
    keep_unchanged: bool
    spares: Spares = {}  # What the run that was forked had not used.


class Grant(_Order, frozen=True):
    """Answers with the claimed effect."""

    effect_id: str
    member: str
    able: frozenset[str]


class Release(_Order, frozen=True):
    effect_id: str
    caller: Caller
    reason: str


# Those that name an effect answer None if it is not pending.
AboutEffect = Post | Report | CancelEffect | Grant | Renew | Release
Order = AboutEffect | Launching | Halt | Proceed | End | Bind | Reload
