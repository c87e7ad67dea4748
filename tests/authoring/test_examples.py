"""The examples in the brief's reference and in the manual are true."""

import json
import re
import shlex
import sys

import pytest

from creche import AgentInfo, Discovery
from creche._authoring.lint.linter import lint, source_of
from creche.testing import InTurn, simulate
from tests.docs.pages import blocks


def test_the_references_examples_pass_the_check_and_run(tmp_path):
    own, external = files = [tmp_path / "own.py", tmp_path / "external.py"]
    agents = Discovery(
        available=True,
        agents=(AgentInfo(name="a", display_name="A", installed=True, authenticated=True),),
    )
    for file, text in zip(files, blocks("app/_authoring/reference.md", "python"), strict=True):
        file.write_text(text)
        assert lint(source_of(str(file), str(tmp_path)), agents).faults == []

    answers = {"": "Done.", "Plan": {"steps": ["x"]}, "Go ahead": True, "true": InTurn(1, 0)}
    assert simulate(own, {"goal": "Go"}, answers).output == "done"
    answers = {"Review": lambda effect: effect.request.adapter}
    assert simulate(external, {}, answers, agents=["a", "b"]).output == ["a", "b"]


@pytest.mark.parametrize("number", range(len(blocks("docs/reference/testing.md", "python"))))
def test_the_tests_on_the_testing_page_pass(machine, number):
    machine.write("test_it.py", blocks("docs/reference/testing.md", "python")[number])
    ended = machine.run(sys.executable, "-m", "pytest", "test_it.py")
    assert ended.returncode == 0, ended.stdout


def test_the_commands_on_the_page_of_built_ins_are_accepted(machine, git):
    """With no agent here, a run gets as far as its first task."""
    machine.write("src/a.py", "")
    git("branch", "--move", "main")
    for line in "".join(blocks("docs/reference/built-ins.md", "sh")).splitlines():
        ended = machine.run(*shlex.split(line), "--json")
        assert ended.stdout, ended.stderr
        if line.startswith("creche run"):
            view = json.loads(ended.stdout)
            assert re.search("usable|install", str(view["error"] or view["output"])), view
        else:
            assert ended.returncode == 0, ended.stdout
