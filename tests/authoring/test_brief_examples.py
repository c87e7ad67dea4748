"""The examples in the brief's reference are true."""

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
    run = simulate(own, {"goal": "Go"}, answers)
    assert "Fix" in run.titles
    assert run.verdicts[-1].outcome == "accepted"
    answers = {"Review": lambda effect: effect.request.adapter}
    assert simulate(external, {}, answers, agents=["a", "b"]).output == ["a", "b"]
