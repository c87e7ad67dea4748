"""The command that writes a project's settings, and tries them."""

import os
import sys
import textwrap
from pathlib import Path
from typing import get_args

import click

from creche._cli.common import json_option, workspace
from creche._cli.console import Console
from creche._cli.interruptible import run_until_interrupted
from creche._cli.terminal import echo_json, printable, tinted
from creche._init import checkout, detection, ticket_lists
from creche._init.project import Proposal, Setting, Step
from creche._init.settings_file import settings_text
from creche._init.trial import Trial, Tried
from creche._runtime.effective_inputs import effective_inputs
from creche.actors.project_settings import settings_file
from creche.protocol.journal.defaults import SETTINGS_FILE
from creche.work.wording import named

_COLOURS = {"passed": "done", "failed": "failed", "skipped": "dropped", "untried": "dropped"}


@click.command()
@json_option
def init(as_json: bool) -> None:
    """Write this project's settings, and try them.

    It finds the commands that install, format and check the project, and runs each in a worktree,
    as a night would. No agent is started. If .creche/config.toml exists, it is only tried.
    Exits 1 unless there is a check, and all has passed.
    """
    console = Console()
    existing = settings_file(workspace())
    folder = checkout.project_folder(Path(workspace()))
    if existing:
        file = existing
        folder = file.parents[1]
        inputs = effective_inputs("backlog", None, str(folder), may_lack=True).values
        steps = [Step(name, inputs[name]) for name in get_args(Setting) if inputs.get(name)]
        proposal = Proposal([], steps)
        console.say(f"{_shown(file)} exists, so it is only tried.")
    else:
        file = folder / SETTINGS_FILE
        inputs = {}
        proposal = detection.propose(checkout.committed(folder))
        console.say(_found(proposal))

    trial = Trial(
        proposal.steps,
        inputs,
        on_start=console.show_status if console.is_live else lambda _: None,
        on_end=lambda tried: console.say(_row(tried)),
    )
    if proposal.steps:
        console.say("Each command runs in a worktree of your last commit, as in a night.\n")
        run_until_interrupted(trial.run, folder)
        console.say("")
    for warning in trial.warnings:
        console.say(f"Warning: {printable(warning)}")

    if existing:
        tickets = inputs.get("tickets", "TODO.md")
        advice = ticket_lists.advice_on(folder, tickets)
    else:
        tickets, advice = ticket_lists.choose(folder)
        checkout.create(file, settings_text(trial.tried, tickets))
        console.say(f"Wrote {_shown(file)}.")
    problem = _problem(trial.tried, file)
    if as_json:
        found = {"file": str(file), "written": not existing, "tools": proposal.tools}
        tried = {"steps": trial.tried, "warnings": trial.warnings, "problem": problem}
        echo_json(found | tried | {"tickets": tickets})
    else:
        click.echo(printable(problem or advice))
    sys.exit(1 if problem else 0)


def _found(proposal: Proposal) -> str:
    if proposal.tools:
        return f"Found {', '.join(proposal.tools)}."
    return f"The last commit has no project of a kind that Creche knows: {detection.KNOWN}."


def _row(tried: Tried) -> str:
    status = tinted(f"{tried.status:7}", _COLOURS[tried.status])
    row = f"  {status} {tried.setting:6} {printable(tried.command)}"
    if tests := tried.tests:
        row += f"  ({tests.passed} of {tests.total} tests pass"
        if tests.skipped:
            row += f", {tests.skipped} skipped"
        if tests.failed_before:
            row += f"; only new failures will count, not {printable(named(tests.failed_before, 3))}"
        row += ")"
    if tried.status == "skipped":
        row += "  (left out, since no script of the project runs it)"
    if tried.fault:
        row += f"\n{textwrap.indent(printable(tried.fault.strip()), ' ' * 10)}"
    return row


def _problem(tried: list[Tried], file: Path) -> str | None:
    """What the person has to do before a night can start."""
    if any(step.status == "failed" for step in tried):
        return (
            f"A night would not start. Mend what has failed, or change it in {_shown(file)}, and "
            "run `creche init` again."
        )
    if not any(step.setting == "check" and step.status == "passed" for step in tried):
        return (
            f"Put the command that runs the tests in {_shown(file)}, as `check`, and `creche init` "
            "will try it. If you delete the file, it looks for the project's tools again."
        )
    return None


def _shown(file: Path) -> str:
    return printable(os.path.relpath(file))
