"""The options of the commands that start or follow a run, and the request that they make."""

import math
from collections.abc import Callable
from typing import Any

import click

from creche._cli.common import json_from
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.cost import Budget

_BUDGET = "Start no dispatch once the run and its children have cost this much."
_TOKENS = click.IntRange(0, 2**62)
_INPUT = "One input, as text. K:=V takes JSON."
_STRICT = "Exit 5 if the run completes with warnings."
_NO_INPUT = "Ask nothing. Exit 3 when only a person can move the run, and leave it waiting."


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator, in the order that `--help` shows."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _dollars(given: str) -> float:
    if not 0 <= float(given) < math.inf:
        raise ValueError("give a number of dollars, such as 2.50.")
    return float(given)


input_options = together(
    click.option("--inputs", metavar="JSON", help="The inputs: JSON, @file, or - for stdin."),
    click.option("-i", "--input", "pairs", multiple=True, metavar="K=V", help=_INPUT),
)
budget_options = together(
    click.option("--budget-usd", type=_dollars, metavar="USD", help=_BUDGET),
    click.option("--budget-tokens", type=_TOKENS, metavar="N", help="The same, in tokens."),
)
start_options = together(
    input_options,
    click.option("--adapter", metavar="AGENT", help="The agent for external tasks that name none."),
    budget_options,
)
unattended_options = together(
    click.option("--strict", is_flag=True, help=_STRICT),
    click.option("--no-input", is_flag=True, help=_NO_INPUT),
)


def given_inputs(inputs: str | None, pairs: tuple[str, ...]) -> Any:
    """What `input_options` come to. None if neither is given."""
    values = None if inputs is None else json_from(inputs, "--inputs")
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (equals and name.rstrip(":") and isinstance(values, dict | None)):
            raise CrecheError(
                f"`-i {pair}` must be name=value, and --inputs an object if it is given."
            )
        value = json_from(text, f"`-i {name}=`") if name.endswith(":") else text
        values = (values or {}) | {name.rstrip(":"): value}
    return values


def start_request(
    process: str,
    inputs: str | None,
    pairs: tuple[str, ...],
    adapter: str | None,
    budget_usd: float | None,
    budget_tokens: int | None,
) -> wire.Start:
    """What `start_options` come to."""
    budget = Budget(budget_usd, budget_tokens)
    return wire.Start(process, given_inputs(inputs, pairs), adapter=adapter, budget=budget)
