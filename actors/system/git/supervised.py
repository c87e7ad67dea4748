"""Runs git under a keeper, which also ends the filters and helpers that git has started."""

from dataclasses import replace

import trio

from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, ProgramExchange, talk
from creche.actors.system.git.command import GitCommand, GitOutput


class _WholeOutput(ProgramExchange):
    """Keeps all of stdout. A repository's list of files may be longer than any value."""

    def __init__(self, stdin: bytes) -> None:
        super().__init__()
        self.unsent.append(stdin)
        self.stdout = bytearray()

    def hear(self, stdout: bytes) -> None:
        self.stdout += stdout


async def run(command: GitCommand, context: ExecContext) -> GitOutput:
    """Run it in the environment of `context`. Raises GitFailed or an OwnFailure.

    Nothing is logged, since git may print a file that holds a key.
    """
    unlogged = replace(context, cwd=command.cwd, log=lambda _: None)
    output = _WholeOutput(command.stdin)
    try:
        with trio.fail_after(command.deadline_s):
            await talk(unlogged, Launch(command.argv, command.env_changes), output)
    except OSError as error:
        raise command.not_started(error) from None
    except trio.TooSlowError:
        raise command.timed_out() from None
    return command.result(output.exit.code, bytes(output.stdout), output.stderr_tail)
