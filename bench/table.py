"""The results as a Markdown table, aligned so that it also reads well in a terminal."""

from collections.abc import Sequence

from bench.results import Outcome, rounded

_HEAD = ("Row", "Work", "Measured", "Ratio", "Target", "")
_VERDICTS = {True: "met", False: "MISSED", None: ""}


def table(outcomes: Sequence[Outcome]) -> str:
    lines = [_HEAD]
    for outcome in outcomes:
        for result in outcome.results:
            measured = " / ".join(str(figure) for figure in (result.figure, result.over) if figure)
            ratio = "" if result.ratio is None else f"{rounded(result.ratio)} x"
            verdict = _VERDICTS[result.met]
            lines.append((outcome.row, result.label, measured, ratio, result.target, verdict))
        if outcome.error:
            lines.append((outcome.row, outcome.error, "", "", "", "FAILED"))
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    head, *body = (list(map(str.ljust, line, widths)) for line in lines)
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))
