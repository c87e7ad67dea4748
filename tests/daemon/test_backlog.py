"""`creche backlog` and `creche backlog plan`, as a person types them."""

import contextlib
import json
import re

import pytest

from creche.tickets import Ticket
from tests.authoring.test_plan import ASKING, PLAN
from tests.daemon.support import Fifo, kill_daemon
from tests.daemon.terminal import Terminal
from tests.machine import survivors
from tests.rig.conversation import Call, Say
from tests.rig.server import scripted_model

# It answers with what the test has put in its home, after the script that is there.
PLANNER = """
    [agents.ann]
    type = "command"
    command = ["sh", "-c", "cat > ~/prompt; sh ~/first; cat ~/answer", "{access}"]
"""


@pytest.fixture
def planner(machine, git):
    machine.configure(PLANNER)
    (machine.home / "first").touch()
    (machine.home / "answer").write_text(json.dumps(PLAN))


def test_the_preview_needs_no_daemon_and_shows_the_order_the_agents_and_the_calls(machine, planner):
    machine.write(".creche/config.toml", 'check = "make test"\n[backlog]\nrounds = 1')
    machine.write("TODO.md", "- [x] Old\n- [ ] Taxes \x1b]0;x\x07\n- [ ] Totals (after 2)\n")
    with (machine.project / "TODO.md").open("a") as file:
        file.write("\n## Non-goals\n\n- Excel\n")

    shown = machine.creche("backlog", "-i", 'agents:=["ann"]').stdout

    assert "TODO.md: 2 open, 1 checked off" in shown and "Totals  after 2" in shown
    assert "Non-goals" in shown and "ann writes" in shown and "make test" in shown
    assert "first   2\n" in shown and "4 if all goes well, and 8 if" in shown
    assert "Non-goals" in machine.creche("backlog", "--json").stderr
    assert "\x1b" not in shown and "\x07" not in shown
    assert not machine.processes()


