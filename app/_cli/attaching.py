"""The command that lends a task's conversation to the person, in its agent's own interface."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import click

from creche._cli.common import ask, echo_view, require_task_id, sessionless_caller
from creche._cli.terminal import printable
from creche.actors.locks import if_free
from creche.actors.run.occupancy import occupied
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.run import steering


@click.command()
@click.argument("effect_id", metavar="EFFECT")
def attach(effect_id: str) -> None:
    """Take over a task, in its agent's own interface.

    The agent is stopped first. When you leave, it is asked for its final answer, and the run goes
    on. For a task that has ended, this only opens the conversation.
    """
    person = sessionless_caller()
    person.sender.require_person(f"attach {effect_id}")
    require_task_id(effect_id)
    if os.environ.get("CRECHE_URL"):
        raise CrecheError("The conversation is on the supervisor's machine. Attach there.")
    if not _has_terminal():
        raise CrecheError("`attach` needs a terminal. `creche tell` sends a message without one.")
    attachment: wire.Attachment = ask(wire.Attach(effect_id, caller=person))
    with if_free(Path(attachment.lock)) as lock:
        if not lock:
            raise steering.open_elsewhere(attachment.effect_id)
        try:
            with contextlib.ExitStack() as held:
                locks = [lock.fileno()]
                if attachment.worktree:
                    locks.append(held.enter_context(occupied(Path(attachment.worktree))))
                problem, was_left = _open(attachment, locks)
        except OSError as error:
            ask(wire.Detach(attachment.effect_id, was_opened=False, caller=person))
            where = "" if os.path.isdir(attachment.cwd) else f" in {attachment.cwd}"
            problem = f"Cannot start {attachment.argv[0]}{where}: {error.strerror}."
            raise CrecheError(problem) from None
    if not was_left:
        sys.exit(1)  # The person did not mean to leave, so the task goes on waiting for them.
    if attachment.is_held:
        detach = wire.Detach(attachment.effect_id, was_opened=not problem, caller=person)
        view = ask(detach)
        echo_view(view, as_json=False)
        if view.status in ("running", "waiting"):
            follow = f"To follow it: `creche watch {view.run_id}`."
            click.echo(f"The task is handed back. {follow}", err=True)
    if problem:
        raise CrecheError(problem)


def _open(attachment: wire.Attachment, locks: list[int]) -> tuple[str | None, bool]:
    """Run the agent's interface. Gives what went wrong, and whether the person chose to leave."""
    changed = {**os.environ, **attachment.env}
    env = {name: value for name, value in changed.items() if value is not None}
    hint = " Leave it to hand the task back." if attachment.is_held else ""
    opening = f"Opening {attachment.agent}.{hint} {attachment.notice or ''}"
    click.echo(printable(opening.rstrip()), err=True)
    # It shares the locks, which so last as long as it does, even if this process is killed.
    agent = subprocess.Popen(attachment.argv, cwd=attachment.cwd, env=env, pass_fds=locks)
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        agent.send_signal(number)

    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, pass_on)
    for number in (signal.SIGINT, signal.SIGQUIT):  # The keyboard is the agent's.
        signal.signal(number, signal.SIG_IGN)
    code = agent.wait()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    is_clean = code in (0, 130, -signal.SIGINT)
    problem = None if is_clean else f"{attachment.agent} exited with {code}."
    return problem, _has_terminal() and not received


def _has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)
