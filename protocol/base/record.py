"""The base of every message, event and value that crosses a boundary."""

from typing import Generic, TypeVar

import msgspec

R = TypeVar("R")


class Record(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """Frozen, so in no cycle that the collector must find. Its JSON names are camelCase."""


class Message(Record, Generic[R], frozen=True):
    """Something that is sent, and is answered with an `R`."""
