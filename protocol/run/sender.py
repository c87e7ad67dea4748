"""Who has sent a run a message, as far as its rules and its journal need to know."""

from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Record
from creche.protocol.journal.events import Channel

PERSONS_CHANNELS: tuple[Channel, ...] = ("cli", "dashboard", "elicitation", "api")


class Sender(Record, frozen=True):
    channel: Channel
    session_id: str | None = None

    @property
    def is_person(self) -> bool:
        return self.channel in PERSONS_CHANNELS

    def require_person(self, command: str) -> None:
        """Raises CrecheError for a model, with the `creche` command that a person could run."""
        if not self.is_person:
            remedy = f"Ask them to run `creche {command}` in a terminal of their own."
            raise CrecheError(f"Only a person can do that. {remedy}", "forbidden")
