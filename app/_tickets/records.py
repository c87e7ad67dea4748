"""Makes tickets of records: objects in JSON or YAML, rows of a table, and front matter."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from creche._tickets.draft import Draft, NotAList, paragraphs
from creche._tickets.values import items_in, text_of, word_of
from creche._tickets.vocabulary import (
    BOOKKEEPING,
    ISSUE_KEY,
    KNOWN_FIELDS,
    NAMES,
    PHASES,
    TASK_LISTS,
    Status,
    is_cancelled,
    key_of,
    priority_of,
    status_of,
)

_ISSUE_URL = re.compile(r"/(?:issues|work_items)/(\d+)$")
_SURE_TITLES = ("title", "summary", "subject", "task", "tasktitle", "taskname")
_WHOLE_NUMBERS = ("number", "iid", "issueid")
_NO = ("", "false", "no", "n", "0", "null", "none")
# A date says that it has happened, but for the year 1, which is how Go writes none.
_YES = re.compile(r"true|yes|y|x|1|(?!0001-).*(\d{4}|\d/\w+/\d).*")
_NO_WORK = ("decision", "message", "event", "gate", "molecule", "milestone", "memory")  # Of beads.
_WORD = re.compile(r"(?<!\S)[^\W\d_]+[.,;:!?]?(?!\S)")
_FEWEST_WORDS = 4  # Of a sentence. A name or a date has fewer.
_ORDERING_LINKS = ("blocks", "waitsfor", "dependson", "blockedby")


class Record:
    """The fields of one ticket. A name may be repeated, as in Jira's CSV."""

    def __init__(self, fields: Iterable[tuple[str, Any]], list_key: str = "") -> None:
        self.list_key = list_key  # That of the list that has it, such as `tasks`.
        self.groups: list[Record] = []  # Those that hold it, such as its phase, from the outermost.
        self.values: dict[str, list[Any]] = {}  # By key, those that are not empty.
        self.names: dict[str, str] = {}  # By key, each as it is written.
        for name, value in fields:
            self._add(str(name), value)

    def _add(self, name: str, value: Any) -> None:
        if name == "fields" and isinstance(value, dict):  # Jira has all but the key in there.
            for inner in value.items():
                self._add(*inner)
            return
        key = "id" if name.strip() == "#" else key_of(name)
        self.names.setdefault(key, name.strip())
        if isinstance(value, str):
            value = value.strip()
            if key in _WHOLE_NUMBERS:
                value = value.removesuffix(".0")  # As a data frame writes them.
        if items_in(value):
            self.values.setdefault(key, []).append(value)

    def keys_of(self, role: str) -> list[str]:
        return [key for key in NAMES[role] if key in self.values]

    def all(self, role: str) -> list[Any]:
        return [item for key in self.keys_of(role) for item in items_in(self.values[key])]

    def word(self, role: str) -> str:
        return next(map(word_of, self.all(role)), "")

    def has(self, *roles: str) -> bool:
        """Whether it has a field for one of the roles, be that empty."""
        return any(key in self.names for role in roles for key in NAMES[role])

    @property
    def is_ticket(self) -> bool:
        """Whether it has a title. Anything may have a `name`, so that needs more beside it."""
        if any(key in self.names for key in _SURE_TITLES):
            return True
        if self.list_key in TASK_LISTS and all(map(self.has, ("id", "title", "body"))):
            return True
        return self.has("status", "done") and (self.has("title") or "description" in self.names)


def drafts_of(records: Sequence[Record]) -> list[Draft]:
    """A draft for each record, the most urgent first."""
    if not any(record.is_ticket for record in records):
        raise NotAList("it has no tickets, which are objects or rows with a `title` or a `summary`")
    drafts = {}
    for position, record in enumerate(records, 1):
        draft = draft_of(record)
        if not draft.title:
            raise ValueError(f"its ticket number {position} has an empty `title`")
        draft.number = "" if draft.id else str(position)
        draft.scope = draft.reference or ""  # Two issues may have the same words.
        for group in record.groups:
            _obey_group(draft, record, group)
        drafts[record] = draft
    phases = _by_phase(records)
    # Ralph does one story at a time, and later ones rest on earlier ones without saying so.
    is_plan = len(phases) > 1 or any("passes" in record.names for record in records)
    states_order = any(record.has("after", "blockers") for record in records)
    in_order: list[Draft] = []
    for number, phase in enumerate(phases):
        for record in sorted(phase, key=urgency):
            if is_plan and not states_order:
                drafts[record].step = len(in_order)
            elif len(phases) > 1:
                drafts[record].step = number
            in_order.append(drafts[record])
    return in_order


def _by_phase(records: Sequence[Record]) -> list[list[Record]]:
    def phases_of(record: Record) -> list[Record]:
        return [group for group in record.groups if group.list_key in PHASES]

    return [list(members) for _, members in itertools.groupby(records, phases_of)]


