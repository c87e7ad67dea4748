"""What a failing check does to tidy the work is kept. Nothing else that it writes is."""

import pytest

from tests.workspace.repositories import PLAIN

TRIM = """date > report; untidy=$(git grep --untracked -l ' $') || exit 0
sed -i 's/ *$//' $untidy; exit 1"""
UNTIDY = "mkdir tests; echo 'x = 2 ' > app.py; echo 'assert x == 2 ' > tests/test_app.py"


async def test_a_formatters_edits_land_and_no_agent_is_paid_for_them(sh, team):
    sh(PLAIN)
    view = await team.backlog(TRIM, {"Set x": UNTIDY})

    branch = view.output["branch"]
    assert sh(f"git diff --name-only main {branch}") == "app.py\ntests/test_app.py\n"
    assert sh(f"git show {branch}:app.py {branch}:tests/test_app.py") == "x = 2\nassert x == 2\n"
    assert len(team.author.jobs) == 1


@pytest.mark.parametrize("expected", ["a", "answer.txt", "tests/test_app.py"])
async def test_a_check_that_updates_what_it_expects_still_fails(sh, team, expected):
    sh(PLAIN)
    check = f"! test -e app.py || cmp app.py {expected} || {{ cp app.py {expected}; exit 1; }}"
    script = "mkdir tests; echo 2 > app.py; echo 1 | tee answer.txt tests/test_app.py"
    view = await team.backlog(check, {"Set x": script})

    assert view.output["tickets"][0]["status"] == "failed"
    assert not team.reviews


async def test_in_the_persons_own_files_it_runs_again_too(sh, team):
    sh(PLAIN + "echo report > .git/info/exclude")
    view = await team.until(TRIM, "Set x", UNTIDY)

    assert view.status == "completed"
    assert len(team.author.jobs) == 1
