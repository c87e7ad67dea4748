"""Puts a supervisor together from a home's configuration."""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from creche._runtime.asks import BuiltIns
from creche.actors.adapter.interface import DISCOVERY_TIMEOUT_S, Adapter, Agents
from creche.actors.home import Home
from creche.actors.root import Root
from creche.actors.settings import Settings
from creche.actors.store.sql import Store
from creche.actors.store.sqlite import SqliteStore
from creche.actors.system.contexts import ExecContext
from creche.hosts.agents import notify
from creche.hosts.config import load_settings
from creche.protocol.base.errors import CrecheError
from creche.protocol.host.sessions import Alert
from creche.protocol.journal.parties import Discovery


@dataclass
class _LazyAgents:
    """`Agents` that load on first use, since only a dispatch needs another package's code."""

    home: Home
    settings: Settings

    @functools.cached_property
    def _loaded(self) -> Agents:
        from creche.hosts.agents.loader import load_agents

        return load_agents(self.home, self.settings)

    @property
    def adapters(self) -> Mapping[str, Adapter]:
        return self._loaded.adapters

    async def discover(
        self, context: ExecContext, force: bool = False, timeout_s: float = DISCOVERY_TIMEOUT_S
    ) -> Discovery:
        return await self._loaded.discover(context, force, timeout_s)


def settings_of(home: Home) -> Settings:
    """A supervisor's settings: the home's, with the store that CRECHE_STORE names."""
    settings = load_settings(home)
    settings = replace(settings, store=os.environ.get("CRECHE_STORE") or settings.store)
    if not settings.store and home.any_bound.exists():
        raise CrecheError(  # SQLite would know none of its sessions, and let them go unawares.
            f"This home's runs are in PostgreSQL. Set `store` in {home.config}, or CRECHE_STORE. "
            f"To go back to SQLite, delete {home.any_bound}.",
            "unavailable",
        )
    return settings


def open_store(home: Home, url: str | None) -> Store:
    if not url:
        return SqliteStore(home.store)
    if not url.startswith(("postgresql://", "postgres://")):
        raise CrecheError("CRECHE_STORE must begin with postgresql://. Unset it to use SQLite.")
    try:
        from creche.actors.store.postgres import PostgresStore
    except ImportError:
        raise CrecheError("PostgreSQL needs an extra: pip install 'creche[postgres]'") from None
    return PostgresStore(url)


@contextlib.asynccontextmanager
async def assemble(home: Home, settings: Settings) -> AsyncIterator[Root]:
    """A running supervisor. The caller must hold the home's lock."""

    async def deliver(alert: Alert, context: ExecContext) -> None:
        if alert.wake or settings.notify != []:
            await notify.deliver(alert, context, settings)

    store = await trio.to_thread.run_sync(open_store, home, settings.store)
    with contextlib.closing(store):
        agents = _LazyAgents(home, settings)
        root = Root(home, settings, store, agents=agents, library=BuiltIns(agents), deliver=deliver)
        async with root.open():
            yield root
