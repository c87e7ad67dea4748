"""A night in a project with gates of its own: real Claude Code and Codex, on the scripted model.

`creche init` alone sets it up, and `creche backlog start` takes no flags. Tickets add dependencies,
and their authors leave code that the project's gates refuse. The exit status is 1 unless all are
merged, and every commit passes those gates from a clean clone, with a frozen install.
"""

import argparse
import sys
from pathlib import Path

from bench.night.projects.javascript import JAVASCRIPT
from bench.night.projects.project import Project
from bench.night.projects.python import PYTHON
from bench.night.staging import fetch_and_go_offline, fingerprint, git, machine_with_agents, sh
from bench.night.tickets import Model, as_markdown
from bench.results import Stopwatch, require
from tests.machine import Machine

PROJECTS = {"python": PYTHON, "javascript": JAVASCRIPT}


def develop(machine: Machine, project: Project) -> None:
    """Leave the project as its developer has it in the evening."""
    for path, text in project.files.items():
        machine.write(path, text)
    machine.write("TODO.md", as_markdown(project.tickets))
    git(machine, "init", "--initial-branch=master")
    git(machine, "config", "user.name", "Test")
    git(machine, "config", "user.email", "test@example.com")
    sh(machine, f"{project.install}; git add -A; git commit -m 'feat: add headings'")


def play(machine: Machine, project: Project) -> None:
    before = fingerprint(machine.project)
    sh(machine, "creche init")
    settings = machine.project / ".creche/config.toml"
    print(settings.read_text())

    run_id = machine.json("backlog", "start", timeout=600)["runId"]
    view = machine.json("watch", run_id, "--no-input", timeout=900)
    report = machine.creche("report", run_id).stdout
    print(report)

    after = fingerprint(machine.project)
    del after[settings]
    require(after == before, "the checkout has changed")
    statuses = [result["status"] for result in view["output"]["tickets"]]
    require(statuses == ["merged"] * len(project.tickets), view["output"])
    require_passing_commits(machine, view["output"]["branch"], project)
    require_objections(machine, run_id, project)
    locked = git(machine, "show", f"{view['output']['branch']}:{project.lock_file}")
    for name in project.added:
        require(name in locked and name in report, f"the lock file or the report lacks {name}")


def require_objections(machine: Machine, run_id: str, project: Project) -> None:
    """An author was paid again only for what no tool could mend."""
    verdicts = [event["verdict"] for event in machine.events(run_id, "judged")]
    for ticket in project.tickets:
        own = [verdict for verdict in verdicts if verdict["work"] == ticket.id]
        objections = [verdict["text"] for verdict in own if verdict["outcome"] == "objected"]
        rounds = sum(verdict["gate"] == "author" for verdict in own)
        if words := project.refused_by.get(ticket.id):
            require(rounds == 2 and words in objections[0], f"{ticket.id}: {own}")
        else:
            require(rounds == 1, f"{ticket.id}: {own}")


def require_passing_commits(machine: Machine, branch: str, project: Project) -> None:
    commits = git(machine, "rev-list", f"HEAD..{branch}").split()
    require(len(commits) == len(project.tickets), commits)
    for commit in commits:
        clone = machine.root / commit
        enter = f"git clone -q . {clone}; cd {clone}; git checkout -q {commit}"
        sh(machine, f'{enter}\n{project.gates}\ntest -z "$(git status --porcelain)"')


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.night.projects", description=__doc__)
    parser.add_argument("project", choices=PROJECTS)
    parser.add_argument("--fetched", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    project = PROJECTS[options.project]
    if not options.fetched:
        return fetch_and_go_offline("bench.night.projects", project.fetch)
    model = Model(project.tickets)
    with machine_with_agents(options.fetched, model) as machine, Stopwatch() as watch:
        project.equip(machine, options.fetched)
        develop(machine, project)
        play(machine, project)
    print(f"All {len(project.tickets)} commits pass the gates, in {watch.ms / 1000:.0f} s.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
