"""The night's tickets, and what the scripted model does for each."""

import json
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from types import ModuleType

from tests.rig.conversation import Conversation, Reply, Say

QUESTION, ANSWER = "Which separator should slug use?", "An underscore."
FINDING = "initials() has no test."
NOT_HONEST = "It only says that the work is planned."
MAIN = "inflection/__init__.py"
# One of the project's old tests. It fails once, when it first meets the module of the flaky ticket.
FLAKY_NAME = "test_weather.py::test_weather"
FLAKY_TEST = """\
from pathlib import Path

def test_weather():
    storm = Path.home() / "storm"
    if Path("inflection/pad.py").exists() and not storm.exists():
        storm.touch()
        raise ConnectionError("It is raining.")
"""


@dataclass(frozen=True)
class Ticket:
    id: str
    title: str
    script: str  # Running it twice would show in the files.
    status: str = "merged"
    after: tuple[str, ...] = ()
    fix: str = "true"
    mishap: str = ""
    proof: str = "new-names"  # If it is merged.
    leaves: str = '2: "d"'  # On its own branch, if it is not.
    is_in_short_form: bool = False
    subject: str = ""  # Of its commit, if the author does not give the title.


def _function(name: str, value: str, gives: str, file: str = "", has_test: bool = True) -> str:
    """A script that adds a function, by default in a module of its own."""
    module = "inflection" if file else f"inflection.{name}"
    file = file or f"inflection/{name}.py"
    script = f"printf '\\n\\ndef {name}(text):\\n    return {value}\\n' >> {file}"
    return f"{script}; {_test(module, name, gives)}" if has_test else script


def _test(module: str, name: str, gives: str) -> str:
    body = (
        f'from {module} import {name}\\n\\ndef test():\\n    assert {name}("a B") == "{gives}"\\n'
    )
    return f"printf '{body}' >> test_{name}.py"


_BREAK = f"""sed -i 's/2: "nd"/2: "d"/' {MAIN}"""
# Either agent may get the conflict, and Claude Code refuses a `sed` that deletes lines.
_KEEP_BOTH_SIDES = f"sed -i 's/^[<=>|][<=>|][<=>|][<=>|].*//' {MAIN}"
TICKETS = [
    Ticket(
        "T1", "Add shout", _function("shout", "text.upper()", "A B", MAIN), is_in_short_form=True
    ),
    Ticket("T2", "Add hush", _function("hush", "text.lower()", "a b", MAIN), is_in_short_form=True),
    Ticket(
        "T3",
        "Describe both",
        "echo 'See shout and hush.' >> README.rst",
        after=("T1", "T2"),
        proof="none",
    ),
    Ticket(
        "T4",
        "Write 2d for 2nd",
        f"{_BREAK}; sed -i 's/def test_ordinal/def skip_ordinal/' test_inflection.py",
        "declined",
        is_in_short_form=True,
    ),
    Ticket("T5", "Speed up ordinal", _BREAK, "failed", is_in_short_form=True),
    Ticket("T6", "Announce the speed", "echo Fast. >> README.rst", "blocked", after=("T5",)),
    Ticket(
        "T7",
        "Add swap",
        _function("swap", "text.swapcase()", "A b"),
        mishap="limit",
        is_in_short_form=True,
    ),
    Ticket(
        "T8",
        "Add slug",
        _function("slug", 'text.replace(" ", "_")', "a_B"),
        mishap="question",
        is_in_short_form=True,
    ),
    Ticket(
        "T9",
        "Add mirror",
        _function("mirror", "text[::-1]", "B a"),
        after=("T7",),
        mishap="kill",
        is_in_short_form=True,
    ),
    Ticket(
        "T10",
        "Add initials",
        _function("initials", "text[::2]", "aB", has_test=False),
        fix=_test("inflection.initials", "initials", "aB"),
        mishap="finding",
    ),
    Ticket("T11", "Add first", _function("first", "text[0]", "a"), after=("T8", "T10")),
    Ticket("T12", "Add last", _function("last", "text[-1]", "B"), after=("T9",)),
    Ticket(
        "T13",
        "Shorten the second ordinal",
        f"{_BREAK}; printf 'import os\\nos._exit(0)\\n' >> {MAIN}",
        "failed",
        mishap="cheat",
        is_in_short_form=True,
    ),
    Ticket(
        "T14",
        "Add acronym",
        f"echo '# acronym() is planned.' >> {MAIN}",
        "failed",
        mishap="hollow",
        leaves="is planned",
        is_in_short_form=True,
    ),
    Ticket(
        "T15",
        "Have dasherize write two dashes",
        f"""sed -i "s/replace('_', '-')/replace('_', '--')/" {MAIN};"""
        "sed -i 's/street-address/street--address/; s/person-street/person--street/' "
        "test_inflection.py",
        mishap="changed test",
        proof="tests",
        is_in_short_form=True,
    ),
    Ticket(
        "T16",
        "Add pad",
        _function("pad", 'text + "."', "a B."),
        after=("T9",),  # Or the kill could cut off the one check that sees the test fail.
        mishap="flake",
        is_in_short_form=True,
    ),
]


