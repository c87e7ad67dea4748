"""The same check never runs twice on the same files, except to find a flake."""

from collections import Counter

import pytest

from tests.workspace.shops import BUG, PYTHON, append
from tests.workspace.team import Team

# Adds a line to a log outside the project, which stands for the files in the current folder.
NOTE_FILES = 'cksum $(find . -name "*.py" | sort) | cksum >> ~/runs'
CHECK = f"sh ~/note; {PYTHON.check}"


@pytest.fixture
def runs(machine, sh):
    """Gives how often the check has run on each version of the files, in order of first running."""
    machine.open_sandbox()
    PYTHON.create(machine, sh)
    (machine.home / "note").write_text(NOTE_FILES)
    return lambda: list(Counter((machine.home / "runs").read_text().splitlines()).values())


def feature(name):
    source = append(f"def {name}():\n    return 1", f"{name}.py")
    return source + append(f"from {name} import *\ndef test(): assert {name}()", f"test_{name}.py")


@pytest.mark.parametrize("in_order", [True, False], ids=["in order", "side by side"])
async def test_a_backlog_checks_no_files_twice(team, runs, in_order):
    tickets = {f"Add {name}": feature(name) for name in ("one", "two", "three")}
    tickets["Add a rate"] = append("RATE = 20")

    view = await team.backlog(CHECK, tickets, in_order=in_order)

    assert {ticket["status"] for ticket in view.output["tickets"]} == {"merged"}
    assert set(runs()) == {1}
    if in_order:  # The start, and then each as it is, with the old tests, and on the old code.
        assert len(runs()) == 1 + 3 * 3 + 1


async def test_a_round_that_changes_nothing_has_a_pass_stand(team, runs):
    team.reviewer.script.insert(0, '{"approved": false, "findings": ["I would rather not."]}')
    once = f"test -e one.py && exit\n{feature('one')}"

    view = await team.backlog(CHECK, {"Add one": once}, rounds=2)

    assert len(await team.verdicts(view, "author")) == 2
    assert runs() == [1, 1, 1, 1]


async def test_a_ticket_that_needs_no_change_is_not_checked_again(team, runs):
    view = await team.backlog(CHECK, {"Add tax": "echo 'Outcome: nothing-to-do'"})

    assert view.output["tickets"][0]["status"] == "unneeded"
    assert runs() == [1]


async def test_a_failure_is_tried_for_a_flake_only_once(team, runs):
    """Each later round runs it again, since the author may have mended something outside git."""
    view = await team.backlog(CHECK, {"Speed up tax": BUG}, rounds=3)

    assert view.output["tickets"][0]["status"] == "failed"
    assert runs() == [1, 2 + 1 + 1]


async def test_until_takes_its_check_before_any_work_for_the_start(team, runs, sh):
    sh(BUG)

    view = await team.until(CHECK, "Mend tax", "git checkout -q shop.py")

    assert view.status == "completed" and "test_small" in view.output
    assert runs() == [2, 1]  # The start's failure is the proof, so it must be no flake.


async def test_a_stage_after_the_tests_is_not_run_again_either(machine, sh, team, runs):
    machine.write("test_old.py", "def test_old():\n    assert False\n")
    sh("git add .; git commit -qm Fail")

    view = await team.backlog(f"{PYTHON.check} && sh ~/note", {"Add a rate": append("RATE = 20")})

    assert view.output["tickets"][0]["status"] == "merged"
    # The start also runs with the network and outside the sandbox, in case that is why it fails.
    assert runs() == [3, 1]


@pytest.mark.parametrize(
    "when", ["true", "test -e one.py -a -e two.py"], ids=["at the start", "at a landing"]
)
async def test_a_flake_costs_one_more_run_and_no_round(machine, team, runs, when):
    flake = f"if {when} && ! test -e ~/flaked; then touch ~/flaked; exit 1; fi"
    (machine.home / "note").write_text(f"{NOTE_FILES}; {flake}")
    tickets = {f"Add {name}": feature(name) for name in ("one", "two")}
    arrived = 'touch ~/"$$.here"; until test $(ls ~/*.here | wc -l) -ge 2; do sleep 0.05; done'
    together = {title: f"{arrived}; {script}" for title, script in tickets.items()}

    view = await team.backlog(f"sh ~/note && {PYTHON.check}", together, in_order=False)

    assert {ticket["status"] for ticket in view.output["tickets"]} == {"merged"}
    assert len(team.author.jobs) == 2 and [count for count in runs() if count > 1] == [2]
    logged = [event.text for event in await team.lab.events(view, "logged")]
    assert "These are flaky" in str([view.output["summary"], logged])


async def test_a_check_that_hangs_goes_back_to_its_author_with_no_second_try(machine, runs):
    team = Team(machine)
    script = 'case "$PROMPT" in *"did not end"*) mv hang.py rate.py;; *) touch hang.py;; esac'

    async with team.lab.open(team.author, team.reviewer, timeouts={"shell": 3}):
        check = "sh ~/note; test ! -e hang.py || sleep 600"
        view = await team.backlog(check, {"Add a rate": script}, rounds=2)

    assert view.output["tickets"][0]["status"] == "merged"
    assert runs() == [1, 1, 1]
