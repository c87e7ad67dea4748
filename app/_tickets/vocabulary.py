"""What tools and people call things: the names of fields, statuses and headings.

To read one more tool's files is mostly to add its words here.
"""

import functools
import re
import unicodedata
from enum import Enum, auto


@functools.lru_cache(maxsize=1000)
def key_of(name: str) -> str:
    """A name without case, spaces or punctuation: `Depends On` and `depends_on` are one."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", folded).removeprefix("customfield")


# Each role that a field may have, with its names. Where a ticket has several, the first leads.
FIELDS = {
    "title": "title summary subject task tasktitle taskname name story item feature",
    "id": (
        "issuekey workitemkey key identifier number issuenumber iid id issueid taskid ticketid "
        "storyid uuid"
    ),
    "body": (
        "body description summary desc content prompt details design acceptancecriteria "
        "acceptance criteria steps teststrategy verification requirements files environment "
        "context userstory userstorydescription taskdescription stepstoreproduce file test"
    ),
    "subtasks": "subtasks tasks checklist",
    "comments": "comments comment notes note implementationnotes discussions usernotescount",
    "status": "status state taskstatus statereason resolution statuscategory statustype",
    "done": "passes done completed complete closed checked finished isdone iscompleted isclosed",
    "ended": "closedat completedat resolved resolvedat resolutiondate",
    "created": "createdat",
    "left out": "pullrequest headrefname sourcebranch archived archivedat canceled duplicateof",
    "labels": "labels tags",
    "type": "issuetype worktype type",
    "priority": "ordinal priority",
    "rank": "rank",
    "after": "after",
    "blockers": (
        "dependson dependencies depends deps blockedby isblockedby blockers prerequisites "
        "inwardissuelinkblocks inverserelations"
    ),
    "blocks": "blocks blocking outwardissuelinkblocks relations",
    "links": "issuelinks",
    "parent": "parentkey parent parentid parentissue parenttaskid epiclink",
    "url": "htmlurl weburl url",
}
NAMES = {role: names.split() for role, names in FIELDS.items()}
KNOWN_FIELDS = frozenset(name for names in NAMES.values() for name in names)

# The keys of lists: of tickets, and of groups that hold tickets. Phases are done in turn.
TASK_LISTS = ("tasks", "userstories", "stories", "tickets")
LISTS = (*TASK_LISTS, "issues", "features", "items", "nodes")
PHASES = ("phases", "stages", "milestones", "sprints", "waves")
GROUPS = (*PHASES, "epics", "groups", "categories", "sections")

# The keys beside a list that describe the work, besides those with a `Topic`, such as `goals`.
ABOUT = re.compile(
    "(project|feature|product)?(title|name|description)|project|feature|objectives?|purpose|scope"
    "|(tech)?stack|architecture|design|instructions|prompt|details|qualitygates|verification"
)
PRIVATE = re.compile("private|internal|confidential|secret")

# What a tracker calls an issue. `US-001` is only a plan's number, and `UTF-8` a standard's.
ISSUE_KEY = re.compile(r"#\d+|(?!(US|N?FR|REQ|SHA|UTF|ISO|RFC|AES)-)[A-Z][A-Z0-9]+-[1-9][\d.]*")

# Parts of the names of fields that say who, when and how much. Unless such a field holds a
# sentence, nobody needs to be told that it is not read.
BOOKKEEPING = re.compile(
    r"creat|updat|modified|date|time|due|start|viewed|resolved|triaged|close|changed|(ed|un)at$"
    r"|url|link|ids?$|^self$|^expand$|^is|typename|version|total|count|pageinfo|results|token"
    r"|author|assign|report|owner|user|watch|vote|reaction|team|lock|confidential|security"
    r"|project|milestone|sprint|cycle|epic|parent|component|categor|initiative|roadmap|^sla"
    r"|estimat|point|weight|progress|work(ratio|log)|priority|complexity|severity|effort"
    r"|^reference|ref$|metadata|branch|repo|hash|compact|original|summary$|status$|expansion|recommended"
)


class Status(Enum):
    OPEN = auto()
    DONE = auto()
    LEFT_OUT = auto()


_CANCELLED = "cancell?ed|wont(do|fix)|notplanned|duplicate|invalid|rejected|obsolete|dropped"
_PUT_OFF = "deferred|postponed|skipped|blocked|onhold|(in|needs|code)review"
_FINISHED = "done|completed?|finished|closed|resolved|fixed|shipped|released|merged|implemented"
_BOXES = {"[ ]": "open", "[x]": "done", "[X]": "done"}
_STATUSES = {
    Status.LEFT_OUT: f"{_CANCELLED}|{_PUT_OFF}|review|declined|cannotreproduce|tombstone|draft",
    Status.DONE: f"{_FINISHED}|pass(ed|es|ing)|✅|✓|✔|☑",
    Status.OPEN: (
        "(re)?open(ed)?|todo|new|pending|backlog|ready|planned|(not|un)started|unresolved"
        "|selectedfordevelopment|inprogress|doing|wip|incomplete|notdone|failing|☐|⬜"
    ),
}


@functools.lru_cache(maxsize=1000)
def status_of(word: str) -> Status | None:
    word = _BOXES.get(word, word)
    key = key_of(word) or word.strip("*` \ufe0f")
    return next((s for s, words in _STATUSES.items() if re.fullmatch(words, key)), None)


_PRIORITIES = (
    "p0|highest|urgent|critical|blocker",
    "p1|high|major",
    "p2|medium|normal",
    "p3|low|minor",
    "p4|lowest|trivial",
)


def priority_of(word: str) -> int | None:
    """A priority's word as a number, from 0 for the most urgent."""
    key = key_of(word)
    return next((n for n, words in enumerate(_PRIORITIES) if re.fullmatch(words, key)), None)