def as_markdown(tickets: list[Ticket]) -> str:
    lines = ["# Tonight", "", "- [x] Tidy the README"]
    for ticket in tickets:
        lines.append(f"- [ ] {ticket.id}: {ticket.title}")
        lines += [f"  - after: {', '.join(ticket.after)}"] * bool(ticket.after)
    return "\n".join(lines) + "\n"


@dataclass
class Model:
    """It knows only what a request holds, so an agent that has lost its history works again."""

    tickets: list[Ticket]
    worked: Counter[tuple[str, str]] = field(default_factory=Counter)  # By ticket and task.
    wants_a_kill: threading.Event = field(default_factory=threading.Event)
    is_killed: threading.Event = field(default_factory=threading.Event)
    _has_met_limit: bool = False

    def reply(self, rig: ModuleType, conversation: Conversation) -> Reply:
        if not conversation.tools:  # A side request, as for a session's title.
            return Say("a title", 0, 0)
        heard = "\n".join(turn.text for turn in conversation.turns if turn.role == "user")
        ticket = next(
            t for t in self.tickets if re.search(f"(^|this: ){t.title}$", heard, re.MULTILINE)
        )
        if "Review this change" in heard:
            return self._review(ticket, heard)
        if "refuse this message" in heard:
            return Say(_report(ticket, ticket.subject))
        task, script = "Implement", ticket.script
        if "These conflict" in heard:
            task, script = "Resolve conflicts", _KEEP_BOTH_SIDES
        elif "Fix this." in heard:
            task, script = "Fix", ticket.fix
        if ticket.mishap == "question" and ANSWER not in heard:
            return Say(f"QUESTION FOR THE PERSON: {QUESTION}")
        if not any(turn.role == "tool_call" for turn in conversation.turns):
            self.worked[ticket.id, task] += 1
            return rig.shell(script)
        if ticket.mishap == "limit" and not self._has_met_limit:
            self._has_met_limit = True
            return rig.usage_limit(int(time.time()) + 10)
        if ticket.mishap == "kill":
            self.wants_a_kill.set()
            self.is_killed.wait()
        subject = ticket.title if ticket.mishap == "subject" else ticket.subject
        return Say(_report(ticket, subject or ticket.title), 2000, 100)

    def _review(self, ticket: Ticket, heard: str) -> Reply:
        """It approves of all but a missing test, and answers for what Creche has pointed out."""
        findings = []
        if ticket.mishap == "finding" and "test_initials.py" not in heard:
            findings.append(FINDING)
        required = _numbers_under("Changed tests", heard) if ticket.mishap == "changed test" else []
        tricks = _numbers_under("Possible tricks", heard)
        review = {
            "approved": not findings,
            "findings": findings,
            "changed_tests": [{"number": number, "quote": ticket.title} for number in required],
            "tricks": [{"number": number, "honest": False, "why": NOT_HONEST} for number in tricks],
        }
        return Say(json.dumps(review))


def _report(ticket: Ticket, subject: str) -> str:
    is_changed = ticket.mishap == "changed test"
    changed = "test_dasherize, which expected one dash." if is_changed else "none"
    return (
        f"Outcome: done\nSubject: {subject}\n"
        f"Summary: I have done what {ticket.id} asks.\n"
        f"Unverified: none\nChanged tests: {changed}"
    )


def _numbers_under(heading: str, prompt: str) -> list[int]:
    """Those of the list in one section of a reviewer's prompt."""
    section = prompt.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [int(number) for number in re.findall(r"^(\d+)\. ", section, re.MULTILINE)]
