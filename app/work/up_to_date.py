"""The gate that makes a worktree what a fresh checkout of its work would be."""

from dataclasses import dataclass

from creche import TaskFailed
from creche.work.loop import Gate, Objection, Work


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
            base, conflicts = await work.require_worktree().update(self.branch)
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
