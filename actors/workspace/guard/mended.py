"""Finds what a check has mended: those of its own edits that belong with the work."""

from collections.abc import Sequence

from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Delta
from creche.actors.workspace.guard.inspection import texts_of
from creche.protocol.guard.package_files import is_derived_from
from creche.protocol.guard.protected_paths import Protection
from creche.protocol.guard.tidying import is_tidying
from creche.protocol.guard.trials import Standard, Trial


async def by_check(
    git: Git,
    written: Sequence[Delta],
    *,
    work: Sequence[Delta],
    trial: Trial,
    standard: Standard,
    protection: Protection,
) -> list[str]:
    """The lock files that it has brought up to date, and the files of the work that it has tidied.

    A formatter fails to say that it has edited. Where a test has failed, that is no such failure.
    """
    changed = {delta.path for delta in work}
    edits = [delta for delta in written if delta.old and delta.new and not delta.folder]
    mended = [delta.path for delta in edits if is_derived_from(delta.path, changed)]
    if standard.passes(trial) or standard.failures(trial):
        return mended
    edits = [delta for delta in edits if delta.path in changed and delta.path not in mended]
    texts = await texts_of(git, edits)
    for delta in edits:
        old, new = (texts.get(blob.id) if blob else None for blob in (delta.old, delta.new))
        if old and new and is_tidying(delta.path, old, new, protection.covers(delta.path)):
            mended.append(delta.path)
    return mended
