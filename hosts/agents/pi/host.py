"""pi as a host."""

from creche.hosts.agents.base.dialect import Dialect
from creche.protocol.parties import Host, Manners


class Pi(Dialect):
    """Its events and its environment."""

    host = Host("pi", "pi", ("file-edit", "bash", "mcp"))
    default_manners = Manners("mcp__creche__")
    events = {"stop": "agent_before_settle"}
    configuration = (".pi",)
    account_files = (".pi/settings.json",)
    hue = 110
    session_variable = "PI_SESSION_ID"
    shell_marks = ("PI_CODING_AGENT", "PI_SESSION_ID")
    marks = ("PI_MODEL", "PI_PROVIDER", "PI_REASONING_LEVEL", "PI_SESSION_FILE")
