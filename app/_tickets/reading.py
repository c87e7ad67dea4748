"""Reads the tickets of a file or a folder, whichever tool wrote them."""

from pathlib import Path

import msgspec

from creche._tickets import data, specs
from creche._tickets.draft import NotAList, Notices, Reading, paragraphs
from creche._tickets.folder import read_folder
from creche._tickets.markdown import read_markdown
from creche._tickets.order import in_order
from creche._tickets.ticket import TicketList
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.base.text import shorten

_MOST_BYTES = MAX_VALUE_BYTES - 2**16  # The list is an argument of steps too, beside others.
_MOST_CHARS = 12_000  # Of the text around a list, and again of that around one ticket.
# Where a tool keeps the list, in a folder that has other things too.
_LISTS_IN_FOLDERS = ("tasks/tasks.json", "tasks.json", "issues.jsonl")


def read_tickets(path: str) -> TicketList:
    """The tickets of a file or a folder, in order. Raises ValueError, which says what to change."""
    try:
        source = list_in(Path(path).expanduser())
        listed = in_order(_read(source))
        _require_room_for(listed)
        return listed
    except OSError as error:
        raise ValueError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except NotAList as error:
        remedy = f"To have an agent write a list from it: creche backlog plan @{path}"
        raise ValueError(f"{path} cannot be used: {error}. {remedy}") from None
    except ValueError as error:
        raise ValueError(f"{path} cannot be used: {error}.") from None
    except RecursionError:
        raise ValueError(f"{path} cannot be used: it is nested too deeply.") from None


def list_in(source: Path) -> Path:
    """The file or folder that has the tickets, if `source` is a tool's whole folder."""
    plan = source / "tasks.md"
    if plan.is_file() and specs.specs_beside(plan):
        return plan
    if (source / "config.yml").is_file() and (source / "tasks").is_dir():
        return source / "tasks"
    return next((source / name for name in _LISTS_IN_FOLDERS if (source / name).is_file()), source)


def _read(source: Path) -> Reading:
    reading = read_folder(source) if source.is_dir() else _parsed(source, data.text_in(source))
    notices = reading.notices
    left = [draft for draft in reading.drafts if draft.is_open]
    if not left:
        return Reading(reading.drafts, "", notices)
    for draft in left:
        draft.context = _bounded(draft.context, draft.id or draft.title, notices)
    around = _bounded(reading.context, "the list", notices)
    beside = specs.context_beside(source, notices)
    reading.context = paragraphs(around, beside)
    return reading


def _require_room_for(listed: TicketList) -> None:
    """Refuse a list that a run could not journal, so that the preview refuses it too."""
    size = len(msgspec.json.encode(listed))
    if size > _MOST_BYTES:
        raise ValueError(
            f"its {len(listed.tickets):,} open and {len(listed.done):,} done tickets take "
            f"{size:,} bytes, and the most is {_MOST_BYTES:,}. Save the ones to do as a list of "
            "their own, as by exporting one label or milestone"
        )


def _bounded(context: str, name: str, notices: Notices) -> str:
    if len(context) > _MOST_CHARS:
        notices.add("Authors get only the start and the end of the long text around", name)
    return shorten(context, _MOST_CHARS)


def _parsed(file: Path, text: str) -> Reading:
    suffix = file.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return data.read_csv(text)
    if suffix in (".yaml", ".yml"):
        return data.read_values(data.yaml_values(text))
    looks_like_json = suffix not in (".md", ".markdown") and text.lstrip().startswith(("[", "{"))
    if suffix in (".json", ".jsonl") or looks_like_json:
        return data.read_values(data.json_values(text), _tag_in_use(file))
    return read_markdown(text, _name_of_plan(file))


def _tag_in_use(file: Path) -> str | None:
    """The list that Task Master is working on, which it notes in a file of its own."""
    state = file.absolute().parent.parent / "state.json"
    if state.parent.name != ".taskmaster" or not state.is_file():
        return None
    return next(map(data.current_tag, data.json_values(data.text_in(state))), None)


def _name_of_plan(file: Path) -> str:
    """Its file's name. Tools that call each plan `tasks.md` give each a folder in the project."""
    folder = file.resolve().parent
    has_own_folder = file.stem.lower() == "tasks" and not (folder / ".git").exists()
    return folder.name if has_own_folder else file.stem.lower()
