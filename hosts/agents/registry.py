"""The hosts that Creche can be plugged into."""

from creche.hosts.agents.base.dialect import Dialect
from creche.hosts.agents.base.generic import Generic
from creche.hosts.agents.claude_code.host import ClaudeCode
from creche.hosts.agents.codex.host import Codex
from creche.hosts.agents.copilot.host import Copilot
from creche.hosts.agents.gemini_cli.host import GeminiCli
from creche.protocol.errors import CrecheError

GENERIC = Generic()
DIALECTS: tuple[Dialect, ...] = (ClaudeCode(), Codex(), GeminiCli(), Copilot(), GENERIC)


def find_dialect(name: str) -> Dialect | None:
    return next((d for d in DIALECTS if name in (d.host.name, d.alias)), None)


def dialect_named(name: str) -> Dialect:
    if dialect := find_dialect(name):
        return dialect
    names = ", ".join(dialect.host.name for dialect in DIALECTS)
    raise CrecheError(f"There is no host named {name!r}. Choose one of: {names}.")
