"""How to tell OpenCode's shell and settings. No hook of its can hold a stop, so it is no host."""

from creche.hosts.agents.base.host.dialect import Dialect
from creche.protocol.journal.parties import Host


class OpenCodeDialect(Dialect):
    """Its environment and its configuration."""

    host = Host(name="opencode", label="OpenCode")
    is_host = False
    configuration = (".opencode", "opencode.json", "opencode.jsonc")
    hue = 215
    shell_marks = ("OPENCODE",)
    marks = ("OPENCODE_PID",)
