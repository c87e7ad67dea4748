"""Each guide is followed as printed, with the real Claude Code and Codex on the scripted model."""

import functools
import re
import shutil
import sys

import pytest

from tests.conftest import RUNNERS, missing
from tests.daemon.support import commit_all
from tests.docs import project
from tests.docs.pages import ROOT
from tests.docs.reader import Reader
from tests.hosts.real import effect_in, open_hosts
from tests.rig.conversation import Say
from tests.rig.server import scripted_model

pytestmark = pytest.mark.agents("claude", "codex")


@pytest.fixture
def reader(machine):
    if not (shutil.which("bwrap") and shutil.which("socat")):
        missing("Claude Code's sandbox", "install bubblewrap and socat")
    machine.env["TZ"] = "UTC"
    machine.project = machine.home / "slugs"
    for name, text in project.FILES.items():
        machine.write(name, text)
    machine.write(machine.home / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    machine.configure("notify = []\n[prices.scripted]\ninput = 1.25\noutput = 10\n")
    commit_all(machine)
    return Reader(machine)


@pytest.fixture
def dispatched_agents(machine):
    with scripted_model(project.dispatched_model) as url:
        machine.point_at(url, "claude", "codex")
        yield


def test_a_first_night(reader, machine, dispatched_agents):
    if not any(RUNNERS.glob("wheels/pytest-*")):
        missing("pytest's wheel", "run scripts/install-runners")
    machine.env |= {"UV_OFFLINE": "1", "UV_NO_INDEX": "1", "UV_PYTHON": sys.executable}
    machine.env["UV_FIND_LINKS"] = str(RUNNERS / "wheels")
    machine.write("pyproject.toml", project.PYPROJECT)
    assert machine.run("uv", "lock").returncode == 0
    commit_all(machine)

    reader.follow("docs/guides/first-night.md")

    [run] = [run for run in machine.json("runs") if run["process"] == "backlog"]
    tickets = machine.json("show", run["runId"])["output"]["tickets"]
    assert [ticket["status"] for ticket in tickets] == ["merged", "merged", "merged"]
    assert [ticket["proof"] for ticket in tickets] == ["tests", "tests", "none"]
    verdicts = machine.json("report", run["runId"])["verdicts"]
    accepted = [(v["work"], v["by"]) for v in verdicts if v["gate"] == "changed tests"]
    assert accepted == [("T1", "codex")]


def test_the_readme_begins_with_the_commands_of_the_first_night():
    def commands(page):
        pattern = r"(?m)^(?:\$ )?(creche (?:init|backlog \w+))"
        return re.findall(pattern, (ROOT / page).read_text())

    assert commands("README.md") == commands("docs/guides/first-night.md") != []


def test_writing_a_process(reader, machine, dispatched_agents):
    reader.follow("docs/guides/writing-a-process.md")

    assert [run["status"] for run in machine.json("runs")] == ["completed"]


def test_in_your_agent(reader, machine):
    machine.write("test_accents.py", project.ACCENTS_TEST)
    commit_all(machine)

    with open_hosts(machine, "claude-code", "codex") as hosts:
        reader.type_at_host = functools.partial(stop_early_and_then_fix_the_test, hosts)
        reader.follow("docs/guides/in-your-agent.md")

    assert [run["status"] for run in machine.json("runs")] == ["completed"]


def stop_early_and_then_fix_the_test(hosts, agent, prompt):
    """Play the host's model, and give the screen from the prompt to the last reply."""
    approved = ["--permission-mode=acceptEdits", "--allowedTools=mcp__creche"]
    terminal = hosts.terminal(agent, ["claude", *approved])
    terminal.resize(columns=100, rows=200)
    terminal.type(prompt)
    terminal.listen()
    inputs = {"goal": "Fix the failing test", "check": "pytest -q"}
    run_id = terminal.call("run_start", process="until", inputs=inputs)["runId"]
    task = effect_in(terminal.stop("I think that is all."))
    for call in project.edits({"slugs.py": project.with_accents(project.SLUGS)}):
        terminal.reply(call)
        terminal.listen()
    terminal.call("task_post", effectId=task, value=project.ACCENTS_REPORT)
    hosts.machine.json("watch", run_id)
    terminal.call("run_next")
    last_words = "The tests pass now."
    terminal.reply(Say(last_words))
    terminal.shows(last_words)
    terminal.hides("to interrupt")
    screen = re.search(f"(?s)[^\n]*{prompt}.*{last_words}", terminal.output())[0]
    return shortened(screen)


def shortened(screen):
    """Without the news before a task, which depends on timing, or the task's long terms."""
    screen = re.sub(r"(?s)(has work for you\.).*?\n( *)(## Task)", r"\1 […]\n\n\2\3", screen)
    return re.sub(r"(?s)## Where you work.*?\n( *When it is done)", r"[…]\n\n\1", screen)
