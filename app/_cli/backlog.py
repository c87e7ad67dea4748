"""`creche backlog`, and the commands under it."""

import itertools
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import trio
from msgspec.structs import replace

from creche._cli import reports, running, ticket_lines
from creche._cli.common import json_option, sessionless_caller, text_from, workspace
from creche._cli.journals import read_journals
from creche._cli.run_options import given_inputs, input_options, start_options, start_request
from creche._cli.terminal import echo_json, one_line
from creche._runtime.effective_inputs import EffectiveInputs, effective_inputs
from creche._tickets.progress import progress_of
from creche._tickets.standing import RunRecord, standings
from creche.actors.toml_files import read_text
from creche.hosts.agents.loader import discover_external_agents
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.events import RunStarted
from creche.tickets import read_tickets, require_new_list
from creche.work import Account

_USUAL_TICKETS = "TODO.md"

T = TypeVar("T")

_PLAN = "<built-in>/plan.py"  # Not by its bare name, which a project's own process may hide.
_BACKLOG = "<built-in>/backlog.py"
_MOST_RUNS = 10  # Of those on a list, from which its tickets' costs and accounts are read.
_TO_PLAN = (
    'Write one, have it written with `creche backlog plan "GOAL"`, or give `-i tickets=PATH`.'
)
_NO_CHECK = (
    "There is no `check` to judge tickets by. `creche init` finds one, or give `-i check=CMD`."
)
_branch_option = click.option("--branch", metavar="NAME", help="The result branch.")


@click.group(invoke_without_command=True)
@input_options
@_branch_option
@json_option
@click.pass_context
def backlog(
    ctx: click.Context,
    inputs: str | None,
    pairs: tuple[str, ...],
    branch: str | None,
    as_json: bool,
) -> None:
    """List, plan or start the project's tickets.

    By itself, it says where each ticket stands, and what a run would do. It pays no agent.

    \b
    creche backlog plan "Export reports as CSV and JSON"
    creche backlog
    creche backlog start
    """
    if not ctx.invoked_subcommand:
        _list(inputs, _with_branch(pairs, branch), as_json)
    elif inputs or pairs or branch or as_json:
        raise click.UsageError(f"Put the options after `{ctx.invoked_subcommand}`.")


@backlog.command()
@click.argument("goal")
@start_options
@click.option("--no-input", is_flag=True, help="Ask nothing, and write down what was assumed.")
@json_option
def plan(goal: str, no_input: bool, as_json: bool, **options: Any) -> None:
    """Have an agent write the list of tickets, for you to edit.

    GOAL is text, @file, or - for stdin. The agent reads the project, and changes nothing. At a
    terminal it may ask up to three questions. No file is overwritten.

    \b
    creche backlog plan @docs/spec.md
    """
    request = start_request(_PLAN, **options)
    given = _as_object(request.inputs) | {"goal": _goal_from(goal)}
    if no_input or not (sys.stdin and sys.stdin.isatty()):
        given["questions"] = 0
    settings = effective_inputs("backlog", None, workspace(), may_lack=True)
    if "tickets" in settings.values and "tickets" not in given:
        given["tickets"] = settings.values["tickets"]
        os.chdir(settings.workspace)
    found = effective_inputs(_PLAN, given, workspace())
    os.chdir(found.workspace)
    _or_refuse(require_new_list, found.values["tickets"])
    request = replace(request, inputs=given, hostless=True, caller=sessionless_caller())
    view, follower = running.followed(request, no_input, is_quiet=True)
    if as_json or view.status != "completed":
        running.say_end(view, follower, as_json, no_input)
        sys.exit(running.exit_code_of(view, follower))

    click.echo(reports.ending(view, follower.warned), err=True)
    click.echo(reports.summary(view.output))
    written = view.output["tickets"]
    is_usual = written == settings.values.get("tickets", _USUAL_TICKETS)
    command = _command("backlog start", None, () if is_usual else (f"tickets={written}",))
    click.echo(f"Edit it, and then: `{command}`.", err=True)


@backlog.command()
@start_options
@_branch_option
@json_option
def start(pairs: tuple[str, ...], branch: str | None, as_json: bool, **options: Any) -> None:
    """Leave the tickets to the daemon, as `creche run backlog --detach` does.

    It returns once all that is checked before paying has passed.

    \b
    creche backlog start --budget-usd 20
    """
    pairs = _with_branch(pairs, branch)
    request = start_request("backlog", pairs=pairs, **options)
    _settings_with_a_list(request.inputs)
    request = replace(request, hostless=True, caller=sessionless_caller())
    running.through_preflight(request, as_json)
    command = _command("backlog", options["inputs"], pairs)
    click.echo(f"To see where each ticket stands: `{command}`.", err=True)


