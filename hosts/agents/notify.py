"""Reaching a session or a person when no hook is there to carry the news."""

import html
import logging
import sys
from collections.abc import Mapping

from creche.actors.settings import AgentSettings, Settings
from creche.actors.system.command import run_within
from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.registry import find_dialect
from creche.protocol.base.errors import OwnFailure
from creche.protocol.host.sessions import Alert
from creche.protocol.journal.effects import ShellRequest

log = logging.getLogger(__name__)

_DEADLINE_S = 60
_DESKTOP_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS")
_APPLESCRIPT = 'on run argv\ndisplay notification (item 1 of argv) with title "Creche"\nend run'


async def deliver(alert: Alert, context: ExecContext, settings: Settings) -> None:
    """Wake the session where its host has a command for that, else notify the person."""
    wake = _wake_command(alert, settings)
    if wake and await _succeeds(wake, context, alert):
        return
    # An agent may have written part of it, and a terminal may show it.
    message = "".join(c if c.isprintable() or c == "\n" else " " for c in alert.message)
    notify = _notify_command(message, context.env, settings)
    if not (notify and await _succeeds(notify, context, alert)):
        log.warning("nobody was notified of run %s: %s", alert.run_id, message)


def desktop_command(message: str, env: Mapping[str, str], platform: str) -> list[str] | None:
    """The command that shows a notification, or None where there is no desktop."""
    if platform == "darwin":
        return ["osascript", "-e", _APPLESCRIPT, "--", message]
    if not any(env.get(name) for name in _DESKTOP_VARIABLES):
        return None
    # notify-send reads backslash escapes in the body, and the desktop reads markup.
    body = html.escape(message, quote=False).replace("\\", "\\\\")
    return ["notify-send", "--app-name=Creche", "--", "Creche", body]


def _notify_command(message: str, env: Mapping[str, str], settings: Settings) -> list[str] | None:
    """The person's own command, or else the desktop's. An empty one turns notifications off."""
    if settings.notify is None:
        return desktop_command(message, env, sys.platform)
    return [*settings.notify, message] if settings.notify else None


def _wake_command(alert: Alert, settings: Settings) -> list[str] | None:
    if not (alert.wake and alert.session):
        return None
    if not (dialect := find_dialect(alert.session.host)):
        return None
    command = dialect.wake_command(alert.session.id, alert.wake.replace("\0", " "))
    program = settings.agents.get(dialect.host.name, AgentSettings()).command
    return program + command[1:] if command and program else command


async def _succeeds(command: list[str], context: ExecContext, alert: Alert) -> bool:
    request = ShellRequest(command, env={"CRECHE_RUN_ID": alert.run_id})
    try:
        problem = await run_within(request, context, _DEADLINE_S)
    except OwnFailure as failure:
        problem = str(failure)
    if problem:
        log.warning("%s failed: %r", command[0], problem)
    return not problem
