"""What an agent needs to know to pick or write a process here."""

from pathlib import Path

from creche._runtime.defaults import listings_with_settings
from creche.protocol.journal.defaults import SETTINGS_FILE
from creche.protocol.journal.parties import AgentInfo, Discovery, Host, HostTool

_REFERENCE = Path(__file__).with_name("reference.md")
_EXTERNAL = "<!-- external -->\n"  # Begins the part of the reference that needs another agent.
_CAPABILITIES = ("file-edit", "bash", "web", "subagents", "ask-user", "mcp")
_SOURCES = {
    "declared": "As your host declares them:",
    "observed": "As observed on one version of this host, so yours may differ:",
}


def brief(host: Host | None, found: Discovery, workspace: str) -> str:
    """The brief, in Markdown. It leaves out what needs an external agent, if none is usable."""
    has_agents = any(agent.usable for agent in found.agents)
    sections = {
        "You": _identity(host),
        "Your tools": _tools(host),
        "External agents": _agents(found) if has_agents else "None is usable here.",
        "Keep a task, or send it out": _advice(host, has_agents),
        "Processes that exist": _processes(workspace, has_agents),
        "Writing a process": _reference(has_agents),
    }
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items()) + "\n"


def agent_line(agent: AgentInfo) -> str:
    """An agent's name, its state and what it can do."""
    if agent.installed:
        state = ["installed", "authenticated" if agent.authenticated else "not authenticated"]
    else:
        state = ["not installed"]
    if agent.probe_status in ("timeout", "error", "unconfigured"):
        state.append(agent.probe_status)
    line = f"{agent.name} ({', '.join(state)})"
    if agent.installed and agent.capabilities:
        line += f": {', '.join(agent.capabilities)}"
    return line


def _identity(host: Host | None) -> str:
    if host is None:
        return "No host is known. Under `creche run`, Creche gives every task to another agent."
    sentences = [f"You are running inside {host.label} (`{host.name}`), the host."]
    if host.capabilities:
        sentences.append(f"You can: {', '.join(host.capabilities)}.")
        if lacking := [name for name in _CAPABILITIES if name not in host.capabilities]:
            sentences.append(f"You cannot: {', '.join(lacking)}.")
    return " ".join(sentences)


def _tools(host: Host | None) -> str:
    if not (host and host.tools):
        return "They are not known to Creche."
    heading = _SOURCES.get(host.tools_source, "")
    return "\n".join([heading, *map(_tool_line, host.tools)])


def _tool_line(tool: HostTool) -> str:
    notes: list[str] = [tool.category]
    if tool.availability != "unknown":
        notes.append(tool.availability)
    line = f"- {tool.name} ({', '.join(notes)})"
    return f"{line}: {tool.description}" if tool.description else line


def _agents(found: Discovery) -> str:
    lines = [f"- {agent_line(agent)}" for agent in found.agents if agent.installed]
    if found.default_provider:
        model = f", with the model {found.default_model}" if found.default_model else ""
        lines.append(f"The default is {found.default_provider}{model}.")
    return "\n".join(lines)


def _advice(host: Host | None, has_agents: bool) -> str:
    sentences = []
    if has_agents:
        if host:
            sentences.append("Keep a task that needs this conversation, your tools or the person.")
        sentences.append(
            "Send one out for a second opinion from another model, for work that can run side by "
            "side, or for a capability that you lack. An external agent sees only its prompt and "
            "the files, and it costs money."
        )
    else:
        sentences.append("Every agent task is yours.")
    sentences.append(
        "Use `creche.work` for a change that must pass a check, and `ctx.check` for any other "
        "command that decides something, so that it is guarded."
    )
    return " ".join(sentences)


def _processes(workspace: str, has_agents: bool) -> str:
    found, fault = listings_with_settings(workspace)
    lines = [f"Tell the person that the project's settings need mending. {fault}"] if fault else []
    for listing in found:
        needs_agents = listing.built_in and listing.name in ("review", "best-of")
        if has_agents or not needs_agents:
            lines.append(f"- `{listing.name}`: {listing.summary}")
            lines += [f"  - {declaration}" for declaration in listing.inputs]
            if listing.settings:
                lines.append(
                    f"  - {SETTINGS_FILE} gives {', '.join(listing.settings)}. "
                    "Leave those out, unless the person asks for other values."
                )
    return "\n".join(lines)


def _reference(has_agents: bool) -> str:
    text, _, about_agents = _REFERENCE.read_text("utf-8").partition(_EXTERNAL)
    if has_agents:
        text += about_agents
    return text.strip()
