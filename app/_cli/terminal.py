"""Writing to a terminal. Text from agents and users is shown, and never obeyed."""

import click

from creche.protocol.base.values import encode
from creche.protocol.present.phrases import CONTROLS
from creche.protocol.present.phrases import duration as duration
from creche.protocol.present.phrases import escaped as escaped
from creche.protocol.present.phrases import one_line as one_line
from creche.protocol.present.phrases import price as price
from creche.protocol.present.phrases import printable as printable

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
