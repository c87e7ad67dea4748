"""An SVG of every ratio that has a target: a bar from the target, to the right if it is met."""

import math
from collections.abc import Sequence
from html import escape

from bench.results import Outcome, Result, rounded

_WIDTH, _TOP, _LINE = 940, 62, 26
_AXIS, _DOUBLING, _DOUBLINGS = 590, 56, 3  # Where the target is, and the scale to each side.
_INK, _FAINT, _MET, _MISSED = "#1f2328", "#d0d7de", "#0969da", "#bc4c00"


def chart(outcomes: Sequence[Outcome], caption: str) -> str:
    results = [r for outcome in outcomes for r in outcome.results if r.ratio and r.target]
    bottom = _TOP + _LINE * len(results)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 22, "Each ratio against its target", 'font-weight="bold" font-size="15"'),
        _text(12, bottom + 22, caption, 'font-size="11"'),
    ]
    for step in range(-_DOUBLINGS, _DOUBLINGS + 1):
        x, colour = _AXIS + step * _DOUBLING, _FAINT if step else _INK
        words = f"{2 ** abs(step)}x {'better' if step > 0 else 'worse'}" if step else "target"
        parts.append(f'<path d="M{x} {_TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x, _TOP - 10, words, 'text-anchor="middle" font-size="11"'))
    for number, result in enumerate(results):
        parts += _bar(result, _TOP + number * _LINE)
    size = f'viewBox="0 0 {_WIDTH} {bottom + 34}" width="{_WIDTH}" role="img"'
    style = f'font-family="sans-serif" font-size="13" fill="{_INK}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([head, "<title>Benchmark ratios</title>", *parts, "</svg>\n"])


def _bar(result: Result, y: int) -> list[str]:
    assert result.ratio
    ratio = result.ratio
    margin = result.at_most / ratio if result.at_most else ratio / (result.at_least or 1)
    length = min(abs(math.log2(margin)), _DOUBLINGS) * _DOUBLING + 1
    x, colour = (_AXIS, _MET) if result.met else (_AXIS - length, _MISSED)
    figures = f"{rounded(ratio)} x (target {result.target.removesuffix(' x')})"
    return [
        _text(12, y + 17, result.label),
        f'<rect x="{x:.1f}" y="{y + 5}" width="{length:.1f}" height="16" fill="{colour}"/>',
        _text(_AXIS + _DOUBLINGS * _DOUBLING + 14, y + 17, figures, f'fill="{colour}"'),
    ]


def _text(x: int, y: int, words: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(words)}</text>'
