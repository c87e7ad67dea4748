"""The built-in processes under `creche run`, with the real agents on the scripted model."""

import json
import re
import subprocess

import pytest

from tests.rig.agents import codex
from tests.rig.conversation import Call, Say
from tests.rig.server import scripted_model

pytestmark = pytest.mark.agents("claude", "codex")

CHECK = "check=grep -q good new.txt"


class Model:
    """Answers by the first key that the task holds: a text, a JSON value, or a file to write."""

    def __init__(self):
        self.replies = {}
        self.tasks = []

    def __call__(self, conversation):
        if not conversation.tools:
            return Say("a title", 0, 0)
        agent = "codex" if "exec_command" in conversation.tools else "claude-code"
        heard = "\n".join(turn.text for turn in conversation.turns if turn.role == "user")
        key = next(key for key in self.replies if key in heard)
        reply = self.replies[key]
        if any(turn.role == "tool_call" for turn in conversation.turns):
            return Say("Done.")
        self.tasks.append((key, agent))
        if callable(reply):
            name, text = reply(agent)
            if agent == "codex":
                return codex.shell(f"echo {text} > {name}")
            return Call("Write", {"file_path": name, "content": f"{text}\n"})
        if "StructuredOutput" in conversation.tools:
            return Call("StructuredOutput", reply)
        return Say(reply if isinstance(reply, str) else json.dumps(reply))


@pytest.fixture
def model(machine):
    with scripted_model(model := Model()) as url:
        machine.point_at(url, "claude", "codex")
        yield model


def run_and_approve(machine, git, *arguments):
    """Gives the run's view, and what git saw in the project at each question."""
    seen = []
    with subprocess.Popen(
        ["creche", "run", *arguments, "--json"],
        cwd=machine.project,
        env=machine.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        for line in run.stderr:
            print(line, end="")
            if asked := re.search(r"`creche approve (\S+)`", line):
                seen.append(git("status", "--short"))
                machine.json("approve", asked[1])
        view = json.loads(run.stdout.read())
    assert (run.returncode, view["status"]) == (0, "completed"), view
    return view, seen


def test_ship(machine, git, model):
    model.replies = {
        "Review this change": {"approved": True, "findings": []},
        "Fix this": lambda _: ("new.txt", "good"),
        "approved this plan": lambda _: ("new.txt", "bad"),
        "Plan this": "Write new.txt.",
    }

    view, seen = run_and_approve(
        machine, git, "ship", "--adapter=codex", "-i", "goal=Go", "-i", CHECK
    )

    assert model.tasks == [
        ("Plan this", "codex"),
        ("approved this plan", "codex"),
        ("Fix this", "codex"),
        ("Review this change", "claude-code"),
    ]
    assert seen == [""]
    assert (machine.project / "new.txt").read_text() == "good\n"
    assert view["cost"]["inputTokens"] >= 600


def test_best_of(machine, git, model):
    machine.write("a.txt", "uncommitted\n")
    model.replies = {
        "Which does this best": {"winner": 2, "reason": "Neater."},
        "Where you work": lambda agent: ("new.txt", f"good by {agent}"),
    }

    view, seen = run_and_approve(machine, git, "best-of", "-i", "goal=Go", "-i", CHECK)

    assert view["output"].items() >= {"winner": "codex", "reason": "Neater."}.items()
    assert seen == [" M a.txt\n"]
    assert git("status", "--short") == " M a.txt\n?? new.txt\n"
    assert (machine.project / "new.txt").read_text() == "good by codex\n"
    assert len(git("worktree", "list").splitlines()) == 1
    kept = {patch.read_text().splitlines()[-1] for patch in machine.state.glob("runs/*/*.patch")}
    assert kept == {"+good by claude-code", "+good by codex"}


def test_review(machine, git, model):
    machine.write("a.txt", "a mistake\n")
    model.replies = {"+a mistake": {"findings": [{"file": "a.txt", "line": 1, "problem": "No."}]}}

    view, _ = run_and_approve(machine, git, "review")

    found_by = {"claude-code": ["No."], "codex": ["No."]}
    assert view["output"]["findings"] == [{"file": "a.txt", "line": 1, "foundBy": found_by}]
