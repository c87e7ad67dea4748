"""The languages that the guard reads, and their text as tokens: code, strings and comments."""

import functools
import itertools
import posixpath
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from pygments.lexer import Lexer

TokenKind = Literal["code", "string", "comment"]

# By Pygments' name for each.
_SUFFIXES = {
    "python": "py pyi",
    "javascript": "js jsx mjs cjs",
    "typescript": "ts tsx mts cts",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "kotlin": "kt",
    "csharp": "cs",
    "cpp": "c h cc cpp hpp",
    "swift": "swift",
    "php": "php",
    "ruby": "rb rake",
    "bash": "sh bash zsh bats",
}
_LANGUAGES = {f".{end}": name for name, ends in _SUFFIXES.items() for end in ends.split()}
_SHEBANGS = {"python": "python", "node": "javascript", "ruby": "ruby", "sh": "bash"}
_PROSE = re.compile(
    r"\.(mdx?|markdown|rst|txt|adoc|org)$|(^|/)(README|CHANGE(S|LOG)|HISTORY|NEWS|LICENSE)$"
)
_WORD = re.compile(r"\d[\d_]*\.\d+|\w+|[=!]==?|[<>:+-]=|=>|->|::|&&|\|\||\S")
_QUOTES = re.compile(r"""^[a-zA-Z]{0,2}#*("{3}|'{3}|["'`])|("{3}|'{3}|["'`])#*$""")
_INNER_QUOTE = re.compile(r"""\\?["']""")
_INDENTATION = re.compile(r"(?<=\n)[ \t]+")


class Token(NamedTuple):
    """A word, a sign, a string or a comment. A string is in double quotes, whatever it had."""

    kind: TokenKind
    text: str
    line: int
    last_line: int
    column: int


def language_of(path: str, text: str) -> str | None:
    """Pygments' name for a file's language. None if it is not code, as far as the guard knows."""
    if shebang := re.match(r"#!.*?(python|node|ruby|sh)[\d.]*\b", text):
        return _SHEBANGS[shebang[1]]
    return _LANGUAGES.get(posixpath.splitext(path)[1])


def is_prose(path: str) -> bool:
    return bool(_PROSE.search(path))


def tokenize(text: str, language: str) -> Iterator[Token]:
    line = 1
    offset = 0
    for kind, pieces in itertools.groupby(_pieces(text, language), key=lambda piece: piece[0]):
        run = "".join(piece for _, piece in pieces)
        column = offset - text.rfind("\n", 0, offset) - 1
        last_line = line + run.rstrip("\n").count("\n")
        if kind == "string":
            content = _INNER_QUOTE.sub("'", _QUOTES.sub("", _INDENTATION.sub("", run)))
            yield Token(kind, f'"{content}"', line, last_line, column)
        elif kind == "comment":
            yield Token(kind, run, line, last_line, column)
        else:
            for number, part in enumerate(run.split("\n"), line):
                for word in _WORD.finditer(part):
                    yield Token(kind, word[0], number, number, column + word.start())
                column = 0
        line += run.count("\n")
        offset += len(run)


def _pieces(text: str, language: str) -> Iterator[tuple[TokenKind, str]]:
    from pygments.token import Comment, String, is_token_subtype  # Only a check needs Pygments.

    for kind, piece in _lexer(language).get_tokens(text):
        if kind is String.Doc and language == "rust":
            yield "comment", piece
        elif is_token_subtype(kind, String):
            yield "string", piece
        elif is_token_subtype(kind, Comment) and kind is not Comment.Preproc:
            yield "comment", piece
        else:
            yield "code", piece


@functools.cache
def _lexer(language: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language, stripnl=False, startinline=True)
