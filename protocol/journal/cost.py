"""What agents charge, and what a run may spend."""

from typing import TypeVar

from creche.protocol.base.record import Record

_N = TypeVar("_N", int, float)


class Cost(Record, frozen=True, kw_only=True):
    """A figure that nobody reported is None, never 0. Input tokens include the cached ones."""

    usd: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    estimated: bool = False  # Some of `usd` comes from a price list.

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            usd=_sum(self.usd, other.usd),
            input_tokens=_sum(self.input_tokens, other.input_tokens),
            output_tokens=_sum(self.output_tokens, other.output_tokens),
            cached_tokens=_sum(self.cached_tokens, other.cached_tokens),
            estimated=self.estimated or other.estimated,
        )

    @property
    def tokens(self) -> int | None:
        return _sum(self.input_tokens, self.output_tokens)


def _sum(a: _N | None, b: _N | None) -> _N | None:
    if a is None:
        return b
    if b is None:
        return a
    return a + b


class Budget(Record, frozen=True, omit_defaults=True):
    """What a run and its child runs may spend. None is no limit."""

    usd: float | None = None
    tokens: int | None = None

    def spent_by(self, cost: Cost) -> str | None:
        """Which limit `cost` has reached, in words."""
        if self.usd is not None and (cost.usd or 0) >= self.usd:
            return f"${cost.usd or 0:.4g} of ${self.usd:.4g}"
        if self.tokens is not None and (cost.tokens or 0) >= self.tokens:
            return f"{cost.tokens or 0} of {self.tokens} tokens"
        return None
