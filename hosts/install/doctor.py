"""`creche doctor`: tries what a host would run, and finds what would keep a host from it."""

import json
from collections.abc import Sequence
from pathlib import Path

import trio

from creche.actors.home import Home
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, Output, talk
from creche.actors.system.git import version
from creche.actors.system.sandbox import probe
from creche.actors.system.spawner import open_spawner
from creche.hosts.agents.base.dispatch.files import scratch_folder
from creche.hosts.agents.base.dispatch.json_rpc import TIMEOUT_S, last_reply
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.base.install.launcher import RELAY_NAME, Launcher
from creche.hosts.agents.base.install.setup import Setup, Target
from creche.hosts.agents.base.install.switches import SetupFault
from creche.hosts.agents.loader import load_agents
from creche.hosts.client.connection import open_connection
from creche.hosts.config import load_settings
from creche.hosts.install import installer
from creche.hosts.install.receipts import is_installed
from creche.hosts.install.relay_files import runs_this_creche
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.journal.parties import AgentInfo


class Finding(Record, frozen=True):
    """One line of the doctor's report."""

    subject: str
    ok: bool
    text: str
    fix: str | None = None  # With `ok`, it is only advice.


async def examine(names: Sequence[str], user: Target, home: Home) -> list[Finding]:
    """Findings on the hosts named, or else on all that are on PATH or have Creche installed."""
    setups = installer.named(names) or installer.SETUPS
    launcher = Launcher(home)
    with scratch_folder() as scratch:
        async with open_spawner(Path(scratch), grace_s=1) as spawner:
            context = ExecContext(str(user.project), user.env, spawner)
            # The supervisor comes first, so that the hooks find it running.
            findings = [
                await _examine_supervisor(home, context),
                await _examine_server(launcher, context),
                await _examine_git(context),
                await _examine_sandbox(context),
            ]
            hosts: list[Finding] = []
            for setup in setups:
                hosts += await _examine_host(setup, user, launcher, context, expected=bool(names))
            is_none_set_up = all(finding.ok and finding.fix for finding in hosts)
            if is_none_set_up:
                hosts = [Finding("hosts", False, "none is set up", "Run `creche install`.")]
            return findings + hosts + await _examine_logins(setups if names else (), home, context)


async def _examine_supervisor(home: Home, context: ExecContext) -> Finding:
    try:
        load_settings(home)
        with trio.move_on_after(TIMEOUT_S):
            async with open_connection(home, context.env) as connection:
                await connection.ask(wire.ListRuns(limit=1))
                if trouble := (await connection.ask(wire.Inspect())).trouble:
                    raise CrecheError(trouble)
            return Finding("supervisor", True, "it answers")
    except CrecheError as error:
        return Finding("supervisor", False, "it cannot be used", str(error))
    fix = f"See `creche status` and {home.daemon_log}."
    return Finding("supervisor", False, "it does not answer", fix)


