"""A project's processes, used from a folder inside it and from its own tests."""

import json
import re
import sys
from pathlib import Path

import pytest

from creche._authoring.brief import brief
from creche._runtime.library import create, listings
from creche.protocol.journal.parties import Discovery

RELEASE = """
    from pathlib import Path
    async def process(inputs, ctx):
        prompt = Path(__file__).with_name("notes.md").read_text()
        return await ctx.task(Agent(prompt.format(**await ctx.subprocess("version", inputs))))
"""


@pytest.fixture
def below(machine):
    machine.process(RELEASE, ".creche/processes/release.py")
    machine.write(".creche/processes/notes.md", "Write the notes for {name} {version}")
    machine.process(
        "import mine\nasync def process(inputs, ctx): return inputs | {'name': mine.NAME}",
        ".creche/processes/version.py",
    )
    machine.write("mine/__init__.py", "NAME = 'Mine'")
    return machine.write("src/deep/a.txt", "").parent


def own(folder):
    return {each.name: each.path for each in listings(str(folder)) if not each.built_in}


def test_a_process_is_checked_and_run_with_its_children_and_imports(machine, below):
    machine.configure('[agents.echo]\ntype = "command"\ncommand = ["cat"]')
    machine.project = below

    assert machine.json("check", "release")["faults"] == []
    view = machine.json("run", "release", "--adapter=echo", "-i", "version=1.2")

    assert view["output"].startswith("Write the notes for Mine 1.2")


def test_the_listing_the_brief_and_new_find_the_nearest_within_the_repository(machine, below):
    assert create("fresh", str(below), None) == machine.project / ".creche/processes/fresh.py"
    assert "- `release`" in brief(None, Discovery(), str(below))

    machine.process(RELEASE, nearer := "src/.creche/processes/release.py")
    assert list(own(below)) == ["fresh", "release", "version"]
    assert own(below)["release"] == str(machine.project / nearer)

    machine.write("src/.git", "")
    assert list(own(below)) == ["release"]


def test_the_manuals_test_passes_in_a_projects_own_pytest(machine, below):
    page = (Path(__file__).parents[2] / "docs/reference/testing.md").read_text()
    test = machine.write("tests/test_release.py", *re.findall(r"```py\n(.*?)```", page, re.DOTALL))
    for folder in (machine.project, below):
        machine.project = folder
        ended = machine.run(sys.executable, "-P", "-m", "pytest", test)
        assert "1 passed" in ended.stdout, ended.stdout


def test_a_start_with_an_adapter_and_no_session_points_to_run_detach(machine):
    machine.configure('[agents.echo]\ntype = "command"\ncommand = ["cat"]')
    flow = machine.process("async def process(inputs, ctx): await ctx.task(Agent('Hello'))")

    alone = machine.creche("start", flow, "--adapter=echo", "--json")
    hosted = machine.creche("start", flow, "--adapter=echo", "--session=s")

    assert json.loads(alone.stdout)["status"] == "waiting"
    assert "`creche run --detach`" in alone.stderr
    assert (hosted.returncode, hosted.stderr) == (0, "")
