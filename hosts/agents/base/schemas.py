"""The part of JSON Schema that model APIs can enforce."""

from typing import Any

from creche.protocol.values import Schema

_KEYWORDS = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"),
    *("$ref", "$defs", "title", "description"),
}


class _Unenforceable(Exception):
    """The schema uses something that an API would refuse."""


def enforceable(schema: Schema | None) -> Schema | None:
    """`schema` with its objects closed, if it is that simple. An API refuses any other outright."""
    if schema is None or schema.get("type") != "object":
        return None
    try:
        return _closed({key: value for key, value in schema.items() if key != "$schema"})
    except _Unenforceable:
        return None


def _closed(node: Any) -> Schema:
    if not isinstance(node, dict) or not _is_simple(node):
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
            return isinstance(node.get("type"), str) or node.keys() == {"anyOf"}
