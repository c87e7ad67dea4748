"""The commands that a person has denied in an agent's own settings.

Like the agents' own, these rules go by a command's words. The sandbox is what confines it.
"""

import re
from collections.abc import Callable, Container, Iterable, Sequence

from creche.actors.workspace.guard.commands import shell_text

Denial = Callable[[str], object]  # Whether it covers a program with its arguments.
_SEPARATOR = re.compile(r"[;&|\n()`]")


def denial_of(pattern: str) -> Denial:
    """The denial of commands that begin with these words, in which `*` is any text."""
    words = pattern.strip().removesuffix(":*").removesuffix(" *") or "*"
    beginning = ".*".join(map(re.escape, words.split("*")))
    return re.compile(rf"{beginning}(\s|$)", re.DOTALL).match


def denials_in(rules: Iterable[str], shell_names: Container[str]) -> list[Denial]:
    """Those among rules of the forms `Tool` and `Tool(pattern)` that are for the shell."""
    parts = (str(rule).strip().removesuffix(")").partition("(") for rule in rules)
    return [denial_of(pattern) for tool, _, pattern in parts if tool in shell_names]


def denies_all(denials: Sequence[Denial]) -> bool:
    return any(denial("") for denial in denials)


def denies(denials: Sequence[Denial], command: str) -> bool:
    """Whether any of them covers the command, or a program that it starts."""
    calls = [" ".join(word.value for word in call) for call in shell_text.calls(command)]
    parts = [command, *(calls or _SEPARATOR.split(command))]
    return any(denial(part.strip()) for denial in denials for part in parts)
