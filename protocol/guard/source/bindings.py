"""The names that a statement gives a meaning to: by import, definition or assignment."""

import itertools
import re
from collections.abc import Iterator

from creche.protocol.guard.source.statements import Statement

_MODULE = re.compile(r'from ?([\w.]+?) ?import\b|(?:pub )?use[ :]+([\w:]+)::|[^"]*"([^"]*)"')
_ENDING = re.compile(r"(/index|/)?(\.[cm]?[jt]sx?)?$")  # An import may leave it out.
_AFTER_NAME = frozenset({",", ")", "}", "=", ";", "from", ""})
_TARGET = re.compile(r"(?:(?:self|cls|this|global(?:This)?)\.)?([\w.]+)(?:\[.*\])?[+-]?=(?!=)")
_DEFINITION = re.compile(r"(?:\w+ )*(?:def |class |fn |func |function |macro_rules!)(\w+)")
_BLOCK_VARIABLE = re.compile(r"(?:for |with.*\bas )(\w+)(?: in\b|:$)")
_TABLE = re.compile(r'@[\w.]*parametrize\("([^"]*)"')
_PARAMETER = re.compile(r"[(,](\w+)(?=[:=,)])")


def imports(statement: Statement) -> Iterator[tuple[str, str]]:
    """Each name that it imports, with where that comes from: `("tax", "shop.tax")`."""
    if not statement.is_import or statement.words[:2] == ["import", "type"]:
        return
    words = [token.text for token in statement.tokens]
    if statement.language == "go":
        for before, word in itertools.pairwise(words):
            if word.startswith('"'):
                path = word.strip('"')
                is_alias = before.isidentifier() and before != "import"
                yield (before if is_alias else path.rpartition("/")[2]), path
        return
    found = _MODULE.match(statement.text)
    module = [_ENDING.sub("", found[found.lastindex or 0])] if found else []
    for index, (word, after) in enumerate(itertools.pairwise([*words, ""])):
        if (word.isidentifier() or word == "*") and after in _AFTER_NAME:
            is_alias = words[index - 1] in ("as", ":") and words[index - 2] != "*"
            yield word, ".".join([*module, words[index - 2] if is_alias else word])


def bound(statement: Statement) -> list[str]:
    """What it defines, takes as a Python parameter, or assigns to, such as `order.total`."""
    if statement.is_import or (statement.parent and statement.parent.words[0] == "impl"):
        return []
    if definition := _DEFINITION.match(statement.code):
        is_python = statement.language == "python" and statement.words[0] != "class"
        return [definition[1], *(_PARAMETER.findall(statement.code) if is_python else ())]
    if table := _TABLE.match(statement.text):
        return re.findall(r"\w+", table[1])
    target = _TARGET.match(statement.code) or _BLOCK_VARIABLE.match(statement.code)
    return statement.assigned or ([target[1]] if target else [])
