"""The commands that start and steer runs."""

import functools
import sys
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from creche._cli import reports
from creche._cli.common import (
    ask,
    binding_caller,
    caller,
    connected,
    echo_view,
    host_option,
    is_effect_id,
    json_option,
    prepare_daemon,
    read_only_caller,
    session_option,
    sessionless_caller,
)
from creche._cli.run_options import (
    budget_options,
    start_options,
    start_request,
    together,
    unattended_options,
)
from creche._cli.terminal import echo_json
from creche.hosts.client import launch
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.cost import Budget
from creche.protocol.present.views import RunView

if TYPE_CHECKING:
    from creche._cli.following import Follower
    from creche.hosts.client.connection import Connection

_Beginning = wire.Start | wire.Resume | wire.Fork | wire.Show
_WARNED = 5
_INTERRUPTED = 130
_DETACH = "Leave it to the daemon, once any preflight has passed."

_keep_unchanged = click.option(
    "--keep-unchanged",
    is_flag=True,
    help="Also keep results from after the first change, where the request is the same.",
)
_reason = click.option("--reason", default="", help="For the journal.")
_follow = together(
    click.option("-f", "--follow", is_flag=True, help="Follow it to its end, as `run` does."),
    unattended_options,
)
_starting = together(click.argument("process"), start_options, json_option)


@click.command()
@_starting
@unattended_options
@click.option("-d", "--detach", is_flag=True, help=_DETACH)
def run(as_json: bool, strict: bool, no_input: bool, detach: bool, **options: Any) -> None:
    """Run a process to its end, with no host.

    PROCESS is file.py[:name], a name under .creche/processes/, or a built-in. Agent tasks go to
    --adapter, and questions come to this terminal. Ctrl-C stops the agents and pauses the run,
    or cancels one that is still in its preflight.

    \b
    creche run review
    creche run until --adapter AGENT -i goal="Fix the tests" -i check="pytest -q"
    """
    request = replace(start_request(**options), hostless=True, caller=sessionless_caller())
    if not detach:
        _to_the_end(request, as_json, strict, no_input)
        return
    if strict or no_input:
        flag = "--strict" if strict else "--no-input"
        raise click.UsageError(
            f"--detach does not wait for the run. Give {flag} to `creche watch`."
        )
    through_preflight(request, as_json)


@click.command()
@click.argument("run_id", metavar="RUN")
@unattended_options
@json_option
def watch(run_id: str, as_json: bool, strict: bool, no_input: bool) -> None:
    """Follow a run to its end, as `run` does.

    It has the exit codes of `run`. Ctrl-C stops only the watching.

    \b
    creche run until --detach -i goal="Fix the tests" -i check="pytest -q"
    creche watch 3fa9
    """
    _to_the_end(wire.Show(run_id, caller=sessionless_caller()), as_json, strict, no_input)


@click.command()
@_starting
@session_option
@host_option
@click.option("--overlap", is_flag=True, help="Give the host its work while dispatches still run.")
def start(
    as_json: bool, session: str | None, host: str | None, overlap: bool, **options: Any
) -> None:
    """Start a run for a host, and return at once.

    \b
    creche start flow.py --session abc --inputs '{"goal": "Add a flag"}'
    """
    request = replace(
        start_request(**options), overlap=overlap, caller=binding_caller(session, host)
    )
    view = ask(request)
    echo_view(view, as_json)
    if request.adapter and not request.caller.session_id:
        click.echo(
            "This run has no session, so a task that is not external waits for a host. To give "
            f"every task to {request.adapter}, `creche cancel {view.run_id}` and use "
            "`creche run --detach` in place of `creche start`.",
            err=True,
        )
    elif request.caller.channel == "agent-shell" and not request.caller.session_id:
        click.echo(
            "This shell names no single session, so no stop hook holds you to the run. Call the "
            f'MCP tool run_resume with the runId "{view.run_id}" to be held to it.',
            err=True,
        )


@click.command()
@click.argument("run_id", metavar="RUN")
@_reason
@click.option(
    "--now", is_flag=True, help="Also end the running dispatches. They go on at a resume."
)
@json_option
def pause(run_id: str, reason: str, now: bool, as_json: bool) -> None:
    """Hold a run. Running dispatches finish, and none starts."""
    echo_view(ask(wire.Pause(run_id, reason, now, caller=sessionless_caller())), as_json)


@click.command()
@click.argument("run_id", metavar="RUN")
@session_option
@host_option
@click.option(
    "--reload",
    is_flag=True,
    help="Adopt the edited file, keeping what came before the first change.",
)
@_keep_unchanged
@click.option("--now", is_flag=True, help="Also try the tasks that wait for a limit or a service.")
@_follow
@json_option
def resume(
    run_id: str,
    session: str | None,
    host: str | None,
    reload: bool,
    keep_unchanged: bool,
    now: bool,
    **how: bool,
) -> None:
    """Go on with a run, here or in another session.

    This is also the permission to go on with a dispatch that was cut off.

    \b
    creche resume 3fa9 --reload
    """
    _send(
        wire.Resume(run_id, reload, keep_unchanged, now, caller=binding_caller(session, host)),
        **how,
    )


