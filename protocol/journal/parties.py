"""Who takes part in a run: the host that it holds, and the agents that it can dispatch to."""

from typing import Literal

from creche.protocol.base.record import Record


class HostTool(Record, frozen=True, kw_only=True):
    name: str
    category: str = "other"
    description: str = ""
    availability: str = "unknown"


class Host(Record, frozen=True, kw_only=True):
    """The agent CLI that a run is plugged into."""

    name: str
    label: str
    capabilities: tuple[str, ...] = ()
    tools: tuple[HostTool, ...] = ()
    # "declared" by the host's wrapper, or "observed" on one version of a known host.
    tools_source: Literal["declared", "observed", "unknown"] = "unknown"


class HostBehaviour(Record, frozen=True):
    """How to talk to a host so that it hears."""

    tool_prefix: str = ""  # What the model puts before the name of one of our tools.
    supports_block: bool = True
    max_reason_chars: int = 9000
    block_cap: int | None = None  # The blocks in a row that it honours.
    cap_resets_on_work: bool = True  # Whether a tool call starts that count again.
    shows_messages: bool = True  # Whether the person surely sees a message on an allowed stop.
    allows_repeats: bool = True  # Whether a turn survives the same call many times in a row.
    wait_s: float = 50  # How long a call of a tool may last. Some hosts give it a minute.
    # The waits in a row after which its model should end its turn, since a held stop is free.
    max_waits: int = 5


ProbeStatus = Literal["ok", "not_installed", "timeout", "error", "unconfigured"]


class AgentInfo(Record, frozen=True, kw_only=True):
    name: str
    display_name: str
    installed: bool = False
    authenticated: bool = False
    capabilities: tuple[str, ...] = ()
    version: str | None = None
    models: tuple[str, ...] = ()
    probe_status: ProbeStatus = "ok"
    remedy: str | None = None  # What would make it usable.

    @property
    def usable(self) -> bool:
        return self.installed and self.authenticated and self.probe_status != "unconfigured"


class Discovery(Record, frozen=True, kw_only=True):
    available: bool = False
    agents: tuple[AgentInfo, ...] = ()
    default_provider: str | None = None
    default_model: str | None = None
