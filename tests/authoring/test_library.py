"""`creche processes`, `creche new` and `creche context`."""

import json
import re

import pytest

BUILT_IN = ["ask", "backlog", "best-of", "each", "plan", "review", "ship", "until"]


def test_the_projects_processes_are_listed_with_the_built_ins_and_none_is_run(machine):
    machine.write(
        ".creche/processes/my_flow.py",
        '''\
        """Do it my way.

        At length."""
        open("ran", "w")
        class Inputs:
            names: list[
                str
            ] = ["é"]  # Who.
        async def process(inputs: Inputs, ctx): pass
        ''',
    )
    machine.write(".creche/processes/until.py", "async def process(inputs, ctx): pass")
    machine.write(".creche/processes/helper.py", "X = 1")
    machine.write(".creche/processes/broken.py", "def")

    found = {listing["name"]: listing for listing in machine.json("processes")}

    assert list(found) == [*BUILT_IN, "broken", "my-flow"]
    assert found["my-flow"]["summary"] == "Do it my way."
    assert found["my-flow"]["inputs"] == ["names: list[str] = ['é']  # Who."]
    assert (found["ship"]["builtIn"], found["until"]["builtIn"]) == (True, False)
    assert "creche check broken" in found["broken"]["summary"]
    assert "    limit: int = 4  # How many at once.\n" in machine.creche("processes").stdout
    assert not (machine.project / "ran").exists()


@pytest.mark.parametrize("model", [[], ["--from", "until"]])
def test_a_new_process_runs_by_its_name(machine, model):
    machine.configure('[agents.echo]\ntype = "command"\ncommand = ["cat"]')

    path = machine.json("new", "my-flow", *model)["path"]

    assert path == str(machine.project / ".creche/processes/my-flow.py")
    view = machine.json("run", "my-flow", "--adapter=echo", "-i", "goal=Hello", "-i", "check=true")
    assert ("`true` passed" if model else "Hello") in view["output"]


def test_a_copy_of_backlog_lands_a_ticket(machine):
    machine.configure("""
        [agents.ann]
        type = "command"
        command = ["sh", "-c", "echo apples | tee apples.txt"]
        [agents.bob]
        type = "command"
        command = ["sh", "-c", "cat $HOME/approval", "{access}"]
    """)
    machine.write(machine.home / "approval", '{"approved": true, "findings": []}')
    machine.write(machine.home / ".gitconfig", "[user]\nname = Pat\nemail = pat@localhost\n")
    machine.write("TODO.md", "- [ ] Add apples\n")
    machine.json("new", "night", "--from", "backlog")
    machine.run("sh", "-c", "git init; git add .; git commit -m First")

    inputs = {"tickets": "TODO.md", "check": "true", "agents": ["ann"], "reviewer": "bob"}
    view = machine.json("run", "night", "--inputs", json.dumps(inputs))

    assert [ticket["status"] for ticket in view["output"]["tickets"]] == ["merged"]
    [start] = machine.events(view["runId"], "run_started")
    assert start["source"]["work"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["my_flow"], "my-flow.py exists"),
        (["../out"], "cannot name a process"),
        (["x", "--from", "shp"], "Did you mean `ship`?"),
    ],
)
def test_new_refuses_and_changes_nothing(machine, arguments, complaint):
    mine = machine.write(".creche/processes/my-flow.py", "# Mine")

    ended = machine.creche("new", *arguments)

    assert ended.returncode == 1
    assert complaint in ended.stderr
    assert list(machine.project.rglob("*.py")) == [mine]
    assert mine.read_text() == "# Mine"


def sections(machine, *arguments, **options):
    text = machine.creche("context", *arguments, **options).stdout
    _, *parts = re.split(r"^## (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))


@pytest.mark.agents("codex")
def test_the_brief_says_who_the_host_is_and_whom_it_can_ask(machine):
    brief = sections(machine, "--host", "claude-code", env={"CODEX_API_KEY": "not-a-real-key"})

    assert "You are running inside Claude Code" in brief["You"]
    assert brief["Your tools"].startswith("As observed")
    assert "- Bash (shell" in brief["Your tools"]
    assert brief["External agents"].startswith(
        "- codex (installed, authenticated): file-edit, bash"
    )
    assert "Send one out" in brief["Keep a task, or send it out"]
    assert re.findall(r"^- `(.*?)`", brief["Processes that exist"], re.MULTILINE) == BUILT_IN
    assert "adapter=" in brief["Writing a process"]


@pytest.mark.agents("codex")
def test_with_no_usable_agent_the_brief_suggests_none(machine):
    declared = {"name": "mine", "hostCapabilities": ["bash"], "hostTools": [{"name": "Run"}]}
    brief = sections(machine, env={"AGENT_CAPABILITIES_JSON": json.dumps(declared)})

    assert "You can: bash. You cannot: file-edit" in brief["You"]
    assert brief["Your tools"] == "As your host declares them:\n- Run (other)"
    assert not re.search("codex|adapter|best-of|Send one out", "".join(brief.values()))
