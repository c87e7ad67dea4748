"""Dollars for agents that report only tokens."""

import trio
from msgspec.structs import replace

from creche.actors.settings import Settings
from creche.protocol.cost import Cost


async def priced(cost: Cost, agent: str, model: str | None, settings: Settings) -> Cost:
    """`cost`, with an estimate if it has no dollars and a price is known."""
    if cost.usd is not None or cost.tokens is None:
        return cost
    tokens = (cost.input_tokens or 0, cost.cached_tokens or 0, cost.output_tokens or 0)
    usd = None
    if price := settings.prices.get(model or "") or settings.prices.get(agent):
        read, cached, written = tokens
        cached_price = price.input if price.cached is None else price.cached
        usd = ((read - cached) * price.input + cached * cached_price + written * price.output) / 1e6
    elif model:
        usd = await trio.to_thread.run_sync(_list_price, model, *tokens)
    return cost if usd is None else replace(cost, usd=usd, estimated=True)


def _list_price(model: str, read: int, cached: int, written: int) -> float | None:
    from genai_prices import Usage, calc_price  # Slow to load, and its data is offline.

    try:
        usage = Usage(input_tokens=read, cache_read_tokens=cached, output_tokens=written)
        return float(calc_price(usage, model).total_price)
    except (LookupError, ValueError):
        return None
