"""`creche.work` is stored with each run that imports it, so rewording it breaks no run."""

import ast
import hashlib
import json
import shutil
from pathlib import Path

import msgspec
import pytest

import creche
import creche.hosts
from creche import Agent
from creche._authoring.lint.code import CodeFile
from creche._runtime.library import LIBRARY
from creche.actors.worker import bundle
from creche.protocol.base.values import encode
from creche.protocol.process.tracebacks import INSTALLED_WORK
from creche.testing import simulate
from creche.work import Work

GREETING = """
from creche import Agent

async def greet(ctx):
    return await ctx.task(Agent({words!r}))

def fail():
    raise ValueError("No.")
"""


class Installation:
    """A copy of the package, from which a machine's programs run."""

    def __init__(self, machine):
        self._machine = machine
        self.package = machine.root / "site" / "creche"
        inner = ("actors", "hosts", "protocol")
        shutil.copytree(creche.__path__[0], self.package, ignore=shutil.ignore_patterns(*inner))
        for name in inner:
            (self.package / name).symlink_to(getattr(creche, name).__path__[0])
        machine.env["PYTHONPATH"] = str(self.package.parent)
        self.word("Hello.")

    def word(self, words):
        (self.package / "work/greeting.py").write_text(GREETING.format(words=words))

    def upgrade(self, words):
        self._machine.json("shutdown")
        self.word(words)


@pytest.fixture
def installed(machine):
    return Installation(machine)


def made(folder, text):
    (folder / "flow.py").write_text(text)
    return bundle.make("flow.py", str(folder), LIBRARY)


@pytest.mark.parametrize(
    "line",
    [
        "import creche.work",
        "import os, creche.work.gates as gates",
        "from creche import (\n    Agent,\n    work as w,\n)",
        "from creche.work import *",
        "def later():\n    from creche.work.gates import Passes",
        "importlib.import_module('creche.work')",
        "importlib.import_module('.work', 'creche')",
        "import helper",
        "async def process(inputs, ctx):\n    await ctx.subprocess('helper.py')",
    ],
)
def test_a_bundle_that_imports_it_holds_all_of_it_apart_from_the_users_files(tmp_path, line):
    (tmp_path / "helper.py").write_text("from creche.work import Work\n")
    source = made(tmp_path, line)
    files = [file for file in Path(INSTALLED_WORK).iterdir() if file.is_file()]
    assert sorted(source.work.values()) == sorted(file.read_text("utf-8") for file in files)
    assert all(path.startswith(str(tmp_path)) for path in source.files)


def test_any_other_bundle_is_as_it_was_in_0_3_0(tmp_path):
    text = '"""Unlike creche.work."""\nfrom creche import Agent  # Not creche.work.\nimport work\n'
    source = made(tmp_path, text)
    path = str(tmp_path / "flow.py")
    shared = {"files": {path: text}, "data": {}, "listings": {}, "dependencies": [], "projects": []}
    assert json.loads(encode(source)) == {"path": path, "function": "process", **shared}
    assert source.digest == hashlib.sha256(msgspec.json.encode([*shared.values()])).hexdigest()


def awaited(machine):
    [task] = machine.json("next", "--session", "s", "--wait", "60")["pendingEffects"]
    return task


def answer(machine):
    """Does the session's next task, and gives its prompt."""
    task = awaited(machine)
    machine.json("post", task["effectId"], "--value", '"Done."', "--session", "s")
    return task["prompt"]


def test_a_run_and_its_child_keep_their_wording_while_a_reload_and_a_fork_take_the_new(
    machine, installed
):
    flow = machine.process("""
        from creche.work import greeting

        async def child(inputs, ctx):
            return await greeting.greet(ctx)

        async def process(inputs, ctx):
            await greeting.greet(ctx)
            await ctx.subprocess(child)
            await greeting.greet(ctx)
            greeting.fail()
    """)
    run_id = machine.json("start", flow, "--session", "s")["runId"]
    installed.upgrade("Good morning.")
    assert [answer(machine), answer(machine)] == ["Hello.", "Hello."]

    machine.json("resume", run_id, "--reload", "--session", "s")
    assert answer(machine) == "Good morning."
    installed.upgrade("Good evening.")
    assert [answer(machine), answer(machine)] == ["Good morning."] * 2
    ended = json.loads(machine.creche("next", run_id, "--wait", "60", "--json").stdout)
    assert ended["error"] == "ValueError: No. (flow.py:12)"
    assert machine.events(run_id, "effect_requested")[0]["location"] == "flow.py:9"

    machine.json("fork", run_id, "--session", "s")
    assert awaited(machine)["prompt"] == "Good evening."


def test_a_module_that_came_later_is_not_taken_from_the_installed_package(machine, installed):
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Agent("Wait."))
            import creche.work.later
    """)
    run_id = machine.json("start", flow, "--session", "s")["runId"]
    (installed.package / "work/later.py").touch()
    task = awaited(machine)
    machine.creche("post", task["effectId"], "--value", '"Done."', "--session", "s")
    assert "No module named 'creche.work.later'" in machine.creche("show", run_id).stdout


def test_a_built_in_that_is_under_way_finishes_after_its_prompts_are_reworded(machine, installed):
    inputs = json.dumps({"goal": "Fix it.", "check": "test -e fixed"})
    run_id = machine.json("start", "until", "--session", "s", "--inputs", inputs)["runId"]
    assert "## Your report" in answer(machine)
    awaited(machine)

    machine.json("shutdown")
    prompts = installed.package / "work/author_prompt.py"
    prompts.write_text(prompts.read_text().replace("## Your report", "## What to say"))
    machine.write("fixed", "")
    assert "## Your report" in answer(machine)
    assert machine.json("next", run_id, "--wait", "60")["output"].endswith("after attempt 2.")
    assert machine.events(run_id, "run_paused") == []
    locations = {event["location"] for event in machine.events(run_id, "effect_requested")}
    assert {location.partition(":")[0] for location in locations} == {"until.py"}

    machine.json("start", "until", "--session", "s", "--inputs", inputs)
    assert "## What to say" in awaited(machine)["prompt"]


def test_with_no_bundle_too_an_error_names_the_users_line():
    async def process(inputs, ctx):
        await Work(ctx, Agent("Do it.")).satisfy([])

    line = f"test_stored_work.py:{process.__code__.co_firstlineno + 1}"
    run = simulate(process, None, {"Implement": "Outcome: cannot"})
    assert run.error.endswith(f"({line})")


@pytest.mark.parametrize("file", sorted(Path(INSTALLED_WORK).glob("*.py")), ids=lambda f: f.stem)
def test_it_imports_only_what_later_releases_will_keep_for_a_stored_copy(file):
    imported = CodeFile(ast.parse(file.read_text("utf-8")), None).imported.values()
    ours = [name.split(".")[1] for name in imported if name.startswith("creche.")]
    assert set(ours) <= {*creche.__all__, "work", "tickets"}
