"""A run's long-lived programs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import trio

from creche.actors.home import Home
from creche.actors.system.command import Command, run_within
from creche.actors.system.output import Log
from creche.actors.system.secrets import Secrets
from creche.actors.system.spawner import Site
from creche.protocol.effects import ServiceRequest, title_of

_RESTARTS = 3
_POLL_S = 0.2


@dataclass
class _Service:
    life: trio.CancelScope = field(default_factory=trio.CancelScope)
    settled: trio.Event = field(default_factory=trio.Event)  # It is ready, or has failed.
    gone: trio.Event = field(default_factory=trio.Event)
    dropped: trio.Event = field(default_factory=trio.Event)  # It is unwanted, or is tried anew.
    failure: str | None = None
    reported: bool = False


class Services:
    def __init__(
        self, nursery: trio.Nursery, home: Home, ready_s: float, on_change: Callable[[], None]
    ) -> None:
        self._nursery = nursery
        self._home = home
        self._ready_s = ready_s
        self._on_change = on_change
        self._services: dict[str, _Service] = {}

    def start(self, effect_id: str, request: ServiceRequest, site: Site) -> None:
        if effect_id in self._services and self._services[effect_id].reported:
            self._drop(effect_id)
        if effect_id not in self._services:
            service = self._services[effect_id] = _Service()
            self._nursery.start_soon(self._keep, service, effect_id, request, site)

    async def ready(self, effect_id: str) -> str | None:
        """Returns why it never will be, if so."""
        if service := self._services.get(effect_id):
            await service.settled.wait()
            return service.failure
        return None

    async def all_up(self, effect_ids: Collection[str]) -> None:
        """A failure pauses the run, so this waits on until a resume has brought the service up."""
        for effect_id in effect_ids:
            while service := self._services.get(effect_id):
                await service.settled.wait()
                if not service.failure:
                    break
                await service.dropped.wait()

    async def stop(self, effect_id: str) -> None:
        if service := self._services.get(effect_id):
            service.life.cancel()
            await service.gone.wait()

    def keep_only(self, wanted: Collection[str]) -> bool:
        """Begin to stop the rest. True once they have gone."""
        for effect_id in [i for i in self._services if i not in wanted]:
            self._services[effect_id].life.cancel()
            if self._services[effect_id].gone.is_set():
                self._drop(effect_id)
        return all(effect_id in wanted for effect_id in self._services)

    def take_failure(self, among: Collection[str]) -> str | None:
        """Each failure is given once, and after that `start` tries the service again."""
        for effect_id in among:
            service = self._services.get(effect_id)
            if service and service.failure and not service.reported:
                service.reported = True
                return service.failure
        return None

    def _drop(self, effect_id: str) -> None:
        self._services.pop(effect_id).dropped.set()

    async def _keep(
        self, service: _Service, effect_id: str, request: ServiceRequest, site: Site
    ) -> None:
        secrets = Secrets(site.env)
        with service.life, Log(self._home.log_of(effect_id), secrets) as output:
            for _ in range(1 + _RESTARTS):
                problem = await self._serve(service, request, replace(site, log=output.write))
                if not service.settled.is_set():
                    break
                service.settled = trio.Event()  # So that tasks wait for it to be ready again.
            service.failure = secrets.hide(
                f'The service "{title_of(request)}" {problem}. See `creche logs {effect_id}`.'
            )
        service.settled.set()
        service.gone.set()
        self._on_change()

    async def _serve(self, service: _Service, request: ServiceRequest, site: Site) -> str:
        started, problem = trio.Event(), "ended"

        async def watch() -> None:
            nonlocal problem
            await started.wait()
            patience_s = (request.ready and request.ready.timeout) or self._ready_s
            with trio.move_on_after(patience_s):
                quiet = replace(site, log=lambda _: None)
                while request.ready and await run_within(request.ready, quiet, patience_s):
                    await trio.sleep(_POLL_S)
                return service.settled.set()
            problem = f"was not ready within {patience_s:g} s"
            return nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            result = await Command(request.program, site).run(started.set)
            said = result.stderr.strip().rpartition("\n")[2][-300:]
            problem = f"exited with {result.exit_code}" + (said and f" ({said})")
            nursery.cancel_scope.cancel()
        return problem
