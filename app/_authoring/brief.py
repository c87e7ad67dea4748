"""What an agent needs to know to pick or write a process here."""

from collections.abc import Sequence
from pathlib import Path

from creche._runtime.library import Listing, listings
from creche.protocol.journal.parties import AgentInfo, Discovery, Host

_REFERENCE = Path(__file__).with_name("reference.md")
_EXTERNAL = "<!-- external -->\n"  # Begins the part of the reference that needs another agent.
_CAPABILITIES = ("file-edit", "bash", "web", "subagents", "ask-user", "mcp")
_SOURCES = {
    "declared": "As your host declares them:",
    "observed": "As observed on one version of this host, so yours may differ:",
}


def brief(host: Host | None, found: Discovery, workspace: str) -> str:
    usable = any(agent.usable for agent in found.agents)
    own, _, external = _REFERENCE.read_text("utf-8").partition(_EXTERNAL)
    sections = {
        "You": _identity(host),
        "Your tools": _tools(host),
        "External agents": _agents(found) if usable else "None is usable here.",
        "Keep a task, or send it out": _advice(host, usable),
        "Processes that exist": _processes(listings(workspace), usable),
        "Writing a process": (own + external * usable).strip(),
    }
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items()) + "\n"


def agent_line(agent: AgentInfo) -> str:
    state = ["installed", "authenticated" if agent.authenticated else "not authenticated"]
    state = state if agent.installed else ["not installed"]
    if agent.probe_status in ("timeout", "error", "unconfigured"):
        state.append(agent.probe_status)
    abilities = ", ".join(agent.capabilities) if agent.installed else ""
    return f"{agent.name} ({', '.join(state)})" + (abilities and f": {abilities}")


def _identity(host: Host | None) -> str:
    if host is None:
        return "No host is known. Under `creche run`, Creche gives every task to another agent."
    lines = [f"You are running inside {host.label} (`{host.name}`), the host."]
    if host.capabilities:
        lacking = [name for name in _CAPABILITIES if name not in host.capabilities]
        lines.append(f"You can: {', '.join(host.capabilities)}.")
        lines += [f"You cannot: {', '.join(lacking)}."] if lacking else []
    return " ".join(lines)


def _tools(host: Host | None) -> str:
    if not (host and host.tools):
        return "They are not known to Creche."
    lines = [_SOURCES.get(host.tools_source, "")]
    for tool in host.tools:
        notes = [tool.category, *([tool.availability] if tool.availability != "unknown" else [])]
        lines.append(
            f"- {tool.name} ({', '.join(notes)})" + (tool.description and f": {tool.description}")
        )
    return "\n".join(lines)


def _agents(found: Discovery) -> str:
    lines = [f"- {agent_line(agent)}" for agent in found.agents if agent.installed]
    if found.default_provider:
        model = f", with the model {found.default_model}" if found.default_model else ""
        lines.append(f"The default is {found.default_provider}{model}.")
    return "\n".join(lines)


def _advice(host: Host | None, usable: bool) -> str:
    keep = "Keep a task that needs this conversation, your tools or the person."
    gate = "Use `ctx.check` for every command that decides something, so that it is guarded."
    if not usable:
        return f"Every agent task is yours. {gate}"
    return (
        f"{keep if host else ''} Send one out for a second opinion from another model, for work "
        "that can run side by side, or for a capability that you lack. An external agent sees only "
        f"its prompt and the files, and it costs money. {gate}"
    ).strip()


def _processes(found: Sequence[Listing], usable: bool) -> str:
    lines = []
    for listing in found:
        if usable or not (listing.built_in and listing.name in ("review", "best-of")):
            lines += [
                f"- `{listing.name}`: {listing.summary}",
                *(f"  - {i}" for i in listing.inputs),
            ]
    return "\n".join(lines)
