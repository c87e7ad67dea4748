"""Puts a supervisor together from a home's configuration."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING

import trio

from creche._library import LIBRARY
from creche.actors.adapters import Site
from creche.actors.home import Home
from creche.actors.nurseries import nursery_until_exit
from creche.actors.settings import Settings
from creche.actors.sqlite import SqliteStore
from creche.actors.store import Store
from creche.actors.supervisor import Supervisor
from creche.actors.tree import supervise
from creche.hosts import alerts
from creche.hosts.roster import load_roster
from creche.protocol.errors import CrecheError
from creche.protocol.sessions import Alert

if TYPE_CHECKING:
    from creche.actors.cluster import Cluster


def open_store(home: Home, url: str | None) -> Store:
    if not url:
        return SqliteStore(home.store)
    if not url.startswith(("postgresql://", "postgres://")):
        raise CrecheError("CRECHE_STORE must begin with postgresql://. Unset it to use SQLite.")
    try:
        from creche.actors.postgres import PostgresStore
    except ImportError:
        raise CrecheError("PostgreSQL needs an extra: pip install 'creche[postgres]'") from None
    return PostgresStore(url)


@contextlib.asynccontextmanager
async def assemble(
    home: Home, settings: Settings, env: Mapping[str, str]
) -> AsyncIterator[tuple[Supervisor, "Supervisor | Cluster"]]:
    """The supervisor, and where to bring requests. Hold the home's lock."""
    url = env.get("CRECHE_STORE") or settings.store
    store = await trio.to_thread.run_sync(open_store, home, url)
    roster = load_roster(home, settings)

    async def deliver(alert: Alert, site: Site) -> None:
        if alert.wake or settings.notify != []:
            await alerts.deliver(alert, site, settings)

    with contextlib.closing(store):
        async with supervise(home, settings, store, roster, LIBRARY, deliver) as supervisor:
            if not url:
                yield supervisor, supervisor
                return
            from creche.actors.cluster import Cluster

            async with nursery_until_exit() as nursery:
                cluster = Cluster(supervisor)
                await nursery.start(cluster.serve)
                yield supervisor, cluster
