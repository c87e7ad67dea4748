"""Runs git for code that has no event loop, such as a step in a worker."""

import itertools
import os
import subprocess
import time

from creche.actors.system.git.command import GitCommand, GitOutput
from creche.protocol.base.errors import PassingFailure


def run(command: GitCommand) -> GitOutput:
    """Run a command that only reads, in this process's environment.

    Raises GitFailed, or an OwnFailure once a few more tries have not helped.
    """
    retries = itertools.count()
    while True:
        try:
            return _run_once(command)
        except PassingFailure as failure:
            time.sleep(failure.pause_before(next(retries)))


def _run_once(command: GitCommand) -> GitOutput:
    env = {**os.environ, **command.env_changes}
    try:
        ended = subprocess.run(
            command.argv,
            cwd=command.cwd,
            env={name: value for name, value in env.items() if value is not None},
            input=command.stdin,
            capture_output=True,
            timeout=command.deadline_s,
        )
    except OSError as error:
        raise command.not_started(error) from None
    except subprocess.TimeoutExpired:
        raise command.timed_out() from None
    return command.result(ended.returncode, ended.stdout, ended.stderr)
