"""What a git command leaves when it is killed does not stop the work from being repeated."""

from creche import Shell
from tests.workspace.repositories import PLAIN

# Each of the run's refs goes back to how `git update-ref` has it just before its last step.
HALF_WRITTEN = "for ref in $(find .git/refs/creche -type f); do mv $ref $ref.lock; done"


async def test_a_ref_that_was_left_locked_is_written_again(sh, start):
    async def process(inputs, ctx):
        await ctx.checkpoint()
        await ctx.task(Shell(HALF_WRITTEN, check=True))
        await ctx.parallel(*(ctx.checkpoint() for _ in range(4)))

    sh(PLAIN)
    await (await start(process)).result()

    assert sh("git for-each-ref '--format=%(objectname)' refs/creche") == sh("git rev-parse HEAD:")
    assert sh("find .git -name '*.lock'") == ""
