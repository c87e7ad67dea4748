"""Finds what a program written against an old surface would miss in a new one."""

import math

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


def breaks(part, old, new):
    """One line for each break in that part of the surface."""
    if part in ("api", "exits", "reports"):
        found = losses(old, new, part)
    elif part == "config":
        found = _Schemas(old, new).compare(old, new, part)
    elif part == "wire":
        found = _wire_breaks(old, new)
    else:
        found = _each(old, new, part, lambda a, b, where: _Schemas(a, b).compare(a, b, where))
    return list(found)


def _each(old, new, where, compare):
    for name, value in old.items():
        if name in new:
            yield from compare(value, new[name], f"{where}/{name}")
        else:
            yield f"{where}/{name} is gone"


def losses(old, new, where):
    """`new` may only add to `old`. A list is a set, unless its key says otherwise."""
    key = where.rpartition("/")[2]
    if isinstance(old, dict) and isinstance(new, dict):
        yield from _each(old, new, where, losses)
    elif not (isinstance(old, list) and isinstance(new, list)):
        yield from _changes(old, new, where)
    elif key == "parameters":
        yield from _signature_breaks(old, new, where)
    elif key == "order":
        yield from _changes(old, new[: len(old)], where)
    elif key == "required":
        yield from (f"{where} gained {name}" for name in new if name not in old)
    else:
        yield from (f"{where} lost {name}" for name in old if name not in new)


def _changes(old, new, where):
    if old != new:
        yield f"{where} was {old!r}, and is {new!r}"


def _signature_breaks(old, new, where):
    (old_order, old_names, old_defaults), (order, names, defaults) = map(_signature, (old, new))
    yield from _changes(old_order, order[: len(old_order)], where)
    yield from (f"{where} no longer takes {name}" for name in old_names if name not in names)
    for name, default in old_defaults.items():
        if default:
            yield from _changes(default, defaults.get(name), f"{where}/{name}")
    for name, default in defaults.items():
        if not default and name not in old_defaults:
            yield f"{where} now needs {name}"


def _signature(words):
    """What it takes by position, what by name, and each default, which is empty if it has none."""
    order, names, defaults, by_position = [], [], {}, True
    for word in words:
        name, _, default = word.partition("=")
        if word == "/":
            names.clear()
        elif word.startswith("**"):
            names.append("**")
        elif word.startswith("*"):
            order += ["*"] * (word != "*")
            by_position = False
        else:
            order += [name] * by_position
            names.append(name)
            defaults[name] = default
    return order, names, defaults


def _wire_breaks(old, new):
    (old_call, old_reply), (call, reply) = old["anyOf"], new["anyOf"]
    yield from _Schemas(old, new).compare(old_call, call, "wire/call")
    answers = _Schemas(old, new, is_answer=True)
    yield from answers.compare(old_reply, reply, "wire/reply")
    yield from _each(old["answers"], new["answers"], "wire/answers", answers.compare)


class _Schemas:
    """Compares two JSON Schemas by their structure, so that a definition's name does not matter.

    Nothing may be removed or narrowed. What a user sends may gain no required field, and an answer
    may gain no type that its reader has not met.
    """

    def __init__(self, old_root, new_root, is_answer=False):
        self._roots = old_root, new_root
        self._is_answer = is_answer
        self._compared = set()  # Definitions refer to each other, and to themselves.

    def compare(self, old, new, where):
        if "default" in old:
            yield from losses(old["default"], new.get("default", "unset"), f"{where}/default")
            if isinstance(old["default"], list):  # `losses` would let it grow.
                yield from _changes(old["default"], new.get("default"), f"{where}/default")
        olds, news = (
            dict(_forms(s, root)) for s, root in zip((old, new), self._roots, strict=True)
        )
        for name, form in olds.items():
            wider = [name, "any", *["number"] * (name == "integer")]
            if (match := next((news[n] for n in wider if n in news), None)) is None:
                yield f"{where} can no longer be {name}"
            elif (pair := (id(form), id(match))) not in self._compared:
                self._compared.add(pair)
                yield from self._compare_forms(form, match, where + f"({name})" * (len(olds) > 1))
        if self._is_answer and "any" not in olds:
            met = {name.split()[0] for name in olds}
            yield from (f"{where} can now be {name}" for name in news if name.split()[0] not in met)

    def _compare_forms(self, old, new, where):
        yield from _each(old.get("properties", {}), new.get("properties", {}), where, self.compare)
        if not self._is_answer:
            required = (schema.get("required", []) for schema in (old, new))
            yield from losses(*required, f"{where}/required")
        for key in ("items", "additionalProperties"):
            before, after = old.get(key, {}), new.get(key, {})
            if after is False or before is False:
                yield from [f"{where} now refuses others"] * (before is not False)
            elif isinstance(after, dict) and isinstance(before, dict) and (before or after):
                yield from self.compare(before, after, f"{where}[]")
        if "enum" in new:
            yield from losses(old.get("enum", ["any other value"]), new["enum"], f"{where}/enum")
        for key in (*LOWER_BOUNDS, *UPPER_BOUNDS):
            sign = 1 if key in LOWER_BOUNDS else -1
            if key in new and sign * new[key] > sign * old.get(key, -sign * math.inf):
                yield f"{where} has a narrower {key}"
        if "pattern" in new:
            yield from _changes(old.get("pattern"), new["pattern"], f"{where}/pattern")
        if "withoutValue" in old:
            yield from _changes(old["withoutValue"], new.get("withoutValue"), f"{where} alone")


def _forms(schema, root):
    """The alternatives of a schema, each named by its type, and by its tag if it has one."""
    if "$ref" in schema:
        yield from _forms(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    elif "anyOf" in schema:
        for alternative in schema["anyOf"]:
            yield from _forms(alternative, root)
    else:
        fields = (schema.get("properties", {}).get(name, {}) for name in ("type", "kind"))
        tags = [field["enum"][0] for field in fields if len(field.get("enum", ())) == 1]
        kinds = schema.get("type", "string" if "enum" in schema else "any")
        for kind in kinds if isinstance(kinds, list) else [kinds]:
            yield " ".join([kind, *tags]), schema
