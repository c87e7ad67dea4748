"""What a repository's commit hooks made of a change."""

from creche.protocol.base.record import Record


class HookResult(Record, frozen=True, kw_only=True, omit_defaults=True):
    """One attempt to commit, under the repository's hooks."""

    message: str  # As the hooks left it, if they passed.
    objection: str = ""  # What they printed, if they did not.
    is_about_message: bool = False  # Whether `pre-commit` had passed by then.
    cause: str = ""  # Why they could not judge, as when they hang or lack a program.
    timed_out: bool = False
    # The work's files that another version stood in for, each with a digest of its own.
    replaced: dict[str, str] = {}
    left_out: str = ""  # What was printed by hooks that cannot run here, and so do not count.
    old_faults: str = ""  # In a trial, what they have against files that are committed already.

    @property
    def ok(self) -> bool:
        return not self.objection

    @property
    def is_hopeless(self) -> bool:
        """Whether they refuse for more than the message, so that no other one would pass."""
        return not self.ok and (bool(self.cause) or not self.is_about_message)
