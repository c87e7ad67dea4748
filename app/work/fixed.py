"""The gate that runs the project's formatter, so that no agent is paid to do its work."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from creche import Context, TaskFailed, TaskTimeout
from creche.work.loop import Gate, Work
from creche.work.wording import cut, named

_MOST_OUTPUT_CHARS = 1500


@dataclass(frozen=True)
class Fixed(Gate):
    """Runs any `command` that mends the files, and keeps its edits. Put it before `Passes`.

    It objects if the command fails and has nothing more to mend.
    """

    command: str | None
    untidy: Sequence[str] = ()  # Files that it would change before any work. They are the person's.

    @classmethod
    async def of(
        cls, ctx: Context, command: str | None, cwd: str | PathLike[str] | None = None
    ) -> "Fixed":
        """One for work among the person's own files. It first tries the command in a copy of them.

        One that fails there is left out, since no author is to be paid for that.
        """
        if not (command and await ctx.checkpoint(cwd)):
            return cls(command)
        try:
            result = await ctx.check(command, cwd=cwd, title="Try fix", dry_run=True)
        except TaskFailed as error:
            problem = str(error)
        else:
            if result.ok or result.mended:
                return cls(command, result.mended)
            problem = cut(result.feedback, _MOST_OUTPUT_CHARS)
        ctx.warn(f"`{command}` fails before any work, so this run goes without it. {problem}")
        return cls(None)

    def terms(self, work: Work) -> str | None:
        if not self.command or self.untidy:
            return None
        return f"Creche first runs `{self.command}` on your work, and keeps what that changes."

    async def __call__(self, work: Work) -> str | None:
        if not self.command or work.is_empty:
            return None
        if others := [path for path in self.untidy if path not in work.files.authored]:
            work.warn(
                f"`{self.command}` was not run, as it would change files that are no part of the "
                f"work: {named(others)}. Run it yourself, when you want those changes."
            )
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
