"""The base of every message, event and value that crosses a boundary."""

import msgspec


class Record(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """Frozen, so in no cycle that the collector must find. Its JSON names are camelCase."""
