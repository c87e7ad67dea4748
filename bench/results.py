"""What a row reports, and how contenders take turns."""

import random
import statistics
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Self

import msgspec

Trial = Callable[[], Awaitable[float]]


class Figure(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    value: float
    unit: str
    samples: Sequence[float] = ()

    def __str__(self) -> str:
        return f"{self.name} {rounded(self.value)} {self.unit}".strip()


class Result(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A figure, or its ratio to another. With no bound, it is only reported."""

    label: str
    figure: Figure
    over: Figure | None = None
    ratio: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    met: bool | None = None

    @classmethod
    def of(
        cls,
        label: str,
        figure: Figure,
        over: Figure | None,
        at_most: float | None,
        at_least: float | None,
    ) -> Self:
        value, met = figure.value / (over.value if over else 1), None
        if at_most is not None:
            met = value <= at_most
        elif at_least is not None:
            met = value >= at_least
        return cls(label, figure, over, value if over else None, at_most, at_least, met)

    @property
    def target(self) -> str:
        unit = "x" if self.over else self.figure.unit
        if self.at_most is not None:
            return f"≤ {self.at_most:g} {unit}".strip()
        return "" if self.at_least is None else f"≥ {self.at_least:g} {unit}"


class Outcome(msgspec.Struct, frozen=True):
    """One row. If it failed, the results are those that it had reported by then."""

    row: str
    seconds: float
    results: list[Result]
    error: str | None


class WrongResult(Exception):
    """A contender did not do the work, so its time means nothing."""


class Stopwatch:
    ms: float

    def __enter__(self) -> Self:
        self._began = time.perf_counter()
        return self

    def __exit__(self, *raised: object) -> None:
        self.ms = (time.perf_counter() - self._began) * 1000


def require(condition: object, problem: object) -> None:
    if not condition:
        raise WrongResult(str(problem)[:2000])


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def median(name: str, samples: Sequence[float], unit: str = "ms") -> Figure:
    return Figure(name, statistics.median(samples), unit, [round(s, 4) for s in samples])


def percentile(samples: Sequence[float], rank: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[rank - 1]


async def interleave(
    trials: Mapping[str, Trial],
    rounds: int,
    unit: str = "ms",
    every: Mapping[str, int] | None = None,
) -> dict[str, Figure]:
    """The median of each trial. A slow one can be held to `every` so many rounds.

    Each round has a new order, so that no contender always inherits another's cold caches.
    """
    samples: dict[str, list[float]] = {name: [] for name in trials}
    order = random.Random(0)
    for number in range(rounds):
        for name in order.sample(list(trials), len(trials)):
            if number % (every or {}).get(name, 1) == 0:
                samples[name].append(await trials[name]())
    return {name: median(name, taken, unit) for name, taken in samples.items()}
