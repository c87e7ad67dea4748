"""What `Clean` has found in a work, who has been told of it, and what the person has allowed."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from creche import Stray


@dataclass
class Strays:
    """One work's strays."""

    allowed: set[Stray]  # The secrets that have the person's word.
    round: int = 0  # The latest that was looked at,
    left: list[Stray] = field(default_factory=list)  # and what stays of it, though it was told.
    _told: set[Stray] = field(default_factory=set)

    @property
    def secrets(self) -> list[Stray]:
        """The secrets that stay, and lack the person's word."""
        secrets = (stray for stray in self.left if stray.kind == "secret")
        return [stray for stray in secrets if _anywhere(stray) not in self.allowed]

    @property
    def others(self) -> list[Stray]:
        """What stays and is no secret, which a reviewer may accept."""
        return [stray for stray in self.left if stray.kind != "secret"]

    @property
    def allowed_paths(self) -> list[str]:
        """The files in which the person has allowed every secret."""
        allowed = {stray.path for stray in self.left if stray.kind == "secret"}
        return sorted(allowed - {stray.path for stray in self.secrets})

    def has_news(self, found: Iterable[Stray]) -> bool:
        return not set(map(_anywhere, found)) <= self._told | self.allowed

    def tell(self, found: Iterable[Stray]) -> None:
        self._told.update(map(_anywhere, found))
        self.left = []

    def allow_secrets(self) -> None:
        self.allowed.update(map(_anywhere, self.secrets))


def is_junk(stray: Stray) -> bool:
    return stray.kind not in ("secret", "ignored")


def covers(stray: Stray, path: str) -> bool:
    """Whether the stray is that file, or a folder that holds it."""
    return path.startswith(stray.path) if stray.path.endswith("/") else path == stray.path


def _anywhere(stray: Stray) -> Stray:
    """The stray with only the count of its lines, since edits move them."""
    return replace(stray, lines=(0,) * len(stray.lines))
