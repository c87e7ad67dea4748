"""Tickets, as the built-in `backlog` takes them. Call these functions through `ctx.step`."""

from creche._tickets.following import ListSource, is_same_list, locate_list, reread_tickets
from creche._tickets.progress import Progress, find_landed, find_progress
from creche._tickets.reading import read_tickets
from creche._tickets.ticket import Ticket, TicketList
from creche._tickets.writing import require_new_list, write_tickets

__all__ = [
    "ListSource",
    "Progress",
    "Ticket",
    "TicketList",
    "find_landed",
    "find_progress",
    "is_same_list",
    "locate_list",
    "read_tickets",
    "require_new_list",
    "reread_tickets",
    "write_tickets",
]
