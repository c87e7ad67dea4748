"""Dollars for agents that report only tokens."""

import importlib
import sys
from collections.abc import Sequence
from typing import NamedTuple

import trio
from msgspec.structs import replace

from creche.actors.settings import Price, Settings
from creche.protocol.journal.cost import Cost

_SMALL_CALL_TOKENS = 1000  # Below any tier for long contexts.


class _Tokens(NamedTuple):
    read: int = 0  # This includes the cached ones.
    cached: int = 0
    written: int = 0


async def load() -> None:
    """Load the price list, which is slow to import. Its data is offline."""
    if "genai_prices" not in sys.modules:
        await trio.to_thread.run_sync(importlib.import_module, "genai_prices")


async def priced(
    cost: Cost, agent: str, model: str | None, settings: Settings, calls: Sequence[Cost] = ()
) -> Cost:
    """`cost`, with an estimate if it has no dollars and a price is known.

    A long context costs more, so each of `calls` is priced by itself, and the rest as short ones.
    """
    if cost.usd is not None or cost.tokens is None:
        return cost
    usd = None
    if price := _configured(agent, model, settings):
        read, cached, written = _tokens(cost)
        cached_price = price.input if price.cached is None else price.cached
        usd = ((read - cached) * price.input + cached * cached_price + written * price.output) / 1e6
    elif model:
        usd = await trio.to_thread.run_sync(_list_price, model, cost, tuple(calls))
    return cost if usd is None else replace(cost, usd=usd, estimated=True)


async def is_known(agent: str, model: str, settings: Settings) -> bool:
    """Whether the agent's tokens on that model have a price."""
    sample = Cost(input_tokens=1, output_tokens=1)
    return (await priced(sample, agent, model, settings)).usd is not None


def is_free(agent: str, model: str | None, settings: Settings) -> bool:
    """Whether the configuration says that it costs nothing."""
    price = _configured(agent, model, settings)
    return price is not None and not (price.input or price.output or price.cached)


def _configured(agent: str, model: str | None, settings: Settings) -> Price | None:
    return settings.prices.get(model or "") or settings.prices.get(agent)


def _list_price(model: str, cost: Cost, calls: Sequence[Cost]) -> float | None:
    """The cost in dollars, or None if the price list lacks the model."""
    from genai_prices import Usage, calc_price

    def price(read: int = 0, cached: int = 0, written: int = 0) -> float:
        usage = Usage(input_tokens=read, cache_read_tokens=cached, output_tokens=written)
        return float(calc_price(usage, model).total_price)

    total = _tokens(cost)
    in_calls = _tokens(sum(calls, Cost()))
    rest = _Tokens(*(whole - part for whole, part in zip(total, in_calls, strict=True)))
    if min(rest) < 0:  # They are not the calls of this cost.
        rest = total
        calls = ()
    small = _SMALL_CALL_TOKENS
    try:
        as_short_calls = (
            (rest.read - rest.cached) * price(read=small)
            + rest.cached * price(read=small, cached=small)
            + rest.written * price(written=small)
        )
        return as_short_calls / small + sum(price(*_tokens(call)) for call in calls)
    except (LookupError, ValueError):
        return None


def _tokens(cost: Cost) -> _Tokens:
    return _Tokens(cost.input_tokens or 0, cost.cached_tokens or 0, cost.output_tokens or 0)
