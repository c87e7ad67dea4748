"""Bounds on what Creche accepts, each well above real use."""

MAX_VALUE_BYTES = 8 * 2**20
MAX_MESSAGE_BYTES = 32 * 2**20
MAX_NESTING = 100
MAX_CHILD_DEPTH = 32
MAX_BRANCHES = 100_000  # Of one run, at once. Each has at most one effect pending.
MAX_LIVE_CHILDREN = 10_000  # Under one root run.
MAX_CONNECTIONS = 4096
MAX_CALLS = 16384  # Open at once on one connection.
MAX_SESSION_ID_BYTES = 120
KEPT_OUTPUT_BYTES = 512 * 2**10  # Of each stream of a shell task. Its log has the rest.
LOG_PART_BYTES = 16 * 2**20  # A log keeps its first part, and its last two.
MAX_RESULTS_BYTES = 128 * 2**20  # Of what the test runners of one command report.
DIFF_CHARS = 200_000  # Of `Changes.diff`, which goes into prompts. Its patch has the rest.
MAX_TOLD_CHARS = 100_000  # Of a person's message to an agent.

TOO_MANY_CHILDREN = (
    f"at most {MAX_LIVE_CHILDREN:,} child runs may be alive under one run. "
    "Give `ctx.parallel` a `limit`"
)