@click.command()
@click.argument("run_id", metavar="RUN")
@session_option
@host_option
@_keep_unchanged
@budget_options
@_follow
@json_option
def fork(
    run_id: str,
    session: str | None,
    host: str | None,
    keep_unchanged: bool,
    budget_usd: float | None,
    budget_tokens: int | None,
    **how: bool,
) -> None:
    """Run a finished run again from its results.

    The new run reads the file afresh, and tries the failed step again.
    """
    has_budget = budget_usd is not None or budget_tokens is not None
    budget = Budget(budget_usd, budget_tokens) if has_budget else None
    _send(wire.Fork(run_id, keep_unchanged, budget, caller=binding_caller(session, host)), **how)


@click.command()
@click.argument("target", metavar="RUN_OR_EFFECT")
@_reason
@session_option
@json_option
def cancel(target: str, reason: str, session: str | None, as_json: bool) -> None:
    """End a run and run its cleanups, or give up one effect."""
    kind = wire.CancelEffect if is_effect_id(target) else wire.Cancel
    echo_view(ask(kind(target, reason, caller=caller(session))), as_json)


def _send(
    request: wire.Resume | wire.Fork, follow: bool, as_json: bool, strict: bool, no_input: bool
) -> None:
    if follow:
        _to_the_end(request, as_json, strict, no_input)
    elif strict or no_input:
        raise click.UsageError(f"{'--strict' if strict else '--no-input'} needs --follow.")
    else:
        echo_view(ask(request), as_json)


def _to_the_end(request: _Beginning, as_json: bool, strict: bool, no_input: bool) -> None:
    view, follower = followed(request, no_input)
    say_end(view, follower, as_json, no_input)
    has_left = isinstance(request, wire.Show) and follower.interrupted
    if has_left and view.status in ("running", "waiting"):
        click.echo(f"The run goes on. To watch it again: `creche watch {view.run_id}`.", err=True)
    is_warned = strict and view.status == "completed" and view.warnings
    sys.exit(_WARNED if is_warned else exit_code_of(view, follower))


def through_preflight(request: wire.Start, as_json: bool) -> None:
    """Start a run, and leave it to the daemon unless its preflight refuses it."""
    no_input = not (sys.stdin and sys.stdin.isatty())
    view, follower = followed(request, no_input, only_preflight=True)
    has_ended = follower.has_passed and reports.exit_code(view) != reports.HELD
    if view.in_preflight or has_ended or follower.interrupted:
        say_end(view, follower, as_json, no_input)
        sys.exit(exit_code_of(view, follower))
    untold = tuple(warning for warning in view.warnings if warning not in follower.warned)
    echo_view(view if as_json else replace(view, warnings=untold), as_json)
    click.echo(f"To follow it: `creche watch {view.run_id}`.", err=True)


def followed(
    request: _Beginning, no_input: bool, *, only_preflight: bool = False, is_quiet: bool = False
) -> tuple[RunView, "Follower"]:
    """Send the request, and follow its run. Gives the last view, and the follower."""
    launch.unwind_at_signals()
    prepare_daemon()
    from creche._cli.following import Follower, interruptions, through_signals

    only_watches = isinstance(request, wire.Show)
    person = replace(request.caller, session_id=None)

    async def follow(connection: "Connection") -> tuple[RunView, Follower]:
        follower = Follower(connection, person, no_input, only_watches, is_quiet, only_preflight)
        with interruptions() as signals:
            begin = functools.partial(_begin, connection, request, no_input)
            if only_watches:
                begun = await begin()
            else:
                begun, is_interrupted = await through_signals(begin, signals)
                if only_preflight and not (begun.in_preflight or is_interrupted):
                    return begun, follower
            assert begun.run_id
            click.echo(reports.beginning(begun), err=True)
            try:
                return await follower.follow(begun.run_id, signals), follower
            except CrecheError as error:
                raise CrecheError(f"{error} {_how_to_go_on(begun, no_input)}", error.code) from None

    view, follower = connected(follow)
    if not view.in_preflight or reports.exit_code(view) == reports.HELD:
        launch.newly_started.clear()
    return view, follower


def say_end(view: RunView, follower: "Follower", as_json: bool, no_input: bool) -> None:
    """Say how a followed run has ended, or where it stands."""
    if as_json:
        echo_json(view)
    else:
        click.echo(reports.ending(view, follower.warned), err=True)
        if view.output is not None:
            click.echo(reports.output(view.output))
        if summary := reports.summary(view.output):
            click.echo(summary, err=True)
    if follower.needs_a_person:
        go_on = _how_to_go_on(view, no_input)
        click.echo(f"It can go no further without an answer. {go_on}", err=True)


def exit_code_of(view: RunView, follower: "Follower") -> int:
    code = reports.exit_code(view)
    is_stopped = code == reports.HELD or (view.in_preflight and view.status == "cancelled")
    return _INTERRUPTED if follower.interrupted and is_stopped else code


async def _begin(connection: "Connection", request: _Beginning, no_input: bool) -> RunView:
    """Send the request that begins a followed run, and give the run's view.

    A run may end between a script's answer and its `resume`. The script still wants the result.
    """
    try:
        view: RunView = await connection.ask(request)
    except CrecheError as error:
        may_have_ended = no_input and error.code == "conflict"
        if not (may_have_ended and isinstance(request, wire.Resume) and not request.reload):
            raise
        view = await connection.ask(wire.Show(request.run_id, caller=read_only_caller()))
        if reports.exit_code(view) == reports.HELD:
            raise
    return view


def _how_to_go_on(view: RunView, no_input: bool) -> str:
    flags = "--follow --no-input" if no_input else "--follow"
    return f"To go on with this run: `creche resume {view.run_id} {flags}`."
