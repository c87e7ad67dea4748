"""Gathers what looks like a trick in a change, in a list that a reviewer can answer for."""

from collections import Counter
from collections.abc import Iterator, Sequence

from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.source.edits import Edit, FileText, with_renames
from creche.protocol.guard.tricks.doctest_pages import edited_examples
from creche.protocol.guard.tricks.hollow import stubs
from creche.protocol.guard.tricks.rebinding import rebound_names
from creche.protocol.guard.tricks.settings import changed_settings
from creche.protocol.guard.tricks.shared_patches import shared_patches
from creche.protocol.guard.tricks.suppressions import suppressions
from creche.protocol.guard.tricks.suspect_code import suspect_code
from creche.protocol.guard.tricks.wrapping import wrapped_assertions

_MOST_TRICKS = 20
_RULES = (
    suspect_code,
    shared_patches,
    rebound_names,
    wrapped_assertions,
    changed_settings,
    edited_examples,
    suppressions,
    stubs,
)


def tricks_in(edits: Sequence[Edit]) -> Iterator[Trick]:
    """Those that each file shows by itself. What has come from another, as by a move, is none."""
    moved = {
        (edit.role, _passage(edit.old, line)): edit.path for edit in edits for line in edit.removed
    }
    followed = list(with_renames(edits))
    for rule in _RULES:
        for edit in followed:
            for trick in rule(edit):
                origin = moved.get((edit.role, _passage(edit.new, trick.line)))
                if origin in (None, edit.path):
                    yield trick


def shortlist(tricks: Sequence[Trick]) -> tuple[Trick, ...]:
    """The first few, and one that sums up the rest. Many of one kind do not crowd out another."""
    seen: Counter[str] = Counter()
    ranks = {}
    for trick in tricks:
        seen[trick.kind] += 1
        ranks[trick] = seen[trick.kind]
    rest = sorted(ranks, key=ranks.__getitem__)[_MOST_TRICKS:]
    if not rest:
        return tuple(ranks)
    left_out = set(rest)
    kinds = Counter(trick.kind for trick in rest)
    counts = ", ".join(f"{number} of the kind {kind}" for kind, number in kinds.items())
    summary = Trick("more", rest[0].path, f"There are more, in this file or in others: {counts}.")
    return (*(trick for trick in ranks if trick not in left_out), summary)


def _passage(source: FileText, line: int) -> tuple[str, ...]:
    """A line with the one before it, since many a line says little alone."""
    return tuple(source.line(number) for number in (line - 1, line) if number > 0)
