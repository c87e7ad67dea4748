"""The words of `creche backlog`: each ticket's line, and the preview of a run."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from creche._cli.terminal import dim, one_line, price, tinted
from creche._tickets.standing import TicketStanding
from creche.protocol.base.text import shorten
from creche.protocol.journal.parties import Discovery
from creche.protocol.present.phrases import counted
from creche.tickets import Ticket, TicketList

_TINTS = {
    "working": "running",
    "waiting": "waiting",
    "merged": "done",
    "unneeded": "done",
    "failed": "failed",
    "blocked": "failed",
    "declined": "failed",
}
_COMMANDS = ("setup", "lock", "fix", "check", "finish")
_WIDEST_ID = 16
_REASON_CHARS = 400


def of_list(
    path: str, listed: TicketList, found: Sequence[TicketStanding], branch: str | None
) -> str:
    """The tickets as they stand, and what is not taken for one."""
    counts = Counter(ticket.status for ticket in found)
    totals = [f"{count:,} {status}" for status, count in counts.items()] or ["no open ticket"]
    if listed.done:
        totals.append(f"{len(listed.done):,} checked off")
    lines = [click.style(one_line(f"{path}: {', '.join(totals)}"), bold=True)]
    if branch:
        lines.append(one_line(f"On the branch {branch}"))
    width = min(max((len(ticket.id) for ticket in found), default=0), _WIDEST_ID)
    lines.append("")
    for ticket, standing in zip(listed.tickets, found, strict=True):
        lines += _of_ticket(standing, ticket.after, width)
    if listed.ignored:
        lines += ["", *(f"{one_line(sentence)}." for sentence in listed.ignored)]
    return "\n".join(lines).rstrip()


def _of_ticket(ticket: TicketStanding, after: Sequence[str], width: int) -> Iterator[str]:
    status = f"{ticket.status:8}"
    if ticket.status in _TINTS:
        status = tinted(status, _TINTS[ticket.status])
    details = [
        f"after {', '.join(after)}" if after and ticket.status == "open" else "",
        (ticket.commit or "")[:12],
        f"proof: {ticket.proof}" if ticket.proof else "",
        price(ticket.cost),
    ]
    about = dim(one_line("; ".join(filter(None, details))))
    yield f"  {one_line(ticket.id):{width}}  {status}  {one_line(ticket.title)}  {about}".rstrip()
    if ticket.reason:
        yield textwrap.indent(shorten(one_line(ticket.reason), _REASON_CHARS), " " * (width + 14))


def of_preview(
    command: str, inputs: Mapping[str, Any], left: Sequence[Ticket], discovery: Discovery
) -> str:
    """What a run with these inputs would do, with the tickets that are `left`."""
    ids = {ticket.id for ticket in left}
    first = [ticket.id for ticket in left if ids.isdisjoint(ticket.after)][: inputs["limit"]]
    least, most = calls_for(len(left), inputs["rounds"])
    rows = {
        "first": ", ".join(first),
        "agents": _of_agents(inputs["agents"], inputs["reviewer"], discovery),
        **{name: inputs[name] for name in _COMMANDS if inputs.get(name)},
        "calls": f"{least:,} if all goes well, and {most:,} if every ticket uses all its rounds",
    }
    lines = [f"  {name:6}  {one_line(text)}" for name, text in rows.items()]
    return "\n".join([f"`{command}` would do {counted(len(left), 'ticket')}:", *lines])


def calls_for(tickets: int, rounds: int) -> tuple[int, int]:
    """The agents' tasks for tickets that land at once, and for ones that use all their rounds."""
    # A round is an author's task and a review, and a ticket has its rounds again to land.
    return 2 * tickets, 4 * rounds * tickets


def _of_agents(named: Sequence[str], reviewer: str | None, discovery: Discovery) -> str:
    # One that is too slow to answer now may well work.
    able = [a.name for a in discovery.agents if a.usable or a.probe_status == "timeout"]
    known = [agent.name for agent in discovery.agents]
    default = [discovery.default_provider] if discovery.default_provider in known else able[:1]
    authors = list(dict.fromkeys(filter(None, named or default)))
    wanted = list(dict.fromkeys(filter(None, [*authors, reviewer])))
    if not authors:
        return "none is installed and logged in: see `creche agents`"
    if unable := [name for name in wanted if name not in able]:
        return f"{', '.join(unable)} cannot work just now: see `creche agents`"
    pairs = []
    for author in authors:
        other = reviewer or next((name for name in [*wanted, *able] if name != author), author)
        review = "its own work" if other == author else "it"
        pairs.append(f"{author} writes, and {other} reviews {review}")
    return "; ".join(pairs)
