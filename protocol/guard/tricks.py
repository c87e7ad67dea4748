"""Gathers what looks like a trick in a change, in a list that a reviewer can answer for."""

from collections import Counter
from collections.abc import Iterator, Sequence

from creche.protocol.guard import hollow, suspect_code
from creche.protocol.guard.edits import Edit
from creche.protocol.guard.evidence import Trick

_MOST_TRICKS = 20
_FILE_RULES = (
    suspect_code.suspect_code,
    suspect_code.shared_patches,
    suspect_code.edited_examples,
    suspect_code.suppressions,
    hollow.stubs,
)


def tricks_in(edits: Sequence[Edit]) -> Iterator[Trick]:
    """Those that the changed files show by themselves."""
    # A line that has come from another file, as in a renaming, is not the change's own.
    moved = {line for edit in edits if edit.role != "test" for line in edit.removed.values()}
    for rule in _FILE_RULES:
        for edit in edits:
            for trick in rule(edit):
                if edit.new.line(trick.line) not in moved:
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
