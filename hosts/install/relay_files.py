"""The hook's files in the home: the relay, its module, and what starts Python."""

import os
import shlex
import sys
from pathlib import Path

from creche.hosts.agents.base.dispatch.files import contents
from creche.hosts.agents.base.host.dialect import Dialect, Payload
from creche.hosts.agents.base.install.draft import replace_file
from creche.hosts.agents.base.install.launcher import CRECHE, WAKE_STATUS, Launcher
from creche.hosts.agents.registry import DIALECTS, DISPATCHED
from creche.hosts.hook import relay
from creche.hosts.hook.translate import render
from creche.protocol.base.errors import CrecheError
from creche.protocol.host.sessions import Moment, Verdict

_BROKEN = Verdict(
    message="[creche] Creche cannot start, so this session is not being held to any run. "
    f"Its Python, {sys.executable}, may have gone or changed. Reinstall Creche, and then run "
    "`creche shutdown` and `creche install`."
)
# A script and not a link, so that it can speak once its Python has been upgraded away. The hooks'
# commands cannot take that on: a host that trusts a command by its text would drop them.
_STARTER = """\
#!/bin/sh
[ -x {python} ] && [ -d {library} ] && exec {python} "$@"
cat > /dev/null
host=$4 moment=$5
set -- {bound}/*
[ -e "$1" ] || [ -n "$CRECHE_URL" ] || [ "$moment" = session-start ] || exit 0
case "$host $moment" in
{answers}esac
"""
_RELAY = """\
import sys

sys.path.insert(0, {folder!r})
from {module} import main

del sys.path[0]
main{arguments!r}
"""


def runs_this_creche(launcher: Launcher) -> bool:
    """Whether the relay in the home is the one that this Creche would write."""
    return contents(launcher.relay) == _relay(launcher).encode()


def write_hook(launcher: Launcher) -> None:
    """Write those of the hook's files that are missing or different."""
    launcher.home.create()
    try:
        texts = {
            launcher.relay_module: Path(relay.__file__).read_text("utf-8"),
            launcher.relay: _relay(launcher),
            launcher.python: _starter(launcher),
        }
        for file, text in texts.items():
            if file.is_symlink() or contents(file) != text.encode():
                replace_file(file, text, mode=0o700)
        if not os.access(launcher.python, os.X_OK):  # The disk is mounted `noexec`.
            launcher.python.unlink()
            launcher.python.symlink_to(sys.executable)
    except OSError as error:
        raise CrecheError(
            f"Cannot write the hook to {launcher.relay.parent}: {error.strerror}. "
            "Set CRECHE_HOME to a folder of your own."
        ) from None


def _relay(launcher: Launcher) -> str:
    """The program that calls the relay. That imports nothing of ours, so is told all here."""
    home = launcher.home
    fallback = ["/usr/bin/env", f"CRECHE_HOME={home.path}", *CRECHE, "hook"]
    broken = {dialect.host.name: _cannot_start(dialect, "stop") for dialect in DIALECTS}
    arguments = (str(home.path), str(home.socket), fallback, broken, list(DISPATCHED), WAKE_STATUS)
    module = launcher.relay_module
    return _RELAY.format(folder=str(module.parent), module=module.stem, arguments=arguments)


def _starter(launcher: Launcher) -> str:
    """The script that starts Python, or tells each host that it cannot."""
    moments: tuple[Moment, ...] = ("stop", "session-start", "status")
    answers = (
        f"'{dialect.host.name} {moment}') "
        f"printf %s {shlex.quote(_cannot_start(dialect, moment))} ;;\n"
        for dialect in DIALECTS
        for moment in moments
    )
    # A virtualenv may have a copy of the program, which cannot start without its library.
    library = os.path.dirname(os.__file__)
    return _STARTER.format(
        python=shlex.quote(sys.executable),
        library=shlex.quote(library),
        bound=shlex.quote(str(launcher.home.bound)),
        answers="".join(answers),
    )


def _cannot_start(dialect: Dialect, moment: Moment) -> str:
    return render(dialect, moment, Payload(b""), _BROKEN).text
