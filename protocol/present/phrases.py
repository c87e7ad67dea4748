"""Texts and figures for a person to read, in a terminal or in a report."""

import re

from creche.protocol.journal.cost import Cost

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def printable(text: str) -> str:
    return escaped(text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
