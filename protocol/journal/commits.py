"""What a repository's commit hooks made of a change."""

from creche.protocol.base.record import Record


class HookResult(Record, frozen=True, kw_only=True, omit_defaults=True):
    """One attempt to commit, under the repository's hooks."""

    message: str  # As the hooks left it, if they passed.
    objection: str = ""  # What they printed, if they did not.
    is_about_message: bool = False  # Whether `pre-commit` had passed by then.
    cause: str = ""  # Why they could not judge, as when they hang or lack a program.
    timed_out: bool = False
    # The hooks' files in which the person's version stood in, each with a digest of the other.
    replaced: dict[str, str] = {}

    @property
    def ok(self) -> bool:
        return not self.objection
