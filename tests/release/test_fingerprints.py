"""A stored run goes on only if it asks for the same, and public structs are in what it asks for.

A task's `output` is in its fingerprint, and a struct's docstring is a part of that schema. To
describe a public one anew, use a comment. To give one a field, see `added_fields.py`.
"""

import hashlib
import json

import msgspec
import pytest
from msgspec.structs import replace

import creche
import creche.tickets
from creche import Agent, CheckResult, Trick
from creche.actors.worker.execution import name_child
from creche.protocol.base.values import plain, schema_of, typed
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import fingerprint
from creche.protocol.process.driver import RequestEffect
from creche.protocol.process.history import History
from creche.protocol.process.replay import LiveProcess

# Of each public struct that has a schema, as release 0.3.0 gave it.
DIGESTS = {
    "AgentInfo": "b882b3b51255",
    "Answer": "71f46e5ecb86",
    "Changes": "747cff88f78f",
    "CheckResult": "2925a6317106",
    "Cost": "54c4b8432aa3",
    "Discovery": "6c16b4d4add8",
    "FileChange": "ec3f7340d266",
    "Host": "0e1dafda6809",
    "HostTool": "dd788ef73964",
    "PendingEffect": "8cb67dae3c07",
    "RunView": "c64172386f5a",
    "ShellResult": "93e519663875",
    "TaskResult": "ebb8e2b205ed",
    "Progress": "dcb10a11c9b7",
    "Ticket": "82df09396cbc",
    "TicketList": "268cf57d9b60",
}
# As releases 0.2.0 and 0.3.0 journaled one. Release 0.1.0 had none.
STORED_CHECK = {
    "exitCode": 1,
    "stdout": "no",
    "stderr": "",
    "weakened": True,
    "guarded": True,
    "protected": ["tests/a.py"],
    "feedback": "As it was worded then.",
}


def digest_of(output):
    schema = json.dumps(schema_of(output), sort_keys=True)
    return hashlib.sha256(schema.encode()).hexdigest()[:12]


@pytest.mark.parametrize("name", DIGESTS)
def test_a_public_struct_as_an_output_has_the_schema_that_was_stored(name):
    module = creche if name in creche.__all__ else creche.tickets
    assert digest_of(getattr(module, name)) == DIGESTS[name]


def test_so_has_one_beside_a_struct_that_is_named_like_the_type_of_an_added_field():
    class Tests(msgspec.Struct):
        names: list[str]

    class Out(msgspec.Struct):
        checks: list[CheckResult]
        tests: Tests

    assert digest_of(Out) == "1f259163a1d7"


def summarise(*results, **named):
    return "Bad."


def test_a_stored_check_that_is_passed_on_or_quoted_has_the_fingerprints_that_were_stored():
    async def process(inputs, ctx):
        result = await ctx.check("make test")
        await ctx.step(summarise, result, deep={"all": [result]})
        await ctx.step(summarise, replace(result, stdout=""), CheckResult(0))
        await ctx.task(Agent(f"Mend {result}", model="big", external=True))
        await ctx.task(Agent(msgspec.json.encode(result).decode()))
        await ctx.subprocess(child, result)

    async def child(inputs, ctx):
        return "Bad."

    start = ev.RunStarted("r", ev.Source("p.py", "process"), None, "/", "plugin-local", 0)
    live = LiveProcess(process, start, name_child)
    [asked] = live.replay(History(start)).commands
    fingerprints = []
    while isinstance(asked, RequestEffect):
        fingerprints.append(fingerprint(asked.request))
        [asked] = live.deliver([(asked.place, ev.EffectResolved("r-1", STORED_CHECK))]).commands
    assert fingerprints == [
        "1:8e9cf98df6b8a6f23830f862b65488d3",
        "1:2480d036ac840049ec5a9c69119ef88d",
        "1:8c4034b825480d5d6a6dcd7169d96211",
        "1:2431c8034c37c7a9d4500f16228331a4",
        "1:9425af30b805c733deb74469a86b62a4",
        "1:f90a7c62ab63a45c95f73121a908deec",
    ]


def test_an_added_field_is_empty_in_a_stored_value_and_is_passed_on_from_a_new_one():
    stored = typed(STORED_CHECK, CheckResult)
    assert (stored.tests, stored.tricks) == (creche.Tests(), ())
    assert plain(stored) == STORED_CHECK

    tricks = (Trick("exit", "a.py", "It exits."),)
    new = typed(plain(replace(stored, tests=creche.Tests(total=2), tricks=tricks)), CheckResult)
    assert (new.tests.total, new.tricks) == (2, tricks)
    assert repr(new) == repr(stored)


@pytest.mark.parametrize(
    ("result", "ok"),
    [
        (typed(STORED_CHECK, CheckResult), False),
        (typed(STORED_CHECK | {"weakened": False}, CheckResult), False),
        (
            typed({"exitCode": 0, "stdout": "yes", "guarded": True, "feedback": ""}, CheckResult),
            True,
        ),
        (typed({"exitCode": 2}, CheckResult), False),
        (CheckResult(1, weakened=True), False),
        (CheckResult(0, "", "", True), False),
        (CheckResult(1, tests=creche.Tests(failed_before=("old",))), True),
        (CheckResult(1, tests=creche.Tests(failed_before=("old",), failed=("new",))), False),
    ],
)
def test_a_check_has_feedback_exactly_if_it_has_not_passed(result, ok):
    assert (result.ok, not result.feedback) == (ok, ok)
