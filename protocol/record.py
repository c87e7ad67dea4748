"""The base of every message, event and value that crosses a boundary."""

import msgspec


class Record(msgspec.Struct, frozen=True, rename="camel"):
    """Frozen, snake_case in Python and camelCase in JSON."""