def _list(inputs: str | None, pairs: tuple[str, ...], as_json: bool) -> None:
    settings = _settings_with_a_list(given_inputs(inputs, pairs))
    os.chdir(settings.workspace)
    values = _whole(settings.values)
    path = values["tickets"]
    named = values["branch"]
    listed = _or_refuse(read_tickets, path)
    records = _records_of(path, named)
    latest = records[0] if records else None
    progress, _ = _or_refuse(progress_of, listed, named)
    if not named and latest and latest.chosen_branch:
        theirs, _ = _or_refuse(progress_of, listed, latest.chosen_branch)
        if theirs.branch:
            progress = theirs
            pairs = _with_branch(pairs, theirs.branch)
    found = standings(listed.tickets, progress.commits, records)
    for ticket in found:
        ticket.summary = ticket.summary and Account.read(ticket.summary).summary
    if as_json:
        for sentence in listed.ignored:
            click.echo(f"{one_line(sentence)}.", err=True)
        echo_json({"branch": progress.branch or named, "tickets": found})
        return

    click.echo(ticket_lines.of_list(path, listed, found, progress.branch))
    if latest and not latest.run.ending:
        run_id = latest.run.id
        click.echo(f"\nRun {run_id} has this list. To follow it: `creche watch {run_id}`.")
        return
    if latest:
        click.echo(f"\nThe latest run's report: `creche report {latest.run.id}`.")
    left = [ticket for ticket in listed.tickets if ticket.id not in progress.commits]
    if left and not values["check"]:
        click.echo(f"\n{_NO_CHECK}")
    elif left:
        agents = trio.run(discover_external_agents)
        command = _command("backlog start", inputs, pairs)
        preview = ticket_lines.of_preview(command, values, left, agents)
        click.echo(f"\n{preview}")


def _whole(values: dict[str, Any]) -> dict[str, Any]:
    """All the inputs of `backlog`, with an empty `check` for none. Raises CrecheError if wrong."""
    values = {"check": ""} | values
    # A project's own `backlog` may have fewer inputs, so the built-in one fills the gaps.
    usual = effective_inputs(_BACKLOG, {"check": ""}, workspace())
    whole: dict[str, Any] = usual.values | effective_inputs("backlog", values, workspace()).values
    return whole


def _command(name: str, inputs: str | None, pairs: tuple[str, ...]) -> str:
    """A command of `creche` with these inputs, as the person would type it."""
    words = ["creche", *name.split(), *(["--inputs", inputs] if inputs else [])]
    for pair in pairs:
        words += ["-i", pair]
    return one_line(shlex.join(words))


def _settings_with_a_list(given: Any) -> EffectiveInputs:
    """The inputs of `backlog`, as far as there are any. Raises CrecheError if it has no list."""
    settings = effective_inputs("backlog", _as_object(given), workspace(), may_lack=True)
    path = settings.values.setdefault("tickets", _USUAL_TICKETS)
    if not isinstance(path, str):
        raise CrecheError("`tickets` must be a path, as in `-i tickets=TODO.md`.")
    if not os.path.lexists(os.path.join(settings.workspace, os.path.expanduser(path))):
        raise CrecheError(f"There is no list of tickets at {path}. {_TO_PLAN}")
    return settings


def _records_of(path: str, branch: str | None) -> list[RunRecord]:
    """The runs on a list, with any unfinished one first."""

    def place(folder: str, name: Any) -> str:
        return os.path.realpath(os.path.join(folder, os.path.expanduser(str(name))))

    def is_on_it(start: RunStarted) -> bool:
        inputs = start.inputs if isinstance(start.inputs, dict) else {}
        theirs = inputs.get("tickets", _USUAL_TICKETS)
        return place(start.workspace, theirs) == place(workspace(), path)

    journals = read_journals("backlog", workspace(), is_on_it, _MOST_RUNS)
    records = [
        record
        for record in itertools.starmap(RunRecord, journals)
        if record.attempts or not record.run.ending  # One that was refused has nothing to say.
        if not (branch and record.result_branch) or record.result_branch == branch
    ]
    return sorted(records, key=lambda record: bool(record.run.ending))


def _goal_from(given: str) -> str:
    goal = read_text(Path(given[1:]).expanduser()) if given.startswith("@") else text_from(given)
    if not goal.strip():
        raise CrecheError("The goal is empty. Say what you want, or give a file as @spec.md.")
    return goal


def _with_branch(pairs: tuple[str, ...], branch: str | None) -> tuple[str, ...]:
    return (*pairs, f"branch={branch}") if branch else pairs


def _as_object(inputs: Any) -> dict[str, Any]:
    if not isinstance(inputs, dict | None):
        raise CrecheError("--inputs must be a JSON object.")
    return inputs or {}


def _or_refuse(function: Callable[..., T], *arguments: Any) -> T:
    """Call one of `creche.tickets`, whose errors are for the person."""
    try:
        return function(*arguments)
    except ValueError as error:
        raise CrecheError(str(error)) from None
