"""Texts and figures for a person to read, in a terminal or in a report."""

import re

from creche.protocol.journal.cost import Cost

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """`text` with an escape for each character that a terminal would obey, and not show."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def printable(text: str) -> str:
    """As `escaped`, but Windows' line endings count as plain ones."""
    return escaped(text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def sentences(*parts: str) -> str:
    """The parts that are not empty, one after another."""
    return " ".join(filter(None, parts))


def dollars(cost: Cost) -> str | None:
    """A cost's dollars, or None if nobody reported them."""
    if cost.usd is None:
        return None
    figure = f"${cost.usd:.2f}" if cost.usd >= 0.1 else f"${cost.usd:.4f}"
    return f"{figure} (estimate)" if cost.estimated else figure


def tokens(cost: Cost) -> str | None:
    """A cost's tokens, or None if nobody reported them."""
    return None if cost.tokens is None else f"{cost.tokens:,} tokens"


def price(cost: Cost, unknown: str = "cost unknown") -> str:
    """Dollars and tokens. It is empty if nothing at all was reported."""
    if cost == Cost():
        return ""
    return ", ".join(filter(None, [dollars(cost) or unknown, tokens(cost)]))


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def is_cut(shown: str) -> bool:
    """Whether a reader sees the ellipsis that stands for the middle of a text."""
    return " … " in shown


def where_cut_texts_are(run_id: str | None, has_children: bool) -> str:
    where = f"Texts with … are cut, and whole in `creche events {run_id} --json`."
    return f"{where} Give a child run's own id for its texts." if has_children else where
