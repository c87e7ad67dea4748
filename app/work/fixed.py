"""The gate that runs the project's formatter, so that no agent is paid to do its work."""

from dataclasses import dataclass

from creche import TaskTimeout
from creche.work.loop import Gate, Work


@dataclass(frozen=True)
class Fixed(Gate):
    """Runs any `command` that mends the files, and keeps its edits. Put it before `Passes`.

    It objects if the command fails and has nothing more to mend.
    """

    command: str | None

    def terms(self, work: Work) -> str | None:
        if not self.command:
            return None
        return f"Creche first runs `{self.command}` on your work, and keeps what that changes."

    async def __call__(self, work: Work) -> str | None:
        if not self.command or work.is_empty:
            return None
        problem = await _failure_of(self.command, work)
        effect_id = work.ctx.last_effect_id
        if await work.keep_edits("fix", f"`{self.command}`"):
            return None  # Many a tool fails just to say that it has edited. It will run again.
        outcome = "objected" if problem else "passed"
        work.record("fix", outcome, effect_id=effect_id, text=problem or "")
        return problem


async def _failure_of(command: str, work: Work) -> str | None:
    """Run it as an unguarded check, so that in a worktree it has a check's sandbox."""
    title = work.title("Tidy")
    try:
        result = await work.ctx.check(
            command, protect=[], cwd=work.author.cwd, title=title, retry=False
        )
    except TaskTimeout as error:
        return f"`{command}` did not end, and was stopped. {error}"
    return None if result.ok else f"`{command}` fails. {result.feedback}"
