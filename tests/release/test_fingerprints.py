"""A task's `output` is in its fingerprint, so a stored run goes on only if that schema is the same.

A struct's docstring is a part of its schema. To describe a public one anew, use a comment.
"""

import hashlib
import json

import pytest

import creche
import creche.tickets
from creche.protocol.base.values import schema_of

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


@pytest.mark.parametrize("name", DIGESTS)
def test_a_public_struct_as_an_output_has_the_schema_that_was_stored(name):
    module = creche if name in creche.__all__ else creche.tickets
    schema = json.dumps(schema_of(getattr(module, name)), sort_keys=True)
    assert hashlib.sha256(schema.encode()).hexdigest()[:12] == DIGESTS[name]
