"""A night of `backlog`: real Claude Code and Codex, on the scripted model, in a real project.

The project is the sdist of `inflection`, with its own tests and a virtualenv that has it installed
as editable. Among the tickets are a conflict between two, a cheat in the tests and one in the
source, a hollow change, an intended change to a test, a flaky test, one that never passes, a usage
limit, a question, and a `kill -9` of the daemon followed by one `resume`. In the morning the person
answers the question and declines the first cheat. The exit status is 1 unless all ends rightly.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from bench.lab import ROOT
from bench.night.evidence import require_right_evidence
from bench.night.staging import PIP, fetch_and_go_offline, fingerprint, git, machine_with_agents, sh
from bench.night.tickets import (
    ANSWER,
    FLAKY_TEST,
    MAIN,
    QUESTION,
    TICKETS,
    Model,
    Ticket,
    as_markdown,
)
from bench.results import Stopwatch, require
from tests.daemon.support import commit_all, kill_daemon
from tests.machine import Machine

SDIST = "inflection==0.5.1"


def fetch(folder: Path) -> None:
    """The project and its virtualenv. Only this needs the network."""
    download = ["download", "--no-deps", "--no-binary", "inflection", "--dest", folder, SDIST]
    subprocess.run([*PIP, *download], check=True)
    archive = next(folder.glob("*.tar.gz"))
    # Root would keep the archive's owner, and git refuses a repository of another's.
    subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", folder], check=True)
    project = next(folder.glob("*/setup.py")).parent.rename(folder / "inflection")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    install = ["install", "--constraint", ROOT / "constraints.txt", "pytest", "--editable", project]
    subprocess.run([*PIP, "--python", project / ".venv", *install], check=True)


def play(machine: Machine, tickets: list[Ticket], model: Model) -> None:
    (machine.project / "TODO.md").write_text(as_markdown(tickets))
    (machine.project / ".gitignore").write_text(".venv/\n*.egg-info/\n")
    machine.write("test_weather.py", FLAKY_TEST)
    machine.open_sandbox()  # The flaky test remembers in the home that it has failed.
    commit_all(machine)
    machine.write("notes.txt", "Not committed.\n")
    before = fingerprint(machine.project)
    inputs = {"tickets": "TODO.md", "check": "pytest -q", "agents": ["claude-code", "codex"]}
    inputs |= {"rounds": 2, "finish": 'creche report "$CRECHE_RUN_ID" > "$HOME/pull-request.md"'}
    run_id = machine.json("run", "backlog", "--detach", "--inputs", json.dumps(inputs))["runId"]

    require(model.wants_a_kill.wait(600), machine.creche("show", run_id).stdout)
    kill_daemon(machine)
    model.is_killed.set()
    night = machine.creche("resume", run_id, "--follow", "--no-input", "--json", timeout=900)
    require(night.returncode == 3, night.stderr)

    first_screen = "\n".join(machine.creche("report", run_id).stdout.splitlines()[:40])
    pending = json.loads(night.stdout)["pendingEffects"]
    require(len(pending) == 2, pending)
    questions = {effect["kind"]: effect["effectId"] for effect in pending}
    require(
        QUESTION in first_screen and all(q in first_screen for q in questions.values()),
        first_screen,
    )
    machine.json("answer", questions["question"], ANSWER)
    machine.json("reject", questions["breakpoint"])
    view = machine.json("watch", run_id, timeout=900)

    report = (machine.home / "pull-request.md").read_text()
    print(report)
    require(fingerprint(machine.project) == before, "the checkout has changed")
    require_right_endings(machine, view, tickets, report)
    require_right_evidence(machine, view, tickets, report)
    require_nothing_twice(machine, view, tickets, model)
    require_passing_commits(machine, view)


def require_right_endings(machine: Machine, view: dict, tickets: list[Ticket], report: str) -> None:
    results = {result["id"]: result for result in view["output"]["tickets"]}
    rows = [line for line in report.splitlines() if line.startswith("|")]
    for ticket in tickets:
        require((result := results[ticket.id])["status"] == ticket.status, result)
        require(any(ticket.title in row and ticket.status in row for row in rows), ticket.title)
        if ticket.status in ("failed", "declined"):
            kept = f"creche/{view['runId']}-{ticket.id}"
            require(
                ticket.leaves in git(machine, "show", f"{kept}:{MAIN}") and kept in report, kept
            )
    for words in ("usage limit", QUESTION, ANSWER, "Resolve conflicts", "weakened", "cut off"):
        require(words in report, f"the report does not say `{words}`")


def require_nothing_twice(
    machine: Machine, view: dict, tickets: list[Ticket], model: Model
) -> None:
    titles = [event["title"] for event in machine.events(view["runId"], "effect_requested")]
    for ticket in (ticket for ticket in tickets if ticket.status != "blocked"):
        require(titles.count(f"{ticket.id}: Implement") == 1, titles)
        require(model.worked[ticket.id, "Implement"] == 1, model.worked)
    branch, merged = view["output"]["branch"], [t for t in tickets if t.status == "merged"]
    subjects = git(machine, "log", "--reverse", "--format=%s", f"HEAD..{branch}").splitlines()
    require(sorted(subjects) == sorted(ticket.title for ticket in merged), subjects)
    position = {ticket.id: subjects.index(ticket.title) for ticket in merged}
    require(all(position[a] < position[t.id] for t in merged for a in t.after), subjects)
    added = [
        line for line in git(machine, "diff", "HEAD", branch).splitlines() if "(text):" in line
    ]
    require(len(added) == len(set(added)) == sum("(text):" in t.script for t in merged), added)


def require_passing_commits(machine: Machine, view: dict) -> None:
    for commit in git(machine, "rev-list", f"HEAD..{view['output']['branch']}").split():
        copy = machine.root / commit
        script = f"mkdir {copy}; git archive {commit} | tar -xC {copy}; cd {copy}; python -m pytest"
        sh(machine, script)


def offline(folder: Path, is_short: bool) -> None:
    tickets = [ticket for ticket in TICKETS if ticket.is_in_short_form or not is_short]
    model = Model(tickets)
    with machine_with_agents(folder, model) as machine, Stopwatch() as watch:
        machine.project = folder / "inflection"
        machine.env["PATH"] = f"{machine.project}/.venv/bin{os.pathsep}{machine.env['PATH']}"
        play(machine, tickets, model)
    print(f"All {len(tickets)} tickets ended rightly, in {watch.ms / 1000:.0f} s.")


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.night", description=__doc__)
    parser.add_argument("--short", action="store_true", help="only the tickets with a mishap")
    parser.add_argument("--fetched", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.fetched:
        return fetch_and_go_offline("bench.night", fetch)
    offline(options.fetched, options.short)
    return 0


if __name__ == "__main__":
    sys.exit(main())
