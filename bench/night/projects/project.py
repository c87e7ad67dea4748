"""What a night needs to know of its project."""

import shlex
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench.night.tickets import Ticket
from tests.machine import Machine


@dataclass(frozen=True)
class Project:
    """Its lock file is made when the night begins."""

    files: Mapping[str, str]
    tickets: list[Ticket]
    fetch: Callable[[Path], None]  # Downloads its packages into a folder, while there is a network.
    equip: Callable[[Machine, Path], None]  # Lets a machine install them from that folder.
    install: str  # What its developer has run before the first commit.
    gates: str  # Its CI, from a clean clone. It owes nothing to what `creche init` writes.
    lock_file: str
    added: tuple[str, ...]  # The dependencies that its tickets add.
    refused_by: Mapping[str, str]  # By ticket, words of the gate that must object to its first try.


def writes(files: Mapping[str, str]) -> str:
    """A script with which an author writes these files."""
    contents = {path: shlex.quote(textwrap.dedent(text)) for path, text in files.items()}
    return "; ".join(f"printf %s {text} > {path}" for path, text in contents.items())
