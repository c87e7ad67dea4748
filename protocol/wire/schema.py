"""The JSON Schema of the wire protocol, for clients in other languages."""

from typing import Any, get_args

import msgspec

from creche.protocol import wire


def json_schema() -> dict[str, Any]:
    """A frame in either direction, and under `answers` the `value` that each request gets."""
    requests = get_args(wire.OneShot | wire.Subscription | wire.ServeDashboard)
    reply_types = [request.reply_type for request in requests]
    (call, reply, *values), definitions = msgspec.json.schema_components(
        [wire.CallFrame, wire.ReplyFrame, *reply_types]
    )
    tags = [request.__struct_config__.tag for request in requests]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"Creche wire protocol {wire.VERSION}",
        "anyOf": [call, reply],
        "answers": dict(zip(tags, values, strict=True)),
        "$defs": definitions,
    }
