"""Keeps secrets out of what is said about runs.

A journal has inputs and requests as they were given, since a replay and a command need them so.
It also notes which of the texts in it are secrets. So they can be hidden here, on their way to a
reader, by a supervisor that never had the run's environment.

Only a task is given whole, to whoever must do it.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import trio
from msgspec.structs import replace

from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.run.registry import RunRegistry
from creche.actors.system.secrets import HIDDEN, Secrets
from creche.protocol import wire
from creche.protocol.journal import events as ev
from creche.protocol.present.tree import RunTree
from creche.protocol.present.views import RunView
from creche.protocol.run.state import RunState

_Emit = Callable[[Any], Awaitable[None]]


@dataclass(frozen=True)
class Redactor:
    """Hides runs' secrets in replies and streams."""

    runs: RunRegistry
    published: Published
    environments: Environments

    def reply(self, request: wire.OneShot, reply: Any) -> Any:
        """The reply to `request`. A report and a tree have been redacted as they were made."""
        if isinstance(request, wire.ListRuns):
            return [self._journaled(summary.run_id).redact(summary) for summary in reply]
        if isinstance(reply, RunView) and reply.run_id:
            return _view(reply, self._journaled(reply.run_id), request.caller)
        return reply

    async def stream(self, request: wire.Subscription, emit: _Emit) -> _Emit:
        """`emit`, with each item redacted first. A patch is, where it is written."""
        match request:
            case wire.Events():
                secrets = await self._all_of(request.run_id)
                return lambda events: emit(secrets.redact([*map(_without_value, events)]))
            case wire.Logs() | wire.Transcript():
                secrets = await self._all_of(ev.run_of(request.effect_id))
                return lambda chunk: emit(secrets.redact(chunk))
            case wire.WatchRuns():
                return lambda news: emit([self._journaled(n.run.run_id).redact(n) for n in news])
        return emit

    async def journals(
        self, run: RunState, journals: Sequence[list[ev.Event]]
    ) -> list[list[ev.Event]]:
        """A family's journals, to make a report from. Its page would cut and escape a secret."""
        events = (event for journal in journals for event in journal)
        noted = ((event.name, event.value) for event in events if isinstance(event, ev.SecretNoted))
        secrets = self.environments.context(run).with_secrets(noted).secrets
        return await trio.to_thread.run_sync(secrets.redact, list(journals))

    async def tree(self, run: RunState, tree: RunTree) -> RunTree:
        if run.start.ancestors:  # There may be thousands, and their root's tree takes them in.
            return Secrets({}, run.secrets).redact(tree)
        return await trio.to_thread.run_sync(self.environments.context(run).secrets.redact, tree)

    async def _all_of(self, run_id: str) -> Secrets:
        run = await self.runs.find(run_id)
        return self.environments.context(run).secrets if run else Secrets({})

    def _journaled(self, run_id: str) -> Secrets:
        """The secrets that are in a family's journals. It is quick, since it reads no file."""
        return Secrets({}, self.published.secrets_of(run_id))


def _view(view: RunView, secrets: Secrets, caller: wire.Caller) -> RunView:
    effects = (secrets.redact(each) if each.is_question else each for each in view.pending_effects)
    return replace(
        view,
        # It may be a key that the process has made for its caller, so no shape is looked for.
        output=view.output if caller.channel == "api" else secrets.hide(view.output),
        error=secrets.redact(view.error),
        pending_effects=tuple(effects),
        waiting_for=secrets.redact(view.waiting_for),
        warnings=secrets.redact(view.warnings),
    )


def _without_value(event: ev.Event) -> ev.Event:
    return replace(event, value=HIDDEN) if isinstance(event, ev.SecretNoted) else event
