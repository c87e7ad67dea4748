"""The commands with which a host starts Creche."""

import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from creche.actors.home import Home
from creche.hosts.agents.base.host.dialect import Json
from creche.protocol.host.sessions import Moment

RELAY_NAME = "creche-hook.py"
WAKE_STATUS = 75  # The shell turns it into 2, which Python gives too when the relay is missing.
HOLD_TIMEOUT_S = 86_400  # What the installer gives the hooks that wait.
# -P keeps a project's own files from shadowing the modules that Creche imports.
CRECHE = [sys.executable, "-P", "-m", "creche"]


@dataclass(frozen=True)
class Launcher:
    """Forms the commands of the hooks and the MCP server.

    A hook's command names only files in the home. So no upgrade changes it, and a host that trusts
    a command by its text goes on trusting it.
    """

    home: Home

    @property
    def python(self) -> Path:
        """What starts Python for the hook: a script that `creche install` writes."""
        return self.home.path / "hook" / "python"

    @property
    def relay(self) -> Path:
        """The program that a hook runs."""
        return self.python.with_name(RELAY_NAME)

    @property
    def relay_module(self) -> Path:
        """The relay's code. Python keeps a module compiled, as it does not a program."""
        return self.python.with_name("creche_relay.py")

    def hook(self, host: str, moment: Moment) -> str:
        """The shell command for one hook of a host."""
        command = shlex.join([str(self.python), "-I", "-S", str(self.relay), host, moment])
        if moment == "wake":
            return f"{command}; [ $? != {WAKE_STATUS} ] || exit 2"
        # A failure, as when these files are gone, would block a stop or deny a tool for ever.
        return f"{command} || true"

    def server(self, **env: str) -> Json:
        """The MCP server, in the shape that every host's settings share."""
        env = {"CRECHE_HOME": str(self.home.path), **env}
        return {"command": CRECHE[0], "args": [*CRECHE[1:], "mcp"], "env": env}


def hosts_in(settings: str) -> set[str]:
    """The hosts for which this text has one of our hooks."""
    return set(re.findall(rf"{re.escape(RELAY_NAME)}'? ([\w-]+) (?!status)", settings))


def is_status_command(command: str) -> bool:
    """Whether this is our status line's command, and not one of the person's that holds it."""
    path = r"(/[^\s;&|]*/hook/{0}|'/[^;&|]*/hook/{0}')"
    ours = rf"{path.format('python')} -I -S {path.format(RELAY_NAME)} [\w-]+ status \|\| true"
    return bool(re.fullmatch(ours, command))
