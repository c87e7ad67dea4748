from typing import Any

from creche.protocol import wire

wire_schema = wire.schema


def answer_type(request: Any) -> Any:
    return request.reply_type


def may_repeat(request: Any) -> bool:
    return wire.Trait.REPEAT in request.traits
