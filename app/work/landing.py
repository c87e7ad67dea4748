"""Takes the work of a worktree to a branch, so that what lands is what was judged."""

from collections.abc import Sequence

from creche import TaskFailed
from creche.work.clean import Clean
from creche.work.loop import AnyGate, Work
from creche.work.up_to_date import UpToDate


async def land(
    work: Work, gates: Sequence[AnyGate], branch: str, message: str | None = None
) -> str | None:
    """Satisfy the gates, and add the work to a branch. Gives its commit, or None if it needs none.

    Works land one at a time. If the branch has moved, the gates judge the merged files first.
    `Clean` and `UpToDate` come before them all. A gate such as `Described` may set the `message`,
    which is otherwise the task's first line.
    """
    work.message = message
    worktree = work.require_worktree()
    gates = [gate for gate in gates if gate != Clean()]
    await work.satisfy([Clean(), UpToDate(), *gates])
    async with work.ctx.slot("landing"):
        while not work.is_empty:
            judged = work.checkpoint
            allowed = work.doubts.strays.allowed_paths
            text = work.message or work.headline
            try:
                if commit := await worktree.land(branch, text, judged, allow_secrets=allowed):
                    return commit
            except TaskFailed as error:  # As when the person has checked the branch out to read it.
                await work.ask("landing", f"It cannot land. Try again?\n\n{error}")
            await work.satisfy([Clean(), UpToDate(branch), *gates])
    return None
