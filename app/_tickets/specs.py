"""Finds the specs that lie beside a list, and words them for its authors.

A committed spec is only named, since every worktree has it. Any other is quoted in each prompt, so
nothing that may be private or unrelated is taken for one.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from creche._tickets.data import text_in
from creche._tickets.draft import Notices, paragraphs
from creche._tickets.outline import COMMENT
from creche._tickets.progress import git

_SPECS = ("spec", "prd", "proposal", "requirements", "design", "plan", "data-model")
_RALPHS_PLANS = ("fix_plan.md", "implementation_plan.md")
_TOOLS_PLANS = ("tasks.md", "tasks.json", "prd.json", *_RALPHS_PLANS)
_SUFFIXES = (".md", ".txt", ".yaml", ".yml", ".json", ".graphql", ".proto")
_MOST_CHARS = 40_000  # Of all the specs that are quoted. Every ticket pays for them.
_MOST_NAMED = 12  # With more, their folders are named.


def specs_beside(file: Path) -> list[Path]:
    folder = file.parent.resolve()
    by_name = {other.name.casefold(): other for other in folder.glob("*.[mM][dD]")}
    specs = [by_name[f"{name}.md"] for name in _SPECS if f"{name}.md" in by_name]
    name = _name_of(file)
    is_features_folder = name == "tasks.md" and not (folder / ".git").exists()
    if is_features_folder or name in _RALPHS_PLANS:
        specs += sorted(folder.glob("specs/**/[!.]*.md"))
    if is_features_folder and "spec.md" in by_name:
        specs += sorted(folder.glob("contracts/[!.]*"))
    if folder.parent.name == ".taskmaster":
        specs += sorted(folder.parent.glob("docs/prd.*"))
    texts = (spec for spec in specs if spec.suffix.lower() in _SUFFIXES)
    return [spec for spec in texts if spec.is_file() and not spec.samefile(file)]


def context_beside(file: Path, notices: Notices) -> str:
    """A line that names the specs which every worktree has, and the text of the others."""
    specs = specs_beside(file)
    committed = _committed(specs)
    paths = list(committed.values())
    if len(paths) > _MOST_NAMED:
        paths = list(dict.fromkeys(f"{os.path.dirname(path) or '.'}/" for path in paths))
    names = ", ".join(f"`{path}`" for path in paths)
    pointer = f"Read what bears on your task in these, from the repository's root: {names}."
    others = _shareable([spec for spec in specs if spec not in committed], file, notices)
    return paragraphs(pointer if paths else "", *_quoted(others, notices))


def _shareable(specs: Sequence[Path], file: Path, notices: Notices) -> list[Path]:
    """Those that may be quoted. A tool's plan may be kept out of git together with its specs."""
    shareable = []
    is_private_plan = bool(specs) and _name_of(file) in _TOOLS_PLANS and _is_private(file)
    for spec in specs:
        if spec.resolve() != spec:
            notices.add("Authors do not get these, which are links", spec.name)
        elif is_private_plan or not _is_private(spec):
            shareable.append(spec)
        else:
            notices.add(
                "Authors do not get these, which are ignored or not the project's", spec.name
            )
    return shareable


def _is_private(file: Path) -> bool:
    """Whether it is outside the project, or git ignores it."""
    root = git("rev-parse", "--show-toplevel", check=False).rstrip("\n") or os.getcwd()
    path = file.resolve()
    return not path.is_relative_to(root) or bool(git("check-ignore", str(path), check=False))


def _name_of(file: Path) -> str:
    return file.name.casefold().removeprefix("@")


def _quoted(specs: Sequence[Path], notices: Notices) -> list[str]:
    """Their texts, which share the room. A short one leaves more for the others."""
    texts = {}
    for spec in specs:
        try:
            texts[spec] = COMMENT.sub("", text_in(spec)).strip()
            notices.add("Authors get the text of these, which are not committed", spec.name)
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
    if not paths:
        return {}
    entries = git("ls-tree", "-z", "--full-name", "HEAD", "--", *paths, check=False)
    if not entries:
        return {}
    names = dict(re.findall(r"(\w+)\t([^\0]+)", entries))  # By the hash of the content.
    hashes = git("hash-object", "--", *paths, check=False).split()
    return {spec: names[h] for spec, h in zip(specs, hashes, strict=False) if h in names}