def is_cancelled(word: str) -> bool:
    return bool(re.fullmatch(_CANCELLED, key_of(word)))


class Topic(Enum):
    """What a heading says of the lists under it."""

    TASKS = auto()
    DONE = auto()
    PUT_OFF = auto()
    NON_GOALS = auto()
    NOTES = auto()  # Not even its boxes are tickets.
    PROSE = auto()  # Its bullets are not tickets.
    UNCLEAR = auto()  # Its bullets may be open or done.
    DOCUMENT = auto()  # As prose, and only a spec or a manual has it.
    PROCEDURE = auto()  # How to work through the list, which Creche does and no author needs.


_NOUN = "(tasks?|items?|work|features?|tickets?|issues?|enhancements?|improvements?|ideas?)?"
_TOPICS = {
    Topic.TASKS: (
        "(remaining|open|current|next|pending|active|implementation|prioriti[sz]ed)?"
        "(tasks?(list)?|todos?(list)?|tickets|backlog|steps|work|actionitems)"
        "|tonight|today|next|upnext|now|doing|inprogress|(high|medium|low)priority"
    ),
    Topic.DONE: f"(recently|already)?({_FINISHED}){_NOUN}",
    Topic.PUT_OFF: (
        f"({_CANCELLED}|{_PUT_OFF}|optional|future|someday|maybe|nicetoha(ve|ves)|stretch(goals)?"
        f"|icebox|parkinglot|parked|wishlist|ideas|archived|postcompletion){_NOUN}"
        "|future(considerations|plans)"
    ),
    Topic.NON_GOALS: (
        "(explicit(ly)?)?(nongoals?|(outof|notin)scope|wont(do|fix|have)|notdoing|donot(do)?)"
        "|whatwe(re|are)notdoing"
    ),
    Topic.NOTES: (
        "(implementation|technical|general|important|additional|other|dev)?notes?|(open)?questions"
        "|(success|acceptance|exit)(criteria|metrics)((by|for|per).*)?|definitionofdone|donewhen"
        "|(acceptance|review|validation)checklist|executionstatus|constitutioncheck|legend"
    ),
    Topic.PROSE: (
        "overview|summary|context|background|about|goals?|constraints|assumptions|risks|rules"
        "|references|links|log|deliverables?|currentstate|status|why.+|(completed|implemented).+"
        "|.*(notes|decisions|conventions|guidelines|learnings|considerations|principles|limitations)"
    ),
    Topic.DOCUMENT: (
        "(non)?(functional|technical|added|modified)?requirements?|scenario|user(stories|scenarios)|motivation|abstract"
        "|problem(statement)?|introduction|whatchanges|installation|usage|licen[sc]e|contributing"
        "|changelog|gettingstarted|(tableof)?contents"
    ),
    Topic.PROCEDURE: (
        "format|executionorder|executionflow|parallel(execution)?(examples?|opportunities)"
        "|implementationstrategy|taskgenerationrules|taskdependencygraph|progresstracking"
        "|howto(read|use)(this.*)?"
    ),
}
_TICK = "[✅✓✔☑]"
_NUMBERING = re.compile(r"^\W*(?:(?:phase|step|stage|part)\s+)?\d[\d.]*\W+", re.IGNORECASE)
_REMARK = re.compile(r"\(.*?\)|\[.*?\]")
# "Archive" is the name of a shelf only by itself, and not in "Archive and sync".
_SHELVED = re.compile(r"\((future|deferred|post-mvp)\)|^\W*archive\W*$", re.IGNORECASE)
_PARTS = re.compile(r"[:/&,—–]| - | and ", re.IGNORECASE)  # noqa: RUF001


