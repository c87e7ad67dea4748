"""A ticket: as it is written, and once the tickets that it comes after are known."""

import hashlib
from dataclasses import dataclass, field

import msgspec

TRAILER = "Creche-Ticket"


# One piece of work, which lands as one commit.
class Ticket(msgspec.Struct, frozen=True):
    id: str
    title: str
    body: str = ""
    after: tuple[str, ...] = ()  # Ids of open tickets.

    @property
    def text(self) -> str:
        return f"{self.title}\n\n{self.body}".strip()

    @property
    def digest(self) -> str:
        """A hash of its words. Its id may be only its place in a list that is edited."""
        return hashlib.sha256(" ".join(self.text.split()).encode()).hexdigest()[:12]

    @property
    def commit_message(self) -> str:
        """Its text, with the line by which a later run knows that it has landed."""
        return f"{self.text}\n\n{TRAILER}: {self.id} {self.digest}"


# All that a file or a folder of tickets holds.
class TicketList(msgspec.Struct, frozen=True):
    tickets: list[Ticket]  # The open ones, in the order of writing.
    ignored: list[str] = []  # What might have been meant as a ticket, and is not taken for one.
    done: list[Ticket] = []  # Those that are checked. An earlier run's branch may have them.


@dataclass
class Draft:
    """What a file says of one ticket. Its body may have more, in lines such as `after: 3`."""

    title: str
    body: str = ""
    id: str = ""
    after: list[str] = field(default_factory=list)
    number: str = ""  # In its list, or its file's name. It is the id if there is no other.
    is_done: bool = False
    alias: str = ""  # The number that it is written with, where that is not unique.
