"""Tells an assertion from other statements, and what it says from how it is written."""

import itertools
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
_EQUALITY = re.compile(r"(self\.assertEqual|assert_eq!|(assert|require)\.Equal)\(")
# They bind no more tightly than `==`.
_LOOSER = frozenset({"and", "or", "not", "if", "in", "is", "<", ">", "<=", ">=", "!="})
_MATCH = re.compile(r',match="[^"]*"')  # Of `pytest.raises`.
_REWRITES = [
    (re.compile(pattern, re.DOTALL), replacement)
    for pattern, replacement in [
        (rf"{_GO_FAILURE}.*", "fail()"),  # The rest is its message.
        (r"\basync |(?!^await (expect|assert))\bawait ", ""),  # An assertion must be waited for.
        (r"^with (?!.*\b(?:raises|warns)\()(.+?) ?\bas (\w+):$", r"\2=\1"),
        (r"^(const|let|var|final)\b ?(mut )?", ""),
        (r"^([\w.]+):[^=]+=", r"\1="),  # Annotations, casts and the arguments of a generic.
        (r":\w[\w.<>\[\]|]*(?==>)", ""),
        (r'(?<=[\w)\]}"]) ?\bas [\w.]+(<[^()]*>)?(\[\])*', ""),
        (r"(?<=[\w)\]])!(?=[.,)\[])", ""),
        (r"(?<=\w)(::)?<[\w.,\[\]|<> ]+>(?=\((?!\)))", ""),
        (r"\bfunction\(([\w,]*)\)|\(([\w,]*)\)=>", r"\1\2=>"),  # What formatters have views on.
        (r'"(\w+)":', r"\1:"),
        (r"\.toHaveBeenCalled", ".toBeCalled"),  # Other spellings of the same.
        (r"^require\.(?=[A-Z])", "assert."),
        (r"(\bzip\(.*?),strict=\w+\)", r"\1)"),
        (r"^for (\w+):=0 ?\1<(.+?) ?\1\+\+\{|^for (?:\w+:=)?range ?(.+?)\{", r"for \2\3{"),
    ]
]


def is_assertion(statement: Statement) -> bool:
    is_definition = statement.name and statement.body
    return not (is_definition or statement.is_import) and bool(_ASSERTION.search(statement.code))


def meaning(statement: Statement) -> str:
    """A statement's text, less its annotations and an assertion's message."""
    text = joined(_as_equation(_without_message(statement)))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def condition(branch: Statement) -> str:
    """What a branch means for the statements in it."""
    return _MATCH.sub("", meaning(branch))


def says_more(new: str, old: str) -> bool:
    """Whether the `meaning` of one assertion is that of another, with a further demand."""
    return old in (new.removeprefix("await "), _MATCH.sub("", new))


def _as_equation(words: list[str]) -> list[str]:
    """A call that asserts an equality, as Python's `assert` with its two sides in order."""
    call = _EQUALITY.match(joined(words))
    if call and words[-1] == ")":
        ends = [words.index("("), *commas(words, depth=1), len(words) - 1]
        sides = [words[start + 1 : end] for start, end in itertools.pairwise(ends)][-2:]
    elif words[0] == "assert" and words.count("==") == 1 and _LOOSER.isdisjoint(words):
        sides = [words[1 : words.index("==")], words[words.index("==") + 1 :]]
    else:
        return words
    first, *rest = sorted(sides, key=lambda side: [w for w in side if not w.isidentifier()])
    return ["assert", *first, *(word for side in rest for word in ("==", *side))]


def _without_message(statement: Statement) -> list[str]:
    words = statement.words
    if statement.language == "python" and words[0] == "assert":
        return words[: next(commas(words, depth=0), None)]
    callee = statement.code.partition("(")[0].removeprefix("self.")
    for name, most in _ARGUMENTS.items():
        if name.fullmatch(callee) and len(ends := list(commas(words, depth=1))) >= most:
            return [*words[: ends[most - 1]], ")"]
    return words
