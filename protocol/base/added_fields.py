"""Lets a public struct gain a field, and every stored run go on.

A process may name such a struct as a task's `output`, pass one to a step, or put one in a prompt.
So its schema, its JSON and its repr all reach fingerprints, and an added field changes none:

    @added_fields(labels=())
    class Ticket(Record, frozen=True):
        text: str
        labels: Added[tuple[str, ...]] = ABSENT

It is never in an `output`'s schema, since only Creche fills it in, and never in the repr. It is in
the JSON only if it was given, which it was not in a value that an earlier release journaled.
"""

import re
from collections.abc import Callable, Collection
from typing import Annotated, Any, TypeVar

import msgspec

_MARK = "x-added"
_REFERENCE = re.compile(r'"\$ref":"#/\$defs/([^"]+)"')
_T = TypeVar("_T")
_S = TypeVar("_S", bound=msgspec.Struct)
_Schema = dict[str, Any]

Added = Annotated[_T, msgspec.Meta(extra_json_schema={_MARK: True})]
ABSENT: Any = msgspec.UNSET  # The encoder leaves it out.


def added_fields(**empty: object) -> Callable[[type[_S]], type[_S]]:
    """Names a struct's added fields, each with what it reads as while it is absent."""

    def decorate(struct: type[_S]) -> type[_S]:
        members: dict[str, object] = {"__repr__": _repr_without(empty)}
        for name, value in empty.items():
            members[name] = _with_default(getattr(struct, name), value)
        for name, member in members.items():
            setattr(struct, name, member)
        return struct

    return decorate


def _with_default(slot: Any, default: object) -> property:
    """An attribute over a struct's slot. The encoder goes to the slot itself."""

    def read(struct: msgspec.Struct) -> object:
        value = slot.__get__(struct)
        return default if value is ABSENT else value

    return property(read, slot.__set__)


def _repr_without(added: Collection[str]) -> Callable[[msgspec.Struct], str]:
    def describe(struct: msgspec.Struct) -> str:
        names = [name for name in struct.__struct_fields__ if name not in added]
        fields = ", ".join(f"{name}={getattr(struct, name)!r}" for name in names)
        return f"{type(struct).__name__}({fields})"

    return describe


def without_added_fields(schema: _Schema) -> _Schema:
    """A schema from msgspec, as it would be if no struct in it had gained a field."""
    if "$defs" not in schema or _MARK not in _text(schema):
        return schema
    root = {key: value for key, value in schema.items() if key != "$defs"}
    definitions = {name: _without_marked(found) for name, found in schema["$defs"].items()}
    needed = _needed_by(root, definitions)
    kept = {name: found for name, found in definitions.items() if name in needed}
    text = _text(root | {"$defs": kept})
    # Two classes of one name are each defined under their module's name. One may now be alone.
    titles = [found["title"] for found in kept.values()]
    freed = {found["title"] for name, found in definitions.items() if name not in needed}
    for name, title in zip(kept, titles, strict=True):
        if title in freed and titles.count(title) == 1:
            text = re.sub(rf'(?<=["/]){re.escape(name)}(?=")', title, text)
    result: _Schema = msgspec.json.decode(text)
    return result


def _without_marked(definition: _Schema) -> _Schema:
    if "properties" not in definition:
        return definition
    properties = definition["properties"].items()
    return definition | {"properties": {name: p for name, p in properties if _MARK not in p}}


def _needed_by(root: _Schema, definitions: dict[str, _Schema]) -> set[str]:
    """The names of the definitions that `root` refers to, directly or through others."""
    needed: set[str] = set()
    unread = [root]
    while unread:
        names = set(_REFERENCE.findall(_text(unread.pop()))) - needed
        needed |= names
        unread += [definitions[name] for name in names if name in definitions]
    return needed


def _text(schema: _Schema) -> str:
    return msgspec.json.encode(schema).decode()