def test_json_has_the_branch_and_what_has_landed_on_it(machine, git):
    machine.write("list.md", "- Taxes\n- Totals\n")
    git("switch", "-c", "night")
    git("commit", "--allow-empty", "-m", f"Tax\n\nCreche-Ticket: 1 {Ticket('1', 'Taxes').digest}")

    listed = machine.json("backlog", "-i", "tickets=list.md", "--branch", "night")

    taxes, totals = listed["tickets"]
    assert (listed["branch"], taxes["status"], totals["status"]) == ("night", "merged", "open")
    assert taxes["commit"] == git("rev-parse", "night").strip()
    fields = "id title status commit reason proof summary notes cost"
    assert list(totals) == fields.split()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((), "creche backlog plan"),
        (("start",), "creche backlog plan"),
        (("plan", " "), "The goal is empty"),
        (("plan", "@nowhere.md"), "nowhere.md"),
        (("plan", "Go", "-i", "tickets=a.txt"), "nothing is overwritten"),
        (("--json", "-i", "tickets=a.txt", "-i", "brnach=x"), "Did you mean `branch`"),
        (("--json", "start"), "after `start`"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_daemon(machine, git, arguments, said):
    refused = machine.creche("backlog", *arguments)

    assert refused.returncode and said in refused.stderr
    assert not machine.processes()


def test_a_plan_goes_where_the_settings_say_even_from_a_subfolder(machine, planner):
    machine.write(".creche/config.toml", '[backlog]\ntickets = "plans/next.md"')
    machine.write("docs/spec.md", "Export reports, but not to Excel.")
    (machine.home / "answer").write_text(json.dumps(ASKING))

    ended = machine.run("sh", "-c", "cd docs && creche backlog plan @spec.md --adapter ann")

    assert "but not to Excel" in (machine.home / "prompt").read_text()
    assert "Assumed: A comma." in ended.stdout and "`creche backlog start`" in ended.stderr
    assert [ticket["id"] for ticket in machine.json("backlog")["tickets"]] == ["T1", "T2"]


def test_at_a_terminal_the_planners_question_is_asked_and_the_answer_reaches_it(machine, planner):
    (machine.home / "answer").write_text(json.dumps(ASKING))

    with contextlib.closing(
        Terminal(machine, "backlog", "plan", "Go", "--adapter=ann")
    ) as terminal:
        terminal.expect("Which separator?")
        terminal.expect("y = approve")
        terminal.type("n\n")
        terminal.expect("Feedback")
        terminal.type("A tab.\n")
        assert terminal.wait() == 0

    assert "Which separator? A tab." in (machine.home / "prompt").read_text()
    assert "Export CSV" in (machine.project / "TODO.md").read_text()


def test_a_plan_that_cannot_be_written_is_not_paid_for_again(machine, planner):
    (machine.home / "first").write_text("touch plans")

    failed = machine.creche("backlog", "plan", "Go", "--adapter=ann", "-i", "tickets=plans/a.md")

    run_id = re.search(r"`creche fork (\w+)` writes it", failed.stdout + failed.stderr)[1]
    (machine.project / "plans").unlink()
    (machine.home / "answer").unlink()
    assert machine.json("fork", run_id, "--follow")["status"] == "completed"
    assert "Export CSV" in (machine.project / "plans/a.md").read_text()


@pytest.mark.agents("claude")
def test_a_real_agent_reads_the_project_cannot_change_it_and_plans(machine, git):
    results = []

    def model(conversation):
        if not conversation.tools:
            return Say("a title", 0, 0)
        results[:] = [turn.text for turn in conversation.turns if turn.role == "tool_result"]
        calls = [
            Call("Read", {"file_path": "z.txt"}),
            Call("Write", {"file_path": "new.txt", "content": "new\n"}),
            Call("StructuredOutput", PLAN),
        ]
        done = sum(turn.role == "tool_call" for turn in conversation.turns)
        return calls[done] if done < len(calls) else Say("Done.")

    with scripted_model(model) as url:
        machine.point_at(url, "claude")
        view = machine.json("backlog", "plan", "Export reports", "--adapter=claude-code")

    assert view["output"]["tickets"] == "TODO.md" and "last" in results[0]
    assert git("status", "--short") == "?? TODO.md\n"
    assert [ticket["title"] for ticket in machine.json("backlog")["tickets"]] == [
        "Export CSV",
        "Add --csv",
    ]


# An author does what its ticket's title says, and a reviewer approves.
TEAM = """
prompt=$(cat)
case "$1 $prompt" in
    read*) echo '{"approved": true, "findings": [], "notes": ["Neat."]}' ;;
    "edit Taxes"*) touch taxes; echo 'Summary: It adds 20%.' ;;
    "edit Hopeless"*) printf 'Outcome: cannot\\nSummary: No way.' ;;
    "edit Curious"*) echo 'QUESTION FOR THE PERSON: Hue?' ;;
    "edit Slow"*) sh ~/slow ;;
esac
"""


@pytest.fixture
def team(machine, git):
    (machine.home / "team").write_text(TEAM)
    machine.configure(f"""
        [agents.ann]
        type = "command"
        command = ["sh", "{machine.home}/team", "{{access}}"]
    """)


def statuses(machine):
    return [ticket["status"] for ticket in machine.json("backlog")["tickets"]]


def test_the_list_says_where_each_ticket_stands_during_a_run_and_with_no_daemon(machine, team):
    fifo = Fifo(machine)
    (machine.home / "slow").write_text(fifo.command)
    machine.write(".creche/config.toml", 'check = "true"\n[backlog]\nlimit = 1\nreviewer = "ann"')
    titles = ["Taxes", "Hopeless", "Follower (after 2)", "Curious", "Slow", "Later"]
    machine.write("TODO.md", "".join(f"- {title}\n" for title in titles))

    run_id = machine.json("backlog", "start", "--adapter=ann", "--branch=night")["runId"]
    fifo.reached()

    listed = machine.json("backlog")
    taxes, hopeless, _, curious, slow, later = listed["tickets"]
    assert (listed["branch"], taxes["status"]) == ("night", "merged")
    assert (taxes["summary"], taxes["notes"]) == ("It adds 20%.", ["Neat."])
    assert (hopeless["status"], hopeless["reason"][:7]) == ("failed", "No way.")
    assert curious["status"] == "waiting" and "Hue?" in curious["reason"]
    assert (slow["status"], later["status"]) == ("working", "open")

    kill_daemon(machine)
    assert statuses(machine) == ["merged", "failed", "blocked", "waiting", "waiting", "open"]
    assert not survivors(machine.processes(), timeout=20)

    machine.json("cancel", run_id)
    shown = machine.creche("backlog").stdout
    assert "1 merged" in shown and "start -i branch=night` would do 5 tickets" in shown


def test_a_night_that_needs_an_answer_exits_3_and_keeps_its_list_to_itself(machine, team):
    machine.write(".creche/config.toml", 'check = "true"')
    machine.write("TODO.md", "- Curious\n")

    asking = machine.creche("run", "backlog", "--adapter=ann", "--no-input")
    second = machine.creche("backlog", "start", "--adapter=ann")

    assert (asking.returncode, second.returncode) == (3, 1)
    assert "has TODO.md already" in second.stderr


def test_a_ticket_is_not_at_work_while_its_run_lacks_its_environment(machine, team):
    fifo = Fifo(machine)
    (machine.home / "slow").write_text(fifo.command)
    machine.turn_sandbox_off()
    machine.write("TODO.md", "- Taxes\n")
    # The preflight's `setup` passes, and the ticket's hangs.
    inputs = ("-i", "check=touch ~/tried", "-i", "setup=test ! -e ~/tried || sh ~/slow")
    started = machine.creche("backlog", "start", "--adapter=ann", *inputs)
    fifo.reached()

    kill_daemon(machine)
    machine.json("show", re.search(r"creche watch (\w+)", started.stderr)[1])

    assert statuses(machine) == ["waiting"]
    assert "stands: `creche backlog -i 'check=touch ~/tried'" in started.stderr
