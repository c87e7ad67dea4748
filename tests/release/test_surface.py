"""What a program could use in a release is still there, and means the same."""

import copy
import json
from pathlib import Path

import pytest

from tests.release.compare import breaks
from tests.release.surface import PARTS

RELEASES = [file.parent for file in sorted(Path(__file__).parent.glob("*/wire.json"))]


def stored(release, part):
    return json.loads((release / f"{part}.json").read_text())


@pytest.mark.parametrize("part", PARTS)
def test_the_surface_has_only_grown(machine, part):
    today = PARTS[part](machine)
    for release in RELEASES:
        assert breaks(part, stored(release, part), today) == [], release.name


GONE = object()
TASK, START = "creche.Context/methods/task", "$defs/Start"
NEW_FIELD = {"type": "string", "default": ""}

# Each is a part, a path in it, what is put there, and what the comparison must say.
BREAKING = [
    ("api", "creche.Shell", GONE, "creche.Shell is gone"),
    ("api", "Site.spawn()/methods/wait", GONE, "wait is gone"),
    ("api", "creche.Worktree/attributes", [], "lost path"),
    ("api", f"{TASK}/is", "def", "was 'async def'"),
    ("api", f"{TASK}/parameters", ["self", "job", "*", "detailed=False"], "no longer takes task"),
    ("api", f"{TASK}/parameters", ["self", "task", "/", "*", "detailed=False"], "takes task"),
    ("api", f"{TASK}/parameters", ["self", "*", "task", "detailed=False"], "and is ['self']"),
    ("api", f"{TASK}/parameters", ["self", "task", "*", "detailed=True"], "detailed was 'False'"),
    ("api", f"{TASK}/parameters", ["self", "task", "*", "detailed"], "detailed was 'False'"),
    ("api", f"{TASK}/parameters", ["self", "task", "*", "x", "detailed=False"], "now needs x"),
    ("api", "creche.Answer/order", ["option", "approved", "feedback"], "order was"),
    ("api", "creche.TaskTimeout/bases", ["Exception", "BaseException"], "lost TaskFailed"),
    ("api", "creche.adapters.ProgramAdapter/required", ["run", "stop"], "gained stop"),
    ("commands", "fork", GONE, "fork is gone"),
    ("commands", "run/properties/-i", GONE, "-i is gone"),
    ("commands", "run/properties/-i", {"type": "string"}, "no longer be array"),
    ("commands", "runs/properties/--limit/default", 10, "was 1000"),
    ("commands", "runs/properties/--project/withoutValue", GONE, "--project alone"),
    ("commands", "install/properties/--scope/enum", ["user"], "lost project"),
    ("commands", "next/required", ["argument 1"], "gained argument 1"),
    ("config", "$defs/Timeouts/properties/idle", GONE, "idle is gone"),
    ("config", "$defs/Timeouts/properties/idle/type", "integer", "no longer be number"),
    ("config", "$defs/AgentSettings/properties/concurrency/default", 2, "was 4"),
    ("config", "$defs/AgentSettings/properties/concurrency/maximum", 8, "narrower maximum"),
    ("config", "$defs/AgentSettings/properties/capabilities/default", ["bash"], "was []"),
    ("exits", "paused", 1, "paused was 3"),
    ("reports", "show/.effects", GONE, ".effects is gone"),
    ("reports", "status/.pid", ["string"], "lost number"),
    ("tools", "task_post", GONE, "task_post is gone"),
    ("tools", "run_start/properties/inputs", GONE, "inputs is gone"),
    ("tools", "run_start/required", ["process", "inputs"], "gained inputs"),
    ("wire", f"{START}/properties/type/enum", ["begin"], "no longer be object start"),
    ("wire", f"{START}/properties/overlap", GONE, "overlap is gone"),
    ("wire", f"{START}/properties/hostless/default", True, "was False"),
    ("wire", f"{START}/properties/inputs/type", "object", "no longer be any"),
    ("wire", f"{START}/required", ["type", "process", "adapter"], "gained adapter"),
    ("wire", "$defs/Caller/additionalProperties", False, "now refuses others"),
    ("wire", "$defs/RunView/properties/waitingFor", GONE, "waitingFor is gone"),
    ("wire", "$defs/RunView/properties/process/type", ["string", "null"], "can now be null"),
    ("wire", "$defs/Logged/properties/text", GONE, "text is gone"),
    ("wire", "answers/tree", GONE, "tree is gone"),
]
HARMLESS = [
    ("api", "creche.Novelty", {}),
    ("api", f"{TASK}/parameters", ["self", "task", "x=1", "*", "y=2", "detailed=False"]),
    ("api", "creche.Answer/order", ["approved", "option", "feedback", "by"]),
    ("commands", "run/properties/--novelty", NEW_FIELD),
    ("config", "$defs/AgentSettings/properties/concurrency/type", "number"),
    ("reports", "show/.novelty", ["string"]),
    ("tools", "run_start/required", []),
    ("wire", f"{START}/properties/novelty", NEW_FIELD),
    ("wire", "$defs/Logged/required", ["type", "text", "at"]),
]


def breaks_after(part, path, value):
    old = stored(Path(__file__).with_name("0.1.0"), part)
    holder = new = copy.deepcopy(old)
    *outer, key = path.split("/")
    for name in outer:
        holder = holder[name]
    if value is GONE:
        del holder[key]
    else:
        holder[key] = value
    return breaks(part, old, new)


@pytest.mark.parametrize(("part", "path", "value", "complaint"), BREAKING)
def test_a_break_is_caught(part, path, value, complaint):
    assert complaint in "\n".join(breaks_after(part, path, value))


@pytest.mark.parametrize(("part", "path", "value"), HARMLESS)
def test_an_addition_is_no_break(part, path, value):
    assert breaks_after(part, path, value) == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_message_may_change_its_class_name(release):
    old = stored(release, "wire")
    renamed = json.loads(json.dumps(old).replace('RunView"', 'Overview"'))
    assert renamed != old and breaks("wire", old, renamed) == []
