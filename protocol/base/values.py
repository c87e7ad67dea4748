"""Values on their way into and out of the journal: encoding, schemas and validation."""

import functools
import itertools
import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

import msgspec

from creche.protocol.base.added_fields import without_added_fields
from creche.protocol.base.errors import message_of
from creche.protocol.base.limits import MAX_NESTING, MAX_VALUE_BYTES
from creche.protocol.base.text import shorten

Schema = dict[str, Any]
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep; flatten it"
_MOST_ERRORS = 100  # To choose the clearest from. A long list may have one for every item.
_SCALARS: dict[type, Schema] = {int: {"type": "integer"}, bool: {"type": "boolean"}}


def plain(value: object, *, allow_nan: bool = False) -> Any:
    """`value` as the journal would give it back. Raises ValueError if it cannot be stored.

    JSON has no NaN or infinity. With `allow_nan` they become None, and are not refused.
    """
    try:
        encoded = _encoder.encode(value)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except UnicodeEncodeError as error:
        text = error.object[max(0, error.start - 200) : error.end + 100]
        raise ValueError(
            f"it holds text that is not UTF-8, {text!r}. If that is a file's name, rename the "
            'file; otherwise decode the text with its own encoding, or with errors="replace"'
        ) from None
    except Exception as error:  # Users' code runs in `flatten`, and may raise anything.
        raise ValueError(f"it is not JSON ({message_of(error)})") from None
    if len(encoded) > MAX_VALUE_BYTES:
        raise ValueError(
            f"it takes {len(encoded):,} bytes and the limit is {MAX_VALUE_BYTES:,}; "
            "put it in a file and pass the path"
        )
    decoded = msgspec.json.decode(encoded)
    if len(encoded) > 2 * MAX_NESTING:
        _require_shallow(decoded)
    if not allow_nan and value is not None and b"null" in encoded:  # NaN is written as null.
        _require_finite(value)
    return decoded


def encode(value: object) -> bytes:
    """Our own records as JSON. What is not UTF-8, as a file name may be, shows as an escape."""
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value, enc_hook=flatten), ensure_ascii=False)
        return _SURROGATE.sub(lambda found: f"\\\\u{ord(found[0]):x}", text).encode()


def typed(value: Any, kind: Any, *, strict: bool = False) -> Any:
    """A private copy of a journal value, as `kind`. Raises ValueError if it does not fit."""
    encoded = msgspec.json.encode(value)
    return msgspec.json.decode(encoded, type=kind, strict=strict, dec_hook=_revive)


def schema_of(output: Any) -> Schema:
    """The JSON Schema of a type, or the one given. Raises ValueError if there is none."""
    if isinstance(output, Mapping):
        schema: Schema = plain(output, allow_nan=True)
        if problem := _schema_problem(schema):
            raise ValueError(f"it is not a valid JSON Schema ({problem})")
        return schema
    try:
        return _schema_of_type(output, repr(output))
    except TypeError:  # It cannot be hashed, so it is hardly a type.
        return _schema_of_type.__wrapped__(output, "")


@functools.lru_cache(maxsize=256)
def _schema_of_type(output: Any, spelling: str) -> Schema:
    """A type's schema. `spelling` keeps `int | str` apart from `str | int` in the cache."""
    if hasattr(output, "model_json_schema"):
        return dict(output.model_json_schema())
    try:
        schema = msgspec.json.schema(output, schema_hook=_schema_of_path)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"it is not a type that JSON can hold ({error})") from None
    return _inline_root(without_added_fields(schema))


def mismatch(value: Any, schema: Schema) -> str | None:
    """Where and how `value` breaks `schema`, if it does."""
    if schema == _SCALARS.get(type(value)):
        return None
    # Imported here because it is slow to load and most runs never need it.
    import jsonschema
    import referencing
    import referencing.exceptions

    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    # An empty registry keeps a `$ref` from fetching anything.
    validator = kind(schema, registry=referencing.Registry())
    errors = itertools.islice(validator.iter_errors(value), _MOST_ERRORS)
    try:
        error = jsonschema.exceptions.best_match(errors)
    except (referencing.exceptions.Unresolvable, RecursionError):
        return "the task's schema has a `$ref` that leads nowhere"
    return None if error is None else f"{shorten(error.message, 300)} (at `{error.json_path}`)"


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _require_shallow(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [
            v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)
        ]
        if not containers:
            return
        level = [item for container in containers for item in container]
    raise ValueError(_TOO_DEEP)


def _require_finite(value: object) -> None:
    builtins = msgspec.to_builtins(
        value, enc_hook=lambda item: None if isinstance(item, msgspec.Raw) else flatten(item)
    )
    if found := _first_not_finite(builtins):
        number, path = found
        raise ValueError(
            f"it holds {number} (at `${path}`), which JSON has no number for; "
            "use None or a string in its place"
        )


def _first_not_finite(value: Any) -> tuple[float, str] | None:
    """A NaN or an infinity, and the path to it."""
    if isinstance(value, float):
        return None if math.isfinite(value) else (value, "")
    members: Iterable[tuple[Any, Any]]
    if isinstance(value, dict):
        members = value.items()
    elif isinstance(value, (list, tuple)):
        members = enumerate(value)
    else:
        return None
    for key, member in members:
        if type(member) is not str and (found := _first_not_finite(member)):
            number, path = found
            step = f".{key}" if isinstance(value, dict) else f"[{key}]"
            return number, step + path
    return None


def flatten(value: Any) -> Any:
    """A path or a pydantic model as plain data. It is the encoder's hook for what it lacks."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"it holds a {type(value).__name__}")


def _revive(kind: Any, value: Any) -> Any:
    """The decoder's hook, which undoes `flatten`."""
    if kind is object:
        return value
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return kind(value)
    raise TypeError(f"{kind!r} cannot be read from JSON")


def _schema_of_path(kind: type) -> Schema:
    if issubclass(kind, PurePath):
        return {"type": "string"}
    raise NotImplementedError(kind.__name__)


def _schema_problem(schema: Schema) -> str | None:
    import jsonschema

    try:
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        return error.message
    return None


def _inline_root(schema: Schema) -> Schema:
    """The schema with its root spelt out, which models read better and agents' APIs require."""
    if "$ref" not in schema:
        return schema
    definitions = dict(schema["$defs"])
    name = schema["$ref"].rpartition("/")[2]
    root = definitions[name]
    if msgspec.json.encode(schema["$ref"]) not in msgspec.json.encode(definitions):
        del definitions[name]
    return {**root, "$defs": definitions} if definitions else dict(root)


_encoder = msgspec.json.Encoder(enc_hook=flatten)
