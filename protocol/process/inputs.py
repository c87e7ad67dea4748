"""Gives a process its inputs: those that were given, over the project's defaults, as its type."""

from typing import Any

from msgspec.inspect import DataclassType, StructType, TypedDictType, UnionType, type_info

from creche.protocol.base.errors import CrecheError, message_of
from creche.protocol.base.text import did_you_mean
from creche.protocol.base.values import typed
from creche.protocol.journal.defaults import SETTINGS_FILE, Defaults, table_name
from creche.protocol.process.tracebacks import describe

_HOW_TO_PASS = (
    'Pass them as JSON, or with `-i name=text`, or `-i \'name:=["a", "b"]\'` for a list. '
    "`creche processes` lists them."
)
_HOW_TO_SET = f"{SETTINGS_FILE} can also give them: `creche init` writes one for this project."


def convert_inputs(kind: Any, inputs: Any, process: str, defaults: Defaults | None) -> Any:
    """The inputs as `kind`, the process's own type. Raises CrecheError if they do not fit."""
    if inputs is None and kind is type(None):
        return None
    inputs = {} if inputs is None else inputs
    if defaults and isinstance(inputs, dict):
        inputs = with_defaults(kind, inputs, process, defaults)
    try:
        if isinstance(inputs, dict):
            _refuse_unknown(inputs, kind)
        return typed(inputs, kind)
    except Exception as error:  # The type's own checks may raise anything.
        problem = (
            message_of(error) if isinstance(error, ValueError | TypeError) else describe(error)
        )
    sentences = [f"The inputs do not fit the process: {problem.rstrip('.')}.", _HOW_TO_PASS]
    if "missing required field" in problem:
        sentences.append(_HOW_TO_SET)
    elif defaults and (names := defaults.of(process, declared_by(kind) or ())):
        sentences.append(f"{defaults.file} sets {', '.join(names)}.")
    raise CrecheError(" ".join(sentences))


def with_defaults(
    kind: Any, inputs: dict[str, Any], process: str, defaults: Defaults
) -> dict[str, Any]:
    """`inputs` over the project's defaults. Raises CrecheError for one that does not suit `kind`.

    A null unsets a default. Where the input cannot be null, the process's own default then holds.
    """
    result = dict(inputs)
    for name, value in defaults.of(process, declared_by(kind) or ()).items():
        chosen = result.setdefault(name, value)
        if chosen is None and misfit(kind, name, None):
            del result[name]
        elif chosen == value and (problem := misfit(kind, name, value)):
            remedy = "Fix the value."
            if name not in defaults.tables.get(table_name(process), {}):
                remedy = "Fix the value, or move it under the table of the process that it is for."
            raise CrecheError(f"{defaults.file}: for `{process}`, {problem}. {remedy}")
    return result


def declared_by(kind: Any) -> list[str] | None:
    """The names of the inputs that a type declares. None if it takes any, as a `dict` does."""
    if fields := getattr(kind, "model_fields", None):  # A Pydantic model.
        return [field.alias or name for name, field in fields.items()]
    try:
        info = type_info(kind)
    except Exception:  # Decoding will say what is wrong with the type.
        return None
    for option in info.types if isinstance(info, UnionType) else [info]:
        if isinstance(option, StructType | DataclassType | TypedDictType):
            return [field.encode_name for field in option.fields]
    return None


def misfit(kind: Any, name: str, value: Any) -> str | None:
    """Why `value` cannot be the input `name` of a `kind`. Text is no number here, as in `-i`."""
    try:
        typed({name: value}, kind, strict=True)
    except Exception as error:
        problem, _, place = str(error).partition(" - at `$")
        if place:  # Any other fault is the whole's, such as an input that is missing.
            return f"`{name}` is {value!r}: {problem.replace(' | null', '')}"
    return None


def _refuse_unknown(inputs: dict[str, Any], kind: Any) -> None:
    """Raises ValueError for a name that `kind` lacks, which decoding would drop in silence."""
    if not isinstance(type_info(kind), StructType | DataclassType | TypedDictType):
        return
    known = declared_by(kind) or []
    for name in inputs:
        if name not in known:
            hint = did_you_mean(name, known).rstrip("?") or f" It takes {', '.join(known)}"
            raise ValueError(f"it has no input `{name}`.{hint}")
