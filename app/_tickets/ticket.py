"""A ticket: as it is written, and once the tickets that it comes after are known."""

import hashlib
from dataclasses import dataclass, field

import msgspec

from creche.protocol.base.added_fields import ABSENT, Added, added_fields

TRAILER = "Creche-Ticket"


# One piece of work, which lands as one commit.
@added_fields(reference=None, has_own_id=False, context="", known_by=())
class Ticket(msgspec.Struct, frozen=True):
    id: str
    title: str
    body: str = ""
    after: tuple[str, ...] = ()  # Ids of open tickets.
    reference: Added[str | None] = ABSENT  # How a commit names its issue: `#12` or `APP-7`.
    has_own_id: Added[bool] = ABSENT  # False if the id is only its place in the list.
    context: Added[str] = ABSENT  # Its headings and comments, which may change while it does not.
    known_by: Added[tuple[str, ...]] = ABSENT  # See `digests`.

    @property
    def text(self) -> str:
        return f"{self.title}\n\n{self.body}".strip()

    @property
    def digest(self) -> str:
        """A hash of its words. Its id may be only its place in a list that is edited."""
        return self.digests[0]

    @property
    def digests(self) -> tuple[str, ...]:
        """Its digest, and any other under which an earlier release may have landed it."""
        return self.known_by or (digest_of(self.text),)

    @property
    def commit_message(self) -> str:
        """Its text, with the line by which a later run knows that it has landed."""
        return f"{self.text}\n\n{TRAILER}: {self.id} {self.digest}"


# All that a file or a folder of tickets holds.
@added_fields(context="")
class TicketList(msgspec.Struct, frozen=True):
    tickets: list[Ticket]  # The open ones, in the order of writing.
    ignored: list[str] = []  # What might have been meant as a ticket, and is not taken for one.
    done: list[Ticket] = []  # Those that are checked. An earlier run's branch may have them.
    context: Added[str] = ABSENT  # The text around the tickets, and the specs beside them.


def digest_of(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:12]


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