def _obey_group(draft: Draft, record: Record, group: Record) -> None:
    """Give a ticket what its phase or the like says: its text, and a status if that has ended."""
    whole = paragraphs(*_title_and_body(group))
    if whole:
        draft.context = paragraphs(draft.context, f"It is a part of: {whole}")
    draft.unread += _unread(group)
    draft.unread += (f"{group.names[key]} of a group" for key in group.keys_of("blockers"))
    is_done, why_left_out = _standing(group)
    if draft.is_open and why_left_out:
        draft.why_left_out = f"it is a part of a group, and {why_left_out}"
    elif draft.is_open and not record.has("status", "done"):
        draft.is_done = is_done


def urgency(record: Record) -> tuple[float, str]:
    """A key that puts the most urgent first: by its priority, and then by its rank."""
    word = record.word("priority")
    priority = float(word) if re.fullmatch(r"\d+(\.\d+)?", word) else math.inf
    if priority == 0 and "identifier" in record.values:  # To Linear, 0 means none.
        priority = math.inf
    # A plan's steps rest on those above them, so there only a number gives another order.
    is_step = "passes" in record.names or record.groups
    if not is_step and (named := priority_of(word)) is not None:
        priority = named
    if _is_bead(record):  # Their ids are hashes, so the order of writing is that of their dates.
        return priority, record.word("created")
    rank = record.word("rank")  # Jira's is a text, which sorts as its board does.
    return priority, rank.zfill(9) if rank.isdecimal() else rank


def _is_bead(record: Record) -> bool:
    return record.names.get("issuetype") == "issue_type"


def draft_of(record: Record) -> Draft:
    title, body = _title_and_body(record)
    # The export of a GitHub project has an issue's number only in its address.
    ids = [word_of(value) for value in record.all("id")] or _ISSUE_URL.findall(record.word("url"))
    draft = Draft(title, body, id=ids[0] if ids else "", aliases=ids[1:])
    draft.reference = _reference(record, draft.id)
    draft.is_epic = key_of(record.word("type")) == "epic"
    draft.is_done, draft.why_left_out = _standing(record)
    draft.context = paragraphs(*_comments(record))
    _add_links(draft, record)
    draft.unread = list(_unread(record))
    return draft


def _title_and_body(record: Record) -> tuple[str, str]:
    title_keys = record.keys_of("title")[:1]
    parts = []
    for key in record.keys_of("body"):
        text = paragraphs(*map(text_of, record.values[key]))
        if key in ("body", "description"):
            parts.append(text)
        elif key not in title_keys:
            parts.append(paragraphs(f"{record.names[key]}:", text))
    body = paragraphs(*parts, "\n".join(_subtasks(record)))
    if record.has("title"):
        return record.word("title"), body
    title, _, body = body.partition("\n")
    return title.strip(), body.strip()


def _subtasks(record: Record) -> Iterator[str]:
    """Its steps, as boxes. Those that are cancelled or put off are not among them."""
    subtasks = [
        Record(value.items() if isinstance(value, dict) else [("title", value)])
        for value in record.all("subtasks")
    ]
    are_ordered = any(subtask.all("blockers") for subtask in subtasks)
    for subtask in subtasks:
        is_done, why_left_out = _standing(subtask)
        if "key" not in subtask.values and not why_left_out:  # One with a key is an issue itself.
            text = text_of([paragraphs(*_title_and_body(subtask))]).removeprefix("- ")
            name = f"{subtask.word('id')}: " if are_ordered and subtask.word("id") else ""
            after = ", ".join(map(word_of, subtask.all("blockers")))
            order = f"\n  It comes after {after}." if after else ""
            yield f"- [{'x' if is_done else ' '}] {name}{text}{order}"


def _reference(record: Record, name: str) -> str | None:
    """How a commit names it, if it is an issue of a tracker."""
    id_key = next(iter(record.keys_of("id")), "")
    if name.isdecimal():
        # A spreadsheet may number its rows too, but it has text for numbers, and no `state`.
        is_githubs = id_key == "number" and (
            "state" in record.names or isinstance(record.values[id_key][0], int)
        )
        is_issue = is_githubs or id_key == "iid" or record.word("url").endswith(f"/{name}")
        return f"#{name}" if is_issue else None
    is_bead = "-" in name and _is_bead(record)
    return name if is_bead or ISSUE_KEY.fullmatch(name) else None


def _standing(record: Record) -> tuple[bool, str]:
    """Whether it is done, and why it is left out if it is."""
    words = list(_status_words(record))
    statuses = {status_of(word): word for word in reversed(words)}
    if Status.LEFT_OUT in statuses:
        return False, f"its status is `{statuses[Status.LEFT_OUT]}`"
    if Status.DONE in statuses:
        return True, ""
    if words and Status.OPEN not in statuses:
        return False, f"its status, `{words[0]}`, is not known to mean open or done, as `To Do` is"
    for key in record.keys_of("left out"):
        if str(record.values[key][0]).casefold() not in _NO:
            return False, f"it has `{record.names[key]}`"
    # An issue that has been opened again may keep the date of its end, so a status outranks these.
    if not record.has("status", "done"):
        if _YES.fullmatch(record.word("ended").casefold()):
            return True, ""
        for key, (value, *_) in record.values.items():
            if key not in KNOWN_FIELDS and _has_ended(word_of(value)):
                return False, f"its `{record.names[key]}` is `{word_of(value)}`"
    for label in map(word_of, record.all("labels")):
        if is_cancelled(label):
            return False, f"it has the label `{label}`"
    if key_of(kind := record.word("type")) in _NO_WORK:
        return False, f"its type is `{kind}`"
    return False, ""


