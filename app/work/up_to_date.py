"""The gate that makes a worktree what a fresh checkout of its work would be."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from creche import TaskFailed
from creche.work.loop import Gate, Objection, Work
from creche.work.wording import named, paragraphs

_AFRESH = (
    "Before it judges, Creche deletes whatever git ignores, and sets the project up again as it "
    "was set up for you."
)
_DECLARE = (
    "To add a dependency, declare it in the project's manifest, such as `pyproject.toml` or "
    "`package.json`. Never edit a lock file by hand."
)
_INSTALLS = "Creche installs it before the check, and keeps the lock file up to date."
_UNTRIED = (
    "You may have no network to install it with. If you are sure how to use it, write the code and "
    "its tests as though it were there. If you need to read or run it first, declare it and end "
    "with `Outcome: not done`. If work is then left, you get an extra round with it installed."
)
_SET_LOCK = (
    "Set `lock` to the command that does, such as `uv lock` or `npm install --package-lock-only`, "
    "and `setup` to one that installs from it. Unlike a check, those have the network."
)


@dataclass(frozen=True)
class UpToDate(Gate):
    """Makes a worktree what a checkout of its work would be, with any `branch` merged in.

    It objects to a conflict, and to a `lock` or a `setup` that fails. Put it after `Clean`, and
    before the other gates.
    """

    branch: str | None = None
    _: KW_ONLY
    always: bool = True  # Or else only for work that changes a manifest.

    def installs(self, work: Work) -> bool:
        worktree = work.require_worktree()
        return bool(worktree.setup or worktree.lock)

    def terms(self, work: Work) -> str:
        sentences = [_AFRESH, _DECLARE] if self.always else [_DECLARE]
        if self.installs(work):
            sentences.append(_INSTALLS)
            if work.author.access != "full":
                sentences.append(_UNTRIED)
        return " ".join(sentences)

    async def __call__(self, work: Work) -> Objection | None:
        if not (self.always or (work.changes and work.changes.manifests)):
            return None
        objection = await self._update(work)
        if objection:
            work.record("up to date", "objected", text=objection.text)
        return objection

    async def _update(self, work: Work) -> Objection | None:
        try:
            base, conflicts = await work.require_worktree().update(self.branch)
        except TaskFailed as error:
            return work.excusing(str(error))
        await work.files.rest_on(base)
        if not conflicts:
            return None
        text = paragraphs(
            "Other work has landed, and its changes are merged into your files. These conflict: "
            f"{', '.join(conflicts)}.",
            "Where a file has conflict markers, edit it so that both sides' work stays, and no "
            "marker does. A file with none is binary, or one side has deleted it: decide what "
            "should stand. Do not use git for it.",
            "Never edit a lock file. If one conflicts, it is now the other side's, so make your "
            "change to it again with its own tool. Creche makes any other from the manifests.",
        )
        return Objection(text, title="Resolve conflicts")


async def against_stale_locks(work: Work, failure: str | None) -> str | None:
    """The objection to lock files that nothing has brought up to date, not even the check.

    Raises TaskFailed if the author could not do that either. `failure` is the check's, if any.
    """
    stale = work.changes.stale_locks if work.changes else ()
    if not (stale and work.worktree):
        return None
    if lock := work.worktree.lock:
        if not failure:
            await _ask_about(stale, lock, work)
        return None
    cause = f"The dependencies have changed, and nothing has brought {named(stale)} up to date."
    if work.author.access != "full":
        raise TaskFailed(paragraphs(f"{cause} {_SET_LOCK}", failure))
    text = f"{cause} Do that with the project's package manager, and never by hand."
    work.record("up to date", "objected", text=text)
    return paragraphs(text, failure)


async def _ask_about(stale: Sequence[str], lock: str, work: Work) -> None:
    """Only the person knows whether `lock` is for other files, or these need no change."""
    is_allowed = any(
        (verdict.gate, verdict.by, verdict.outcome) == ("up to date", "person", "passed")
        for verdict in work.verdicts
    )
    # Yarn 1 records no workspace's own packages, nor which of them asks for another.
    doubtful = [path for path in stale if not (path.endswith("yarn.lock") and "yarn" in lock)]
    if doubtful and not is_allowed:
        await work.ask(
            "up to date",
            f"The dependencies have changed, and `{lock}` has left {named(doubtful)} as it was. "
            "Go on all the same?\n\nIf an install from it would fail, reject this, and have `lock` "
            "make that file too.",
        )
