"""Runs git for code that has no event loop, such as a step in a worker."""

import os
import subprocess

from creche.actors.system.git.command import GitCommand, GitOutput


def run(command: GitCommand) -> GitOutput:
    """Run it in this process's environment. Raises GitFailed or GitTimeout."""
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
