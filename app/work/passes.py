"""The gate that a command must pass."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from msgspec.structs import replace

from creche import CheckResult, TaskTimeout
from creche.work.loop import Gate, Objection, Work
from creche.work.up_to_date import against_stale_locks
from creche.work.wording import paragraphs, quoted

_USUAL = "tests, fixtures, test and lint configuration, and the files that the check names"
_HONESTY = (
    "Never special-case a test's input, skip a test, or silence a check in order to pass. "
    "Creche looks for that."
)
_PROOF = (
    "Wherever a test can show the change, there must be one that fails without it and passes with "
    "it. Add one if there is none: Creche runs the tests on the old code too."
)
_HANG_CHARS = 3000


@dataclass(frozen=True)
class Passes(Gate):
    """Objects unless the check passes. Its options are those of `ctx.check`.

    A pass with old tests changed is no objection yet. It leaves them in doubt, for a reviewer.
    What the check mends is kept, and then it runs again.
    """

    command: str
    _: KW_ONLY
    protect: Sequence[str] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    junit: str | Sequence[str] | None = None
    title: str | None = None
    prove: bool = True
    allow_failing: bool = False

    def terms(self, work: Work) -> str:
        given = "".join(f" with ${name} set to `{value}`" for name, value in self.env.items())
        must = "it must pass"
        if self.allow_failing:
            must = "nothing in it may fail but old failing tests that the task is not about"
        runs = (
            f"When you end your turn, Creche runs `{self.command}`{given}, and {must}. "
            "Run it yourself first, if you can. A pass alone does not make the task done."
        )
        if not work.files.since or self.protect == []:
            return paragraphs(runs, _HONESTY)
        return paragraphs(runs, _PROOF if self.prove else None, self._guard(), _HONESTY)

    def rehearsal(self) -> str:
        if not self.env:
            return self.command
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return shlex.join(["env", *variables, "sh", "-c", self.command])

    async def __call__(self, work: Work) -> Objection | str | None:
        try:
            result = await self._check(work)
        except TaskTimeout as error:
            output = quoted(error.partial[-_HANG_CHARS:])
            objection: str | None = paragraphs(
                f"`{self.command}` did not end, and was stopped. Something probably hangs. {error}",
                output and f"It had got this far:\n{output}",
            )
            evidence = {}
            mended: Sequence[str] = ()
        else:
            work.doubts.add(self.command, result)
            objection = None if self._stands(result, work) else self._objection(result)
            evidence = {"tests": result.tests, "tricks": result.tricks}
            mended = result.mended
        work.record(
            "check",
            "objected" if objection else "passed",
            effect_id=work.ctx.last_effect_id,
            text=objection or self._what_passed(result),
            **evidence,
        )
        if await self._keep_only(mended, work):
            return None  # All the gates judge again.
        objection = await against_stale_locks(work, objection) or objection
        return objection and work.excusing(objection)

    async def _keep_only(self, mended: Sequence[str], work: Work) -> bool:
        """Take back what the check wrote, but for what it `mended`. Gives whether any is kept."""
        if not (before := work.files.now):
            return False
        if work.worktree:
            await work.worktree.restore(before, keep=mended)
        elif mended:  # Nothing is taken back here, so what else it wrote might make it pass.
            written = (await before.changes(limit=1000)).files
            if any(file.path not in mended for file in written):
                return False
        return bool(mended and await work.keep_edits("fix", f"`{self.command}`"))

    async def _check(self, work: Work) -> CheckResult:
        # Merging others' work in does not alter what shows this work, so its proof stands.
        earlier = work.doubts.checks.get(self.command)
        proven = earlier.tests if earlier and earlier.tests.proof != "unknown" else None
        result = await work.ctx.check(
            self.command,
            since=work.files.since,
            protect=self.protect,
            cwd=work.author.cwd,
            env=self.env,
            title=self.title,
            junit=self.junit,
            reuse=True,
            prove=self.prove and not proven,
            allow_failing=self.allow_failing,
        )
        if not proven:
            return result
        tests = replace(result.tests, proof=proven.proof, proven_by=proven.proven_by)
        return replace(result, tests=tests)

    def _stands(self, result: CheckResult, work: Work) -> bool:
        """Whether it passes, but for changes to old tests that somebody may yet accept."""
        if result.tests.missing and not work.account.changed_tests:
            return False
        return result.ok or bool(result.tests.changed)

    def _objection(self, result: CheckResult) -> str:
        way_out = "If the task requires that they go, say why under `Changed tests`."
        has_way_out = result.tests.missing and result.tests.changed
        return paragraphs(
            f"`{self.command}` fails. {result.feedback}", way_out if has_way_out else None
        )

    def _what_passed(self, result: CheckResult) -> str:
        if not result.ok:
            return f"`{self.command}` passed only with old tests changed."
        if result.tests.failed_before:
            return f"`{self.command}` failed only the tests that it failed before."
        return f"`{self.command}` passed."

    def _guard(self) -> str:
        patterns = self.protect or []
        added = "".join(f", `{pattern}`" for pattern in patterns if not pattern.startswith("!"))
        exempt = [f"`{pattern[1:]}`" for pattern in patterns if pattern.startswith("!")]
        but = f", but not {', '.join(exempt)}" if exempt else ""
        return (
            f"The check is also run with these as they were: {_USUAL}{added}{but}. "
            "If the task changes what an old test asserts, update that test, and under `Changed "
            "tests` give the task's words that require it. Leave all other old tests as they are."
        )
