"""Tells an assertion from other statements, and what it says from how it is written."""

import re

from creche.protocol.guard.source.statements import Statement, commas, joined

_GO_FAILURE = r"^(\w+\.)*(t|b|f|tb|tt|T\(\))\.(Error|Fatal|Fail)\w*\("
_ASSERTION = re.compile(
    rf"""(?<![A-Za-z])(assert|refute)(?!ion) | [a-z]Assert | ^(\w+\.)?fail\(
    | \b(raises|warns)\( | ^raise\ AssertionError                       # Python.
    | (?<!\.)\bexpect(Type\w*|Error)?[({{<] | \.expect\((?!""\))        # JavaScript.
    | \.should\b | ^t\.(is|ok|not\w*|true|false|\w*[eE]qual|throws\w*|same|match)\(
    | {_GO_FAILURE} | ^(require|qt|is)\.[A-Z] | ^Expect\(               # Go.
    | ^(panic|unreachable|\w*eq\w*)!\( | ^\#\[should_panic              # Rust.
    | \.(must|wont)_                                                    # Ruby.
    | ^(\[.*\]$|test[ "$-]|(grep|diff|cmp)[ "$-]) | \bexit\ 1           # A shell.
    """,
    re.VERBOSE,
)
# How many arguments come before the message.
_ARGUMENTS = {
    re.compile(r"assert(!|\.ok|True|False|Is(Not)?None)?"): 1,
    re.compile(r"assert(_eq!|_ne!|(Not)?(Equal|In)|Is(Not)?|\.([a-z]\w*E|e)qual)"): 2,
    re.compile(r"(assert|require)\.(True|False|(No)?Error|(Not)?Nil)"): 2,
    re.compile(r"(assert|require)\.((Not)?(Equal|Contains)|Len)"): 3,
}
_REWRITES = [
    (re.compile(pattern, re.DOTALL), replacement)
    for pattern, replacement in [
        (rf"{_GO_FAILURE}.*", "fail()"),  # The rest is its message.
        (r"\b(async|await) ", ""),
        (r"^(const|let|var|final)\b ?(mut )?", ""),
        (r"^([\w.]+):[^=]+=", r"\1="),  # Annotations, casts and the arguments of a generic.
        (r":\w[\w.<>\[\]|]*(?==>)", ""),
        (r'(?<=[\w)\]}"]) ?\bas [\w.]+(<[^()]*>)?(\[\])*', ""),
        (r"(?<=[\w)\]])!(?=[.,)\[])", ""),
        (r"(?<=\w)(::)?<[\w.,\[\]|<> ]+>(?=\((?!\)))", ""),
        (r"\bfunction\(([\w,]*)\)|\(([\w,]*)\)=>", r"\1\2=>"),  # What formatters have views on.
        (r'"(\w+)":', r"\1:"),
    ]
]


def is_assertion(statement: Statement) -> bool:
    is_definition = statement.name and statement.body
    return not (is_definition or statement.is_import) and bool(_ASSERTION.search(statement.code))


def meaning(statement: Statement) -> str:
    """A statement's text, less its annotations and an assertion's message."""
    text = joined(_without_message(statement))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _without_message(statement: Statement) -> list[str]:
    words = statement.words
    if statement.language == "python" and words[0] == "assert":
        return words[: next(commas(words, depth=0), None)]
    callee = statement.code.partition("(")[0].removeprefix("self.")
    for name, most in _ARGUMENTS.items():
        if name.fullmatch(callee) and len(ends := list(commas(words, depth=1))) >= most:
            return [*words[: ends[most - 1]], ")"]
    return words
