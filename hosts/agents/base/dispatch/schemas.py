"""The part of JSON Schema that model APIs can enforce."""

from collections.abc import Iterator
from typing import Any

from creche.protocol.base.values import Schema

_ANNOTATIONS = {"title", "description"}
_KEYWORDS = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"),
    *("$ref", "$defs", *_ANNOTATIONS),
}
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
# The limits of the strictest API.
_MAX_DEPTH = 10
_MAX_PROPERTIES = 5000
_MAX_VALUES = 1000
_MAX_CHARS = 120_000  # Of all names and values.
_LONG_ENUM = 250  # One with more values than this has a limit of its own.
_MAX_LONG_ENUM_CHARS = 15_000


class _Unenforceable(Exception):
    """The schema uses something that an API would refuse."""


def enforceable(schema: Schema | None) -> Schema | None:
    """`schema` with its objects closed, if it is that simple. An API refuses any other outright."""
    if schema is None or schema.get("type") != "object" or "anyOf" in schema:
        return None
    try:
        closed = _closed(_without(schema, "$schema"))
        return closed if _is_small(closed) else None
    except (_Unenforceable, RecursionError):
        return None


def _closed(node: Any) -> Schema:
    """`node`, with no object in it open to other properties."""
    if not isinstance(node, dict):
        raise _Unenforceable
    node = _typed(node)
    if not _is_simple(node):
        raise _Unenforceable
    closed = dict(node)
    for key in node.keys() & {"properties", "$defs"}:
        closed[key] = {name: _closed(child) for name, child in node[key].items()}
    if "items" in node:
        closed["items"] = _closed(node["items"])
    if "anyOf" in node:
        closed["anyOf"] = [_closed(child) for child in node["anyOf"]]
    if "properties" in node:
        closed["additionalProperties"] = False
    return closed


def _typed(node: Schema) -> Schema:
    """`node`, with the `type` that an API wants beside the values of a `Literal` or an `Enum`."""
    if "const" in node and "enum" not in node:
        node = _without(node, "const") | {"enum": [node["const"]]}
    if "enum" not in node:
        return node
    kinds: dict[str, list[object]] = {}
    for value in node["enum"]:
        # Quotes and line breaks in a value make an API refuse the schema.
        if type(value) not in _TYPES or {'"', "\n"} & set(str(value)):
            raise _Unenforceable
        kinds.setdefault(_TYPES[type(value)], []).append(value)
    if "type" in node or not kinds:
        return node
    each = [{"type": kind, "enum": values} for kind, values in kinds.items()]
    return _without(node, "enum") | (each[0] if len(each) == 1 else {"anyOf": each})


def _without(node: Schema, keyword: str) -> Schema:
    return {key: value for key, value in node.items() if key != keyword}


def _is_simple(node: Schema) -> bool:
    if not node.keys() <= _KEYWORDS:
        return False
    match node:
        case {"$ref": target}:
            return len(node) == 1 and str(target).startswith("#/$defs/")
        case {"type": "object"}:
            names = set(node.get("properties", ()))
            is_open = node.get("additionalProperties", False) is not False
            return bool(names) and names == set(node.get("required", ())) and not is_open
        case {"type": "array"}:
            return "items" in node
        case _:
            return isinstance(node.get("type"), str) or node.keys() - _ANNOTATIONS == {"anyOf"}


def _is_small(schema: Schema) -> bool:
    nodes = list(_nodes(schema))
    properties = [name for node in nodes for name in node.get("properties", ())]
    enums = [node["enum"] for node in nodes if "enum" in node]
    values = [value for enum in enums for value in enum]
    return (
        len(properties) <= _MAX_PROPERTIES
        and len(values) <= _MAX_VALUES
        and _chars([*properties, *values, *schema.get("$defs", ())]) <= _MAX_CHARS
        and all(len(enum) <= _LONG_ENUM or _chars(enum) <= _MAX_LONG_ENUM_CHARS for enum in enums)
        and _depth(schema, schema.get("$defs", {}), {}) <= _MAX_DEPTH
    )


def _chars(values: list[object]) -> int:
    return sum(len(str(value)) for value in values)


def _children(node: Schema) -> list[Schema]:
    items = [node["items"]] if "items" in node else []
    return [*node.get("properties", {}).values(), *node.get("anyOf", ()), *items]


def _nodes(node: Schema) -> Iterator[Schema]:
    yield node
    for child in (*_children(node), *node.get("$defs", {}).values()):
        yield from _nodes(child)


def _depth(node: Schema, definitions: Schema, known: dict[str, int]) -> int:
    """The levels of objects and arrays. A recursive definition counts once."""
    if "$ref" in node:
        name = node["$ref"].removeprefix("#/$defs/")
        if name not in definitions:
            raise _Unenforceable
        if name not in known:
            known[name] = 0
            known[name] = _depth(definitions[name], definitions, known)
        return known[name]
    below = max((_depth(child, definitions, known) for child in _children(node)), default=0)
    is_container = node.get("type") in ("object", "array")
    return below + 1 if is_container else below
