"""Reads the journals of runs without starting a daemon, which would go on with unfinished ones."""

import contextlib
import os
from collections.abc import Callable
from typing import NamedTuple

from creche._cli.common import connected, home
from creche._runtime.assembly import open_store, settings_of
from creche.actors.store.sql import Store
from creche.actors.system.secrets import Secrets
from creche.hosts.client.connection import Connection, first_page
from creche.hosts.client.dial import NoDaemon
from creche.protocol import wire
from creche.protocol.journal import events as ev

_MOST_LISTED = 1000
Wanted = Callable[[ev.RunStarted], bool]


class Journal(NamedTuple):
    """A run's events, and whether a supervisor could go on with it."""

    events: list[ev.Event]
    is_served: bool


def read_journals(process: str, folder: str, is_wanted: Wanted, most: int) -> list[Journal]:
    """Those of a process's latest runs in a folder: from the supervisor, or else from the store."""
    found: list[Journal] = []

    async def ask(connection: Connection) -> None:
        for run in await connection.ask(wire.ListRuns(folder, limit=_MOST_LISTED)):
            if run.process == process and len(found) < most:
                events = await first_page(connection.stream, wire.Events(run.run_id))
                if _begins_as(events, is_wanted):
                    events = await _with_the_rest(connection, run.run_id, events)
                    found.append(Journal(events, is_served=not run.lacks_environment))

    with contextlib.suppress(NoDaemon):
        connected(ask, start=False)
        return found
    url = settings_of(home()).store
    if not (url or os.path.exists(home().store)):
        return []
    with contextlib.closing(open_store(home(), url)) as store:
        for run in store.summaries(folder, (), _MOST_LISTED):
            is_candidate = run.process == process and len(found) < most
            if is_candidate and _begins_as(store.page(run.run_id, 0).events, is_wanted):
                # A shared store may have another's supervisor.
                found.append(Journal(_stored(store, run.run_id), is_served=bool(url)))
    return found


def _begins_as(events: list[ev.Event], is_wanted: Wanted) -> bool:
    return bool(events) and isinstance(events[0], ev.RunStarted) and is_wanted(events[0])


async def _with_the_rest(
    connection: Connection, run_id: str, events: list[ev.Event]
) -> list[ev.Event]:
    async def take(page: list[ev.Event]) -> None:
        events.extend(page)

    await connection.stream(wire.Events(run_id, after=len(events)), take)
    return events


def _stored(store: Store, run_id: str) -> list[ev.Event]:
    """A journal with its secrets hidden, as a supervisor would give it."""
    events: list[ev.Event] = []
    while page := store.page(run_id, len(events)).events:
        events += page
    noted = [(event.name, event.value) for event in events if isinstance(event, ev.SecretNoted)]
    return Secrets({}, tuple(noted)).redact(events) if noted else events
