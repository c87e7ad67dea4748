"""The supervision tree: what it is made of, in which order, and how each part restarts."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable

import trio

from creche.actors.adapter.dispatch import Dispatcher
from creche.actors.adapter.interface import Agents
from creche.actors.api.commands import Commands
from creche.actors.api.library import Archive, Library
from creche.actors.api.patches import Patches
from creche.actors.api.queries import Queries
from creche.actors.api.redaction import Redactor
from creche.actors.api.router import Api, Router
from creche.actors.api.sources import Sources
from creche.actors.api.steering import Steering
from creche.actors.api.transcripts import Transcripts
from creche.actors.api.views import Views
from creche.actors.home import Home
from creche.actors.kernel.supervision import ALWAYS, Child, Pool, supervise
from creche.actors.run.actor import serve_run
from creche.actors.run.children import ChildRuns
from creche.actors.run.effects import Effects
from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.run.registry import LiveRun, RunRegistry
from creche.actors.run.staging import Staging
from creche.actors.session.hooks import Hooks
from creche.actors.session.notifier import Deliver, Notifier
from creche.actors.session.queue import SharedQueue
from creche.actors.session.registry import Sessions
from creche.actors.settings import Settings
from creche.actors.store.actor import Journal
from creche.actors.store.sql import Store
from creche.actors.system.contexts import ExecContexts
from creche.actors.system.placeholders import Claims
from creche.actors.system.spawner import Spawner
from creche.actors.worker.registry import Workers
from creche.actors.workspace.workspaces import Workspaces
from creche.protocol.base.errors import CrecheError
from creche.protocol.host.sessions import Bind

log = logging.getLogger(__name__)


class Root:
    """One supervisor. `api` takes its requests while it is open."""

    def __init__(
        self,
        home: Home,
        settings: Settings,
        store: Store,
        agents: Agents,
        library: Library,
        deliver: Deliver,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._home = home
        self.settings = settings
        self.stopping = trio.Event()
        self.journal = journal = Journal(store)
        self.sessions = sessions = Sessions(home, journal)
        self.spawner = Spawner(
            home.path / "keepers.lock", settings.timeouts.grace, settings.subreaper
        )
        contexts = ExecContexts(self.spawner, settings)
        self._environments = environments = Environments(contexts)
        self.published = published = Published(environments)
        self.dispatcher = dispatcher = Dispatcher(agents, contexts, clock)
        self.workers = Workers(settings, home.environments)
        self.notifier = Notifier(published, environments, sessions, contexts, deliver)

        async def serve(run: LiveRun, staging: Staging) -> None:
            await serve_run(run, staging, published, self.workers, effects)

        self.runs = runs = RunRegistry(journal, published, environments, clock, serve)
        self.workspaces = workspaces = Workspaces(
            home, contexts, environments.context, dispatcher.instruction_files
        )
        children = ChildRuns(runs, published, journal, workspaces, library.folder)
        effects = Effects(
            dispatcher=dispatcher,
            children=children,
            workspaces=workspaces,
            published=published,
            environments=environments,
            home=home,
            timeouts=settings.timeouts,
            clock=clock,
        )
        self.ownership = None
        if store.shared:
            from creche.actors.cluster.ownership import Ownership  # It needs psycopg.

            self.ownership = Ownership(runs, published, journal, self.recover)
        ask_run = self.ownership.ask if self.ownership else runs.ask
        queue = SharedQueue(journal, sessions, ask_run, runs.state, settings.timeouts.worker_claim)
        hooks = Hooks(
            runs=runs,
            published=published,
            environments=environments,
            sessions=sessions,
            queue=queue,
            alert=self.notifier.alert,
            clock=clock,
        )
        commands = Commands(
            runs=runs,
            published=published,
            environments=environments,
            journal=journal,
            sessions=sessions,
            hooks=hooks,
            dispatcher=dispatcher,
            workspaces=workspaces,
            sources=Sources(library.folder),
            library=library,
            archive=Archive(runs, journal),
        )
        queries = Queries(
            runs=runs,
            published=published,
            journal=journal,
            dispatcher=dispatcher,
            workspaces=workspaces,
            redactor=Redactor(runs, published, environments),
            home=home,
            clock=clock,
        )
        router = Router(
            commands=commands,
            steering=Steering(
                commands=commands,
                runs=runs,
                published=published,
                environments=environments,
                journal=journal,
                dispatcher=dispatcher,
                workspaces=workspaces,
                home=home,
            ),
            queries=queries,
            patches=Patches(runs, journal, workspaces, home),
            transcripts=Transcripts(queries, published, journal, agents, home),
            views=Views(
                runs=runs,
                published=published,
                journal=journal,
                sessions=sessions,
                hooks=hooks,
                queue=queue,
                clock=clock,
            ),
            hooks=hooks,
            sessions=sessions,
            queue=queue,
            stop=self.stopping.set,
        )
        self.api: Api = router
        self._cluster: list[Child | Pool] = []
        if self.ownership:
            from creche.actors.cluster.router import ClusterRouter

            self.api = cluster = ClusterRouter(
                here=router,
                ownership=self.ownership,
                runs=runs,
                published=published,
                environments=environments,
                journal=journal,
            )
            self._cluster = cluster.children

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator["Root"]:
        """Run the tree for the block. The caller must hold the home's lock.

        On leaving, every OS process ends and every run stays resumable.
        """
        async with supervise(
            self.spawner.child,  # The guardian, which forks a keeper for each OS process.
            Child("journal", self.journal.serve, ALWAYS),
            Child("sessions", self.sessions.serve, ALWAYS),
            self.dispatcher.pool,  # An actor for each adapter, always restarted.
            self.workers.pool,  # An actor for each worker, replaced when a run needs it.
            self.runs.pool,  # An actor for each run, rebuilt from its journal. Each has its jobs.
            self.notifier.pool,  # A task for each alert, never restarted.
            Child("notifier", self.notifier.serve, ALWAYS),
            *self._cluster,  # With PostgreSQL: the census, its watchdog, and peers' calls.
        ):
            await self._sweep()
            await self.sessions.load()
            if self.ownership:
                await self.ownership.take_census()
            else:
                families = await self.journal.call(self.journal.store.unfinished)
                for run_ids in families.values():
                    await self.recover(run_ids)
            yield self

    @property
    def is_idle(self) -> bool:
        """Whether stopping would lose nothing."""
        published = self.published
        if published.troubles or self.notifier.is_busy or not self._environments.is_empty:
            return False
        effects = (effect for run in published.live.values() for effect in run.pending.values())
        return not any(effect.is_timed for effect in effects)

    async def _sweep(self) -> None:
        """Remove the placeholders of the sandboxes that a crash cut off."""
        if claims := Claims(self._home):
            with contextlib.suppress(OSError):  # The end of the next launch sweeps too.
                await self.spawner.outlast_predecessor()
                claims.sweep()

    async def recover(self, run_ids: list[str]) -> None:
        """Take up one family. One that cannot be read harms no other."""
        try:
            await self.workspaces.recover(run_ids)
            await self.runs.recover(run_ids)
            root = await self.runs.state(run_ids[0])
            self.notifier.take_as_known(root.id)
            if root.session_id and not self.sessions.get(root.session_id).run_id:
                await self.sessions.change(root.session_id, Bind(root.id))
        except CrecheError as error:
            log.error("run %s cannot be recovered: %s", run_ids[0], error)
