"""The commands that plug Creche into a host."""

import functools
import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from creche._cli.common import home, json_option
from creche._cli.terminal import echo_either
from creche.hosts.agents.base.install.launcher import Launcher
from creche.hosts.agents.registry import HOST_NAMES, dialect_named
from creche.hosts.hook.status import print_status_line

if TYPE_CHECKING:  # `creche hook` should not load the installer.
    from creche.hosts.agents.base.install.setup import Scope, Target
    from creche.hosts.install.doctor import Finding
    from creche.hosts.install.installer import InstallReport

_hosts = click.argument("hosts", nargs=-1, metavar="[HOST]...")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
_scope = click.option(
    "--scope",
    type=click.Choice(["user", "project"]),
    default="user",
    show_default=True,
    help="Your own settings, or those of this folder.",
)


@click.command()
@_hosts
@_scope
@_dry_run
@click.option("--statusline", is_flag=True, help="Also show the run in the host's status line.")
@json_option
def install(
    hosts: tuple[str, ...], scope: "Scope", dry_run: bool, statusline: bool, as_json: bool
) -> None:
    """Add Creche to the hosts named, or to all that are on PATH."""
    from creche.hosts.install import installer

    report = installer.install(hosts, _target(scope), home(), dry_run, statusline)
    lines = [_changes(report) or f"Already set up: {', '.join(report.hosts)}.", *report.notes]
    if scope == "project":
        lines.append("The settings hold this machine's paths, so keep them out of your commits.")
    lines.append("\nCreche grants itself nothing. These approvals are yours to give:")
    for host, approvals in report.approvals.items():
        lines += [f"  {host}", *(f"    - {approval}" for approval in approvals)]
    lines.append("\nRestart any host that is open. Then `creche doctor` checks the result.")
    echo_either(report, "\n".join(lines), as_json)


@click.command()
@_hosts
@_scope
@_dry_run
@json_option
def uninstall(hosts: tuple[str, ...], scope: "Scope", dry_run: bool, as_json: bool) -> None:
    """Take back what `install` added. Runs and their journals stay."""
    from creche.hosts.install import installer

    report = installer.uninstall(hosts, _target(scope), home(), dry_run)
    text = _changes(report) or f"There is nothing to remove in the {scope} scope."
    echo_either(report, "\n".join([text, *report.notes]), as_json)


@click.command()
@_hosts
@json_option
def doctor(hosts: tuple[str, ...], as_json: bool) -> None:
    """Try the hooks, the MCP server and the logins. Exits 1 on a fault."""
    import trio

    from creche.hosts.install.doctor import examine

    findings = trio.run(examine, hosts, _target("user"), home())
    healthy = all(finding.ok for finding in findings)
    text = "\n".join(map(_finding_line, findings))
    echo_either({"ok": healthy, "findings": findings}, text, as_json)
    sys.exit(0 if healthy else 1)


@click.command()
@click.option("--session", metavar="ID", help="In place of a host's JSON on stdin.")
def statusline(session: str | None) -> None:
    """Print a session's run in one line, or nothing if it has none."""
    if not session:
        raise click.UsageError("Give --session, or pipe in JSON that has a `session_id`.")
    print_status_line(json.dumps({"session_id": session}).encode())


# A usage error would exit 2, which a host takes for a block. So any words are accepted here.
@click.command(
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    epilog=f"HOST is one of: {HOST_NAMES}. MOMENT is read from the payload if it is left out.",
)
@click.argument("host", default="")
@click.argument("moment", required=False)
@click.option("--print-command", is_flag=True, help="Print the faster command that does the same.")
def hook(host: str, moment: str | None, print_command: bool) -> None:
    """Answer a host's hook, whose payload is on stdin."""
    import trio

    from creche.hosts.hook import translate as hooks

    env = dict(os.environ)
    if print_command:
        from creche.hosts.install.relay_files import write_hook

        launcher = Launcher(home())
        command = launcher.hook(dialect_named(host).host.name, hooks.moment_named(moment) or "stop")
        write_hook(launcher)
        click.echo(command)
        return
    call = hooks.HookCall(host, moment, sys.stdin.buffer.read(), env, os.getcwd())
    output = trio.run(hooks.respond, call, functools.partial(hooks.ask_supervisor, home(), env))
    click.echo(output.text.encode(), nl=False, err=output.wakes)
    sys.exit(2 if output.wakes else 0)


def _target(scope: "Scope") -> "Target":
    from creche.hosts.agents.base.install.setup import Target

    return Target(scope, dict(os.environ), Path.cwd())


def _changes(report: "InstallReport") -> str:
    if report.dry_run:
        return "\n".join(f"Would {c.action} {c.file}\n{c.diff}\n" for c in report.changes)
    done = {"create": "Created", "edit": "Edited", "delete": "Deleted"}
    groups: dict[tuple[str, str], list[str]] = {}
    for change in report.changes:  # Six commands would bury the settings among their files.
        ours = re.fullmatch(r"(.*)/creche[\w/-]*\.\w+", change.file)
        key = done[change.action], ours[1] if ours else change.file
        groups.setdefault(key, []).append(change.file)
    return "\n".join(
        f"{verb} {len(files)} files in {folder}" if len(files) > 1 else f"{verb} {files[0]}"
        for (verb, folder), files in groups.items()
    )


def _finding_line(finding: "Finding") -> str:
    if not finding.ok:
        mark = click.style("FAULT", fg="red")
    elif finding.fix:
        mark = click.style("note ", fg="yellow")
    else:
        mark = click.style("ok   ", fg="green")
    fix = f"\n      {finding.fix}" if finding.fix else ""
    return f"{mark} {finding.subject}: {finding.text}{fix}"