async def _examine_server(launcher: Launcher, context: ExecContext) -> Finding:
    server = launcher.server()
    client = {"name": "creche-doctor", "version": "0"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    messages: list[Json] = [
        {"id": 0, "method": "initialize", "params": params},
        {"method": "notifications/initialized"},
        {"id": 1, "method": "tools/call", "params": {"name": "task_list"}},  # It loads the SDK.
    ]
    requests = [{"jsonrpc": "2.0", **message} for message in messages]
    reply = await last_reply(context, [server["command"], *server["args"]], requests)
    if reply.result:
        return Finding("MCP server", True, "it answers")
    said = f"It said: {shorten(reply.complaint, 500)}. " if reply.complaint else ""
    return Finding("MCP server", False, "it does not answer", f"{said}Reinstall Creche.")


async def _examine_git(context: ExecContext) -> Finding:
    found = await version.on_path(context)
    if not found:
        return Finding("git", True, "it is not on PATH", f"{version.REMEDY}, to use worktrees.")
    if version.is_too_old(found):
        return Finding("git", False, f"version {found} is too old", f"{version.REMEDY}.")
    return Finding("git", True, f"it is version {found}")


async def _examine_sandbox(context: ExecContext) -> Finding:
    if lack := await probe.lack(context):
        return Finding("sandbox", True, f"there is none, since {lack.cause}", lack.remedy)
    return Finding("sandbox", True, "a write outside it fails")


async def _examine_host(
    setup: Setup, user: Target, launcher: Launcher, context: ExecContext, expected: bool
) -> list[Finding]:
    """Findings on one host. If it is `expected`, it is a fault that it is not set up."""
    targets = [user] if user.project == user.root else [user, user.in_project]
    try:
        installed = [target for target in targets if is_installed(setup, target)]
        faults = _extra_hook_faults(setup, targets, installed)
        for target in installed:
            faults += await _installation_faults(setup, target, launcher, context)
    except CrecheError as error:
        return [Finding(setup.name, False, "its settings cannot be read", str(error))]
    if faults:
        distinct = dict.fromkeys(faults)
        return [Finding(setup.name, False, fault.problem, fault.fix) for fault in distinct]
    if installed:
        return [Finding(setup.name, True, "its hooks run")]
    if expected or setup in installer.present(user):
        fix = f"To use it as a host, run `creche install {setup.name}`."
        return [Finding(setup.name, not expected, "it is not set up", fix)]
    return []


def _extra_hook_faults(
    setup: Setup, targets: list[Target], installed: list[Target]
) -> list[SetupFault]:
    """Hooks that would run twice. Each stop would count twice, and two answers compete."""
    faults = []
    if len(installed) > 1 and not setup.merges_equal_hooks:
        fix = f"Run `creche uninstall {setup.name} --scope project`."
        faults.append(SetupFault("it is installed twice, for the user and for the project", fix))
    ours = {setup.hook_files(target)[0] for target in installed}
    for file in (file for target in targets for file in setup.hook_files(target)):
        commands = installer.hook_commands(file)
        if any(file not in ours or RELAY_NAME not in command for command in commands):
            fix = f"Remove it from {file}, and run `creche install {setup.name}`."
            faults.append(
                SetupFault("it has a Creche hook that `creche install` did not write", fix)
            )
    return faults


async def _installation_faults(
    setup: Setup, target: Target, launcher: Launcher, context: ExecContext
) -> list[SetupFault]:
    """The first reasons found why what is installed at `target` would not work."""
    again = f"Run `creche install {setup.name} --scope {target.scope}`."
    if stale := installer.install([setup.name], target, launcher.home, dry_run=True).changes:
        return [SetupFault(f"{stale[0].file} is not as this Creche would write it", again)]
    # The settings hold just these commands, as was seen above. Any other text in a project's
    # files could be anyone's, and is never run.
    for moment in setup.dialect.events:
        output = Output(b"{}")  # With no session, which none of the relay's shortcuts can answer.
        script = f"exec 2>&1; {launcher.hook(setup.name, moment)}"
        with trio.move_on_after(TIMEOUT_S):
            await talk(context, Launch(["/bin/sh", "-c", script]), output)
        if output.text.strip() != "{}":
            said = shorten(json.dumps(output.text.strip()), 400)
            return [SetupFault(f"its {moment} hook does not work: {said}", again)]
    if not runs_this_creche(launcher):
        return [SetupFault("its hooks run another copy of Creche", again)]
    if setup not in installer.present(target):
        fix = f"Install it, or run `creche uninstall {setup.name} --scope {target.scope}`."
        return [SetupFault(f"`{setup.program}` is not on PATH", fix)]
    with trio.move_on_after(2 * TIMEOUT_S):
        return setup.switched_off(target) or await setup.faults(target, context)
    return [SetupFault(f"`{setup.program}` does not answer", "See that it starts by hand.")]


async def _examine_logins(only: Sequence[Setup], home: Home, context: ExecContext) -> list[Finding]:
    try:
        agents = load_agents(home, load_settings(home))
    except CrecheError:
        return []  # The supervisor's finding has said why.
    findings = []
    discovery = await agents.discover(context, force=True, timeout_s=TIMEOUT_S)
    for agent in discovery.agents:
        if agent.probe_status == "not_installed":
            continue
        if not only or agent.name in (setup.name for setup in only):
            findings.append(_login_finding(agent))
            findings += _version_findings(agent)
    return findings


def _login_finding(agent: AgentInfo) -> Finding:
    if agent.usable:
        text = "it can take tasks"
    elif agent.probe_status == "ok":
        text = "it is not logged in"
    else:
        text = "it cannot be used"
    return Finding(agent.name, agent.usable, text, agent.remedy)


def _version_findings(agent: AgentInfo) -> list[Finding]:
    """Advice on a version that was not tested. Most work, but it is the first suspect."""
    tested = next((s.tested_version for s in installer.SETUPS if s.name == agent.name), None)
    if not (tested and agent.version) or agent.version == tested:
        return []
    text = f"it is version {agent.version}, and Creche was tested with {tested}"
    fix = f"If it misbehaves as a host, try {tested}, or a newer Creche."
    return [Finding(agent.name, True, text, fix)]