def parts_of(heading: str) -> list[str]:
    """The keys of a heading's parts, of which "Done / Todo" has two."""
    parts = _PARTS.split(_REMARK.sub("", _NUMBERING.sub("", heading)))
    return [key for key in map(key_of, parts) if key] or [""]


@functools.lru_cache(maxsize=1000)
def topic_of(heading: str) -> Topic | None:
    """The topic that a heading's first or last words name, as in "Done (December)"."""
    keys = parts_of(heading)
    if all(any(re.fullmatch(_TOPICS[t], key) for key in keys) for t in (Topic.DONE, Topic.TASKS)):
        return Topic.UNCLEAR
    # "Goals and non-goals" has both, and "Dependencies & Execution Order" is named by its end.
    for key, topics in ((keys[0], _TOPICS), (keys[-1], [Topic.PROCEDURE, Topic.NOTES])):
        for topic in topics:
            if re.fullmatch(_TOPICS[topic], key):
                return topic
    if _SHELVED.search(heading):
        return Topic.PUT_OFF
    # A tick before a heading may be an ornament. Boxes under it speak for themselves.
    return Topic.PROSE if re.match(_TICK, heading) else None


_MARK = re.compile(
    rf"(?P<tick>{_TICK})\W*$"
    r"|(?:^\W*\[|[(\[]\W*(?=[A-Z ]+\b|[Dd]one|[Dd]eferred|[Cc]omplete))"
    r"(?P<bracketed>[A-Za-z' ]++)(?!/)[^\])]*[)\]]"
    rf"|(?:[—–:]| -|{_TICK})[\s*]*(?P<last>[A-Z][A-Z' ]+|Done|Completed?)\W*(?:\(.*\))?$"  # noqa: RUF001
    r"|^\W*(?P<first>[A-Z]{4,})[\s*]*[:—-]"
)


def mark_in(line: str) -> str:
    """The status that is written into a title, as in "Export ✅" or "Export (DEFERRED)"."""
    words = (found[found.lastgroup or 0].strip() for found in _MARK.finditer(line))
    return next((word for word in words if status_of(word) in (Status.DONE, Status.LEFT_OUT)), "")
