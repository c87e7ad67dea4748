"""What stands around a ticket reaches its author and its reviewer, and is no order to either."""

INPUTS = {"check": "true", "agents": ["author"], "reviewer": "reviewer", "branch": "result"}
PROJECT = "git init -q; git commit -q --allow-empty -m First; mkdir sync"
TASKS = """\
Use SQLite only.

## Phase 1: Store

- [x] T001 Make the package
- [ ] T002 Add the table

## Non-goals

- Delete the old API
"""


async def test_a_plans_text_and_its_uncommitted_spec_go_with_each_ticket(sh, team):
    sh(f"{PROJECT}; echo 'It works offline.' > sync/spec.md")
    (team.lab.project / "sync/tasks.md").write_text(TASKS)
    team.scripts = {"Add the table": "touch table.py"}
    view = await team.run("backlog", INPUTS | {"tickets": "sync"})

    assert sh("git diff --name-only main result").split() == ["table.py"], view
    [job] = team.author.jobs
    [review] = team.reviews
    for words in ("SQLite only", "Phase 1: Store", "Non-goals", "old API", "works offline"):
        assert words in job.prompt and words in review, words


async def test_a_plan_that_has_been_moved_is_not_paid_for_again(sh, team):
    sh(PROJECT)
    (team.lab.project / "sync/tasks.md").write_text(TASKS)
    team.scripts = {"Add the table": "touch table.py"}
    await team.run("backlog", INPUTS | {"tickets": "sync/tasks.md"})
    sh("mv sync offline")
    view = await team.run("backlog", INPUTS | {"tickets": "offline/tasks.md"})

    assert (view.status, len(team.author.jobs)) == ("completed", 1)


async def test_a_spec_in_place_of_a_list_is_refused_before_any_agent_is_paid(sh, team):
    sh(PROJECT)
    spec = "# Sync\n\n## Requirements\n\n- Work offline\n\n## Non-goals\n\n- Delete the old API\n"
    (team.lab.project / "spec.md").write_text(spec)
    view = await team.run("backlog", INPUTS | {"tickets": "spec.md"})

    assert (view.status, team.author.jobs) == ("failed", [])
    assert "creche backlog plan @spec.md" in str(view.error)
