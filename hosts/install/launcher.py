"""The commands with which a host starts Creche."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from creche.actors.home import Home
from creche.hosts.agents.base.dialect import Json, Payload
from creche.hosts.agents.base.draft import replace_file
from creche.hosts.agents.registry import DIALECTS
from creche.hosts.hook import relay
from creche.hosts.hook.translate import render
from creche.protocol.errors import CrecheError
from creche.protocol.sessions import Moment, Verdict

RELAY_NAME = "creche-hook.py"

_BROKEN = Verdict(
    message="[creche] Creche cannot start, so this session is not being held to any run. "
    "Run `creche install` again."
)
# -P keeps a project's own files from shadowing the modules that Creche imports.
_CRECHE = [sys.executable, "-P", "-m", "creche"]


@dataclass(frozen=True)
class Launcher:
    """A hook's command names only files in the home, which `write` points at this Creche.

    So no upgrade changes the command, and Codex, which trusts its text, goes on trusting it.
    """

    home: Home

    @property
    def folder(self) -> Path:
        return self.home.path / "hook"

    @property
    def _python(self) -> Path:
        return self.folder / "python"

    @property
    def _relay(self) -> Path:
        return self.folder / RELAY_NAME

    def hook(self, host: str, moment: Moment) -> str:
        command = shlex.join([str(self._python), "-I", "-S", str(self._relay), host, moment])
        if moment == "wake":
            return f"{command}; [ $? != {relay.WAKE_STATUS} ] || exit 2"
        # A failure, as when these files are gone, would block a stop or deny a tool for ever.
        return f"{command} || true"

    def server(self, **env: str) -> Json:
        """The MCP server, in the shape that every host's settings share."""
        program, *arguments = _CRECHE
        env = {"CRECHE_HOME": str(self.home.path), **env}
        return {"command": program, "args": [*arguments, "mcp"], "env": env}

    def is_current(self) -> bool:
        return (
            self._python.resolve() == Path(sys.executable).resolve()
            and self._relay.is_file()
            and self._relay.read_bytes() == self._source().encode()
        )

    def write(self) -> None:
        if self.is_current():
            return
        self.home.create()
        try:
            replace_file(self._relay, self._source())
            link = self.folder / f".python.{os.getpid()}"
            link.symlink_to(sys.executable)
            link.replace(self._python)
        except OSError as error:
            raise CrecheError(
                f"Cannot write the hook to {self.folder}: {error.strerror}. "
                "Set CRECHE_HOME to a folder of your own."
            ) from None

    def remove(self) -> None:
        self._relay.unlink(missing_ok=True)
        self._python.unlink(missing_ok=True)

    def _source(self) -> str:
        command = ["/usr/bin/env", f"CRECHE_HOME={self.home.path}", *_CRECHE, "hook"]
        broken = {d.host.name: render(d, "stop", Payload(b""), _BROKEN).text for d in DIALECTS}
        call = f"main{(str(self.home.bound), str(self.home.socket), command, broken)!r}"
        return f"{Path(relay.__file__).read_text('utf-8')}\n\n{call}\n"
