"""Finds the programs that a shell command starts, as opposed to text that only names them.

It knows a part of the shell's grammar. In a command that uses any other, it finds nothing.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

_SUBSTITUTION = r"""\$\((?:[^()'"\\]|'[^']*'|"[^"]*"|\([^()]*\))*\)|\$\{[^{}]*\}|`[^`]*`"""
_QUOTED = rf"""'[^']*'|"(?:\\.|{_SUBSTITUTION}|\$(?![({{])|[^"\\$`])*\""""
_WORD = rf"""(?:\\.|{_QUOTED}|{_SUBSTITUTION}|\$(?![({{'])|[^\s;&|()<>'"\\$`])+"""
_TOKEN = re.compile(
    rf"""(?:[ \t]|\\\n)+|\#[^\n]*
    | \d*<<-?[ \t]*(?P<delimiter>{_WORD})
    | \d*(?:[<>]&|>>|>\||<<<|[<>])[ \t]*{_WORD}
    | (?P<end>[;&|\n)]|(?<![^\s;&|])\((?!\s*[()]))
    | (?P<word>{_WORD})""",
    re.VERBOSE | re.DOTALL,
)
_UNREADABLE = ("case", "function", "alias", "[[")  # What follows these only looks like commands.
# What may stand before a program: assignments, keywords, and programs that start the next word.
_PREFIX = re.compile(
    r"(?s)\w+=.*|[!{]|if|then|elif|else|while|until|do|exec|time|(/usr/bin/)?env|nice|nohup"
    r"|timeout|\d[\d.]*[smh]?"
)
_SHELL = re.compile(r"(.*/)?(ba|da|z)?sh")


class Word(NamedTuple):
    """One word of a command, as it is written."""

    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def value(self) -> str:
        """Its text less the quotes."""
        return re.sub(r"""["'\\]""", "", self.text)


Call = list[Word]  # A program and its arguments.
Edit = tuple[Word, str]  # A word, and the text to stand in its place.


def calls(command: str) -> list[Call]:
    """Each program that the command itself starts, in order."""
    try:
        return [call for words in _simple_commands(command) if (call := _without_prefixes(words))]
    except ValueError:
        return []


def edited(command: str, edits_of: Callable[[Call], list[Edit]]) -> str:
    """The command with each call edited, also those in the script of a `sh -c`."""
    edits = []
    for call in calls(command):
        edits += edits_of(call)
        if script := _script_of(call):
            edits.append((script, _edited_in_quotes(script.text, edits_of)))
    for word, text in sorted(edits, key=lambda edit: -edit[0].start):
        command = command[: word.start] + text + command[word.end :]
    return command


def _simple_commands(command: str) -> Iterator[list[Word]]:
    """The words of each, less redirections and here-documents. Raises ValueError if it is lost."""
    words: list[Word] = []
    delimiters: list[str] = []
    position = 0
    while position < len(command):
        token = _TOKEN.match(command, position)
        if token is None:
            raise ValueError(command[position:])
        position = token.end()
        if token["word"]:
            words.append(Word(token["word"], token.start()))
        elif token["delimiter"]:
            delimiters.append(Word(token["delimiter"], token.start()).value)
        elif token["end"]:
            yield words
            words = []
        while token["end"] == "\n" and delimiters:
            last_line = re.compile(rf"^\t*{re.escape(delimiters.pop(0))}$\n?", re.MULTILINE)
            found = last_line.search(command, position)
            position = found.end() if found else len(command)
    yield words


def _without_prefixes(words: list[Word]) -> Call:
    for index, word in enumerate(words):
        if word.text in _UNREADABLE:
            raise ValueError(word.text)
        if not _PREFIX.fullmatch(word.value):
            return [] if word.text.startswith("-") else words[index:]  # A prefix has options.
    return []


def _script_of(call: Call) -> Word | None:
    if not _SHELL.fullmatch(call[0].value):
        return None
    options = (index for index, word in enumerate(call[:-1]) if re.fullmatch(r"-\w*c", word.text))
    return next((call[index + 1] for index in options), None)


def _edited_in_quotes(text: str, edits_of: Callable[[Call], list[Edit]]) -> str:
    if re.fullmatch(r"""('[^']*'|"'"|\\')+""", text):
        return shlex.quote(edited(shlex.split(text)[0], edits_of))
    if re.fullmatch(r'"[^"\\]*"', text):
        return f'"{edited(text[1:-1], edits_of)}"'
    return text
