"""The commands that read runs, and the one that deletes old ones."""

import contextlib
import os
import re
import sys
from typing import TYPE_CHECKING, Any, get_args

import click
import msgspec

from creche._cli import diffs, reports
from creche._cli.common import ask, connected, is_effect_id, json_option, read_only_caller
from creche._cli.terminal import dim, echo_either, echo_json, printable
from creche._cli.transcripts import Printer
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal import events as ev
from creche.protocol.present.phrases import is_cut
from creche.protocol.present.tree import RunTree
from creche.protocol.run.family import Status

if TYPE_CHECKING:
    from creche.hosts.client.connection import Connection

_follow = click.option("-f", "--follow", is_flag=True, help="Keep printing until it ends.")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400}


@click.command()
@click.option(
    "--project",
    type=click.Path(),
    is_flag=False,
    flag_value=".",
    help="Only the runs in this folder, or in the present one.",
)
@click.option("--status", "statuses", multiple=True, type=click.Choice(get_args(Status)))
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1, 2**31),
    default=1000,
    metavar="N",
    help="The most to list.",
)
@json_option
def runs(project: str | None, statuses: tuple[Status, ...], limit: int, as_json: bool) -> None:
    """List runs, the newest first.

    \b
    creche runs --project . --status waiting --status paused
    """
    found = ask(wire.ListRuns(project and os.path.realpath(project), statuses, limit))
    echo_either(found, reports.runs(found) if found else "There are no such runs.", as_json)


@click.command()
@click.argument("run_id", metavar="RUN")
@json_option
def show(run_id: str, as_json: bool) -> None:
    """Show a run's tree and cost, and what it waits for."""
    whole: RunTree = ask(wire.Tree(run_id, caller=read_only_caller()))
    echo_either(_flat(whole), reports.tree(whole), as_json)


@click.command()
@click.argument("run_id", metavar="RUN")
@json_option
def report(run_id: str, as_json: bool) -> None:
    """Say what a run did and what needs you, in Markdown.

    It is for any run, finished or not, and fits the body of a pull request.

    \b
    creche report 3fa9
    creche report 3fa9 | gh pr create --title "The backlog" --body-file -
    """
    reported: wire.Reported = ask(wire.ReportOn(run_id, caller=read_only_caller()))
    echo_either(reported.report, reported.markdown, as_json)


@click.command()
@click.argument("target", metavar="RUN_OR_EFFECT")
@click.option("--stat", is_flag=True, help="Only list the files.")
@json_option
def diff(target: str, stat: bool, as_json: bool) -> None:
    """Show a run's whole change, or the one that a question carries.

    In a terminal it is paged and coloured. In a pipe it is the exact patch.

    \b
    creche diff 3fa9-2
    creche diff 3fa9 | git apply -R
    """
    import trio

    from creche._cli import pager

    if is_effect_id(target):
        request = wire.Diff(effect_id=target, stat=stat, caller=read_only_caller())
    else:
        request = wire.Diff(run_id=target, stat=stat, caller=read_only_caller())
    change = connected(lambda connection: diffs.fetch(connection, request))
    try:
        if as_json and stat:
            echo_json({"files": change.files})
        elif as_json:
            echo_json({"files": change.files, "diff": diffs.text(change.patch)})
        elif stat or os.isatty(1):
            trio.run(pager.page, diffs.whole(change), sys.stdout)
        else:
            click.echo(change.patch, nl=False)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would try to flush again at exit.
        if not isinstance(error, BrokenPipeError):  # That is a reader who has seen enough.
            raise click.ClickException(f"The diff is not all written: {error.strerror}.") from None


@click.command()
@click.argument("run_id", metavar="RUN")
@_follow
@click.option(
    "--after",
    type=click.IntRange(0, 2**62),
    default=0,
    metavar="SEQ",
    help="Begin after this event.",
)
@json_option
def events(run_id: str, follow: bool, after: int, as_json: bool) -> None:
    """Print a run's journal, an event a line. Only --json has every field whole."""
    has_cut = False

    async def take(page: list[ev.Event]) -> None:
        nonlocal has_cut
        for event in page:
            if as_json:
                echo_json(event)
            else:
                line = reports.event(event)
                click.echo(line)
                has_cut |= is_cut(line)

    connected(lambda connection: connection.stream(wire.Events(run_id, after, follow), take))
    if has_cut:
        click.echo(reports.where_the_rest_is(run_id), err=True)


@click.command()
@click.argument("target", metavar="RUN_OR_EFFECT")
@_follow
@click.option("--raw", is_flag=True, help="Print the output as it is, in a terminal too.")
@json_option
def logs(target: str, follow: bool, raw: bool, as_json: bool) -> None:
    """Print what the agent or command of a task did.

    For a run, it prints each of its tasks in turn. In a terminal it is a transcript. In a pipe it
    is the agent's own output.

    \b
    creche logs -f 3fa9-4
    """
    from creche.hosts.client.connection import first_page

    async def print_task(connection: "Connection", effect_id: str) -> None:
        async def take(chunk: wire.LogChunk) -> None:
            if as_json:
                echo_json({"effectId": effect_id, "text": chunk.text})
            else:
                click.echo(printable(chunk.text), nl=False)

        if raw or as_json or not os.isatty(1):
            await connection.stream(wire.Logs(effect_id, follow=follow), take)
        else:
            with contextlib.closing(Printer()) as printer:
                await connection.stream(wire.Transcript(effect_id, follow=follow), printer.take)

    async def print_run(connection: "Connection", run_id: str) -> None:
        after = 0
        while page := await first_page(connection.stream, wire.Events(run_id, after, follow)):
            after = page[-1].seq
            for asked in page:
                if isinstance(asked, ev.EffectRequested) and asked.external_dispatch:
                    click.echo(dim(f"── {asked.effect_id}: {printable(asked.title)}"), err=True)
                    try:
                        await print_task(connection, asked.effect_id)
                    except CrecheError as error:
                        click.echo(printable(str(error)), err=True)
                elif isinstance(asked, ev.EffectRequested) and asked.child_run_id:
                    await connection.ask(wire.Next(run_id))  # Returns once the child has begun.
                    with contextlib.suppress(CrecheError):  # It never began.
                        await print_run(connection, asked.child_run_id)

    print_target = print_task if is_effect_id(target) else print_run
    connected(lambda connection: print_target(connection, target))


@click.command()
@click.option(
    "--older-than", default="30d", show_default=True, metavar="AGE", help="Such as 12h or 7d."
)
@click.option("--dry-run", is_flag=True, help="List them, and delete nothing.")
@json_option
def prune(older_than: str, dry_run: bool, as_json: bool) -> None:
    """Delete old finished runs, with their logs and patches."""
    if not (age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", older_than)):
        raise CrecheError(
            f"`{older_than}` is not an age. Give a number and s, m, h or d, as in 7d."
        )
    pruned = ask(wire.Prune(float(age[1]) * _UNITS[age[2]], dry_run))
    total = f"{'Would delete' if dry_run else 'Deleted'} {len(pruned)} runs."
    echo_either({"pruned": pruned, "dryRun": dry_run}, "\n".join([*pruned, total]), as_json)


def _flat(whole: RunTree) -> dict[str, Any]:
    """The usual view, with the tree added to it."""
    children = {run_id: _flat(child) for run_id, child in whole.children.items()}
    return {**msgspec.to_builtins(whole.run), "effects": whole.nodes, "children": children}
