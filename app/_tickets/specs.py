"""Finds the specs that lie beside a list, and words them for its authors."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from creche._tickets.data import text_in
from creche._tickets.draft import Notices, paragraphs
from creche.actors.system.git import blocking
from creche.actors.system.git.command import GitCommand

_SPECS = ("spec", "prd", "proposal", "requirements", "design", "plan", "data-model")
_PLANS = ("tasks", "fix_plan", "implementation_plan")  # Their tools keep more in `specs/`.
_MOST_CHARS = 40_000  # Of all the specs that are quoted. Every ticket pays for them.
_MOST_NAMED = 12  # With more, their folders are named.


def specs_beside(file: Path) -> list[Path]:
    by_name = {other.name.casefold(): other for other in file.parent.glob("*.[mM][dD]")}
    specs = [by_name[f"{name}.md"] for name in _SPECS if f"{name}.md" in by_name]
    if file.stem.casefold().lstrip("@") in _PLANS:
        for pattern in ("specs/**/*.md", "contracts/*", "../docs/prd.*"):
            specs += sorted(file.parent.glob(pattern))
    return [spec for spec in specs if spec.is_file() and not spec.samefile(file)]


def context_of(specs: Sequence[Path], notices: Notices) -> str:
    """A line that names the specs which every worktree has, and the text of the others."""
    committed = _committed(specs)
    paths = list(committed.values())
    if len(paths) > _MOST_NAMED:
        paths = list(dict.fromkeys(f"{os.path.dirname(path) or '.'}/" for path in paths))
    names = ", ".join(f"`{path}`" for path in paths)
    pointer = f"Read what bears on your task in these, from the repository's root: {names}."
    others = [spec for spec in specs if spec not in committed]
    return paragraphs(pointer if paths else "", *_quoted(others, notices))


def _quoted(specs: Sequence[Path], notices: Notices) -> list[str]:
    """Their texts, which share the room. A short one leaves more for the others."""
    texts = {}
    for spec in specs:
        try:
            texts[spec] = text_in(spec).strip()
        except (OSError, ValueError):
            notices.add("Authors do not get these, which cannot be read as UTF-8", spec.name)
    room = _MOST_CHARS
    for count, spec in enumerate(sorted(texts, key=lambda spec: len(texts[spec]))):
        share = room // (len(texts) - count)
        room -= min(share, len(texts[spec]))
        if len(texts[spec]) > share:
            texts[spec] = f"{texts[spec][:share]} […]"
            notices.add("Authors get only the start of these, until you commit them", spec.name)
    return [f"From {spec.name}, beside the list:\n\n{text}" for spec, text in texts.items()]


def _committed(specs: Sequence[Path]) -> dict[Path, str]:
    """Those that the project's last commit has as they are, each with its path there."""
    paths = [str(spec.resolve()) for spec in specs]
    entries = _git("ls-tree", "-z", "--full-name", "HEAD", "--", *paths) if paths else ""
    if not entries:
        return {}
    names = dict(re.findall(r"(\w+)\t([^\0]+)", entries))  # By the hash of the content.
    hashes = _git("hash-object", "--", *paths).split()
    return {spec: names[h] for spec, h in zip(specs, hashes, strict=False) if h in names}


def _git(*arguments: str) -> str:
    """What git prints. That is nothing for a file outside the project."""
    return blocking.run(GitCommand(arguments, cwd=os.getcwd(), check=False)).text
