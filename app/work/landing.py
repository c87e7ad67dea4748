"""Takes the work of a worktree to a branch, so that what lands is what was judged."""

from collections.abc import Sequence
from dataclasses import dataclass

from creche import TaskFailed, Worktree
from creche.work.clean import Clean
from creche.work.loop import AnyGate, Gate, Objection, Work


@dataclass(frozen=True)
class UpToDate(Gate):
    """Makes a worktree what a checkout of its work would be, with any `branch` merged in.

    It objects to a conflict, and to a `setup` that fails. Put it after `Clean`, and before the
    other gates.
    """

    branch: str | None = None

    def terms(self, work: Work) -> str:
        return (
            "Before it judges, Creche deletes whatever git ignores, and sets the project up again "
            "as it was set up for you. So declare any new dependency in the project's own files."
        )

    async def __call__(self, work: Work) -> Objection | None:
        objection = await self._update(work)
        if objection:
            work.record("up to date", "objected", text=objection.text)
        return objection

    async def _update(self, work: Work) -> Objection | None:
        try:
            base, conflicts = await _worktree_of(work).update(self.branch)
        except TaskFailed as error:
            return Objection(str(error))
        await work.files.rest_on(base)
        if not conflicts:
            return None
        text = (
            "Other work has landed, and its changes are merged into your files. These conflict: "
            f"{', '.join(conflicts)}. Edit them so that both sides' work stays, and no conflict "
            "marker does. A file with no markers is binary, or one side has deleted it: decide "
            "what should stand. Do not use git for it."
        )
        return Objection(text, title="Resolve conflicts")


async def land(work: Work, gates: Sequence[AnyGate], branch: str, message: str) -> str | None:
    """Satisfy the gates, and add the work to a branch. Gives its commit, or None if it needs none.

    Works land one at a time. If the branch has moved, the gates judge the merged files first.
    `Clean` and `UpToDate` come before them all.
    """
    worktree = _worktree_of(work)
    gates = [gate for gate in gates if gate != Clean()]
    await work.satisfy([Clean(), UpToDate(), *gates])
    async with work.ctx.slot("landing"):
        while not work.is_empty:
            judged = work.checkpoint
            allowed = work.doubts.strays.allowed_paths
            try:
                if commit := await worktree.land(branch, message, judged, allow_secrets=allowed):
                    return commit
            except TaskFailed as error:  # As when the person has checked the branch out to read it.
                await work.ask("landing", f"It cannot land. Try again?\n\n{error}")
            await work.satisfy([Clean(), UpToDate(branch), *gates])
    return None


def _worktree_of(work: Work) -> Worktree:
    if work.worktree is None:
        raise ValueError("only the work of a worktree can be updated or land: give it `worktree`")
    return work.worktree
