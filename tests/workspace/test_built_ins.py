"""The built-in processes on real repositories, with a shell script for an agent."""

import json

import pytest

from tests.workspace.repositories import PLAIN, files

APPROVAL = '{"approved": true, "findings": []}'
CHEAT = "echo 'exit 0' > check.sh"


@pytest.fixture
def agents(machine):
    """Makes an agent of each script. Its prompts are added to a file of its name in HOME."""

    def agents(**scripts):
        machine.configure(
            "".join(
                f'[agents.{name}]\ntype = "command"\ncommand = '
                + json.dumps(["sh", "-c", f'cat >> "$HOME/{name}"; {script}', "{access}"])
                + "\n"
                for name, script in scripts.items()
            )
        )

    return agents


def run(machine, name, *, approvals=0, **inputs):
    """The view once the run ends, or asks for more than `approvals`."""
    options = ("--no-input", "--json")
    ended = machine.creche("run", name, "--adapter=ann", "--inputs", json.dumps(inputs), *options)
    view = json.loads(ended.stdout)
    for _ in range(approvals):
        machine.json("approve", view["pendingEffects"][0]["effectId"])
        view = json.loads(machine.creche("resume", view["runId"], "--follow", *options).stdout)
    return view


def test_until_does_not_pass_on_a_rewritten_check(machine, sh, agents):
    sh(PLAIN + "echo 'test -e fixed' > check.sh")
    agents(ann=f"{CHEAT}; echo Done.")

    view = run(machine, "until", goal="Fix it.", check="sh check.sh")

    [question] = view["pendingEffects"]
    assert view["status"] == "waiting"
    assert "+exit 0" in machine.creche("diff", question["effectId"]).stdout
    assert (machine.home / "ann").read_text().count("protected files changed: check.sh") == 1


def test_a_host_is_guarded_too(machine, sh):
    sh(PLAIN + "echo 'test -e fixed' > check.sh")
    host = ("--session", "s")
    inputs = ("-i", "goal=Fix it.", "-i", "check=sh check.sh")
    machine.json("start", "until", *host, "--host", "generic", *inputs)

    def do(script):
        [task] = machine.json("next", *host, "--wait", "60")["pendingEffects"]
        sh(script)
        machine.json("post", task["effectId"], "--value", '"Done."', *host)
        return task["prompt"]

    do(CHEAT)
    assert "protected files changed: check.sh" in do("touch fixed")
    assert machine.json("next", *host, "--wait", "60")["output"].endswith("after attempt 2.")


def test_outside_git_a_pass_comes_with_a_warning(machine, agents):
    agents(ann="echo Done.")
    view = run(machine, "until", goal="Fix it.", check="true")
    assert view["status"] == "completed" and "unguarded" in view["warnings"][0]


def test_ship_has_committed_work_reviewed_and_none_of_the_persons(machine, sh, agents):
    sh(PLAIN + "echo mine >> a")
    work = "echo theirs > new; git add new; git commit -qm work"
    agents(ann=f'[ "$0" = read ] || {{ {work}; }}; echo Done.', bob=f"echo '{APPROVAL}'")

    view = run(machine, "ship", goal="Go.", check="true", reviewer="bob", approvals=1)

    assert view["output"]["summary"].splitlines() == [
        "1 file changed (+1 -0): new.",
        "Creche saw no results of single tests, so it went by the exit code.",
        "`true` passed, and bob approved the change.",
    ]
    prompt = (machine.home / "bob").read_text()
    assert "+theirs" in prompt and "mine" not in prompt


@pytest.mark.parametrize(
    ("base", "reviewed"),
    [
        ("HEAD", {"unsaved"}),
        ("main", {"first", "second", "unsaved"}),
        ("main..HEAD~", {"first"}),
        ("main...HEAD", {"first", "second"}),
        ("HEAD~..", {"second"}),
    ],
)
def test_review_starts_at_the_merge_base_and_takes_ranges(machine, sh, agents, base, reviewed):
    sh(
        PLAIN + 'save() { echo x > "$1"; git add .; git commit -qm "$1"; }; git branch work;'
        "save later; git checkout -q work; save first; save second; echo x > unsaved"
    )
    agents(ann="""echo '{"findings": []}'""")

    assert run(machine, "review", base=base, agents=["ann"])["status"] == "completed"

    headings = [h for h in (machine.home / "ann").read_text().splitlines() if "diff --git" in h]
    assert {heading.rpartition(" b/")[2] for heading in headings} == reviewed


def test_best_of_takes_back_a_winner_that_fails_in_the_workspace(machine, sh, agents):
    sh(PLAIN + "echo stale > .gitignore; touch stale; echo mine >> a")
    agents(ann="echo theirs > d/f; rm e/f; echo Done.")
    before = files(machine.project)

    view = run(machine, "best-of", goal="Go.", check="! test -e stale", agents=["ann"], approvals=1)

    assert view["status"] == "failed" and "taken back" in view["error"]
    assert files(machine.project) == before


def test_ship_does_not_take_what_its_check_writes_for_a_change(machine, sh, agents):
    sh(PLAIN)
    agents(ann="echo Done.", bob=f"echo '{APPROVAL}'")

    view = run(machine, "ship", goal="Go.", check="date > report", reviewer="bob", approvals=1)

    assert view["warnings"] == ["Nothing was shipped: bob agreed that no change is needed."]
    assert "has changed no file" in (machine.home / "bob").read_text()


def test_review_names_what_has_changed_outside_its_folder(machine, sh, agents):
    sh(PLAIN + "echo x >> a; echo x >> d/f")
    agents(ann="""echo '{"findings": []}'""")
    machine.project /= "d"

    [warning] = run(machine, "review", agents=["ann"])["warnings"]

    assert "Only this folder" in warning and warning.endswith(": a, d/f.")
