"""The two files in the home that a hook's command names: the relay, and a link to Python."""

import os
import sys
from pathlib import Path

from creche.hosts.agents.base.dialect import Payload
from creche.hosts.agents.base.draft import replace_file
from creche.hosts.agents.base.launcher import CRECHE, WAKE_STATUS, Launcher
from creche.hosts.agents.registry import DIALECTS, DISPATCHED
from creche.hosts.hook import relay
from creche.hosts.hook.translate import render
from creche.protocol.errors import CrecheError
from creche.protocol.sessions import Verdict

_BROKEN = Verdict(
    message="[creche] Creche cannot start, so this session is not being held to any run. "
    "Run `creche install` again."
)


def runs_this_creche(launcher: Launcher) -> bool:
    """A relay that an earlier release of this installation wrote counts too, since it works."""
    is_our_python = launcher.python.resolve() == Path(sys.executable).resolve()
    return is_our_python and repr(_fallback(launcher)) in _installed(launcher)


def write_hook(launcher: Launcher) -> None:
    source = _source(launcher)
    if runs_this_creche(launcher) and _installed(launcher) == source:
        return
    launcher.home.create()
    try:
        replace_file(launcher.relay, source)
        link = launcher.python.with_name(f".python.{os.getpid()}")
        link.symlink_to(sys.executable)
        link.replace(launcher.python)
    except OSError as error:
        raise CrecheError(
            f"Cannot write the hook to {launcher.relay.parent}: {error.strerror}. "
            "Set CRECHE_HOME to a folder of your own."
        ) from None


def _installed(launcher: Launcher) -> str:
    return launcher.relay.read_text("utf-8", "replace") if launcher.relay.is_file() else ""


def _fallback(launcher: Launcher) -> list[str]:
    return ["/usr/bin/env", f"CRECHE_HOME={launcher.home.path}", *CRECHE, "hook"]


def _source(launcher: Launcher) -> str:
    """The relay imports nothing of ours, so all that it must know is in a call at its end."""
    paths = str(launcher.home.bound), str(launcher.home.socket)
    broken = {d.host.name: render(d, "stop", Payload(b""), _BROKEN).text for d in DIALECTS}
    arguments = (*paths, _fallback(launcher), broken, list(DISPATCHED), WAKE_STATUS)
    return f"{Path(relay.__file__).read_text('utf-8')}\n\nmain{arguments!r}\n"
