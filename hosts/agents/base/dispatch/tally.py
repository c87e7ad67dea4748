"""What one launch of an agent has cost, from figures that come late, twice or as running totals."""

from typing import TypeVar

from msgspec.structs import replace

from creche.protocol.journal.cost import Cost

_MAX_CALLS = 10_000
_MAX_FIGURE = 10**15

_N = TypeVar("_N", int, float)


class Tally:
    """`cost` is what to charge for this launch, and `total` is for the whole conversation."""

    def __init__(self, earlier: Cost) -> None:
        """`earlier` is what has been charged for the conversation so far."""
        self.cost = Cost()
        self.total = earlier
        self.calls: dict[int, Cost] = {}  # By the hash of an id, which may be any length.
        self._earlier = earlier
        self._owed = Cost()  # For earlier launches, and not yet charged.
        self._of_calls = Cost()  # The sum of `calls`.

    def catch_up(self, history: Cost) -> None:
        """Charge what a crash hid from us. `history` is the agent's count before this launch."""
        if _is_plausible(owed := _less(history, self._earlier)):
            self._owed = owed
            self._charge(Cost())

    def count_call(self, call_id: str, cost: Cost) -> None:
        """Take the figure for one call of the model. A later one for that call replaces it."""
        key = hash(call_id)
        if not _is_plausible(cost) or len(self.calls) == _MAX_CALLS:
            return
        self._of_calls = _less(self._of_calls + cost, self.calls.get(key, Cost()))
        self.calls[key] = cost
        # A figure for the whole launch may have come first, and knows of more calls.
        if ((self._owed + self._of_calls).tokens or 0) > (self.cost.tokens or 0):
            self._charge(self._of_calls)

    def count_launch(self, cost: Cost) -> None:
        """Take the agent's figure for all of this launch so far."""
        if _is_plausible(cost):
            self._charge(cost)

    def count_conversation(self, total: Cost) -> None:
        """Take the agent's figure for the whole conversation, earlier launches included."""
        if not _is_plausible(total):
            return
        seen = self.cost
        added = _less(total, self._earlier)
        if seen.tokens and (added.input_tokens or 0) < (seen.input_tokens or 0):
            # The agent has forgotten a launch that was killed, and we have not.
            share = min(seen.tokens / (total.tokens or 1), 1)
            is_estimate = total.usd is not None and share < 1
            self.cost = replace(seen, usd=total.usd and total.usd * share, estimated=is_estimate)
        elif (total.tokens or 0) < (self._earlier.tokens or 0):
            self.cost = total  # The agent has begun its count again.
        else:
            self.cost = added
        self.total = total

    def _charge(self, cost: Cost) -> None:
        self.cost = self._owed + cost
        self.total = self._earlier + self.cost


def _is_plausible(cost: Cost) -> bool:
    """Whether to believe it. Zeros mean that an agent does not know, and a negative refunds."""
    figures = (cost.usd, cost.input_tokens, cost.output_tokens, cost.cached_tokens)
    return any(figures) and all(0 <= (figure or 0) < _MAX_FIGURE for figure in figures)


def _less(total: Cost, part: Cost) -> Cost:
    return Cost(
        usd=_minus(total.usd, part.usd),
        input_tokens=_minus(total.input_tokens, part.input_tokens),
        output_tokens=_minus(total.output_tokens, part.output_tokens),
        cached_tokens=_minus(total.cached_tokens, part.cached_tokens),
    )


def _minus(total: _N | None, part: _N | None) -> _N | None:
    return total if total is None or part is None else total - min(total, part)
