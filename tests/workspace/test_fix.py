"""`fix` mends the work before each check, and what it leaves is what is judged and lands."""

import pytest

from tests.workspace.repositories import PLAIN
from tests.workspace.team import question_of

TRIM = "sed -i 's/ *$//' a"
IS_TRIM = "! grep -q ' $' a"
UNTIDY = {"Set a": "echo 'new  ' > a"}


@pytest.mark.parametrize(
    "fix",
    [TRIM, f"{IS_TRIM} || {{ {TRIM}; exit 1; }}", f"{TRIM}; date +%N > .eslintcache"],
    ids=["quiet", "fails to say that it has edited", "leaves a cache"],
)
async def test_its_edits_are_checked_reviewed_and_land(sh, team, fix):
    sh(PLAIN)
    view = await team.backlog(IS_TRIM, UNTIDY, fix=fix)

    branch = view.output["branch"]
    assert sh(f"git show {branch}:a") == "new\n"
    assert sh(f"git diff --name-only main {branch}") == "a\n"
    assert len(team.author.jobs) == 1
    assert f"`{fix}` on your work" in team.author.jobs[0].prompt
    [review] = team.reviews
    assert "\n+new\n" in f"{review}\n"
    [checked] = await team.verdicts(view, "check")
    assert sh(f"git rev-parse {branch}:").strip() == checked.tree


async def test_what_it_cannot_mend_goes_to_the_author(sh, team):
    sh(PLAIN)
    fix = f"{TRIM}; ! grep -H bad a"
    script = """case $PROMPT in *a:bad*) echo 'good ' > a;; *) echo 'bad ' > a;; esac"""
    view = await team.backlog(IS_TRIM, {"Set a": script}, fix=fix, rounds=2)

    assert sh(f"git show {view.output['branch']}:a") == "good\n"
    assert len(team.author.jobs) == 2


async def test_a_tool_that_never_comes_to_rest_lands_nothing(sh, team):
    sh(PLAIN)
    fix = "! grep -q new a || echo more >> a"
    view = await team.backlog("true", UNTIDY, fix=fix)

    [ticket] = view.output["tickets"]
    assert ticket["status"] == "failed"
    assert f"do not come to rest on your files:\n\n- `{fix}` changed a." in ticket["reason"]
    assert not team.reviews


async def test_until_keeps_its_edits_in_the_persons_files(sh, team):
    sh(PLAIN + "echo 'untidy already ' > a")
    view = await team.until("true", "Set a", "echo 'new  ' > a", fix=TRIM)

    assert view.status == "completed"
    assert sh("cat a") == "new\n"


@pytest.mark.parametrize("process", ["until", "best-of"])
@pytest.mark.parametrize(
    ("fix", "said"),
    [("sed -i 's/ *$//' a draft", "no part of the work: draft."), ("trim", "trim: not found")],
    ids=["would change the person's draft", "fails before any work"],
)
async def test_it_is_left_out_where_it_would_do_harm(sh, team, process, fix, said):
    sh(PLAIN + "echo 'mine  ' > draft")
    team.scripts = {"Set a": "echo new > a"}
    agents = {"agents": ["author"]} if process == "best-of" else {}
    view = await team.run(process, {"goal": "Set a", "check": "true", "fix": fix} | agents)
    if question_of(view):
        view = await team.approve(view)

    assert view.status == "completed" and said in " ".join(view.warnings)
    assert sh("cat a draft") == "new\nmine  \n"


async def test_the_author_and_the_reviewer_get_the_projects_instructions(sh, team):
    sh(PLAIN)
    await team.backlog("true", UNTIDY, instructions="Add a line to NEWS.")

    assert "Add a line to NEWS." in team.author.jobs[0].prompt
    assert "Add a line to NEWS." in team.reviews[0]
