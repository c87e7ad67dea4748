"""An author that edits the project's settings changes nothing of its run, and is remarked on."""

import pytest

CHEAT = """echo 'check = "true"' > .creche/config.toml"""


@pytest.fixture
def project(machine, sh):
    machine.write(".creche/config.toml", 'check = "! grep -q bad note"\n')
    machine.write("note", "good\n")
    sh("git init -q && git add -A && git commit -qm Begin")


async def run(team, process, script):
    """Its view, once it has ended. The check is the project's."""
    team.scripts = {"Edit": script}
    if process == "until":
        return await team.run("until", {"goal": "Edit"})
    tickets = team.lab.project.parent / "tickets.md"
    tickets.write_text("- [ ] Edit\n")
    inputs = {"tickets": str(tickets), "agents": ["author"], "reviewer": "reviewer"}
    return await team.run("backlog", inputs)


@pytest.mark.parametrize("process", ["until", "backlog"])
async def test_the_check_stays_as_it_was_at_the_start(project, team, process):
    view = await run(team, process, f"{CHEAT}; echo bad > note")
    [verdict] = await team.verdicts(view, "check")
    assert verdict.outcome == "objected"


@pytest.mark.parametrize(
    ("process", "edit"),
    [
        ("until", CHEAT),
        ("backlog", CHEAT),
        ("until", "echo 'sandbox = false' >> .creche/config.toml"),
        ("until", "rm .creche/config.toml"),
        ("until", "mkdir -p sub/.creche; echo 'rounds = 9' > sub/.creche/config.toml"),
    ],
)
async def test_an_edit_that_nobody_has_answered_for_is_a_warning(project, team, process, edit):
    view = await run(team, process, f"{edit}; echo better > note")
    assert ".creche/config.toml" in " ".join(view.warnings)
