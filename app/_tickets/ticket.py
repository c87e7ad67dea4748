"""A ticket, and a list of them, as a process gets them."""

import hashlib
from collections.abc import Mapping

import msgspec

from creche.protocol.base.added_fields import ABSENT, Added, added_fields

TRAILER = "Creche-Ticket"


# One piece of work, which lands as one commit.
@added_fields(reference=None, has_own_id=False, context="", known_by=(), step_digest="", parts=())
class Ticket(msgspec.Struct, frozen=True):
    id: str
    title: str
    body: str = ""
    after: tuple[str, ...] = ()  # Ids of open tickets.
    reference: Added[str | None] = ABSENT  # How a commit names its issue: `#12` or `APP-7`.
    has_own_id: Added[bool] = ABSENT  # False if the id is only its place in the list.
    context: Added[str] = ABSENT  # Its headings and comments, which may change while it does not.
    known_by: Added[tuple[str, ...]] = ABSENT  # See `digests`.
    step_digest: Added[str] = ABSENT  # Of a plan's step: one that outlasts the plan's name.
    parts: Added[tuple[str, ...]] = ABSENT  # The digests of steps that 0.3.0 landed one by one.

    @property
    def text(self) -> str:
        return f"{self.title}\n\n{self.body}".strip()

    @property
    def digest(self) -> str:
        """A hash of its words. Its id may be only its place in a list that is edited."""
        return self.digests[0]

    @property
    def digests(self) -> tuple[str, ...]:
        """Its digest, and any other under which it may have landed, as by an earlier release."""
        digests = self.known_by or (digest_of(self.text),)
        return (*digests, self.step_digest) if self.step_digest else digests

    def commit_in(self, landed: Mapping[str, str]) -> str | None:
        """Its commit, if `landed`, which has commits by digest, has it whole or all its parts."""
        for digest in self.digests:
            if digest in landed:
                return landed[digest]
        if self.parts and all(part in landed for part in self.parts):
            return landed[self.parts[-1]]
        return None

    @property
    def trailer(self) -> str:
        """The line of a commit's message by which a later run knows that it has landed.

        A plan's step has two, one for each of its digests.
        """
        digests = filter(None, [self.step_digest, self.digest])
        return "\n".join(f"{TRAILER}: {self.id} {digest}" for digest in digests)

    @property
    def commit_message(self) -> str:
        """All its text, and its trailer."""
        return f"{self.text}\n\n{self.trailer}"


# All that a file or a folder of tickets holds.
@added_fields(context="")
class TicketList(msgspec.Struct, frozen=True):
    tickets: list[Ticket]  # The open ones, in the order of writing.
    ignored: list[str] = []  # A sentence for each kind of thing that is left out or changed.
    done: list[Ticket] = []  # Those that are checked, without their bodies. A branch may have them.
    context: Added[str] = ABSENT  # The text around the tickets, and the specs beside them.

    def context_of(self, ticket: Ticket) -> str:
        """All that a ticket's author and reviewer should know besides its text."""
        return f"{ticket.context}\n\n{self.context}".strip()


def digest_of(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:12]
