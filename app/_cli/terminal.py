"""Writing to a terminal. Text from agents and users is shown, and never obeyed."""

import re

import click

from creche.protocol.cost import Cost
from creche.protocol.values import encode

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    **dict.fromkeys(["completed", "done"], "green"),
    **dict.fromkeys(["waiting", "paused"], "yellow"),
    **dict.fromkeys(["cancelled", "dropped"], "bright_black"),
    "running": "cyan",
    "failed": "red",
}


def escaped(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def printable(text: str) -> str:
    return escaped(text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def echo_json(value: object) -> None:
    text = encode(value).decode()
    click.echo(_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def echo_either(value: object, text: str, as_json: bool) -> None:
    """Print a command's result: `value` for `--json`, and otherwise `text`."""
    if as_json:
        echo_json(value)
    else:
        click.echo(text)


def tinted(text: str, status: str) -> str:
    return click.style(text, fg=_COLOURS[status])


def dim(text: str) -> str:
    return click.style(text, dim=True) if text else ""


def price(cost: Cost) -> str:
    if cost == Cost():
        return ""
    dollars = "cost unknown"
    if cost.usd is not None:
        dollars = f"${cost.usd:.{2 if cost.usd >= 0.1 else 4}f}" + " (estimate)" * cost.estimated
    return dollars if cost.tokens is None else f"{dollars}, {cost.tokens:,} tokens"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.{seconds < 10:d}f} s"
