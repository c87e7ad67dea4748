"""`creche statusline`, which asks as the installed hook does, and is nearly as quick."""

import os
import sys

from creche.actors.places import socket_of, state_folder
from creche.hosts.hook import relay


def print_status_line(payload: bytes) -> None:
    """Print the line of the session that `payload` names. That is JSON with a `session_id`."""
    home = state_folder(None, os.environ)
    hook = [sys.executable, "-P", "-m", "creche", "hook"]
    sys.stdout.buffer.write(relay.status_line(home, socket_of(home), hook, payload))
