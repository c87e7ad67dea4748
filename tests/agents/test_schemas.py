"""Which output schemas an agent is asked to enforce."""

import copy
import enum
import json
from typing import Literal

import msgspec
import pydantic
import pytest

from creche.hosts.agents.base.dispatch.schemas import enforceable
from creche.protocol.base.values import mismatch, schema_of
from tests.agents.real import each
from tests.rig.conversation import Call, Say


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


class Verdict(msgspec.Struct):
    choice: Literal["approve", "reject"]
    size: Size
    mixed: Literal["none", 0] | None


class Modelled(pydantic.BaseModel):
    choice: Literal["approve"]
    size: Size
    mixed: Literal["none", 0] | None


class Tree(msgspec.Struct):
    children: list["Tree"]


GOOD = {"choice": "approve", "size": 2, "mixed": 0}
TEXT = {"type": "string"}


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def choices(count, width=1):
    return {"enum": [f"{number:0{width}}" for number in range(count)]}


def nested(levels):
    """Each level behind a `$ref`, as the schema of a type has it."""
    inner = {f"L{n}": record(a={"$ref": f"#/$defs/L{n + 1}"}) for n in range(1, levels)}
    return record(a={"$ref": "#/$defs/L1"}) | {"$defs": inner | {f"L{levels}": TEXT}}


@pytest.mark.parametrize("kind", [Verdict, Modelled])
def test_literals_and_enums_get_a_type_and_keep_their_meaning(kind):
    journaled = copy.deepcopy(schema_of(kind))
    sent = enforceable(schema_of(kind))
    assert sent["properties"]["choice"]["type"] == "string"
    assert sent["$defs"]["Size"]["type"] == "integer"
    assert mismatch(GOOD, sent) is None
    assert all(mismatch(GOOD | {name: "other"}, sent) for name in GOOD)
    assert schema_of(kind) == journaled


@pytest.mark.parametrize(
    ("sent", "refused"),
    [
        (record(a={"anyOf": [record(b=TEXT)]}), record(a=TEXT) | {"anyOf": [record(a=TEXT)]}),
        (record(a=choices(1000)), record(a=choices(500), b=choices(501))),
        (record(a=choices(250, 100)), record(a=choices(251, 100))),
        (record(a=choices(100, 1000)), record(a=choices(121, 1000))),
        tuple(record(**{f"p{n}": TEXT for n in range(count)}) for count in (5000, 5001)),
        (nested(10), nested(11)),
        (record(a={"enum": ["5 in"]}), record(a={"enum": ['5"']})),
        (record(a={"enum": [1]}), record(a={"enum": [[1]]})),
        (schema_of(Tree), record(a={"$ref": "#/$defs/Nowhere"})),
    ],
)
def test_what_an_api_would_refuse_is_not_sent(sent, refused):
    assert enforceable(sent)
    assert enforceable(refused) is None


@each("claude-code", "codex")
async def test_the_agent_enforces_a_literal(agent, bench, model):
    if agent == "codex":
        model.will(Say(json.dumps(GOOD)))
    else:
        wrong = Call("StructuredOutput", GOOD | {"choice": "maybe"})
        model.will(wrong, Call("StructuredOutput", GOOD), Say("done"))
    report = await bench.run(agent, schema=schema_of(Verdict), access="read")
    assert json.loads(report.text) == GOOD
    if agent == "codex":  # Its API does the enforcing.
        wanted = model.requests[0].raw["text"]["format"]
        assert wanted["strict"]
        assert wanted["schema"]["properties"]["choice"]["enum"] == ["approve", "reject"]
