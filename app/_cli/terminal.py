"""Writing to a terminal. Text from agents and users is shown, and never obeyed."""

import click

from creche.protocol.values import encode
from creche.protocol.wording import CONTROLS
from creche.protocol.wording import duration as duration
from creche.protocol.wording import escaped as escaped
from creche.protocol.wording import one_line as one_line
from creche.protocol.wording import price as price
from creche.protocol.wording import printable as printable

_COLOURS = {
    **dict.fromkeys(["completed", "done"], "green"),
    **dict.fromkeys(["waiting", "paused"], "yellow"),
    **dict.fromkeys(["cancelled", "dropped"], "bright_black"),
    "running": "cyan",
    "failed": "red",
}


def echo_json(value: object) -> None:
    text = encode(value).decode()
    click.echo(CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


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
