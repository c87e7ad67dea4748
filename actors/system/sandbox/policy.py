"""`Sandbox`: where a command may write, and whether it has the network."""

import os
import re
import sys
from dataclasses import dataclass, replace

SETTINGS = "under [sandbox] in .creche/config.toml"
_REFUSED_WRITE = re.compile(r"(?i)read-only file system|EROFS")
_REFUSED_NETWORK = re.compile(
    r"(?i)network is unreachable|ENETUNREACH|name resolution|EAI_AGAIN|could not resolve host"
    r"|connection refused|ECONNREFUSED|(can't|cannot|could not|failed to|unable to) connect"
    r"|connection to server .{0,200} failed"
    r"|network (was|connectivity is) disabled|--offline was specified"  # By uv, and by Cargo.
)


@dataclass(frozen=True)
class Sandbox:
    """A policy. A command may read anything, and write only where this says.

    Its paths are absolute, and go through no link. Of two that hold a file, the deeper decides.
    """

    program: str | None = None  # What enforces it. Without one, it is only for agents' own.
    writable: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    network: bool = False  # The machine's. Otherwise a command has only a loopback.
    temp: str | None = None  # Its temporary folder. With None, each command has an empty one.

    @property
    def is_enforced(self) -> bool:
        return self.program is not None

    @property
    def has_own_ports(self) -> bool:
        """Whether its loopback is apart from the machine's, as it never is on macOS."""
        return self.is_enforced and not self.network and sys.platform != "darwin"

    def allowing(self, *paths: str | os.PathLike[str]) -> "Sandbox":
        """The same, in which these are writable too."""
        real = _real(paths)
        return replace(
            self, writable=_with(self.writable, real), read_only=_without(self.read_only, real)
        )

    def guarding(self, *paths: str | os.PathLike[str]) -> "Sandbox":
        """The same, in which these cannot be changed. It holds only for those that exist."""
        real = _real(paths)
        return replace(
            self, writable=_without(self.writable, real), read_only=_with(self.read_only, real)
        )

    def may_write(self, path: str | os.PathLike[str]) -> bool:
        real = os.path.realpath(path)
        rules = [rule for rule in (*self.writable, *self.read_only) if is_within(real, rule)]
        return max(rules, key=len, default=None) in self.writable

    def may_have_cut_off(self, output: str) -> bool:
        """Whether a failed command's output suggests that it has missed the machine's network."""
        return not self.network and _REFUSED_NETWORK.search(output) is not None

    def explain(self, output: str) -> str | None:
        """A word on the sandbox, if a failed command's output suggests that it has met it."""
        if not self.is_enforced:
            return None
        if _REFUSED_WRITE.search(output):
            return (
                "It ran in a sandbox, and may write only to its own copy of the project, to /tmp "
                f"and to tools' caches. The project's owner can add to `writable` {SETTINGS}."
            )
        if self.may_have_cut_off(output):
            return (
                "It ran in a sandbox, with no network but a loopback of its own. "
                f"The project's owner can set `network = true` {SETTINGS}."
            )
        return None


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _real(paths: tuple[str | os.PathLike[str], ...]) -> list[str]:
    return [os.path.realpath(path) for path in paths]


def _with(paths: tuple[str, ...], more: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*paths, *more]))


def _without(paths: tuple[str, ...], gone: list[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if path not in gone)
