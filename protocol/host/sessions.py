"""A host's conversation: what its hooks tell us, what we remember of it, and what we answer."""

from typing import Literal

from msgspec import field
from msgspec.structs import asdict, replace

from creche.protocol.base.record import Record
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.present.views import PendingEffect

# "tool" comes before a call to one of our tools, "prompt" when text is submitted, "interrupt"
# on Esc, and "failure" when a turn dies with no stop. "wake" is a background hook that waits
# to start a turn. "status" asks for the status line, and changes nothing.
Moment = Literal[
    "stop",
    "tool",
    "prompt",
    "interrupt",
    "session-start",
    "session-end",
    "failure",
    "wake",
    "status",
]


class Signal(Record, frozen=True):
    """One call of a hook, in words that are the same for every host."""

    moment: Moment
    session_id: str
    workspace: str
    host: Host
    behaviour: HostBehaviour = field(name="manners")  # Its name on the wire.
    env: dict[str, str] | None = None  # Without the host's marks. None from another machine.
    ticket: str | None = None  # With "tool": the id that the coming MCP call will carry.
    text: str = ""  # The prompt; a failure's error; or why a session starts, such as "clear".
    first_stop: bool = False  # The host has begun to count our blocks afresh.
    background: bool = False  # The host's own background tasks still run.
    wait_s: float = 1800  # The longest that a stop may be held.


class Verdict(Record, frozen=True):
    """The answer to a signal. With nothing set, the hook is silent."""

    reason: str | None = None  # Block the stop, or wake the session, and tell the model this.
    message: str | None = None  # For the person.
    context: str | None = None  # For the model, at a prompt or the start of a session.
    pending_effects: tuple[PendingEffect, ...] = ()


class Session(Record, frozen=True):
    """What outlasts a restart. A session's environment is never part of it."""

    id: str
    host: str
    behaviour: HostBehaviour = field(default=HostBehaviour(), name="manners")  # As it is stored.
    run_id: str | None = None
    interrupted: bool = False  # The person has taken over, so its stops are allowed.
    let_go: bool = False  # Its last stop was allowed with the run unfinished.
    told: frozenset[str] = frozenset()  # The things that are said only once.
    queues: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    claims: bool = False  # It may hold shared work.
    ended: bool = False

    @property
    def engaged(self) -> bool:
        """Whether it has a run or shared work. Only such a session is stored."""
        return bool(self.run_id or self.queues or self.claims)

    def released(self) -> "Session":
        """The session without its run, and without all that was about that run."""
        return replace(self, run_id=None, told=frozenset(), interrupted=False, let_go=False)


class Streak(Record, frozen=True):
    """The blocks that a session has had in a row."""

    progress: str = ""  # Where the work stood at the last one.
    idle: int = 0  # Those that handed out work and saw no progress.
    blocks: int = 0  # Those that count towards the host's cap.


class Alert(Record, frozen=True):
    """Something that happened while nobody was looking."""

    run_id: str
    message: str  # For the person.
    session: Session | None = None
    wake: str | None = None  # For the model, where the session can be woken to go on.


class Bind(Record, frozen=True):
    """The session takes a run, in place of any other."""

    run_id: str


class Unbind(Record, frozen=True):
    """The session gives up this run, if it still has it."""

    run_id: str | None


class Join(Record, frozen=True):
    """The session joins a queue, or leaves it."""

    queue: str | None  # None stands for all that it has joined.
    leave: bool = False


class Mark(Record, frozen=True):
    """Sets the fields that are given."""

    interrupted: bool | None = None
    let_go: bool | None = None
    told: frozenset[str] | None = None
    claims: bool | None = None
    ended: bool | None = None


Change = Bind | Unbind | Join | Mark


def changed(session: Session, change: Change) -> Session:
    """The session after `change`. A change names only its own fields, so two never clash."""
    match change:
        case Bind():
            return replace(session.released(), run_id=change.run_id)
        case Unbind():
            return session.released() if session.run_id == change.run_id else session
        case Join(queue=None):
            return replace(session, queues=())
        case Join():
            others = tuple(name for name in session.queues if name != change.queue)
            return replace(session, queues=others if change.leave else (*others, change.queue))
        case Mark():
            given = {name: value for name, value in asdict(change).items() if value is not None}
            return replace(session, **given)


def changes(before: Session, after: Session) -> list[Change]:
    """What the decision at a stop has done to a session."""
    found: list[Change] = []
    if before.queues != after.queues:
        found.append(Join(None, leave=True))
    if before.run_id != after.run_id:
        return [*found, Unbind(before.run_id)]
    return [*found, Mark(let_go=after.let_go, told=after.told)]
