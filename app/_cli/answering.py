"""The commands that fetch and answer a run's tasks and questions."""

import click
from msgspec import UNSET

from creche._cli.common import (
    ask,
    caller,
    echo_view,
    json_from,
    json_option,
    session_option,
    text_from,
)
from creche.protocol import wire
from creche.protocol.journal.tasks import Answer

_effect = click.argument("effect_id", metavar="EFFECT")
_feedback = click.option("-m", "--feedback", metavar="TEXT", help="Passed on to the process.")


@click.command("next")
@click.argument("run_id", metavar="[RUN]", required=False)
@session_option
@click.option(
    "--wait",
    type=click.FloatRange(0, 2**30),
    default=0,
    metavar="SECONDS",
    help="Wait so long for work.",
)
@json_option
def next_(run_id: str | None, session: str | None, wait: float, as_json: bool) -> None:
    """Say what is to be done now."""
    echo_view(ask(wire.Next(run_id, wait, caller=caller(session))), as_json)


@click.command()
@_effect
@click.option("--value", metavar="JSON", help="The answer: JSON, @file, or - for stdin.")
@click.option("--error", metavar="TEXT", help="Why the task could not be done.")
@session_option
@json_option
def post(
    effect_id: str, value: str | None, error: str | None, session: str | None, as_json: bool
) -> None:
    """Answer a task.

    \b
    creche post 3fa9-1 --value '"It is done."'
    creche post 3fa9-2 --value '{"exitCode": 0, "stdout": "ok"}'
    """
    given = UNSET if value is None else json_from(value, "--value")
    echo_view(ask(wire.Post(effect_id, given, error, caller=caller(session))), as_json)


@click.command()
@_effect
@click.option("--option", metavar="TEXT", help="The choice, if the question offers some.")
@_feedback
@session_option
@json_option
def approve(
    effect_id: str, option: str | None, feedback: str | None, session: str | None, as_json: bool
) -> None:
    """Say yes to a question."""
    post = wire.Post(
        effect_id, Answer(approved=True, option=option, feedback=feedback), caller=caller(session)
    )
    echo_view(ask(post), as_json)


@click.command()
@_effect
@_feedback
@session_option
@json_option
def reject(effect_id: str, feedback: str | None, session: str | None, as_json: bool) -> None:
    """Say no to a question.

    \b
    creche reject 3fa9-2 -m "Leave the schema alone"
    """
    no = Answer(approved=False, feedback=feedback)
    post = wire.Post(effect_id, no, caller=caller(session))
    echo_view(ask(post), as_json)


@click.command(context_settings={"ignore_unknown_options": True})  # TEXT may begin with a dash.
@_effect
@click.argument("text")
@session_option
@json_option
def answer(effect_id: str, text: str, session: str | None, as_json: bool) -> None:
    """Answer a question from an agent, or from a process.

    TEXT is JSON if the question asks for a value. With -, it is read from stdin.

    \b
    creche answer 3fa9-4 "Use PostgreSQL"
    creche answer 3fa9-7 '{"deployed": true}'
    """
    echo_view(ask(wire.AnswerQuestion(effect_id, text_from(text), caller=caller(session))), as_json)
