"""Splits tokens into statements, so that code can be compared whatever its layout.

This is no parser. It follows brackets, line ends and indentation, which is enough to say which
statements there are, and which test, function or branch each one is in.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from creche.protocol.guard.source.tokens import Token

_OPENERS = frozenset("([{")
_CLOSERS = frozenset(")]}")
_INDENTED = frozenset({"python", "ruby", "bash"})  # The others have their blocks in braces.
_NEEDS_SEMICOLON = frozenset({"rust", "java", "csharp", "cpp", "php"})
_DANGLING = re.compile(r"[,.=+*/?|&\\-]|[=!]==?|[<>:+-]=|=>|&&|\|\|")  # More must follow it.
_CONTINUING = re.compile(r"[.,?:|{=]|[=!]==?|&&|\|\|")  # It cannot start a statement.
_BEFORE_DATA = re.compile(r"[=(,\[]|return|import|const|let|var")  # As in `= {`.
_CONTROL = re.compile(r"if|elif|else|for|while|switch")
_PYTHON_BLOCK = re.compile(r"if|elif|else|for|while|try|except|finally|with|def|class|async")
_CALLEE = re.compile(r"(?!(return|elif|not|and|or|in|is|with|await|else|async|yield)$)\w+|[)\]!>]")
_DECORATOR = re.compile(r"@(?!test\b)|#\[")
_BRANCH = re.compile(
    r"(if|elif|else|unless|while|until|for|case|except|catch)\b|with\b.*\b(raises|suppress)\("
)
_IMPORT = re.compile(
    r"(import|from|package|(pub )?use|extern crate|require(_relative)?(?!\.))\b|[^(]*=require\("
)
_ASSIGNMENT = re.compile(r"(?:(?:const|let|var|if) )?(?:mut )?([\w,]+?)(?::[^=]*)?=(?!>|=[^>])")
_UNPACKING = re.compile(r"(?:const|let|var)[\[{(]([\w,]+)[\]})]=")
_DEFINITION = re.compile(
    r"""^(?:[\w() ]+[ )])?(?:def|class|fn|mod|func|fun|function|module|void)\ (\w+)
    | ^func\([^)]*\)(\w+)\(                                      # A method in Go.
    | ^(?:export\ )?(?:const|let|var)\ (\w+)=(?:async\b\ ?)?(?:function\b|[^=;]*=>\{\}$)
    | ^(?:await\ )?(?:\w+\.|@|[xf])?(?:it|test|describe|suite|context|specify|Run|It|Describe)\b
        (?:\.\w+)*(?:\.\w+\(.*\)(?=\())?\(?"([^"]*)"             # it("title", ...
    | ^\w*test\w*!\((\w+),                                       # A macro that makes a test.
    | ^(?!(?:if|for|while|switch|catch|function)\b)(?:async\ )?(\w+)\([^()]*\)(?::[^{]+)?\{\}?$
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(eq=False)
class Statement:
    """One statement, or the head of a block. A function's decorators count as part of its body."""

    language: str
    tokens: list[Token]
    body: list["Statement"] = field(default_factory=list)
    parent: "Statement | None" = field(default=None, repr=False)

    @cached_property
    def words(self) -> list[str]:
        """Its tokens, less what a formatter may add or drop."""
        return _without_layout(self.tokens, self.language)

    @cached_property
    def text(self) -> str:
        """Its words, with a space only where two would run together: `assert tax(5)==1`."""
        return joined(self.words)

    @cached_property
    def code(self) -> str:
        """Its text, with each string emptied."""
        return re.sub(r'"[^"]*"', '""', self.text)

    @cached_property
    def name(self) -> str | None:
        """That of the function, class, test or group of tests that it defines."""
        found = _DEFINITION.match(self.text)
        return found[found.lastindex or 0] if found else None

    @cached_property
    def ancestors(self) -> tuple["Statement", ...]:
        """The blocks that it is in, from the outermost."""
        return (*self.parent.ancestors, self.parent) if self.parent else ()

    @cached_property
    def scope(self) -> tuple[str, ...]:
        """The names of the definitions that it is in, or is."""
        return tuple(block.name for block in (*self.ancestors, self) if block.name)

    @property
    def branches(self) -> list["Statement"]:
        """The blocks around it that decide whether it runs, or whether its failure is heard."""
        return [block for block in self.ancestors if block.is_branch]

    @property
    def assigned(self) -> list[str]:
        """The variables to which it assigns."""
        found = _ASSIGNMENT.match(self.code) or _UNPACKING.match(self.code)
        return found[1].split(",") if found else []

    @cached_property
    def decorators(self) -> list["Statement"]:
        return list(itertools.takewhile(lambda each: each.is_decorator, self.body))

    @property
    def steps(self) -> list["Statement"]:
        """Its body, less its decorators."""
        return self.body[len(self.decorators) :]

    @property
    def is_decorator(self) -> bool:
        return bool(_DECORATOR.match(self.text))

    @cached_property
    def is_branch(self) -> bool:
        return bool(_BRANCH.match(self.code))

    @property
    def is_import(self) -> bool:
        return bool(_IMPORT.match(self.code))

    @property
    def position(self) -> tuple[int, int]:
        return self.tokens[0].line, self.tokens[0].column

    @property
    def lines(self) -> list[int]:
        spans = (range(token.line, token.last_line + 1) for token in self.tokens)
        return sorted({line for span in spans for line in span})

    def walk(self) -> Iterator["Statement"]:
        """Itself, and then all that is in it."""
        yield self
        for statement in self.body:
            yield from statement.walk()


def split(tokens: Iterable[Token], language: str) -> list[Statement]:
    """All statements, in order, with those in blocks."""
    statements = _Splitter([token for token in tokens if token.kind != "comment"], language).block()
    if language in _INDENTED:
        statements = _nested_by_indentation(statements)
    return [each for statement in _adopt(statements, parent=None) for each in statement.walk()]


def joined(words: Sequence[str]) -> str:
    return re.sub(r"(?<=\w)\0(?=\w)", " ", "\0".join(words)).replace("\0", "")


def commas(words: Sequence[str], depth: int) -> Iterator[int]:
    """Where the commas are that stand in `depth` brackets."""
    for index, word in enumerate(words):
        depth += (word in _CLOSERS) - (word in _OPENERS)
        if word == "," and depth == 0:
            yield index


class _Splitter:
    """Reads tokens from first to last."""

    def __init__(self, tokens: list[Token], language: str) -> None:
        self._ahead = tokens[::-1]
        self._language = language

    def block(self, depth: int = 0) -> list[Statement]:
        """The statements up to the brace that ends their block."""
        statements = []
        while self._ahead and not (depth and self._ahead[-1].text == "}"):
            statement = self._statement(depth)
            is_docstring = self._language == "python" and statement.code == '""'
            if statement.text and not is_docstring:
                statements.append(statement)
        return statements

    def _statement(self, depth: int) -> Statement:
        statement = Statement(self._language, [])
        brackets = 0
        while self._ahead:
            token = self._ahead.pop()
            is_block = token.text == "{" and depth < 50 and self._opens_block(statement, token)
            statement.tokens.append(token)
            if is_block:
                statement.body += self.block(depth + 1)
                if self._ahead:
                    statement.tokens.append(self._ahead.pop())
            elif token.text in _OPENERS:
                brackets += 1
            elif token.text in _CLOSERS:
                brackets = max(brackets - 1, 0)
            if not brackets and self._ahead and self._has_ended(statement.tokens):
                break
        return statement

    def _opens_block(self, statement: Statement, brace: Token) -> bool:
        """Whether a brace starts statements, and not a table or an object."""
        if self._language in _INDENTED:
            return False
        if not statement.tokens:
            return True
        before = statement.tokens[-1]
        if self._language == "go":
            is_attached = brace.column == before.column + len(before.text)
            return before.text == ")" or not (is_attached or before.text in ("{", ",", ":"))
        has_field = len(self._ahead) > 1 and self._ahead[-2].text in (":", ",")
        return not (has_field or _BEFORE_DATA.fullmatch(before.text))

    def _has_ended(self, tokens: list[Token]) -> bool:
        first = tokens[0].text
        last = tokens[-1].text
        following = self._ahead[-1]
        is_line_end = following.line > tokens[-1].last_line
        if self._language in _INDENTED:
            is_head = last == ":" and self._language == "python" and _PYTHON_BLOCK.fullmatch(first)
            goes_on = last in ("\\", ",", ".") or following.text == "."
            is_separator = last == ";" and self._language != "bash"
            return bool(is_head) or is_separator or (is_line_end and not goes_on)
        if following.text == "}" or (first == "#" and last == "]"):
            return True
        if last == ";":
            return self._language != "go" or not _CONTROL.fullmatch(first)
        if last == "}":
            is_new_word = following.text.isidentifier() and following.text not in ("as", "from")
            return is_new_word or (is_line_end and not _CONTINUING.fullmatch(following.text))
        if _CONTROL.fullmatch(first) and last in (")", "else"):
            return False  # Its branch has no braces.
        if self._language in _NEEDS_SEMICOLON and first not in ("@", "#"):
            return False
        goes_on = bool(_DANGLING.fullmatch(last) or _CONTINUING.fullmatch(following.text))
        return is_line_end and not goes_on


def _nested_by_indentation(statements: list[Statement]) -> list[Statement]:
    top: list[Statement] = []
    open_blocks: list[Statement] = []
    for statement in statements:
        while open_blocks and not _is_inside(statement, open_blocks[-1]):
            open_blocks.pop()
        (open_blocks[-1].body if open_blocks else top).append(statement)
        if statement.tokens[-1].text != ";" and len(open_blocks) < 50:
            open_blocks.append(statement)
    return top


def _is_inside(statement: Statement, head: Statement) -> bool:
    return statement.tokens[0].column > head.tokens[0].column


def _adopt(statements: list[Statement], parent: Statement | None) -> list[Statement]:
    """Give each statement its parent, and each decorator to what it decorates."""
    adopted = []
    decorators = []
    for statement in statements:
        statement.parent = parent
        statement.body = _adopt(statement.body, statement)
        if statement.is_decorator and not statement.body and "=" not in statement.words[:3]:
            decorators.append(statement)
            continue
        for decorator in decorators:
            decorator.parent = statement
        statement.body[:0] = decorators
        decorators = []
        adopted.append(statement)
    return adopted + decorators


def _without_layout(tokens: list[Token], language: str) -> list[str]:
    """Drops semicolons, trailing commas and parentheses that only group. Joins split strings."""
    words: list[str] = []
    starts = []  # Of the parentheses that are open.
    for token in tokens:
        word = token.text
        if word == "(":
            starts.append(len(words))
        elif word == ")" and starts and _only_groups(words, start := starts.pop(), language):
            del words[start]
            word = ""
        if token.text in _CLOSERS and words[-1:] == [","]:
            words.pop()
        if token.kind == "string" and words and words[-1].startswith('"'):
            word = words.pop()[:-1] + word[1:]
        if word not in ("", ";", "\\"):
            words.append(word)
    return words


def _only_groups(words: list[str], start: int, language: str) -> bool:
    """Whether the parenthesis at `start` opens neither a call nor a tuple that needs it."""
    before = words[start - 1] if start else ""
    if before in ("[", "{", "(", ",") or (language == "python" and before == "assert"):
        return not any(commas(words[start:], depth=1))
    is_keyword = language == "python" and before in ("if", "while", ">")
    return is_keyword or not _CALLEE.fullmatch(before)
