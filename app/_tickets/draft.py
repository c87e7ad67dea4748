"""Tickets as a file has them, before their ids and their order are worked out."""

from dataclasses import dataclass, field

_MOST_NAMED = 8
_MOST_CHARS = 70  # Of each name in a notice.


@dataclass(eq=False)
class Draft:
    """What a file says of one ticket. Its body may have more, in lines such as `after: 3`."""

    title: str
    body: str = ""
    context: str = ""
    id: str = ""
    number: str = ""  # Its place in the list. That is the id if there is no other.
    is_named: bool = False  # Whether `number` is rather its file's name.
    aliases: list[str] = field(default_factory=list)  # What else the list may call it.
    reference: str | None = None
    unread: list[str] = field(default_factory=list)  # The fields that no author will get.

    is_done: bool = False
    why_left_out: str = ""  # If it is neither open nor done.
    is_epic: bool = False  # It only holds other tickets.

    after: list[str] = field(default_factory=list)
    blockers: list[str] = field(default_factory=list)  # As `after`, but the list may lack them.
    open_blockers: list[str] = field(default_factory=list)  # Those that are said to be unfinished.
    blocks: list[str] = field(default_factory=list)
    parent: str = ""
    step: float | None = None  # In a plan, it comes after all that have a lower one.
    is_test_first: bool = False  # It adds tests that are meant to fail until a later step.

    scope: str = ""  # What tells it from a ticket of the same words elsewhere.
    lead_up: str = ""  # What tells a step from those of other plans, once its own is renamed.
    former_text: str = ""  # Its title and body, as release 0.3.0 found them in the file.
    former_parts: list[str] = field(default_factory=list)  # Those of its steps, if it took these.
    removed: list[str] = field(default_factory=list)  # The words that gave its id and its order.

    @property
    def is_open(self) -> bool:
        return not (self.is_done or self.why_left_out)


class Notices:
    """What the person should know of how a list was read. Those of one cause share a sentence."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, cause: str, name: str) -> None:
        if len(name) > _MOST_CHARS:
            name = f"{name[:_MOST_CHARS]}…"
        self._names.setdefault(cause, {})[name] = None

    def sentences(self) -> list[str]:
        return [f"{cause}: {_some_of(list(names))}" for cause, names in self._names.items()]


@dataclass
class Reading:
    """All that has been found in a file or a folder."""

    drafts: list[Draft] = field(default_factory=list)
    context: str = ""
    notices: Notices = field(default_factory=Notices)


class NotAList(ValueError):
    """The file is well formed, and is something else than a list of tickets."""


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text.strip("\n") for text in texts if text.strip())


def _some_of(names: list[str]) -> str:
    named = "; ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        return f"{named}; and {len(names) - _MOST_NAMED} more"
    return named