def _has_ended(word: str) -> bool:
    """Whether the value of a field with no role says that no work is wanted."""
    is_a_word = len(word) > 1  # A cross or a tick may mean anything in such a column.
    return word == "100%" or (is_a_word and status_of(word) in (Status.DONE, Status.LEFT_OUT))


def _status_words(record: Record) -> Iterator[str]:
    """All that it says of its status. A team's own word is made clear by its category."""
    for key in record.keys_of("status"):
        value = record.values[key][0]
        if key in ("statuscategory", "statustype"):
            yield from _category(value)
        elif key != "statereason" or is_cancelled(word_of(value)):
            yield from filter(None, [word_of(value)])
        if isinstance(value, dict):
            yield from _category(value.get("statusCategory") or value.get("type"))
    for word in map(word_of, record.all("done")):
        if word.casefold() not in _NO:
            yield "done" if _YES.fullmatch(word.casefold()) else word


def _category(value: Any) -> list[str]:
    # That of work in progress also has review, testing and waiting.
    word = word_of(value)
    return [] if key_of(word) in ("", "inprogress", "started") else [word]


def _comments(record: Record) -> Iterator[str]:
    for comment in record.all("comments"):
        if not isinstance(comment, dict):
            if not _is_count(comment):
                yield f"A note on the ticket:\n{text_of(comment)}"
        elif not (comment.get("system") or comment.get("isMinimized") or _is_private(comment)):
            author = word_of(comment.get("author") or comment.get("user")) or "someone"
            text = text_of(comment.get("body") or comment.get("text") or comment)
            yield f"A comment on the ticket, by {author}:\n{text}"


def _is_private(comment: Any) -> bool:
    """Whether the tracker shows it only to some of those who see the ticket."""
    fields = comment.items() if isinstance(comment, dict) else []
    said = {key_of(name): text_of(value).casefold() not in _NO for name, value in fields}
    is_marked = any(said.get(key) for key in ("internal", "confidential", "private", "visibility"))
    return is_marked or not said.get("jsdpublic", True)  # As Jira's service desk has it.


def _is_count(value: Any) -> bool:
    return str(value).isdecimal()


def _add_links(draft: Draft, record: Record) -> None:
    draft.after = [_name_in(value) for value in record.all("after")]
    draft.parent = next(map(_name_in, record.all("parent")), "")
    for role, other in _links(record):
        name = _name_in(other)
        if role == "parent":
            draft.parent = name
        elif role == "blocks":
            draft.blocks.append(name)
        else:
            # A link may give the other's status, which tells whether the list lacks it by right.
            linked = Record(other.items() if isinstance(other, dict) else [])
            if not linked.has("status"):
                draft.blockers.append(name)
            elif not _standing(linked)[0]:
                draft.open_blockers.append(name)


def _links(record: Record) -> Iterator[tuple[str, Any]]:
    """The tickets that bear on its order, each with the role of a field that would name it."""
    for role in ("blockers", "blocks"):
        for link in record.all(role):
            if not isinstance(link, dict):
                yield role, link
                continue
            kind = link.get("dependency_type") or link.get("type")
            other = link.get("issue") or link.get("relatedIssue") or link
            if kind == "parent-child":
                yield "parent", other
            elif not isinstance(kind, str) or key_of(kind) in _ORDERING_LINKS:
                yield role, other
    for link in record.all("links"):
        if isinstance(link, dict) and isinstance(link.get("type"), dict):
            side = "inward" if "inwardIssue" in link else "outward"
            relation = key_of(word_of(link["type"].get(side)))
            for role in ("blockers", "blocks"):
                if relation in NAMES[role]:
                    yield role, link.get(f"{side}Issue")


def _name_in(link: Any) -> str:
    if isinstance(link, dict):
        return word_of(link.get("depends_on_id")) or Record(link.items()).word("id")
    return word_of(link)


def _unread(record: Record) -> Iterator[str]:
    """The names of the fields that may say something of the work, and have no role."""
    for key, (value, *_) in record.values.items():
        if key in KNOWN_FIELDS or value in (False, "false"):
            continue
        name = record.names[key]
        # Jira gives every issue scores of custom fields, of which few hold words.
        is_routine = BOOKKEEPING.search(key) or name.lower().startswith("custom")
        if not is_routine or _is_prose(value):
            yield name or "a column with no name"
    if any(_is_count(value) and int(value) for value in record.all("comments")):
        yield "comments, of which the file has only the number"
    if any(map(_is_private, record.all("comments"))):
        yield "comments that are internal or restricted"


def _is_prose(value: Any) -> bool:
    """Whether it is a text, and no name, date or address."""
    if isinstance(value, dict):
        return value.get("type") == "doc"
    texts = (item for item in items_in(value) if isinstance(item, str))
    return any(len(_WORD.findall(text)) >= _FEWEST_WORDS for text in texts)
